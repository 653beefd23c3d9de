"""`facesig train components`."""

from pathlib import Path
from typing import Annotated

import typer

from facesig._names import warn_if_hiding
from facesig.cli import options
from facesig.cli.commands.train import _shared as shared


@shared.command.command()
def components(
    folder: shared.People,
    out: shared.Out,
    landmarks: Annotated[
        str,
        typer.Option(
            metavar="asm|mesh|DIR",
            help="What finds the components. DIR is a shape model from `facesig train asm`.",
        ),
    ] = "asm",
    no_detect: Annotated[
        bool, typer.Option("--no-detect", help="Take each image as a crop of one face.")
    ] = False,
    start: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Start from this trained recipe, not the shipped one."),
    ] = None,
    epochs: shared.Epochs = 20,
    batch_size: shared.BatchSize = 32,
    learning_rate: shared.LearningRate = 0.001,
    most: shared.Most = None,
    exclude: shared.Exclude = None,
    calibrate_on: shared.CalibrateOn = None,
    seed: shared.Seed = 0,
    device: options.Device = "auto",
    format: options.Format = "table",
) -> None:
    """Train the networks of brows, eyes, nose, mouth, whiskers and marks. Run again to resume."""
    from facesig.errors import needs_extra

    with needs_extra("vision"):
        from facesig.faces.asm.model import FILE
        from facesig.networks.devices import pick_device
        from facesig.recipes.components import SHIPPED
        from facesig.training.components.run import train_components
        from facesig.training.loop import Schedule
        from facesig.training.samples import choose_photos

    if landmarks in ("asm", "mesh"):
        warn_if_hiding(landmarks, FILE)
    schedule = Schedule(epochs, batch_size, learning_rate, seed=seed)
    photos, device = choose_photos(folder, most, exclude=exclude), pick_device(device)
    if len({photo.person for photo in photos}) < 2:
        raise ValueError(f"{folder} needs at least 2 people with two or more photos each")
    record = train_components(
        photos,
        out,
        schedule,
        start=start or SHIPPED,
        landmarks=landmarks,
        detect=not no_detect,
        calibrate_on=choose_photos(calibrate_on, 10) if calibrate_on else None,
        device=device,
        progress=shared.progress(),
    )
    shared.finish(record, format, out)
