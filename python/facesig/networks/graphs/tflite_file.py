"""Reads MediaPipe's TensorFlow Lite models as ONNX graphs, with their channels first.

It knows only what those two files hold. The numbers are those of TensorFlow Lite's `schema.fbs`.
"""

from pathlib import Path
from typing import Any

import numpy as np

from facesig.errors import needs_extra
from facesig.networks.graphs.graph import Array, Builder, Graph

with needs_extra("faces"):
    from flatbuffers import number_types
    from flatbuffers.table import Table

_ADD, _CONCATENATION, _CONV, _DEPTHWISE, _DEQUANTIZE = 0, 2, 3, 4, 6
_MAX_POOL, _RELU, _RESHAPE, _PAD, _PRELU = 17, 19, 22, 34, 54
_TYPES = {0: "<f4", 1: "<f2", 2: "<i4"}
_BYTE, _INT = number_types.Uint8Flags, number_types.Int32Flags


class _Record:
    """A FlatBuffers table, whose fields are read by their place in the schema."""

    def __init__(self, content: bytes, pointer: int) -> None:
        self._table = Table(content, Table(content, 0).Indirect(pointer))

    def number(self, field: int, kind: Any = _INT) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, kind))

    def numbers(self, field: int, kind: Any = _INT) -> Array:
        offset = self._table.Offset(4 + 2 * field)
        return np.asarray(self._table.GetVectorAsNumpy(kind, offset) if offset else [])

    def record(self, field: int) -> "_Record":
        return _Record(self._table.Bytes, self._table.Pos + self._table.Offset(4 + 2 * field))

    def records(self, field: int) -> list["_Record"]:
        offset = self._table.Offset(4 + 2 * field)
        first, count = self._table.Vector(offset), self._table.VectorLen(offset)
        return [_Record(self._table.Bytes, first + 4 * at) for at in range(count)]


def read_tflite(path: Path) -> Graph:
    model = _Record(path.read_bytes(), 0)
    codes = [code.number(0, _BYTE) for code in model.records(1)]
    network, buffers = model.records(2)[0], model.records(4)
    shapes, values, add = [], list[Any](), Builder()
    for at, tensor in enumerate(network.records(0)):
        shapes.append(tensor.numbers(0).tolist())
        raw = buffers[tensor.number(2)].numbers(0, _BYTE)
        kind = _TYPES[tensor.number(1, _BYTE)]
        values.append(raw.view(kind).reshape(shapes[at]) if raw.size else f"tensor{at}")
    for operator in network.records(3):
        inputs, (output,) = operator.numbers(1), operator.numbers(2)
        given, code = [values[at] for at in inputs], codes[operator.number(0)]
        values[output] = _translated(add, code, operator, given, shapes[inputs[0]], shapes[output])
    sources, results = ([values[at] for at in network.numbers(field)] for field in (1, 2))
    _, height, width, channels = shapes[network.numbers(1)[0]]
    return add.graph(sources, results).taking(channels, height, width)


def _translated(
    add: Builder, code: int, operator: _Record, given: list[Any], before: Any, after: Any
) -> Any:
    x = given[0]
    if code == _DEQUANTIZE:
        return x
    if code in (_ADD, _RELU):
        return add("Add" if code == _ADD else "Relu", *given)
    if code == _PRELU:
        return add("PRelu", x, given[1].reshape(-1, 1, 1))
    if code == _PAD:  # pads only channels; as a Conv it keeps ONNX Runtime's blocked layout
        return add("Conv", x, np.eye(after[3], before[3])[..., None, None], kernel_shape=[1, 1])
    if code == _RESHAPE:
        return add("Reshape", add("Transpose", x, perm=[0, 2, 3, 1]), [0, *after[1:]])
    options = operator.record(4)
    if code == _CONCATENATION:
        return add("Concat", *given, axis=options.number(0))
    strides = [options.number(2), options.number(1)]
    kernel = [options.number(4), options.number(3)] if code == _MAX_POOL else given[1].shape[1:3]
    lacking = [max(0, (after[i + 1] - 1) * strides[i] + kernel[i] - before[i + 1]) for i in (0, 1)]
    pads = [each // 2 for each in lacking] + [each - each // 2 for each in lacking]
    if code == _MAX_POOL:
        return add("MaxPool", x, kernel_shape=kernel, strides=strides, pads=pads)
    order, group = {_CONV: ((0, 3, 1, 2), 1), _DEPTHWISE: ((3, 0, 1, 2), before[3])}[code]
    weight = given[1].transpose(order)
    return add(
        "Conv", x, weight, given[2], strides=strides, pads=pads, group=group, kernel_shape=kernel
    )
