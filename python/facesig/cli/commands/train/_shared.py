"""The options, progress bars and closing words that the `train` sub-commands share."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from facesig._names import as_folder
from facesig.cli import output
from facesig.workflows.progress import Progress, logged

command = typer.Typer(no_args_is_help=True, help="Train a recipe, a matcher or a part of one.")

People = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="Photos, in a folder for each person.")
]
Out = Annotated[
    Path, typer.Option("--out", metavar="DIR", file_okay=False, help="Where the result goes.")
]
Exclude = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Leave out the people in this folder, such as a test set."),
]
CalibrateOn = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Take thresholds from these people, not held-out ones."),
]
Most = Annotated[int | None, typer.Option("--photos", min=2, help="The most photos a person.")]
Epochs = Annotated[int, typer.Option(min=1, help="Passes over the training photos.")]
BatchSize = Annotated[int, typer.Option(min=2, help="Photos in a step.")]
LearningRate = Annotated[float, typer.Option(help="AdamW's, at its peak.")]
Seed = Annotated[int, typer.Option(min=0, help="Fixes every random choice.")]


def note_use(out: Path) -> None:
    from facesig.recipes import recipe_names

    output.note(f"Use it with --recipe {as_folder(out, recipe_names())}")


def finish(record: Mapping[str, Any], format: output.FormatName, out: Path) -> None:
    output.write_record(record, format)
    note_use(out)
    if record["calibrated"]:
        output.note(
            "Its thresholds hold only for photos like those they came from. Strangers in front of "
            "one camera score higher than on the web: for other photos, run `facesig calibrate`."
        )


def progress() -> Progress:
    """Give bars on a terminal, and a line for each quarter of a stage in a log."""
    return output.track if sys.stderr.isatty() else partial(logged, say=output.note)
