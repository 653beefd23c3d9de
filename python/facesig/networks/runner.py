"""Runs a graph where it is fastest: on ONNX Runtime for a CPU, and on torch for a GPU."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from facesig._arrays import Floats
from facesig.errors import MissingExtraError
from facesig.networks.folding import folded
from facesig.networks.graph import Array, Graph
from facesig.networks.models import Model
from facesig.networks.onnx_file import read_onnx
from facesig.networks.onnx_runtime import graph_session, onnx_runtime
from facesig.networks.separable import separable_start
from facesig.networks.tflite_file import read_tflite

Network = Callable[..., list[Array]]  # float32 arrays in, and one for each output


def load_network(
    graph: Graph, device: str = "cpu", *, int8: bool = False, together: int = 1
) -> Network:
    """Make a graph ready to run. On a CPU, any number of threads may call it at once.

    There, rows of a fixed size go `together` at a time: each layer's map stays in cache, and no
    batch alters a result. With `int8`, the costliest layers are rounded to 8 bits.
    """
    if device != "cpu":
        return _on_torch(graph, device)
    if int8 and (start := separable_start(graph)):
        rest = _on_cpu(start.rest, int8)
        return in_turns(lambda row: rest(*start.maps(row)))
    shapes = {name: (together, *shape[1:]) for name, shape in graph.shapes.items()}
    network = _on_cpu(replace(graph, shapes=shapes), int8)
    return in_turns(network, together) if shapes else network


def _on_cpu(graph: Graph, int8: bool) -> Network:
    return graph_session(graph, int8) if onnx_runtime() else _on_torch(graph, "cpu")


def _on_torch(graph: Graph, device: str) -> Network:
    try:
        from facesig.networks.torch_graph import on_torch
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            'this needs ONNX Runtime, which is not installed: pip install "facesig[faces]". '
            'Where it has no wheel, as for Python 3.15, torch serves: pip install "facesig[vision]"'
        ) from error
    return on_torch(graph, device)


def in_turns(network: Network, rows: int = 1) -> Network:
    def run(batch: Array) -> list[Array]:
        if len(batch) == rows:
            return network(batch)
        turns = (network(batch[at : at + rows]) for at in range(0, len(batch), rows))
        return [np.concatenate([np.atleast_1d(y) for y in ys]) for ys in zip(*turns, strict=True)]

    return run


def lazily(load: Callable[[], Network]) -> Network:
    """Load a network at its first call, once."""
    loaded = cache(load)
    locks: dict[int, threading.Lock] = {}  # one a process, since a fork may come during the load

    def run(*inputs: Array) -> list[Array]:
        with locks.setdefault(os.getpid(), threading.Lock()):
            network = loaded()
        return network(*inputs)

    return run


def pretrained_graph(model: Model) -> Graph:
    path = model.path()
    return read_tflite(path) if path.suffix == ".tflite" else folded(read_onnx(path))


def channels_first(images: Array) -> Floats:
    """Turn `(n, h, w, 3)` pixels into the `(n, 3, h, w)` floats that a network takes."""
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32)


class Nets:
    """A pretrained model on the CPU, for images of any size that it takes."""

    def __init__(self, model: Model, outputs: Sequence[str] = ()) -> None:
        graph = pretrained_graph(model)
        graph = graph.between(graph.inputs, outputs or graph.outputs)
        # Told of the channels, ONNX Runtime can pool without leaving its blocked layout.
        self._network = load_network(graph if graph.shapes else graph.taking(3, 0, 0))

    def __call__(self, pixels: Array) -> list[Floats]:
        """Run on one `(h, w, 3)` image."""
        return self._network(channels_first(pixels[None]))
