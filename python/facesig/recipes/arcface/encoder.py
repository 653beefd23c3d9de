"""Runs a user's ONNX embedder: in eight patches if it can be split, or else as one."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from facesig._arrays import Floats, Image
from facesig.errors import ModelError
from facesig.faces.pipeline.records import Faces
from facesig.faces.sighting import Sighting
from facesig.networks.devices import is_out_of_memory
from facesig.networks.folding import folded
from facesig.networks.graph import Builder, Graph, Network
from facesig.networks.onnx_file import is_plain, read_model, read_onnx
from facesig.networks.onnx_runtime import file_session, onnx_runtime
from facesig.networks.runner import in_turns, load_network
from facesig.recipes.arcface.embedder import Embedder
from facesig.recipes.recipe import Encoded, Encoder
from facesig.recipes.sface.network import split
from facesig.recipes.sface.splitting import CellEncoder, shown

logger = logging.getLogger(__name__)


def load(embedder: Embedder, channels: str, device: str) -> Encoder:
    """ONNX Runtime has every operator, so the CPU takes over a network that torch can't run."""
    try:
        return _tried(embedder, channels, device)
    except ModelError as error:
        if device == "cpu" or not onnx_runtime():
            raise
        logger.warning("%s runs on the CPU: %s", embedder.path.name, error)
    return _tried(embedder, channels, "cpu")


def _tried(embedder: Embedder, channels: str, device: str) -> Encoder:
    prepare = partial(_prepared, embedder, channels)
    blank = np.zeros((1, embedder.height, embedder.width, 3), np.uint8)
    try:
        if embedder.cells:
            parts = split(folded(read_onnx(embedder.path)), embedder.cells)
            load_network(parts.trunk, device)(prepare(blank))
            return CellEncoder(
                parts._replace(trunk=_on_rgb(parts.trunk, embedder, channels)), device
            )
        network = _whole(embedder, device)
        outputs = network(prepare(blank))
    except ModelError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no other base
        if isinstance(error, ImportError | MemoryError) or is_out_of_memory(error):
            raise  # no fault of the file
        size = f"{embedder.height} x {embedder.width}"
        raise ModelError(f"{embedder.path} does not run on a crop of {size}: {error}") from error
    # Some give the embedding's length too, or a map.
    vectors = [at for at, y in enumerate(outputs) if np.squeeze(y).ndim == 1]
    if not vectors:
        shapes = ", ".join(str(y.shape) for y in outputs)
        raise ModelError(f"{embedder.path} gives no embedding: its outputs are {shapes}")

    def encode(faces: Sequence[Sighting]) -> Encoded:
        left = (embedder.height - embedder.width) // 2
        crops = np.stack([face.crop(embedder.height) for face in faces])
        vector = network(prepare(crops[:, :, left : left + embedder.width]))[vectors[0]]
        return Encoded(vector.reshape(len(faces), -1), shown(Faces.from_sightings(faces))[:, :1])

    return encode


def _whole(embedder: Embedder, device: str) -> Network:
    if device == "cpu" and onnx_runtime():
        return in_turns(file_session(embedder.path))
    if not is_plain(model := read_model(embedder.path)):
        raise ModelError("only ONNX Runtime can run a network with branches or its own operators")
    network = load_network(folded(read_onnx(embedder.path, model)), device)
    return network if embedder.takes_batches else in_turns(network)


def _on_rgb(trunk: Graph, embedder: Embedder, channels: str) -> Graph:
    add = Builder()
    x = add("Gather", "rgb", [2, 1, 0], axis=1) if channels == "bgr" else "rgb"
    x = x if embedder.scales_pixels else add("Div", add("Sub", x, 127.5), 127.5)
    graph = add.graph(["rgb"], add.inline(trunk, x)).taking(3, embedder.height, embedder.width)
    return replace(graph, opset=trunk.opset)


def _prepared(embedder: Embedder, channels: str, crops: Image) -> Floats:
    pixels = (crops[..., ::-1] if channels == "bgr" else crops).astype(np.float32)
    if not embedder.scales_pixels:
        pixels = (pixels - 127.5) / 127.5
    return np.ascontiguousarray(pixels if embedder.channels_last else pixels.transpose(0, 3, 1, 2))
