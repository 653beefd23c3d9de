"""Rewrites a graph's large matrix products for ONNX Runtime's 8-bit ones.

Their weights are rounded here, with a scale for each output. Their inputs are rounded at each run,
to the range that they have then, so nothing is calibrated on photos.
"""

import numpy as np

from facesig.networks.graph import Array, Builder, Graph

_WIDE = 256  # inputs. With fewer, rounding them costs what is saved.


def in_int8(graph: Graph, largest: int) -> Graph:
    """`largest` is the greatest weight."""
    add = Builder(graph)
    add.nodes.clear()
    for node in graph.nodes:
        weight = graph.constants.get(node.inputs[1]) if node.op == "MatMul" else None
        if weight is not None and weight.ndim == 2 and len(weight) >= _WIDE:
            product(add, node.inputs[0], weight, largest, node.output)
        else:
            add.nodes.append(node)
    return add.graph(graph.inputs, graph.outputs)


def product(add: Builder, x: str, weight: Array, largest: int, name: str = "") -> str:
    """Add `x @ weight`."""
    scale = np.maximum(abs(weight).max(axis=0), np.float32(1e-30)) / np.float32(largest)
    rounded = np.rint(weight / scale).astype(np.int8)
    return add("com.microsoft.DynamicQuantizeMatMul", x, rounded, scale, name=name)
