"""Rewrites a graph's widest layers for ONNX Runtime's 8-bit products.

Their weights are rounded here, with a scale for each output. Their inputs are rounded at each run,
to the range that they have then, so nothing is calibrated on photos.
"""

import numpy as np

from facesig.networks.graph import Array, Builder, Graph, Node

_WIDE = 256  # inputs. With fewer, rounding them and changing their layout cost what is saved.


def in_int8(graph: Graph, largest: int) -> Graph:
    """Change the pointwise convolutions and the products. `largest` is the greatest weight."""
    add = Builder(graph)
    add.nodes.clear()
    for node in graph.nodes:
        weight = graph.constants.get(node.inputs[1]) if node.op in ("Conv", "MatMul") else None
        if weight is not None and weight.ndim == 2 and len(weight) >= _WIDE:
            product(add, node.inputs[0], weight, largest, node.output)
        elif weight is not None and _is_wide_pointwise(node, weight):
            rows = add("Transpose", node.inputs[0], perm=[0, 2, 3, 1])
            rows = product(add, rows, weight[..., 0, 0].T, largest)
            y = add("Transpose", rows, perm=[0, 3, 1, 2])
            # As a convolution, the bias takes the map straight back to the blocked layout.
            ones = np.ones((len(weight), 1, 1, 1))
            add("Conv", y, ones, *node.inputs[2:], group=len(weight), name=node.output)
        else:
            add.nodes.append(node)
    return add.graph(graph.inputs, graph.outputs)


def _is_wide_pointwise(node: Node, weight: Array) -> bool:
    how = node.attributes
    plain = {how.get("group", 1), *how.get("strides", ())} == {1} and not any(how.get("pads", ()))
    return plain and weight.shape[2:] == (1, 1) and min(weight.shape[:2]) >= _WIDE


def product(add: Builder, x: str, weight: Array, largest: int, name: str = "") -> str:
    """Add `x @ weight`."""
    scale = np.maximum(abs(weight).max(axis=0), np.float32(1e-30)) / np.float32(largest)
    rounded = np.rint(weight / scale).astype(np.int8)
    return add("com.microsoft.DynamicQuantizeMatMul", x, rounded, scale, name=name)
