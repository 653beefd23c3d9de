"""Hands the start of a graph like MobileNet's to the C++ core, which runs it in 8 bits.

ONNX Runtime goes over each map several times where the core goes once, and takes twice as long.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facesig import _core
from facesig.networks.graph import Array, Graph, Node


class _Layer(NamedTuple):
    """A convolution and its PReLU."""

    weights: tuple[Array, Array, Array]  # with the bias and the slopes
    stride: int
    output: str


class Start(NamedTuple):
    """The layers that the core takes, and the graph that goes on from their maps."""

    maps: Callable[[Array], list[Array]]  # from one row of the input to all of `rest`'s inputs
    rest: Graph


def separable_start(graph: Graph) -> Start | None:
    """Split a graph that scales its image, convolves it once, and goes on in separable blocks."""
    if not graph.shapes:
        return None
    (image,) = graph.inputs
    source, steps = _scaling(graph, image)
    layers = _layers(graph, source)
    stem = next(layers, None)
    if not stem or stem.stride != 1 or stem.weights[0].shape not in ((32, 3, 3, 3), (64, 3, 3, 3)):
        return None
    blocks, names, width = [], [stem.output], len(stem.weights[0])
    for depthwise, pointwise in zip(layers, layers, strict=False):
        filters, mixing = depthwise.weights[0].shape, pointwise.weights[0].shape
        fits = filters == (width, 1, 3, 3) and mixing[1:] == (width, 1, 1)
        if not fits or pointwise.stride != 1 or (width := mixing[0]) % 64:
            break
        blocks.append((depthwise.weights, depthwise.stride, pointwise.weights))
        names.append(pointwise.output)
    _, channels, rows, columns = graph.shapes[image]
    network = _core.SeparableNetwork((rows, columns, channels), stem.weights, blocks)

    rest = graph.between([image, *names], graph.outputs)
    read = {name for node in rest.nodes for name in node.inputs} | set(rest.outputs)
    wanted = {name: at for at, name in enumerate(names) if name in read}
    turns = [Node("Transpose", (f"{n}/nhwc",), (n,), {"perm": [0, 3, 1, 2]}) for n in wanted]
    inputs = (image, *(turn.inputs[0] for turn in turns))

    def maps(row: Array) -> list[Array]:
        pixels = np.ascontiguousarray(row, np.float32)
        for step, number in steps:
            pixels = step(pixels, number)
        return [row, *network.run(pixels, list(wanted.values()))]

    shapes = dict(zip(inputs, (x.shape for x in maps(np.zeros(graph.shapes[image]))), strict=True))
    return Start(maps, replace(rest, nodes=(*turns, *rest.nodes), inputs=inputs, shapes=shapes))


def _reader(graph: Graph, value: str, *ops: str) -> tuple[Node, list[Array]] | None:
    """Find the first node that does one of these to a value and to constants."""
    for node in graph.nodes:
        reads = node.op in ops and node.inputs[0] == value
        if reads and all(name in graph.constants for name in node.inputs[1:]):
            return node, [graph.constants[name] for name in node.inputs[1:]]
    return None


def _scaling(graph: Graph, value: str) -> tuple[str, list[tuple[np.ufunc, Array]]]:
    steps: list[tuple[np.ufunc, Array]] = []
    while (found := _reader(graph, value, "Sub", "Mul")) and found[1][0].size == 1:
        node, (number,) = found
        steps.append((np.subtract if node.op == "Sub" else np.multiply, number.ravel()))
        value = node.output
    return value, steps


def _layers(graph: Graph, value: str) -> Iterator[_Layer]:
    """Follow convolutions that keep a map's centre, each with a bias and a slope a channel."""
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
