"""`facesig train asm`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from facesig.cli import options, output
from facesig.cli.commands.train._shared import Exclude, Out, Seed, command, progress


@command.command()
def asm(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="Photos, with or without landmark files (.pts, .asf, .txt); or dlib's XML file.",
        ),
    ],
    out: Out,
    labels: Annotated[
        Literal["auto", "files", "mesh"],
        typer.Option(help="Where the points come from. auto: the files, if there are any."),
    ] = "auto",
    most: Annotated[
        int | None, typer.Option("--photos", min=1, help="The most photos from each subfolder.")
    ] = None,
    exclude: Exclude = None,
    samples: Annotated[
        int | None,
        typer.Option(min=40, help="Views to learn from. By default 16 a face, at most 6,000."),
    ] = None,
    seed: Seed = 0,
    format: options.Format = "table",
) -> None:
    """Train an Active Shape Model, which locates a face's parts without a network."""
    from facesig.faces.asm.model import FILE
    from facesig.recipes.trained import RECORD
    from facesig.training.asm import gather_examples, train_asm
    from facesig.training.run import refuse_taken

    refuse_taken(out, RECORD, FILE)
    examples, source = gather_examples(
        folder, labels=labels, most=most, exclude=exclude, progress=progress()
    )
    out.mkdir(parents=True, exist_ok=True)  # to fail now, and not after the training
    model = train_asm(examples, samples=samples, seed=seed, progress=progress())
    model.save(out)
    record = {
        "labels": source,
        "faces": len(examples),
        "points": len(model.shapes.mean),
        "modes": len(model.shapes.modes),
        "version": model.version,
    }
    output.write_record(record, format)
