"""The user's own ONNX embedder, such as ArcFace, AdaFace or EdgeFace."""

import os
from functools import partial
from pathlib import Path

from facesig.errors import FormatError, ModelError
from facesig.recipes.arcface.embedder import inspect
from facesig.recipes.arcface.encoder import load
from facesig.recipes.recipe import Recipe
from facesig.recipes.sface.regions import PATCHES
from facesig.recipes.trained import RECORD, read_record

ORDERS = ("rgb", "bgr")

_USUAL_FILE = "w600k_r50.onnx"
_FILE_IN_FOLDER = "model.onnx"
# The channel order of published files, by the start of their sha256.
_KNOWN = {
    "4c06341c33c2": "rgb",  # InsightFace's w600k_r50
    "9cc6e4a75f0e": "rgb",  # w600k_mbf
    "4ab1d6435d63": "rgb",  # glintr100
    "fb143eea0783": "rgb",  # SFace
}


def recipe(source: Path | None = None, enrolled: str | None = None) -> Recipe:
    """Give the recipe of an ONNX file, or of a folder with `model.onnx` and `recipe.json`.

    Either may be followed by ":rgb" or ":bgr". `enrolled` is a gallery's recipe string, which says
    the order too. There is no calibration: `facesig calibrate` must find one for these weights.
    """
    path, channels = without_order(source) if source else (_usual_file(), "rgb")
    recorded = None
    if path.is_dir():
        recorded = read_record(path / RECORD).get("channels")
        if recorded not in (None, *ORDERS):
            raise FormatError(f'{path / RECORD}: channels must be "rgb" or "bgr", not {recorded!r}')
        if recorded and channels not in (None, recorded):
            raise ValueError(f"{path / RECORD} says that the channels are {recorded}")
        path /= _FILE_IN_FOLDER
    if not path.is_file():
        raise ModelError(f"there is no file {path}")
    embedder = inspect(path)
    # A string that names no order stands for the one that 0.1.0 took from the number of outputs.
    unnamed = "bgr" if embedder.outputs == 2 else "rgb"
    plain = f"arcface-{embedder.digest}"
    names = {order: plain if order == unnamed else f"{plain}-{order}" for order in ORDERS}
    of_gallery = next((order for order in ORDERS if names[order] == enrolled), None)
    channels = recorded or channels or of_gallery or _KNOWN.get(embedder.digest) or unnamed
    return Recipe(
        name=f"{plain}-{recorded}" if recorded else names[channels],
        load=partial(load, embedder, channels),
        version="2",
        patches=PATCHES if embedder.cells else PATCHES[:1],
        concurrent=True,
        verifies=True,
    )


def without_order(source: Path) -> tuple[Path, str | None]:
    """Part "model.onnx:bgr" into the path and the channel order."""
    path, _, order = str(source).rpartition(":")
    return (Path(path), order) if path and order in ORDERS else (source, None)


def _usual_file() -> Path:
    folder = os.environ.get("FACESIG_MODELS")
    if folder and (path := Path(folder).expanduser() / _USUAL_FILE).is_file():
        return path
    raise ValueError(
        "arcface runs a network of your own: give its .onnx file as the recipe, "
        f"or put {_USUAL_FILE} in the folder that FACESIG_MODELS names"
    )
