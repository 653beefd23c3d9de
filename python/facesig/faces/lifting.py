"""Lifts a face's pixels onto the UV map, and finds what its pose hides with a z-buffer."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig.faces.shape import mean_shape, place

_FACE_WIDTH = 2.7  # in the mean shape's unit
_BUFFER_POINTS = 96  # a side

# Lifting. Lengths are in the mean shape's unit, of which a face is about 2.7 wide.
_DEPTH_CELL = 0.06  # wider than the gaps between surface points, so there are no holes
_DEPTH_TOLERANCE = 0.1  # or a surface would hide itself
_LEAST_FACING = 0.1  # cosine; a surface seen more nearly edge-on gives only smears


@dataclass(frozen=True)
class Texture:
    """A face on the UV map, where a texel is the same spot of every face in every pose."""

    pixels: NDArray[np.uint8]  # (size, size, 3) RGB
    visible: NDArray[np.bool_]  # (size, size)

    def shaded(self) -> NDArray[np.uint8]:
        """Give a picture of the texture with its hidden part darkened."""
        return np.where(self.visible[..., None], self.pixels, self.pixels // 5)


def lift(
    image: NDArray[np.uint8],
    mesh: NDArray[np.floating],
    *,
    size: int = 128,
    hidden: NDArray[np.bool_] | None = None,
) -> Texture:
    """Lift an RGB image through its `(468, 3)` mesh, in pixels, where a smaller z is nearer.

    A texel is not visible if it faces away, lies behind another part of the face, falls outside
    the image, or falls on a True of the `(height, width)` mask `hidden`.
    """
    scale = place(mesh).scale
    unseen = cv2.resize(
        _self_occlusion(mesh / scale).astype(np.float32), (size, size), interpolation=cv2.INTER_AREA
    )
    where = geometry_image(mesh[:, :2], size)
    texture = sample(image, where, spacing=scale * _FACE_WIDTH / size, hidden=hidden)
    return Texture(texture.pixels, texture.visible & (unseen < 0.5))


def geometry_image(values: NDArray[np.floating], size: int) -> NDArray[np.float32]:
    """Interpolate `(468, c)` values at the vertices over the UV map, to `(size, size, c)`."""
    corners, weights = _texels(size)
    gathered = np.asarray(values, np.float32).take(corners, axis=0)
    return np.asarray(np.einsum("kyx,kyxc->yxc", weights, gathered))


def sample(
    image: NDArray[np.uint8],
    where: NDArray[np.float32],
    *,
    spacing: float,
    hidden: NDArray[np.bool_] | None = None,
) -> Texture:
    """Read the image at `(size, size, 2)` points that lie about `spacing` pixels apart."""
    last = np.array(image.shape[1::-1], np.float32) - 1
    x, y = where[..., 0], where[..., 1]
    visible = (x > -1) & (y > -1) & (x < last[0] + 1) & (y < last[1] + 1)
    x, y = x.clip(0, last[0]), y.clip(0, last[1])
    if hidden is not None:
        visible &= ~hidden[np.rint(y).astype(np.intp), np.rint(x).astype(np.intp)]
    left, top = int(x.min()), int(y.min())
    face: Any = image[top : int(y.max()) + 2, left : int(x.max()) + 2]
    x, y = x - left, y - top
    if spacing > 1:  # average first, or a large face would alias
        height, width = face.shape[:2]
        smaller = max(1, round(width / spacing)), max(1, round(height / spacing))
        face = cv2.resize(face, smaller, interpolation=cv2.INTER_AREA)
        x, y = (x + 0.5) * (smaller[0] / width) - 0.5, (y + 0.5) * (smaller[1] / height) - 0.5
    pixels = cv2.remap(face, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Texture(np.asarray(pixels, np.uint8), visible)


def _self_occlusion(mesh: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Flag the points of a square grid on the UV map that the camera can't see."""
    surface = geometry_image(np.c_[mesh - mesh.min(axis=0), _facing(mesh)], _BUFFER_POINTS)
    x, y, depth, facing = np.ascontiguousarray(surface.reshape(-1, 4).T)
    column, row = (x / _DEPTH_CELL).astype(np.intp), (y / _DEPTH_CELL).astype(np.intp)
    cell = row * (column.max() + 1) + column
    nearest = np.full(cell.max() + 1, np.inf, np.float32)
    np.minimum.at(nearest, cell, depth)
    # A steep surface recedes within one cell, and must not hide itself.
    tolerance = _DEPTH_TOLERANCE + _DEPTH_CELL / np.maximum(facing, _LEAST_FACING)
    unseen = (depth > nearest[cell] + tolerance) | (facing < _LEAST_FACING)
    return np.reshape(unseen, surface.shape[:2])


def _facing(mesh: NDArray[np.floating]) -> NDArray[np.float64]:
    """Give the cosine between each vertex's normal and the line of sight."""
    triangles = mean_shape().triangles
    a, b, c = mesh[triangles.T]
    normals = np.stack(
        [np.bincount(triangles.ravel(), axis.repeat(3)) for axis in np.cross(b - a, c - a).T]
    )
    return np.asarray(normals[2] / np.maximum(np.linalg.norm(normals, axis=0), 1e-12))


@cache
def _texels(size: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Give each texel's three vertices and barycentric weights, both `(3, size, size)`."""
    shape = mean_shape()
    corners = shape.uv[shape.triangles].astype(np.float64)
    to_weights = np.linalg.inv(np.dstack([corners, np.ones(corners.shape[:2])]))
    top, bottom = corners[..., 1].min(axis=1), corners[..., 1].max(axis=1)
    centres = (np.arange(size) + 0.5) / size
    vertices, weights = [], []
    for v in centres:
        (near,) = np.nonzero((top <= v) & (v <= bottom))
        row = np.c_[centres, np.full(size, v), np.ones(size)] @ to_weights[near]
        inside = row.min(axis=2).argmax(axis=0)
        vertices.append(shape.triangles[near[inside]])
        weights.append(row[inside, np.arange(size)])
    return (
        np.ascontiguousarray(np.transpose(vertices, (2, 0, 1)), np.intp),
        np.ascontiguousarray(np.transpose(weights, (2, 0, 1)), np.float32),
    )
