"""The user's own ArcFace or AdaFace network, split into eight patches as SFace is."""

import logging
import os
from functools import partial
from pathlib import Path

from facesig.errors import FormatError, ModelError, needs_extra
from facesig.networks.devices import is_out_of_memory
from facesig.recipes.recipe import Encoder, Recipe
from facesig.recipes.sface.regions import PATCHES
from facesig.recipes.trained import RECORD, digest, read_record

_USUAL_FILE = "w600k_r50.onnx"
_FILE_IN_FOLDER = "model.onnx"

logger = logging.getLogger(__name__)


def recipe(source: Path | None = None) -> Recipe:
    """Give the recipe of an ONNX file, or of a folder with `model.onnx` and `recipe.json`.

    It has no calibration: thresholds depend on the weights, so `facesig calibrate` must find them.
    """
    path, channels = source or _usual_file(), None
    if path.is_dir():
        channels = read_record(path / RECORD).get("channels")
        if channels not in (None, "rgb", "bgr"):
            raise FormatError(f'{path / RECORD}: channels must be "rgb" or "bgr", not {channels!r}')
        path /= _FILE_IN_FOLDER
    if not path.is_file():
        raise ModelError(f"there is no file {path}")
    return Recipe(
        name=f"arcface-{digest(path)}{f'-{channels}' if channels else ''}",
        load=partial(_load, path.absolute(), channels),
        version="1",
        patches=PATCHES,
        concurrent=True,
        verifies=True,
    )


def _usual_file() -> Path:
    folder = os.environ.get("FACESIG_MODELS")
    if folder and (path := Path(folder).expanduser() / _USUAL_FILE).is_file():
        return path
    raise ValueError(
        "arcface runs a network of your own: give its .onnx file as the recipe, "
        f"or put {_USUAL_FILE} in the folder that FACESIG_MODELS names"
    )


def _load(path: Path, channels: str | None, device: str) -> Encoder:
    with needs_extra("vision"):
        from facesig.networks.graph import load_graph
        from facesig.recipes.sface.splitting import CellEncoder
    graph = load_graph(path)
    # AdaFace's own code returns the embedding and its norm, and was trained on BGR.
    if channels is None and len(graph.outputs) == 2:
        logger.info("%s has two outputs, as AdaFace does, so it is given BGR", path.name)
        channels = "bgr"
    # Networks converted from MXNet scale the pixels themselves, before the first convolution.
    first = [node.op for node in graph.nodes if node.op not in ("Identity", "Cast")][:1]
    mean, std = (0.0, 1.0) if first in (["Sub"], ["Mul"], ["Div"]) else (127.5, 127.5)
    try:
        return CellEncoder(graph, device, mean=mean, std=std, bgr=channels == "bgr")
    except RuntimeError as error:
        if is_out_of_memory(error):  # no fault of the file
            raise
        raise ModelError(f"{path} does not run on a 3 x 112 x 112 crop: {error}") from error
