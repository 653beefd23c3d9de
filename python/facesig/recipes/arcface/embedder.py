"""Reads from an ONNX embedder's file what it takes, and whether it can be split into patches."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from facesig.errors import ModelError, needs_extra
from facesig.faces.align import SIZE
from facesig.networks.cells import last_layer
from facesig.networks.folding import folded
from facesig.networks.onnx_file import (
    FLOATS,
    image_input,
    is_plain,
    read_model,
    read_onnx,
    side_file,
    to_model,
)
from facesig.recipes.trained import digest

_SMALL = 64  # bytes. A larger constant is a weight, whose numbers decide no shape.


class Embedder(NamedTuple):
    path: Path
    digest: str
    side_files: tuple[Path, ...]  # the files of weights beside it, relative to its folder
    outputs: int
    height: int
    width: int
    channels_last: bool
    takes_batches: bool
    scales_pixels: bool
    cells: int  # along a side of the map under its last layer; 0 if it can't be split


def inspect(path: Path) -> Embedder:
    path = path.absolute()
    model = read_model(path)
    beside = sorted({file for each in model.graph.initializer if (file := side_file(each, path))})
    image = image_input(model, path)
    given = image.type.tensor_type
    sizes = [each.dim_value for each in given.shape.dim] or [0] * 4  # 0 is any size
    channels_last = len(sizes) == 4 and sizes[3] == 3
    height, width = (
        size or SIZE for size in (sizes[1:3] if channels_last else [0, 0, *sizes][-2:])
    )
    if len(sizes) != 4 or not (channels_last or sizes[1] in (0, 3)) or width > height:
        raise ModelError(f"{path} must take colour crops, as (n, 3, 112, 112) is, not {sizes}")
    scales = _scales_pixels(model, image.name) or given.elem_type not in FLOATS
    return Embedder(
        path,
        _digest([path, *beside]),
        tuple(file.relative_to(path.parent) for file in beside),
        len(model.graph.output),
        height,
        width,
        channels_last,
        not sizes[0],
        scales,
        _cells(model, path) if (height, width, channels_last) == (SIZE, SIZE, False) else 0,
    )


def _scales_pixels(model: Any, value: str) -> bool:
    """Networks converted from MXNet do so themselves, before the first convolution."""
    for node in model.graph.node:
        if value in node.input and node.op_type != "Shape":
            if node.op_type not in ("Identity", "Cast", "Reshape", "Transpose"):
                return node.op_type in ("Sub", "Mul", "Div")
            value = node.output[0]
    return False


def _digest(files: list[Path]) -> str:
    first, *others = map(digest, files)
    return hashlib.sha256("".join([first, *others]).encode()).hexdigest()[:12] if others else first


def _cells(model: Any, path: Path) -> int:
    """Find the map's size by ONNX's rules for shapes, so that nothing need be run."""
    if not is_plain(model) or not (last := last_layer(graph := folded(read_onnx(path, model)))):
        return 0
    with needs_extra("faces"):
        from onnx import shape_inference
    trunk = graph.between(graph.inputs, [last.map])
    shapes = {name: a.shape for name, a in trunk.constants.items() if a.nbytes > _SMALL}
    shapes[trunk.inputs[0]] = (1, 3, SIZE, SIZE)
    outline = to_model(replace(trunk.between(list(shapes), trunk.outputs), shapes=shapes))
    (output,) = shape_inference.infer_shapes(outline, data_prop=True).graph.output
    sizes = [each.dim_value for each in output.type.tensor_type.shape.dim]
    rows = graph.constants[last.linear.inputs[1]].shape[last.linear.attributes.get("transB", 0)]
    square = len(sizes) == 4 and sizes[2] == sizes[3] > 1
    return int(sizes[2]) if square and rows == sizes[1] * sizes[2] * sizes[3] else 0
