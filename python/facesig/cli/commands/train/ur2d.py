"""`facesig train prfs`, `dprfs`, `attributes` and `shape`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import typer

from facesig.cli import options, output
from facesig.cli.commands.train import _shared as shared


@shared.command.command()
def prfs(
    folder: shared.People,
    out: shared.Out,
    most: shared.Most = 5,
    exclude: shared.Exclude = None,
    calibrate_on: shared.CalibrateOn = None,
    lifting: Annotated[
        bool, typer.Option(help="Without lifting, the same features of the flat photo: a control.")
    ] = True,
    seed: shared.Seed = 0,
    format: options.Format = "table",
) -> None:
    """Learn DFD filters, words and whitening for the 64 patches of the lifted face."""
    from facesig.training.samples import choose_photos
    from facesig.training.ur2d.prfs import train_prfs

    photos = choose_photos(folder, most, exclude=exclude)
    others = choose_photos(calibrate_on, 10) if calibrate_on else None
    record = train_prfs(
        photos, out, lifted=lifting, calibrate_on=others, seed=seed, progress=shared.progress()
    )
    shared.finish(record, format, out)


@shared.command.command()
def dprfs(
    folder: shared.People,
    out: shared.Out,
    epochs: shared.Epochs = 10,
    batch_size: shared.BatchSize = 64,
    learning_rate: shared.LearningRate = 0.003,
    size: Annotated[int, typer.Option(help="The texture's side: 32, 48, 64 and so on.")] = 80,
    width: Annotated[int, typer.Option(min=1, help="Channels in each first layer.")] = 32,
    most: shared.Most = None,
    exclude: shared.Exclude = None,
    calibrate_on: shared.CalibrateOn = None,
    seed: shared.Seed = 0,
    device: options.Device = "auto",
    format: options.Format = "table",
) -> None:
    """Train a network for each of 8 lifted patches. Run it again to resume."""
    from facesig.networks.devices import pick_device
    from facesig.training.loop import Schedule
    from facesig.training.samples import choose_photos
    from facesig.training.ur2d.dprfs import train_dprfs

    schedule = Schedule(epochs, batch_size, learning_rate, seed=seed)
    photos, device = choose_photos(folder, most, exclude=exclude), pick_device(device)
    others = choose_photos(calibrate_on, 10) if calibrate_on else None
    record = train_dprfs(
        photos,
        out,
        schedule,
        size=size,
        width=width,
        calibrate_on=others,
        device=device,
        progress=shared.progress(),
    )
    shared.finish(record, format, out)


@shared.command.command()
def attributes(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="CelebA: aligned images, labels, partition.")
    ],
    out: shared.Out,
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
    epochs: shared.Epochs = 3,
    batch_size: shared.BatchSize = 64,
    learning_rate: Annotated[
        float | None, typer.Option(help="AdamW's peak: 0.002 for ResNet, 0.0001 for VGG.")
    ] = None,
    size: Annotated[int, typer.Option(min=32, help="The input's side, in pixels.")] = 128,
    seed: shared.Seed = 0,
    device: options.Device = "auto",
    format: options.Format = "table",
) -> None:
    """Fine-tune a pretrained network on CelebA's attributes. Run it again to resume."""
    from facesig.networks.devices import pick_device
    from facesig.training.loop import Schedule
    from facesig.training.ur2d.attributes import fine_tune

    if learning_rate is None:
        learning_rate = 1e-4 if network == "vgg16" else 2e-3  # VGG has no batch norm to steady it
    record = fine_tune(
        folder,
        out,
        Schedule(epochs, batch_size, learning_rate, seed=seed),
        network=network,
        weights=weights,
        size=size,
        device=pick_device(device),
        progress=shared.progress(),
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


@shared.command.command()
def shape(
    folder: shared.People,
    out: shared.Out,
    most: shared.Most = 5,
    exclude: shared.Exclude = None,
    format: options.Format = "table",
) -> None:
    """Derive the mean 3D face and the UV map that facesig ships."""
    from facesig.training.samples import choose_photos
    from facesig.training.ur2d.mean_shape import train_shape

    record = train_shape(
        choose_photos(folder, most, exclude=exclude), out, progress=shared.progress()
    )
    output.write_record(record, format)
