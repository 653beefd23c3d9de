"""Loads a user's ONNX embedder in the fastest form that gives the file's own embeddings."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np

from facesig._arrays import Floats, unit_rows
from facesig._blocks import slices
from facesig.errors import FacesigError, ModelError
from facesig.networks.devices import is_out_of_memory
from facesig.networks.engines.engine import CpuEngine
from facesig.networks.engines.onnx_runtime import file_session, onnx_runtime
from facesig.networks.engines.runner import load_network
from facesig.networks.engines.windows import Images, Windows
from facesig.networks.graphs.folding import folded
from facesig.networks.graphs.graph import Array, Builder, Graph, Network
from facesig.networks.graphs.onnx_file import in_order, is_plain, read_model, read_onnx
from facesig.recipes.arcface.embedder import Embedder
from facesig.recipes.arcface.options import Options
from facesig.recipes.sface.network import split
from facesig.recipes.sface.regions import PATCHES
from facesig.recipes.sface.splitting import CellEncoder

logger = logging.getLogger(__name__)

Embed = Callable[[Windows], Floats]  # gives `(n, patches, d)`, with the whole face first

_LEAST_COSINE = 0.995  # between two forms of a network; float16 and int8 files round differently
_TEST_IMAGES = 2  # more than one, since a graph may have a batch of one built into it


def load_embedder(embedder: Embedder, options: Options, device: str) -> Embed:
    """A split network, and any that runs on torch, is first compared with the file on the CPU."""
    windows, name = _test_windows(embedder), embedder.path.name
    with _blaming(embedder):
        as_it_is = _Whole(embedder, options, "cpu")
        right = as_it_is.vectors(windows)

    def checked(load: Callable[[Embedder, Options, str], Embed], device: str) -> Embed:
        with _blaming(embedder):
            embed = load(embedder, options, device)
            found = unit_rows(embed(windows)[:, 0])
        cosines = [(unit_rows(y) * found).sum(axis=1) for y in right if y.shape == found.shape]
        if not any((cosine >= _LEAST_COSINE).all() for cosine in cosines):
            raise ModelError("its embeddings would differ from the file's own")
        return embed

    if device != "cpu":
        try:
            return checked(_split if embedder.cells else _Whole, device)
        except ModelError as error:
            if isinstance(error.__cause__, Exception) and is_out_of_memory(error.__cause__):
                raise
            logger.warning("%s runs on the CPU: %s", name, error)
    if embedder.cells:
        try:
            return checked(_split, "cpu")
        except ModelError as error:
            advice = "If facesig 0.2.0 enrolled a gallery with it, enrol that again"
            logger.warning("%s is run whole, and not in patches: %s. %s", name, error, advice)
    return as_it_is


def _split(embedder: Embedder, options: Options, device: str) -> Embed:
    parts, add = split(_graph(embedder), embedder.cells), Builder()
    pixels = add("Gather", "rgb", [2, 1, 0], axis=1) if options.channels == "bgr" else "rgb"
    gain, black = _scaling(options)
    last_map = add.inline(parts.trunk, add("Add", add("Mul", pixels, gain), black))
    trunk = add.graph(["rgb"], last_map).taking(3, embedder.height, embedder.width)
    return CellEncoder(parts._replace(trunk=replace(trunk, opset=parts.trunk.opset)), device).embed


class _Whole:
    """The network as one piece. On a CPU, ONNX Runtime runs its file, whatever the operators."""

    def __init__(self, embedder: Embedder, options: Options, device: str) -> None:
        self._embedder, self._options = embedder, options
        self._network: Network
        if device == "cpu" and onnx_runtime():
            self._network = file_session(embedder.path)
        else:
            self._network = load_network(_graph(embedder), device)
        self._batch = embedder.batch or int(device == "cpu")  # so that no batch alters a result

    def __call__(self, windows: Windows) -> Floats:
        # A network that was to be split has eight patches in its recipe, so each gets the whole.
        return self.vectors(windows)[0][:, None].repeat(
            len(PATCHES) if self._embedder.cells else 1, axis=1
        )

    def vectors(self, windows: Windows) -> list[Floats]:
        """Give each output that is a vector for each crop. Some also output a norm or a map."""
        pixels, batch, found = self._pixels(windows), self._batch or len(windows), []
        for rows in slices(len(pixels), batch):
            outputs = self._network(np.resize(pixels[rows], (batch, *pixels.shape[1:])))
            found.append([y.reshape(batch, -1) for y in outputs if _is_vector(y, batch)])
        if not found[0]:
            shapes = ", ".join(str(y.shape) for y in outputs)
            raise ModelError(f"{self._embedder.path} gives no embedding: its outputs are {shapes}")
        columns = zip(*found, strict=True)
        return [np.concatenate(column, dtype=np.float32)[: len(pixels)] for column in columns]

    def _pixels(self, windows: Windows) -> Floats:
        embedder, (gain, black) = self._embedder, _scaling(self._options)
        crops = CpuEngine().run(lambda crop: [crop], windows)[0].round()
        crops = crops[:, ::-1] if self._options.channels == "bgr" else crops
        crops = crops.transpose(0, 2, 3, 1) if embedder.channels_last else crops
        return np.ascontiguousarray(crops * gain + black, np.float32)


def _is_vector(output: Array, batch: int) -> bool:
    sides = [side for side in output.shape if side > 1]
    return sides[:-1] == ([batch] if batch > 1 else []) and bool(sides)


def _graph(embedder: Embedder) -> Graph:
    if not is_plain(model := read_model(embedder.path)):
        raise ModelError("only ONNX Runtime can run a network with branches or its own operators")
    return folded(in_order(read_onnx(embedder.path, model)))


def _scaling(options: Options) -> tuple[float, float]:
    """Give the gain and the offset that take 0..255 to the network's range."""
    assert options.range
    black, white = options.range
    return (white - black) / 255, black


def _test_windows(embedder: Embedder) -> Windows:
    """Give smooth random pictures, which are nearer to a photo than noise or a blank is."""
    rows, size = np.arange(_TEST_IMAGES), (embedder.height, embedder.width)
    coarse = np.random.default_rng(0).integers(256, size=(len(rows), 8, 8, 3), dtype=np.uint8)
    images = Images(np.asarray(cv2.resize(image, size[::-1]), np.uint8) for image in coarse)
    matrices = np.tile(np.eye(2, 3, dtype=np.float32), (len(rows), 1, 1))
    return Windows(images, rows, matrices, np.tile(size, (len(rows), 1)))


@contextmanager
def _blaming(embedder: Embedder) -> Iterator[None]:
    """Turn a runtime's error into one that names the file, unless the file is not its cause."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base
        if isinstance(error, FacesigError | ImportError | MemoryError) or is_out_of_memory(error):
            raise
        size = f"{embedder.height} x {embedder.width}"
        raise ModelError(f"{embedder.path} does not run on a crop of {size}: {error}") from error
