"""The user's own ONNX embedder, such as ArcFace, AdaFace or EdgeFace."""

import os
import shutil
from functools import partial
from pathlib import Path

from facesig.errors import FormatError, ModelError
from facesig.recipes.arcface.embedder import inspect
from facesig.recipes.arcface.encoder import load
from facesig.recipes.recipe import ORDERS, Recipe
from facesig.recipes.sface.regions import PATCHES
from facesig.recipes.trained import CALIBRATION, RECORD, read_record, write_record

_USUAL_FILE = "w600k_r50.onnx"
_FILE_IN_FOLDER = "model.onnx"
# The channel order of published files, by the start of their sha256.
_KNOWN = {
    "4c06341c33c2": "rgb",  # InsightFace's w600k_r50
    "9cc6e4a75f0e": "rgb",  # w600k_mbf
    "4ab1d6435d63": "rgb",  # glintr100
    "fb143eea0783": "rgb",  # SFace
}


def recipe(source: Path | None = None, channels: str | None = None) -> Recipe:
    """Give the recipe of an ONNX file, or of a folder with `model.onnx` and `recipe.json`.

    It has no calibration: thresholds depend on the weights, so `facesig calibrate` must find them.
    """
    path, channels = (source, channels) if source else (_usual_file(), "rgb")
    calibrated = (path / CALIBRATION).is_file()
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
    # So does a calibrated folder that names none.
    unnamed = "bgr" if embedder.outputs == 2 else "rgb"
    plain = f"arcface-{embedder.digest}"
    known = unnamed if calibrated else _KNOWN.get(embedder.digest)
    if not (channels := recorded or channels or known):
        raise ValueError(
            f"{path} does not say the order of its channels: give the recipe as '{source}:rgb' "
            f"(InsightFace, EdgeFace) or '{source}:bgr' (AdaFace). "
            f"Signatures whose recipe is {plain!r} were made with {unnamed}"
        )
    return Recipe(
        name=f"{plain}-{channels}" if recorded or channels != unnamed else plain,
        load=partial(load, embedder, channels),
        version="2",
        patches=PATCHES if embedder.cells else PATCHES[:1],
        concurrent=True,
        verifies=True,
    )


def copy(source: Path, channels: str | None, folder: Path) -> None:
    """Put a network into a folder that is about to be calibrated. It keeps its recipe string."""
    name, file = recipe(source, channels).name, source / _FILE_IN_FOLDER
    file = file if source.is_dir() else source
    if source.resolve() != folder.resolve():
        shutil.copy(file, folder / _FILE_IN_FOLDER)
        for part in inspect(file).side_files:
            (folder / part).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.parent / part, folder / part)
    order = name.rpartition("-")[2]
    named = {"channels": order} if order in ORDERS else {}
    write_record(folder / RECORD, {"recipe": "arcface", **named})


def _usual_file() -> Path:
    folder = os.environ.get("FACESIG_MODELS")
    if folder and (path := Path(folder).expanduser() / _USUAL_FILE).is_file():
        return path
    raise ValueError(
        "arcface runs a network of your own: give its .onnx file as the recipe, "
        f"or put {_USUAL_FILE} in the folder that FACESIG_MODELS names"
    )
