"""An ONNX graph as plain data, which every runtime starts from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Network = Callable[..., list[Array]]  # a loaded graph: float32 arrays in, and one for each output

OPSET = 21


def single(array: Array) -> Array:
    """Give floats of any precision as float32."""
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


@dataclass(frozen=True)
class Node:
    op: str  # after its domain and a dot, unless that is ONNX's own
    inputs: tuple[str, ...]  # "" for one that is left out
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.outputs[0]


@dataclass(frozen=True)
class Graph:
    """Nodes in the order that they run. Its inputs are float32.

    `shapes` are those of inputs whose size is fixed, for a batch of one. A side of 0 may vary.
    """

    nodes: tuple[Node, ...]
    constants: Mapping[str, Array]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    opset: int = OPSET
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def between(self, inputs: Sequence[str], outputs: Sequence[str]) -> "Graph":
        """Give the part of this graph between these named inputs and outputs."""
        wanted, nodes = set(outputs) - set(inputs), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.outputs):
                nodes.append(node)
                wanted |= set(node.inputs) - set(inputs)
        constants = {name: value for name, value in self.constants.items() if name in wanted}
        shapes = {name: shape for name, shape in self.shapes.items() if name in inputs}
        return Graph(tuple(nodes[::-1]), constants, (*inputs,), (*outputs,), self.opset, shapes)

    def with_constants(self, constants: Mapping[str, Array]) -> "Graph":
        return replace(self, constants={**self.constants, **constants})

    def taking(self, *shape: int) -> "Graph":
        """Fix the shape of each row of the first input, which lets a runtime plan its memory."""
        return replace(self, shapes={self.inputs[0]: (1, *shape)})


class Builder:
    """Writes a graph, or adds to one: `y = add("Relu", x)` gives the name of the new value."""

    def __init__(self, start: Graph | None = None) -> None:
        self._start = start or Graph((), {}, (), ())
        self.nodes, self.constants = list(self._start.nodes), dict(self._start.constants)
        self._taken = {name for node in self.nodes for name in node.outputs} | set(self.constants)

    def __call__(self, op: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """An input is a value's name, or else numbers, which become a constant."""
        names = tuple(x if isinstance(x, str) else self._constant(x) for x in inputs)
        self.nodes.append(Node(op, names, (name or self._new_name(),), attributes))
        return self.nodes[-1].output

    def inline(self, graph: Graph, *inputs: str) -> list[str]:
        """Add all of another graph, on these inputs. Give the names of its outputs here."""
        prefix, given = self._new_name(), {"": "", **dict(zip(graph.inputs, inputs, strict=True))}

        def here(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(given.get(name, f"{prefix}/{name}") for name in names)

        self.constants.update(zip(here(graph.constants), graph.constants.values(), strict=True))
        for node in graph.nodes:
            self.nodes.append(replace(node, inputs=here(node.inputs), outputs=here(node.outputs)))
        return list(here(graph.outputs))

    def graph(self, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
        whole = replace(self._start, nodes=tuple(self.nodes), constants=self.constants)
        return whole.between(inputs, outputs)

    def _constant(self, numbers: Any) -> str:
        name, array = self._new_name(), np.asarray(numbers)
        if array.dtype == np.int32:  # what NumPy 1 makes of integers on Windows
            array = array.astype(np.int64)
        self.constants[name] = single(array)
        return name

    def _new_name(self) -> str:
        name = f"facesig/{len(self._taken)}"
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name
