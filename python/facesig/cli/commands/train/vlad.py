"""`facesig train vlad`."""

from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands.train._shared import Out, People, Seed, command, note_use, progress


@command.command()
def vlad(
    folder: People,
    out: Out,
    size: Annotated[int, typer.Option(min=2, max=4096, help="The numbers in a vector.")] = 200,
    words: Annotated[int, typer.Option(min=1, max=1024, help="The words in the codebook.")] = 32,
    denoise: Annotated[
        bool, typer.Option("--denoise", help="Denoise each image by kernel SVD first.")
    ] = False,
    crop: Annotated[
        bool,
        typer.Option("--crop/--whole-image", help="Describe each face alone, or all of the photo."),
    ] = True,
    seed: Seed = 0,
    format: options.Format = "table",
) -> None:
    """Learn a codebook of AKAZE descriptors, a PCA and thresholds. Nothing is downloaded."""
    from facesig.training.vlad import train_vlad

    record = train_vlad(
        folder,
        out,
        size=size,
        words=words,
        denoise=denoise,
        crop=crop,
        seed=seed,
        progress=progress(),
    )
    output.write_record(record, format)
    note_use(out)
    output.note("Its thresholds hold for photos like these. For other photos, train it on those.")
    if not crop:
        output.note(
            "It describes the whole image: a stranger before someone's own background may get "
            "their name. Without --whole-image it describes the face alone."
        )
