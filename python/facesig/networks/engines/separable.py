"""Hands the first layers of a MobileNet-style graph to the C++ core, which runs them in int8.

The core makes one pass over a feature map where ONNX Runtime makes several, in twice the time.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facesig import _core
from facesig.networks.graphs.graph import Array, Builder, Graph, Network, Node

_OUTPUT_STEP = 64  # the core needs a multiple of this many outputs


class _Layer(NamedTuple):
    """A convolution and its PReLU."""

    weights: tuple[Array, Array, Array]  # with the bias and the slopes
    stride: int
    output: str


class CoreLayers(NamedTuple):
    """The layers that the core takes, and the names that their maps have in the graph."""

    network: _core.SeparableNetwork
    shapes: dict[str, tuple[int, ...]]  # of each map, as the core gives it
    cell_bias: Array | None = None  # to add to the last map, if the core runs the linear layer

    def rest(self, graph: Graph) -> Graph:
        """Give what is left of a graph, whose inputs now end with the maps that it reads."""
        rest = graph.between([*graph.inputs, *self.shapes], graph.outputs)
        read = {name for node in rest.nodes for name in node.inputs} | set(rest.outputs)
        add, shapes = Builder(graph), dict(rest.shapes)
        add.nodes.clear()
        for name, shape in self.shapes.items():
            if name in read:
                shapes[given := f"{name}/nhwc"] = shape
                if self.cell_bias is not None and name == [*self.shapes][-1]:
                    add("Add", add("Reshape", given, [1, -1, shape[-1]]), self.cell_bias, name=name)
                else:
                    add("Transpose", given, perm=[0, 3, 1, 2], name=name)
        for node in rest.nodes:
            if node.inputs[0] in self.shapes and _is_pointwise(node, graph):
                # As a MatMul it reads the core's layout; only its small result is transposed.
                weight, *bias = (graph.constants[name] for name in node.inputs[1:])
                y = add("MatMul", f"{node.inputs[0]}/nhwc", weight[..., 0, 0].T)
                y = add("Add", y, *bias) if bias else y
                add("Transpose", y, perm=[0, 3, 1, 2], name=node.output)
            else:
                add.nodes.append(node)
        inputs = (*graph.inputs, *(name for name in shapes if name not in graph.inputs))
        return replace(add.graph(inputs, rest.outputs), shapes=shapes)

    def then(self, load: Callable[[Graph], Network], graph: Graph) -> Network:
        """Give a network, for a batch of one, that runs the core, and then the rest of a graph."""
        rest = self.rest(graph)
        wanted = [at for at, name in enumerate(self.shapes) if f"{name}/nhwc" in rest.inputs]
        finish, run = load(rest), self.network.run
        return lambda pixels, *given: finish(pixels, *given, *run(pixels, wanted))


def core_layers(graph: Graph) -> CoreLayers | None:
    """Match a graph of input scaling, one convolution, and then depthwise-separable blocks."""
    if (image := graph.inputs[0]) not in graph.shapes:
        return None
    source, scaling = _scaling(graph, image)
    layers = _layers(graph, source)
    stem = next(layers, None)
    if not stem or stem.stride != 1 or stem.weights[0].shape not in ((32, 3, 3, 3), (64, 3, 3, 3)):
        return None
    _, channels, rows, columns = graph.shapes[image]
    size, width = (rows, columns), len(stem.weights[0])
    blocks, shapes = [], {stem.output: (1, *size, width)}
    for depthwise, pointwise in zip(layers, layers, strict=False):
        filters, mixing = depthwise.weights[0].shape, pointwise.weights[0].shape
        fits = filters == (width, 1, 3, 3) and mixing[1:] == (width, 1, 1)
        if not fits or pointwise.stride != 1 or mixing[0] % _OUTPUT_STEP:
            break
        blocks.append((depthwise.weights, depthwise.stride, pointwise.weights))
        size, width = (-(-size[0] // depthwise.stride), -(-size[1] // depthwise.stride)), mixing[0]
        shapes[pointwise.output] = (1, *size, width)
    network = _core.SeparableNetwork((rows, columns, channels), scaling, stem.weights, blocks)
    if not (cells := _cells(graph, [*shapes][-1])):
        return CoreLayers(network, dict(shapes))
    network.add_cells(cells.weights)
    return CoreLayers(
        network, {**shapes, cells.output: (1, *size, cells.bias.shape[1])}, cells.bias
    )


class _Cells(NamedTuple):
    weights: list[Array]
    bias: Array
    output: str


def _cells(graph: Graph, value: str) -> _Cells | None:
    """Find a linear layer on this map, as `cells.cell_shares` writes it, after any batch norm."""
    gain: Array = np.ones(1, np.float32)
    shift: Array = np.zeros(1, np.float32)
    if norm := _reader(graph, value, "BatchNormalization"):
        node, (scale, bias, mean, variance) = norm
        gain = scale / np.sqrt(variance + np.float32(node.attributes.get("epsilon", 1e-5)))
        shift, value = bias - mean * gain, node.output
    for op in ("Reshape", "Transpose", "Split"):
        if not (found := _reader(graph, value, op)):
            return None
        node, value = found[0], found[0].output
    products = [found for part in node.outputs if (found := _reader(graph, part, "MatMul"))]
    names = tuple(product.output for product, _ in products)
    joined = next((node for node in graph.nodes if node.inputs == names), None)
    weights = [weight.T for _, (weight,) in products]
    if not joined or len(weights[0]) % _OUTPUT_STEP:
        return None
    shifts = np.broadcast_to(shift, weights[0].shape[1:])
    scaled = [np.multiply(weight, gain, order="C") for weight in weights]
    # Not by BLAS, whose threads would go on spinning beside the workers.
    bias = np.array([np.einsum("dc,c->d", weight, shifts) for weight in weights])
    return _Cells(scaled, bias, joined.output)


def _is_pointwise(node: Node, graph: Graph) -> bool:
    if node.op != "Conv" or not all(name in graph.constants for name in node.inputs[1:]):
        return False
    how, size = node.attributes, graph.constants[node.inputs[1]].shape[2:]
    steps = {*size, *how.get("strides", []), how.get("group", 1)}
    return steps == {1} and not any(how.get("pads", []))


def _reader(graph: Graph, value: str, *ops: str) -> tuple[Node, list[Array]] | None:
    """Find the first node of one of these types whose inputs are this value and constants."""
    for node in graph.nodes:
        reads = node.op in ops and node.inputs[0] == value
        if reads and all(name in graph.constants for name in node.inputs[1:]):
            return node, [graph.constants[name] for name in node.inputs[1:]]
    return None


def _scaling(graph: Graph, value: str) -> tuple[str, tuple[float, float]]:
    """Follow the steps that scale the pixels. Give their end, and their gain and offset."""
    gain, offset = 1.0, 0.0
    while (found := _reader(graph, value, "Sub", "Mul")) and found[1][0].size == 1:
        node, number = found[0], found[1][0].item()
        gain, offset = (
            (gain, offset - number) if node.op == "Sub" else (gain * number, offset * number)
        )
        value = node.output
    return value, (gain, offset)


def _layers(graph: Graph, value: str) -> Iterator[_Layer]:
    """Follow a chain of same-padded convolutions, each with a bias and a per-channel PReLU."""
    while (conv := _reader(graph, value, "Conv")) and len(conv[1]) == 2:
        node, (weight, bias) = conv
        how, prelu = node.attributes, _reader(graph, node.output, "PRelu")
        strides, pads = set(how.get("strides", [1])), set(how.get("pads", [0]))
        plain = len(strides) == 1 and set(how.get("dilations", [1])) == {1}
        if not (prelu and plain and pads == {weight.shape[-1] // 2}):
            return
        if prelu[1][0].shape[-3:] != (len(weight), 1, 1):
            return
        value = prelu[0].output
        weight, bias, slope = map(np.ascontiguousarray, (weight, bias, prelu[1][0]))
        yield _Layer((weight, bias, slope), strides.pop(), value)
