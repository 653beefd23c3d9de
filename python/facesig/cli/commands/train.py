"""`facesig train`: one sub-command for each thing that can be trained."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from facesig.cli import options, output

if TYPE_CHECKING:
    from facesig.training.progress import Progress

PANEL = "Research"
command = typer.Typer(no_args_is_help=True, help="Train a recipe or an attribute network.")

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


@command.command()
def prfs(
    folder: People,
    out: Out,
    most: Most = 5,
    exclude: Exclude = None,
    calibrate_on: CalibrateOn = None,
    lifting: Annotated[
        bool, typer.Option(help="Without lifting, the same features of the flat photo: a control.")
    ] = True,
    seed: Seed = 0,
    format: options.Format = "table",
) -> None:
    """Learn DFD filters, words and whitening for the 64 patches of the lifted face."""
    from facesig.training.prfs import train_prfs
    from facesig.training.textures import choose_photos

    photos = choose_photos(folder, most, exclude=exclude)
    others = choose_photos(calibrate_on, 10) if calibrate_on else None
    with _bars() as progress:
        record = train_prfs(
            photos, out, lifted=lifting, calibrate_on=others, seed=seed, progress=progress
        )
    _finish(record, format, out)


@command.command()
def dprfs(
    folder: People,
    out: Out,
    epochs: Epochs = 10,
    batch_size: BatchSize = 64,
    learning_rate: LearningRate = 0.003,
    size: Annotated[int, typer.Option(help="The texture's side: 32, 48, 64 and so on.")] = 80,
    width: Annotated[int, typer.Option(min=1, help="Channels in each first layer.")] = 32,
    most: Most = None,
    exclude: Exclude = None,
    calibrate_on: CalibrateOn = None,
    seed: Seed = 0,
    device: options.Device = "auto",
    format: options.Format = "table",
) -> None:
    """Train a network for each of 8 lifted patches. Run it again to resume."""
    from facesig.recipes.devices import pick_device
    from facesig.training.dprfs import train_dprfs
    from facesig.training.loop import Schedule
    from facesig.training.textures import choose_photos

    schedule = Schedule(epochs, batch_size, learning_rate, seed=seed)
    photos, device = choose_photos(folder, most, exclude=exclude), pick_device(device)
    others = choose_photos(calibrate_on, 10) if calibrate_on else None
    with _bars() as progress:
        record = train_dprfs(
            photos,
            out,
            schedule,
            size=size,
            width=width,
            calibrate_on=others,
            device=device,
            progress=progress,
        )
    _finish(record, format, out)


@command.command()
def attributes(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="CelebA: aligned images, labels, partition.")
    ],
    out: Out,
    network: Annotated[
        Literal["resnet18", "resnet50", "vgg16"], typer.Option(help="The architecture.")
    ] = "resnet18",
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="FILE_OR_REPO",
            help="Where to start: a file, or a Hugging Face repository. By default, ImageNet's.",
        ),
    ] = None,
    epochs: Epochs = 3,
    batch_size: BatchSize = 64,
    learning_rate: Annotated[
        float | None, typer.Option(help="AdamW's peak: 0.002 for ResNet, 0.0001 for VGG.")
    ] = None,
    size: Annotated[int, typer.Option(min=32, help="The input's side, in pixels.")] = 128,
    seed: Seed = 0,
    device: options.Device = "auto",
    format: options.Format = "table",
) -> None:
    """Fine-tune a pretrained network on CelebA's attributes. Run it again to resume."""
    from facesig.recipes.devices import pick_device
    from facesig.training.fine_tune import fine_tune
    from facesig.training.loop import Schedule

    if learning_rate is None:
        learning_rate = 1e-4 if network == "vgg16" else 2e-3  # VGG has no batch norm to steady it
    with _bars() as progress:
        record = fine_tune(
            folder,
            out,
            Schedule(epochs, batch_size, learning_rate, seed=seed),
            network=network,
            weights=weights,
            size=size,
            device=pick_device(device),
            progress=progress,
        )
    columns = ("accuracy", "majority")
    means = {f"mean_{key}": fmean(record[key].values()) for key in columns}
    if format == "json":
        output.write_record(record | means, format)
    else:
        rows = [
            {"attribute": a} | {key: record[key][a] for key in columns} for a in record["accuracy"]
        ]
        rows.append({"attribute": "mean"} | {key: means[f"mean_{key}"] for key in columns})
        output.write_rows(rows, format, ("attribute", *columns))
    output.note(f"Use it with --attributes {out}")


@command.command()
def shape(
    folder: People,
    out: Out,
    most: Most = 5,
    exclude: Exclude = None,
    format: options.Format = "table",
) -> None:
    """Derive the mean 3D face and the UV map that facesig ships."""
    from facesig.training.mean_shape import train_shape
    from facesig.training.textures import choose_photos

    with _bars() as progress:
        record = train_shape(choose_photos(folder, most, exclude=exclude), out, progress=progress)
    output.write_record(record, format)


def _finish(record: Mapping[str, Any], format: output.FormatName, out: Path) -> None:
    output.write_record(record, format)
    output.note(f"Use it with --recipe {out}")
    if record["calibrated"]:
        output.note(
            "Its thresholds hold only for photos like those they came from. Strangers in front of "
            "one camera score higher than on the web: for other photos, run `facesig calibrate`."
        )


@contextmanager
def _bars() -> Iterator["Progress"]:
    """Show a bar for each stage on a terminal, and a line for each quarter of it in a log."""
    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.MofNCompleteColumn()
    terminal = sys.stderr.isatty()
    bars = rich.Progress(
        *columns, rich.TimeRemainingColumn(), console=Console(stderr=True), disable=not terminal
    )
    tasks: dict[str, rich.TaskID] = {}
    quarters: dict[str, int] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total, completed=done)
        bars.update(tasks[stage], completed=done)
        if not terminal and 4 * done // total > quarters.get(stage, 0):
            quarters[stage] = 4 * done // total
            output.note(f"{stage}: {done} of {total}")

    with bars:
        yield show
