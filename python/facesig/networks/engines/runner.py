"""Runs a graph where it is fastest: on ONNX Runtime for a CPU, and on torch for a GPU."""

from collections.abc import Sequence

import numpy as np

from facesig._arrays import Floats
from facesig.errors import MissingExtraError
from facesig.networks.engines.onnx_runtime import graph_session, onnx_runtime
from facesig.networks.engines.separable import core_layers
from facesig.networks.graphs.folding import folded
from facesig.networks.graphs.graph import Array, Graph, Network
from facesig.networks.graphs.onnx_file import read_onnx
from facesig.networks.graphs.tflite_file import read_tflite
from facesig.networks.models import Model


def load_network(graph: Graph, device: str = "cpu", *, int8: bool = False) -> Network:
    """Make a graph ready to run on arrays. On a CPU, any number of threads may call it at once.

    There, inputs of a fixed size run one at a time: feature maps stay in cache, and results
    do not depend on the batch.
    """
    if device != "cpu":
        return _on_torch(graph, device)
    (network,) = load_parts(graph, [len(graph.outputs)], int8=int8)
    return row_by_row(network) if graph.shapes else network


def load_parts(graph: Graph, counts: Sequence[int], *, int8: bool = False) -> list[Network]:
    """For each count, give a CPU network, for a batch of one, of the first `count` outputs.

    With `int8`, the core takes the layers that it can, and the networks share those.
    """
    parts = [graph.between(graph.inputs, graph.outputs[:count]) for count in counts]
    if int8 and (core := core_layers(graph)):
        return [core.then(_on_cpu, part) for part in parts]
    return [_on_cpu(part) for part in parts]


def _on_cpu(graph: Graph) -> Network:
    return graph_session(graph) if onnx_runtime() else _on_torch(graph, "cpu")


def _on_torch(graph: Graph, device: str) -> Network:
    try:
        from facesig.networks.engines.torch_graph import on_torch
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            'this needs ONNX Runtime, which is not installed: pip install "facesig[faces]". '
            'Where it has no wheel, as for Python 3.15, torch serves: pip install "facesig[vision]"'
        ) from error
    return on_torch(graph, device)


def row_by_row(network: Network) -> Network:
    """Run a network on one row at a time."""

    def run(batch: Array) -> list[Array]:
        turns = (network(row[None]) for row in batch)
        return [np.concatenate([np.atleast_1d(y) for y in ys]) for ys in zip(*turns, strict=True)]

    return run


def pretrained_graph(model: Model) -> Graph:
    path = model.path()
    return read_tflite(path) if path.suffix == ".tflite" else folded(read_onnx(path))


def channels_first(images: Array) -> Floats:
    """Turn `(n, h, w, 3)` pixels into the `(n, 3, h, w)` floats that a network takes."""
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32)
