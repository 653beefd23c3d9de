"""Derives the mean 3D face, its UV map and its triangles from many faces' meshes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._files import replacing
from facesig.datasets import Sample
from facesig.faces.shape import SHIPPED, MeanShape, place
from facesig.training.ur2d.textures import main_faces
from facesig.workflows.progress import Progress, silent

_Points = NDArray[np.float64]

_OUTER_EYE_CORNERS = (33, 263)
_FOREHEAD_AND_CHIN = (10, 152)
_AXIS_DEPTH = 4.0  # of the cylinder that the face is unrolled from, behind the face's centre
_ROUNDS = 4


def derive_shape(meshes: NDArray[np.floating]) -> MeanShape:
    """Average `(n, 468, 3)` meshes by generalised Procrustes analysis, and flatten the result."""
    mean = _upright(meshes[0].astype(np.float64))
    for _ in range(_ROUNDS):
        mean = _upright(np.mean([place(mesh, mean).shape for mesh in meshes], axis=0))
    # Exact symmetry lets a mirrored texture stand for a mirrored face.
    mirrored = mean * (-1, 1, 1)
    opposite = np.linalg.norm(mean[:, None] - mirrored, axis=2).argmin(axis=1)
    if (opposite[opposite] != np.arange(len(opposite))).any():
        raise ValueError(f"the mean of {len(meshes)} faces is too lopsided: give more photos")
    mean = _upright((mean + mirrored[opposite]) / 2)
    uv = _fill_square(np.c_[np.arctan2(mean[:, 0], _AXIS_DEPTH - mean[:, 2]), mean[:, 1]])
    return MeanShape(mean.astype(np.float32), uv.astype(np.float32), _triangulate(uv))


def train_shape(
    photos: Sequence[Sample], out: Path, *, progress: Progress = silent
) -> dict[str, int]:
    """Write `mean_shape.npz` into `out`, and give what it was made from."""
    found = main_faces(photos, lambda face: face.mesh, "Fitting meshes", progress)
    meshes = [mesh for _, mesh in found]
    if not meshes:
        raise ValueError("no photo shows a usable face")
    shape = derive_shape(np.array(meshes))
    out.mkdir(parents=True, exist_ok=True)
    with replacing(out / SHIPPED.name) as file:
        np.savez(file, **asdict(shape))
    return {"faces": len(meshes), "vertices": len(shape.points), "triangles": len(shape.triangles)}


def _upright(points: _Points) -> _Points:
    """Centre, scale, and turn so that the eyes are level and the chin is under the forehead."""
    right, down = (points[b] - points[a] for a, b in (_OUTER_EYE_CORNERS, _FOREHEAD_AND_CHIN))
    away = np.cross(right, down)
    axes = np.array([right, np.cross(away, right), away])
    turned = (points - points.mean(axis=0)) @ axes.T / np.linalg.norm(axes, axis=1)
    return np.asarray(turned / np.sqrt(np.square(turned).sum(axis=1).mean()))


def _fill_square(flat: _Points) -> _Points:
    """Stretch the face's oval onto the unit square, leaving its middle nearly as it is."""
    low, high = flat.min(axis=0), flat.max(axis=0)
    points = (2 * flat - low - high) / (high - low)
    rim = cv2.convexHull(points.astype(np.float32), returnPoints=False).ravel()
    start, edge = points[rim], points[np.roll(rim, -1)] - points[rim]
    outward = edge[:, ::-1] * (1, -1)
    to_rim = (points @ (outward.T / (outward * start).sum(axis=1))).max(axis=1)  # 1 on the rim
    to_square = np.abs(points).max(axis=1)
    points *= (1 + to_rim**3 * (to_rim / np.maximum(to_square, 1e-9) - 1))[:, None]
    for corner in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        points[rim[(points[rim] @ corner).argmax()]] = corner
    return np.asarray((points + 1) / 2)


def _triangulate(uv: _Points) -> NDArray[np.int16]:
    """Give the Delaunay triangles, each clockwise in an image's axes."""
    side = 1000
    # Far bounds keep the subdivision's own outer vertices from taking the rim's triangles.
    subdivision = cv2.Subdiv2D((-50 * side, -50 * side, 100 * side, 100 * side))
    subdivision.insert([(float(u), float(v)) for u, v in side * uv])
    corners = np.reshape(subdivision.getTriangleList(), (-1, 3, 1, 2)) / side
    triangles = np.linalg.norm(corners - uv, axis=3).argmin(axis=2)
    area = np.linalg.det(uv[triangles[:, 1:]] - uv[triangles[:, :1]])
    clockwise = np.where(area[:, None] > 0, triangles, triangles[:, ::-1])
    return np.asarray(clockwise[np.abs(area) > 1e-9], np.int16)
