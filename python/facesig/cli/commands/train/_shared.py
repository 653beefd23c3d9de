"""The options, progress bars and closing words that the `train` sub-commands share."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facesig._names import as_folder
from facesig.cli import output

if TYPE_CHECKING:
    from facesig.training.progress import Progress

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


@contextmanager
def bars() -> Iterator["Progress"]:
    """Show a bar for each stage on a terminal, and a line for each quarter of it in a log."""
    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.MofNCompleteColumn()
    terminal = sys.stderr.isatty()
    shown = rich.Progress(
        *columns, rich.TimeRemainingColumn(), console=Console(stderr=True), disable=not terminal
    )
    tasks: dict[str, rich.TaskID] = {}
    quarters: dict[str, int] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = shown.add_task(stage, total=total, completed=done)
        shown.update(tasks[stage], completed=done)
        if not terminal and 4 * done // total > quarters.get(stage, 0):
            quarters[stage] = 4 * done // total
            output.note(f"{stage}: {done} of {total}")

    with shown:
        yield show
