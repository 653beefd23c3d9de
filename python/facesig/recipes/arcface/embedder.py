"""Reads from an ONNX embedder's file what it takes, and whether it can be split into patches."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import unit_rows
from facesig.errors import FacesigError, ModelError, needs_extra
from facesig.faces.align import SIZE
from facesig.networks.engines.runner import load_network
from facesig.networks.graphs.cells import affine_tail, last_layer
from facesig.networks.graphs.folding import folded
from facesig.networks.graphs.graph import Graph
from facesig.networks.graphs.onnx_file import (
    FLOATS,
    image_input,
    in_order,
    is_plain,
    read_model,
    read_onnx,
    side_file,
    side_files,
    to_model,
)
from facesig.recipes.arcface.pixel_range import BYTES, CENTRED, Range, pixel_range
from facesig.recipes.trained import digest

_SMALL = 64  # bytes; a larger constant is a weight, which shape inference doesn't need
_INT8 = 3  # ONNX's number for the type


class Embedder(NamedTuple):
    """What an ONNX file says of itself.

    Attributes:
        side_files: the files of weights beside it, relative to its folder.
        batch: the number of crops that it must be given at once, or 0 for any.
        range: of the pixels that it takes; None if its first nodes don't tell.
        cells: along a side of the map under its last layer; 0 if it can't be split.
        released_range: what facesig 0.2.0 took for its range.
        released_cells: and for its cells. Signatures made with either wrong must be told apart.
    """

    path: Path
    digest: str
    side_files: tuple[Path, ...]
    outputs: int
    height: int
    width: int
    channels_last: bool
    batch: int
    range: Range | None
    cells: int
    released_range: Range
    released_cells: int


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
    if given.elem_type in FLOATS:
        start = read_onnx(path, model, largest=3 * height * width)
        span, released = pixel_range(folded(in_order(start))), _released_range(model, image.name)
    else:
        span, released = None if given.elem_type == _INT8 else BYTES, BYTES
    cells = released_cells = 0
    if (height, width, channels_last) == (SIZE, SIZE, False) and is_plain(model):
        graph = read_onnx(path, model)
        released_cells = _cells(
            folded(graph)
        )  # nodes out of order stop it, so such files run whole
        if released_cells and _ends_in_its_layer(folded(in_order(graph)), sizes[0] or 1):
            cells = released_cells
    return Embedder(
        path,
        _digest([path, *beside]),
        tuple(file.relative_to(path.parent) for file in side_files(model, path)),
        len(model.graph.output),
        height,
        width,
        channels_last,
        sizes[0],
        span,
        cells,
        released,
        released_cells,
    )


def _released_range(model: Any, value: str) -> Range:
    for node in model.graph.node:
        if value in node.input and node.op_type != "Shape":
            if node.op_type not in ("Identity", "Cast", "Reshape", "Transpose"):
                return BYTES if node.op_type in ("Sub", "Mul", "Div") else CENTRED
            value = node.output[0]
    return CENTRED


def _digest(files: list[Path]) -> str:
    first, *others = map(digest, files)
    return hashlib.sha256("".join([first, *others]).encode()).hexdigest()[:12] if others else first


def _ends_in_its_layer(graph: Graph, batch: int) -> bool:
    """Whether what follows the last linear layer is affine, but for a change of length.

    A split keeps only the affine steps. The rest is small, so it is run to see what it does.
    """
    last = last_layer(graph)
    assert last
    gain, bias, end = affine_tail(graph, last.linear)
    if end in graph.outputs:
        return True
    rows = np.random.default_rng(0).normal(0, 3, (batch, len(gain))).astype(np.float32)
    tail = graph.between([last.linear.output, *graph.inputs], graph.outputs)
    try:
        outputs = load_network(tail)(rows, np.zeros((batch, 3, SIZE, SIZE), np.float32))
    except (FacesigError, MemoryError):  # no runtime, or none that is sure to have every operator
        raise
    except Exception:  # ONNX Runtime's errors share no other base
        return False
    affine = unit_rows(rows * gain + bias)
    vectors = (y.reshape(rows.shape) for y in outputs if y.size == rows.size)
    return any(np.allclose(unit_rows(y), affine, atol=1e-4) for y in vectors)


def _cells(graph: Graph) -> int:
    """Find the last map's side by ONNX's shape inference, so that nothing need be run."""
    if not (last := last_layer(graph)):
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
