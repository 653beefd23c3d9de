"""Runs an ONNX face network as a torch module, and splits its last layer by cell."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import onnx
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from torch import Tensor, nn

from facesig._files import StrPath
from facesig.errors import ModelError
from facesig.networks.operators import OPERATORS

_RESHAPES = ("Flatten", "Reshape", "Dropout", "Identity")


@dataclass(frozen=True)
class Node:
    op: str
    inputs: tuple[str, ...]
    output: str
    attributes: Mapping[str, Any]

    def __call__(self, values: Mapping[str, Tensor]) -> Tensor:
        inputs = (values[name] if name else None for name in self.inputs)
        try:
            return OPERATORS[self.op](*inputs, **self.attributes)
        except (TypeError, ValueError) as error:
            raise ModelError(f"facesig can't run this form of {self.op}: {error}") from error


class Graph(nn.Module):
    """The nodes that lead from one value to others. Constants are buffers, and follow `.to`."""

    def __init__(
        self,
        nodes: Sequence[Node],
        constants: Mapping[str, Tensor],
        source: str,
        outputs: Sequence[str],
    ) -> None:
        super().__init__()
        self.source, self.outputs = source, tuple(outputs)
        self.nodes: list[Node] = []
        self._last_use: dict[str, str] = {}
        for node in reversed(nodes):
            if node.output != source and (node.output in outputs or node.output in self._last_use):
                self.nodes.insert(0, node)
                self._last_use = dict.fromkeys(node.inputs, node.output) | self._last_use
        if unknown := sorted({node.op for node in self.nodes} - OPERATORS.keys()):
            raise ModelError(f"facesig can't run the ONNX operator {', '.join(unknown)}")
        self._names = [name for name in self._last_use if name in constants]
        for index, name in enumerate(self._names):
            self.register_buffer(f"constant{index}", constants[name])
        self._packed: dict[tuple[str, torch.dtype], Tensor] = {}

    @property
    def constants(self) -> dict[str, Tensor]:
        return dict(zip(self._names, cast(Iterable[Tensor], self._buffers.values()), strict=True))

    def between(self, source: str, outputs: Sequence[str]) -> "Graph":
        """Give the part of this graph from one named value to others."""
        return Graph(self.nodes, self.constants, source, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Give the first output."""
        return self.run(x)[0]

    def run(self, x: Tensor, constants: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        """Give every output. To fine-tune, pass `constants` to be used in place of its own."""
        if x.ndim == 4:
            x = x.contiguous(memory_format=torch.channels_last)
        values = {**self.constants, **(constants or {}), self.source: x}
        pack = x.is_cpu and not (constants or torch.is_grad_enabled()) and _has_onednn()
        for node in self.nodes:
            fast = pack and node.op == "Conv" and node.inputs[1] in self._names
            values[node.output] = self._packed_conv(node, values) if fast else node(values)
            for name in node.inputs:  # freed at once, the next layer reuses memory that is cached
                if self._last_use[name] == node.output and name not in self.outputs:
                    values.pop(name, None)
        return [values[name] for name in self.outputs]

    def _packed_conv(self, node: Node, values: Mapping[str, Tensor]) -> Tensor:
        """Convolve with weights laid out once for oneDNN, which halves SFace's time on a CPU."""
        x, weight, *bias = (values[name] for name in node.inputs if name)
        given = node.attributes
        pads = given.get("pads", [0, 0, 0, 0])
        if x.ndim != 4 or pads[:2] != pads[2:] or "auto_pad" in given:
            return node(values)
        strides, dilations = given.get("strides", [1, 1]), given.get("dilations", [1, 1])
        how = pads[:2], strides, dilations, given.get("group", 1)
        ops = torch.ops.mkldnn
        if (key := (node.output, weight.dtype)) not in self._packed:
            self._packed[key] = ops._reorder_convolution_weight(weight, *how, list(x.shape))
        result: Tensor = ops._convolution_pointwise(
            x, self._packed[key], bias[0] if bias else None, *how, "none", [], ""
        )
        return result

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_packed": {}}  # oneDNN's tensors don't pickle

    def split_cells(self, size: int = 112) -> tuple["Graph", "CellHead"]:
        """Split a network that ends in a linear layer over a map, as SFace and ArcFace do.

        The trunk gives the map. The head gives each cell's share of the embedding, before any
        final normalisation.
        """
        maker = {node.output: node for node in self.nodes}
        linear = next((n for n in reversed(self.nodes) if n.op in ("Gemm", "MatMul")), None)
        source = linear.inputs[0] if linear else self.source
        while source in maker and maker[source].op in _RESHAPES:
            source = maker[source].inputs[0]
        trunk = self.between(self.source, [source])
        with torch.no_grad():
            shape = trunk(torch.zeros(1, 3, size, size)).shape
        constants = self.constants
        if not linear or linear.inputs[1] not in constants or len(shape) != 4 or shape[2] < 2:
            raise ModelError("the network must end in a linear layer over a map, as ArcFace does")
        end = linear.output
        for node in self.nodes:
            affine = node.op in ("BatchNormalization", "Add", "Mul", "Identity")
            if affine and [name for name in node.inputs if name not in constants] == [end]:
                end = node.output
        weight = constants[linear.inputs[1]] * linear.attributes.get("alpha", 1)
        weight = weight.T if linear.attributes.get("transB") else weight
        tail = self.between(linear.output, [end])
        gain = tail(torch.ones(1, weight.shape[1])) - tail(torch.zeros(1, weight.shape[1]))
        bias = self.between(linear.inputs[0], [end])(torch.zeros(1, len(weight)))[0]
        by_cell = (weight * gain).reshape(shape[1], shape[2], shape[3], -1).permute(1, 2, 0, 3)
        return trunk, CellHead(by_cell, bias)


class CellHead(nn.Module):
    """A linear layer over a `(n, c, h, w)` map, left unsummed: `(n, h, w, d)` shares."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        # (h, w, c, d), laid out with c last: faster for the few rows that a face has
        self.register_buffer("weight", weight.mT.contiguous().mT)
        self.register_buffer("bias", bias / (weight.shape[0] * weight.shape[1]))

    def forward(self, maps: Tensor) -> Tensor:
        return (maps.permute(2, 3, 0, 1) @ self.weight).permute(2, 0, 1, 3) + self.bias


def load_graph(path: StrPath) -> Graph:
    """Read an ONNX file with one input, folding its constants and batch norms."""
    try:
        graph = onnx.load(str(path), format="protobuf", load_external_data=False).graph
    except DecodeError as error:
        raise ModelError(f"{path} is not an ONNX model, or is damaged") from error
    constants = {tensor.name: _tensor(tensor) for tensor in graph.initializer}
    nodes = []
    for proto in graph.node:
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in proto.attribute}
        if attributes.get("auto_pad") in (b"NOTSET", b"VALID"):
            del attributes["auto_pad"]
        node = Node(proto.op_type, tuple(proto.input), proto.output[0], attributes)
        if node.op == "Constant":
            (value,) = attributes.values()
            constants[node.output] = _tensor(value)
        elif node.op in OPERATORS and all(name in constants for name in node.inputs if name):
            constants[node.output] = node(constants)
        else:
            nodes.append(node)
    # Older exporters list the weights among the inputs, and quantisers leave them there unused.
    used = {name for node in nodes for name in node.inputs}
    sources = [value.name for value in graph.input if value.name in used - constants.keys()]
    if len(sources) != 1 or not graph.output:
        raise ModelError(f"{path} must be a network with one input, but has {len(sources)}")
    outputs = [value.name for value in graph.output]
    return Graph(_fold_norms(nodes, constants, outputs), constants, sources[0], outputs)


def _tensor(value: Any) -> Tensor:
    if isinstance(value, onnx.TensorProto):
        if value.data_location == onnx.TensorProto.EXTERNAL:
            raise ModelError("the network keeps its weights in another file: save it as one file")
        value = onnx.numpy_helper.to_array(value)
    tensor = torch.tensor(value)
    return tensor.float() if tensor.is_floating_point() else tensor


def _fold_norms(nodes: list[Node], constants: dict[str, Tensor], outputs: list[str]) -> list[Node]:
    """Merge each batch norm into the convolution before it, where nothing else reads that."""
    readers = Counter([name for node in nodes for name in node.inputs] + outputs)
    folded: dict[str, Node] = {}
    for node in nodes:
        conv = folded.get(node.inputs[0]) if node.op == "BatchNormalization" else None
        if conv and conv.op == "Conv" and readers[conv.output] == 1:
            scale, shift, mean, variance = (constants[name] for name in node.inputs[1:])
            weight, *bias = (constants[name] for name in conv.inputs[1:] if name)
            gain = scale / torch.sqrt(variance + node.attributes.get("epsilon", 1e-5))
            names = f"{node.output}/weight", f"{node.output}/bias"
            constants[names[0]] = weight * gain.reshape(-1, 1, 1, 1)
            constants[names[1]] = (sum(bias) - mean) * gain + shift
            del folded[conv.output]
            node = replace(conv, inputs=(conv.inputs[0], *names), output=node.output)
        folded[node.output] = node
    return list(folded.values())


def _has_onednn() -> bool:
    return bool(torch.backends.mkldnn.enabled) and all(
        hasattr(torch.ops.mkldnn, name)
        for name in ("_reorder_convolution_weight", "_convolution_pointwise")
    )
