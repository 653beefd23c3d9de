"""Constant folding and batch-norm folding, done once when a graph is loaded."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from facesig.networks.graphs.graph import Array, Graph, Node
from facesig.networks.graphs.onnx_file import TYPES


def folded(graph: Graph) -> Graph:
    constants, nodes = dict(graph.constants), []
    for node in graph.nodes:
        if node.op in _FOLDS and all(name in constants for name in node.inputs if name):
            inputs = (constants.get(name) for name in node.inputs)
            constants[node.output] = _FOLDS[node.op](*inputs, **node.attributes)
        else:
            nodes.append(node)
    nodes = _without_norms(nodes, constants, graph.outputs)
    whole = replace(graph, nodes=tuple(nodes), constants=constants)
    return whole.between(graph.inputs, graph.outputs)


def _without_norms(
    nodes: list[Node], constants: dict[str, Array], outputs: tuple[str, ...]
) -> list[Node]:
    """Merge each batch norm into the convolution before it, where nothing else reads that."""
    readers = Counter([*(name for node in nodes for name in node.inputs), *outputs])
    kept: dict[str, Node] = {}
    for node in nodes:
        conv = kept.get(node.inputs[0]) if node.op == "BatchNormalization" else None
        needed = [name for name in (*conv.inputs[1:], *node.inputs[1:]) if name] if conv else []
        if conv and conv.op == "Conv" and readers[conv.output] == 1 and {*needed} <= {*constants}:
            weight, *bias, scale, shift, mean, variance = (constants[name] for name in needed)
            gain = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
            names = f"{node.output}/weight", f"{node.output}/bias"
            constants[names[0]] = weight * gain.reshape(-1, *[1] * (weight.ndim - 1))
            constants[names[1]] = (sum(bias) - mean) * gain + shift
            del kept[conv.output]
            node = replace(conv, inputs=(conv.inputs[0], *names), outputs=(node.output,))
        kept[node.output] = node
    return list(kept.values())


def _dequantize(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    **unused: int,
) -> Array:
    shape, axis = x.shape, axis % max(x.ndim, 1)
    in_blocks = block_size and shape[axis] % block_size == 0  # then nothing need be repeated
    if in_blocks:
        x = x.reshape(*shape[:axis], -1, block_size, *shape[axis + 1 :])

    def spread(values: Array) -> Array:
        if in_blocks:
            return np.expand_dims(values, axis + 1)
        if block_size:
            return values.take(np.arange(shape[axis]) // block_size, axis)
        return values.reshape([-1 if i == axis else 1 for i in range(x.ndim)])

    result = x.astype(np.float32)
    if zero is not None and zero.any():
        result -= spread(zero.astype(np.float32))
    result *= spread(scale)
    return result.reshape(shape)


def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


_FOLDS: dict[str, Callable[..., Array]] = {
    "Cast": lambda x, to, **unused: x.astype(TYPES.get(to, np.int64), copy=False),
    "DequantizeLinear": _dequantize,
    "Identity": lambda x: x,
    "Reshape": _reshape,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, given=None, axes=(): np.expand_dims(x, (*(axes or given),)),
}
