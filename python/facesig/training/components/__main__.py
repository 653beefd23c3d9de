"""`python -m facesig.training.components`: the commands that make the shipped recipe."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from facesig.training.cohort.command import calibration
from facesig.workflows.progress import logged

app = typer.Typer(no_args_is_help=True, add_completion=False, help=__doc__)
logger = logging.getLogger("facesig")

Out = Annotated[Path, typer.Option(help="The recipe's folder.")]
Work = Annotated[Path, typer.Option(help="Keeps finished stages, so that a second run resumes.")]


@app.command()
def weights(
    celeba: Annotated[Path, typer.Argument(help="CelebA, with its identities and partition.")],
    out: Out,
    work: Work,
    photos: int = 16000,
    epochs: int = 20,
    whole_face: Annotated[bool, typer.Option(help="Train the control: one network.")] = False,
    device: str = "auto",
) -> None:
    """Train the networks from nothing, with SFace as their teacher."""
    from facesig.networks.devices import pick_device
    from facesig.recipes.components.windows import LAYOUTS
    from facesig.training.components.distil import celeba_training_set, distil, whiten
    from facesig.training.components.saving import save_recipe
    from facesig.training.loop import Schedule

    layout = "whole face" if whole_face else "components"
    for folder in (work, work / layout, out):
        folder.mkdir(mode=0o777 if folder == out else 0o700, parents=True, exist_ok=True)
    training = celeba_training_set(celeba, work, photos)
    networks = distil(
        training,
        LAYOUTS[layout],
        Schedule(epochs, 64, 0.004),
        folder=work / layout,
        device=pick_device(device),
        progress=partial(logged, say=logger.info, lines=20),
    )
    whiten(networks, training)
    save_recipe(out, networks, {"landmarks": "asm", "training_photos": len(training.chips)})


app.command("calibration")(calibration)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logger.setLevel(logging.INFO)
    app()
