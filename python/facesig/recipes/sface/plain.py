"""`sface-plain`: SFace in eight patches, with none of the weights that facesig has trained."""

from pathlib import Path

from facesig.networks.models import SFACE
from facesig.recipes.recipe import Encoder, Recipe
from facesig.recipes.sface.network import pretrained
from facesig.recipes.sface.regions import PATCHES
from facesig.recipes.sface.splitting import CellEncoder


def recipe(source: Path | None = None) -> Recipe:
    """It has no calibration, as the shipped ones were fitted on non-commercial photos."""
    return Recipe(
        "sface-plain",
        _load,
        "1",
        PATCHES,
        models=(SFACE,),
        concurrent=True,
        takes_arrays=True,
        verifies=True,
    )


def _load(device: str) -> Encoder:
    return CellEncoder(pretrained(), device)
