"""An engine warps crops from images and runs a network on them. Only it knows the device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from facesig import _core
from facesig._arrays import Floats, Ids
from facesig._threads import raise_if_stopped
from facesig.networks.engines.runner import load_parts
from facesig.networks.engines.windows import GREY, Windows
from facesig.networks.graphs.graph import Array, Graph, Network

_BLOCK = 1 << 17  # pixels warped at once: few enough to stay in the CPU's cache

Loaded = Any  # a graph, in the form that its engine runs


class Peaks(NamedTuple):
    """The cells of a detector's grids that score high, and the `(n, k)` values of each."""

    window: Ids
    cell: Ids
    score: Floats
    values: Floats


class Engine(Protocol):
    """A graph's first input is `(n, 3, height, width)` RGB in 0..255. Results are on the host."""

    def load(self, graph: Graph, *fewer: int, int8: bool = False) -> list[Loaded]:
        """Load a graph, and for each number in `fewer`, the part that gives only so many outputs.

        They share their weights. With `int8`, a CPU quantises the costliest layers.
        """

    def run(self, network: Loaded, windows: Windows, *given: Floats) -> list[Array]:
        """Give each output for one or more windows of one size. `given` are the other inputs."""

    def peaks(self, network: Loaded, windows: Windows, least: float) -> Peaks:
        """Run a detector, which gives `(n, cells)` scores and `(n, k, cells)` values."""


def engine_for(device: str) -> Engine:
    if device == "cpu":
        return CpuEngine()
    from facesig.networks.engines.torch_engine import TorchEngine

    return TorchEngine(device)


class CpuEngine:
    """Runs on our core and ONNX Runtime, on the calling thread alone.

    Each window goes through the network alone, so no batch changes a result.
    """

    def load(self, graph: Graph, *fewer: int, int8: bool = False) -> list[Network]:
        return load_parts(graph, [len(graph.outputs), *fewer], int8=int8)

    def run(self, network: Network, windows: Windows, *given: Floats) -> list[Array]:
        def outputs(row: int, pixels: Floats) -> list[Array]:
            return network(pixels, *[more[row : row + 1] for more in given])

        return _gathered(outputs, windows)

    def peaks(self, network: Network, windows: Windows, least: float) -> Peaks:
        return Peaks(*_gathered(partial(_peaks, network, least), windows))


def _peaks(network: Network, least: float, row: int, pixels: Floats) -> Sequence[Array]:
    (scores,), (values,) = network(pixels)
    (cells,) = (scores >= least).nonzero()
    return np.full(len(cells), row), cells, scores[cells], values.T[cells]


def _gathered(results: Callable[[int, Floats], Sequence[Array]], windows: Windows) -> list[Array]:
    """Warp each window, and join their results, in the windows' order."""
    found: list[Sequence[Array]] = [()] * len(windows)
    samples = windows.samples
    for rows, height, width in windows.blocks(_BLOCK):
        raise_if_stopped()
        images = [windows.images[index] for index in windows.image[rows].tolist()]
        how = samples[rows].tolist(), height, width, windows.replicate
        crops = _core.cut_windows(images, windows.back[rows], *how)
        if windows.painted is not None:
            np.copyto(crops, GREY, where=windows.painted[rows, None])
        for row, pixels in zip(rows.tolist(), crops[:, None], strict=True):
            found[row] = results(row, pixels)
    return [np.concatenate(column) for column in zip(*found, strict=True)]
