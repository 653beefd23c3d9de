"""Reads and writes ONNX's file format."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module, util
from pathlib import Path
from typing import Any

import numpy as np

from facesig.errors import ModelError, needs_extra
from facesig.networks.graphs.graph import Array, Graph, Node, single

FLOAT = 1
FLOATS = (FLOAT, 10, 11, 16)  # ONNX's numbers for them; every one is run in float32
TYPES = {FLOAT: "<f4", 2: "u1", 3: "i1", 6: "<i4", 7: "<i8", 9: "?", 10: "<f2", 11: "<f8"}

_NUMBERS = {np.dtype(kind): number for number, kind in TYPES.items()}
_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 6: "floats", 7: "ints", 8: "strings"}  # of attributes
_IR_VERSION = 10


@cache
def _messages() -> Any:
    """Import only onnx's protobuf classes, since the whole package is slow to import."""
    with needs_extra("faces"):
        package = None if "onnx" in sys.modules else util.find_spec("onnx")
        path = Path(package.origin or "").with_name("onnx_ml_pb2.py") if package else None
        spec = path and path.is_file() and util.spec_from_file_location("onnx.onnx_ml_pb2", path)
        if not spec or not spec.loader:
            return import_module("onnx")
        module = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def read_model(path: Path) -> Any:
    """Give the file's `ModelProto`, without the weights that it keeps in other files."""
    model = _messages().ModelProto()
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

    try:
        model.ParseFromString(path.read_bytes())
    except DecodeError:
        model.Clear()
    if not model.graph.output:
        raise ModelError(f"{path} is not an ONNX model, or is damaged")
    return model


def image_input(model: Any, path: Path) -> Any:
    """Give the `ValueInfoProto` of the one input."""
    # Older exporters list the weights among the inputs, and quantisers leave them there unused.
    used = {name for node in model.graph.node for name in node.input}
    used -= {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name in used]
    if len(inputs) != 1:
        raise ModelError(f"{path} must be a network with one input, but has {len(inputs)}")
    return inputs[0]


def side_files(model: Any, path: Path) -> list[Path]:
    """Give the files beside the model that hold its tensors."""
    return sorted({file for tensor in _tensors(model.graph) if (file := side_file(tensor, path))})


def inline_linked(model: Any, path: Path) -> None:
    """Move into the model the tensors whose files are links, which ONNX Runtime won't follow.

    Every file in the Hugging Face cache is a link.
    """
    for tensor in _tensors(model.graph):
        if (file := side_file(tensor, path)) and file.is_symlink():
            place = {entry.key: entry.value for entry in tensor.external_data}
            with file.open("rb") as stream:
                stream.seek(int(place.get("offset", 0)))
                tensor.raw_data = stream.read(int(place.get("length", -1)))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (each for node in graph.node for each in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        elif attribute.HasField("g"):
            yield from _tensors(attribute.g)


def side_file(tensor: Any, path: Path) -> Path | None:
    """Give the file beside the model that holds this tensor, if the model itself does not."""
    for entry in tensor.external_data:
        if entry.key == "location":
            file = path.parent / entry.value
            if Path(entry.value).is_absolute() or ".." in Path(entry.value).parts:
                raise ModelError(f"{path} names weights outside its folder: {entry.value}")
            if not file.is_file():
                raise ModelError(f"{path} keeps its weights in {file}, which is missing")
            return Path(file)
    return None


def is_plain(model: Any) -> bool:
    """Whether a `Graph` can hold it: no branch, loop, function or operator of a vendor's own."""
    return not model.graph.sparse_initializer and all(
        node.domain in ("", "ai.onnx") and all(each.type in _FIELDS for each in node.attribute)
        for node in model.graph.node
    )


def read_onnx(path: Path, model: Any = None, *, largest: float = math.inf) -> Graph:
    """Read a model with one input. The graph can be run only if the model `is_plain`.

    Args:
        largest: weights of more numbers than this are left out.
    """
    model = model or read_model(path)
    tensors = (tensor for tensor in model.graph.initializer if math.prod(tensor.dims) <= largest)
    constants = {tensor.name: _array(tensor, path) for tensor in tensors}
    nodes = []
    for proto in model.graph.node:
        attributes = {a.name: _attribute(a, path) for a in proto.attribute if a.type in _FIELDS}
        if attributes.get("auto_pad") in (b"NOTSET", b"VALID"):
            del attributes["auto_pad"]
        if proto.op_type == "Cast" and attributes["to"] in FLOATS:
            attributes["to"] = FLOAT
        if proto.op_type == "Constant" and attributes:
            (value,) = attributes.values()
            constants[proto.output[0]] = single(np.asarray(value))
        else:
            nodes.append(Node(proto.op_type, tuple(proto.input), tuple(proto.output), attributes))
    inputs, outputs = (image_input(model, path).name,), tuple(v.name for v in model.graph.output)
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    return Graph(tuple(nodes), constants, inputs, outputs, opset)


def in_order(graph: Graph) -> Graph:
    """Sort the nodes topologically. ONNX demands it, but some converters don't."""
    maker = {name: at for at, node in enumerate(graph.nodes) for name in node.outputs if name}
    needs = [{maker[name] for name in node.inputs if name in maker} for node in graph.nodes]
    if all(before < at for at, needed in enumerate(needs) for before in needed):
        return graph
    order = TopologicalSorter(dict(enumerate(needs))).static_order()
    return replace(graph, nodes=tuple(graph.nodes[at] for at in order))


def to_model(graph: Graph) -> Any:
    """Give a `ModelProto`."""
    model = _messages().ModelProto(ir_version=_IR_VERSION, opset_import=[{"version": graph.opset}])
    proto = model.graph
    proto.name = "facesig"
    for name in graph.inputs:
        kind = proto.input.add(name=name).type.tensor_type
        kind.elem_type = FLOAT
        for size in graph.shapes.get(name, ()):
            kind.shape.dim.add(dim_value=size or None)
    for name in graph.outputs:
        proto.output.add(name=name)
    for name, array in graph.constants.items():
        _fill(proto.initializer.add(name=name), array)
    for node in graph.nodes:
        domain, _, op = node.op.rpartition(".")
        added = proto.node.add(domain=domain, op_type=op, input=node.inputs, output=node.outputs)
        for name, value in node.attributes.items():
            _set(added.attribute.add(name=name), value)
    for domain in {node.domain for node in proto.node} - {""}:
        model.opset_import.add(domain=domain, version=1)
    return model


def _array(tensor: Any, path: Path) -> Array:
    kind, file = TYPES.get(tensor.data_type), side_file(tensor, path)
    try:
        if kind and file:
            offset = sum(int(e.value) for e in tensor.external_data if e.key == "offset")
            array = np.fromfile(file, kind, int(np.prod(tensor.dims)), offset=offset)
        elif kind and (raw := tensor.raw_data):
            array = np.frombuffer(raw, kind)
        elif tensor.data_type in (FLOAT, 7):
            array = np.array(tensor.float_data or tensor.int64_data, kind)
        else:
            array = import_module("onnx.numpy_helper").to_array(tensor, str(path.parent))
        array = array.astype(np.float32) if tensor.data_type == 16 else array
        return single(array.reshape(tuple(tensor.dims)))
    except ValueError as error:
        raise ModelError(f"the weights of {path} are damaged: {error}") from error


def _attribute(proto: Any, path: Path) -> Any:
    value = getattr(proto, field := _FIELDS[proto.type])
    return _array(value, path) if field == "t" else value if len(field) == 1 else list(value)


def _fill(tensor: Any, array: Array) -> None:
    if array.dtype in _NUMBERS:
        tensor.dims.extend(array.shape)
        tensor.data_type, tensor.raw_data = _NUMBERS[array.dtype], array.tobytes()
    else:
        tensor.MergeFrom(import_module("onnx.numpy_helper").from_array(array))


def _set(proto: Any, value: Any) -> None:
    if isinstance(value, np.ndarray):
        proto.type = proto.TENSOR
        _fill(proto.t, value)
    elif isinstance(value, list | tuple):
        proto.type = {float: 6, int: 7, bytes: 8}[type(value[0]) if value else int]
        getattr(proto, _FIELDS[proto.type]).extend(value)
    else:
        proto.type = {float: 1, int: 2, bytes: 3}[type(value)]
        setattr(proto, _FIELDS[proto.type], value)
