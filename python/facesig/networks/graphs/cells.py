"""Splits a network's last linear layer into a term for each cell of its input feature map."""

from typing import NamedTuple

import numpy as np

from facesig.networks.graphs.graph import Array, Builder, Graph, Node

_RESHAPES = ("Flatten", "Reshape", "Dropout", "Identity")


class LastLayer(NamedTuple):
    linear: Node
    map: str  # the value that it reads, before that is flattened


def last_layer(graph: Graph) -> LastLayer | None:
    maker = {node.output: node for node in graph.nodes}
    linear = next((node for node in graph.nodes[::-1] if node.op in ("Gemm", "MatMul")), None)
    if not linear or not all(name in graph.constants for name in linear.inputs[1:] if name):
        return None
    source = linear.inputs[0]
    while source in maker and maker[source].op in _RESHAPES:
        source = maker[source].inputs[0]
    return LastLayer(linear, source)


def cell_shares(graph: Graph, linear: Node, side: int) -> Graph:
    """Give a graph from `(n, c, side, side)` maps to each cell's `(n, side, side, d)` share.

    They add up to the embedding, before any final normalisation.
    """
    weight, cells = graph.constants[linear.inputs[1]], side * side
    weight = weight if linear.attributes.get("transB") else weight.T
    gain, bias, _ = affine_tail(graph, linear)
    if any(linear.inputs[2:]):
        bias = (
            bias
            + gain * linear.attributes.get("beta", 1.0) * graph.constants[linear.inputs[2]].ravel()
        )
    gain = gain * linear.attributes.get("alpha", 1.0)
    by_cell = np.empty((cells, len(weight), weight.shape[1] // cells), np.float32)
    for at, row in enumerate(weight):  # a row at a time stays in cache
        by_cell[:, at] = row.reshape(-1, cells).T
    add = Builder()
    rows = add("Transpose", add("Reshape", "map", [0, 0, -1]), perm=[0, 2, 1])
    # One MatMul for each cell, since ONNX Runtime prepacks and quantises only 2-D weights.
    parts = tuple(f"cell{at}" for at in range(cells))
    add.nodes.append(Node("Split", (rows,), parts, {"axis": 1, "num_outputs": cells}))
    products = [add("MatMul", part, w.T) for part, w in zip(parts, by_cell, strict=True)]
    shares = add("Add", add("Mul", add("Concat", *products, axis=1), gain), bias / cells)
    return add.graph(["map"], [add("Reshape", shares, [0, side, side, -1])]).taking(
        by_cell.shape[2], side, side
    )


def affine_tail(graph: Graph, linear: Node) -> tuple[Array, Array, str]:
    """Give the gain and bias of the affine steps after a layer, and the value that they end in."""
    constants, end = graph.constants, linear.output
    size = constants[linear.inputs[1]].shape[0 if linear.attributes.get("transB") else -1]
    gain, bias = np.ones(size), np.zeros(size)
    for node in graph.nodes:
        if [name for name in node.inputs if name not in constants] != [end]:
            continue
        given = [constants[name].ravel() for name in node.inputs if name != end]
        if node.op == "BatchNormalization":
            scale = given[0] / np.sqrt(given[3] + node.attributes.get("epsilon", 1e-5))
            gain, bias = gain * scale, (bias - given[2]) * scale + given[1]
        elif node.op == "Mul":
            gain, bias = gain * given[0], bias * given[0]
        elif node.op == "Add":
            bias = bias + given[0]
        elif node.op != "Identity":
            continue
        end = node.output
    return gain, bias, end
