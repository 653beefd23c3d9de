"""The default recipe: eight patches from the SFace network, with occlusion found in the photo."""

import os
from functools import partial
from pathlib import Path

from facesig.calibration import shipped_calibration
from facesig.errors import FormatError, needs_extra
from facesig.networks.models import SFACE
from facesig.recipes.recipe import Encoder, Recipe
from facesig.recipes.sface.regions import PATCHES
from facesig.recipes.trained import calibration_in, digest, read_record

WEIGHTS = "weights.safetensors"

_SHIPPED = Path(__file__).parents[1] / "shipped" / "sface"
_VERSION = "6"  # raise it when the encoder's output changes: caches depend on it


def recipe(source: Path | None = None) -> Recipe:
    """Give the shipped recipe, or a trained folder's. One without weights only has thresholds."""
    if source and not (source / "recipe.json").is_file():
        raise ValueError(f"{source} is not a trained recipe: it has no recipe.json")
    folder = source if source and (source / WEIGHTS).exists() else _SHIPPED
    record = read_record(folder / "recipe.json", weights=str, accuracy=dict)
    precision = os.environ.get("FACESIG_PRECISION") or "int8"
    if precision not in ("int8", "float32"):
        raise ValueError(f"FACESIG_PRECISION must be int8 or float32, not {precision!r}")
    return Recipe(
        f"sface-{record['weights']}",
        partial(_load, folder / WEIGHTS, record["weights"], precision == "int8"),
        f"{_VERSION}-{precision}",
        PATCHES,
        shipped_calibration("sface") if folder == _SHIPPED else calibration_in(folder),
        attribute_names=tuple(record["accuracy"]),
        attribute_accuracy=tuple(record["accuracy"].values()),
        models=(SFACE,),
        concurrent=True,
        takes_arrays=True,
        calibrated_on_head=True,
        verifies=True,
    )


def _load(weights: Path, expected: str, int8: bool, device: str) -> Encoder:
    if digest(weights) != expected:
        raise FormatError(f"{weights} is damaged, or is not the file that its recipe.json names")
    with needs_extra("faces"):
        from facesig.recipes.sface.encoder import SFaceEncoder
    return SFaceEncoder(weights, device, int8)
