"""`python -m facesig.training.sface`: the two commands that make the shipped `sface` recipe."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from facesig.training.cohort.command import calibration

app = typer.Typer(no_args_is_help=True, add_completion=False, help=__doc__)

Out = Annotated[Path, typer.Option(help="The recipe's folder.")]
Work = Annotated[Path, typer.Option(help="Keeps finished stages, so that a second run resumes.")]


@app.command()
def weights(
    celeba: Annotated[Path, typer.Argument(help="CelebA, with its identities and partition.")],
    out: Out,
    work: Work,
    photos: int = 16000,
    occlusion_steps: int = 2400,
    adapter_steps: int = 1800,
) -> None:
    """Train the patch, attribute and occlusion heads, and the adapter for covered faces."""
    from facesig.training.sface.weights import train_weights

    steps = {"occlusion_steps": occlusion_steps, "adapter_steps": adapter_steps}
    train_weights(celeba, out, work, photos=photos, **steps)


app.command("calibration")(calibration)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("facesig").setLevel(logging.INFO)
    app()
