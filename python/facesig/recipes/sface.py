"""The default recipe: eight patches from the SFace network."""

from pathlib import Path

from facesig.calibration import Calibration
from facesig.errors import needs_extra
from facesig.faces.models import SFACE
from facesig.recipes.recipe import Encoder, Recipe
from facesig.recipes.regions import PATCHES

_DRAFT = ((0.36, 0.46, 0.6),) * 8


def recipe(source: Path | None = None) -> Recipe:
    keys = ("patches", "combined", "accuracy-weighted", "probe-weighted")
    calibration = Calibration((1, 500, 10**6), dict.fromkeys(keys, _DRAFT))
    return Recipe("sface-1", _load, "draft", PATCHES, calibration, models=(SFACE,), concurrent=True)


def _load(device: str) -> Encoder:
    with needs_extra("vision"):
        from facesig.recipes.cells import CellEncoder
        from facesig.recipes.onnx_graph import load_graph
    return CellEncoder(load_graph(SFACE.path()), device)
