"""The mean 3D face with its UV map, and the pose that lays one shape over another."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SHIPPED = Path(__file__).with_name("mean_shape.npz")


@dataclass(frozen=True)
class MeanShape:
    """The mesh's vertices on an average face. x runs right, y down and z away from the camera."""

    points: NDArray[np.float32]  # (468, 3), centred, with a root-mean-square radius of 1
    uv: NDArray[np.float32]  # (468, 2), filling the unit square
    triangles: NDArray[np.int16]  # (t, 3), clockwise as the camera sees them


@dataclass(frozen=True)
class Placement:
    """`mesh = scale * shape @ rotation.T + shift`. Dropping z gives the 3D-to-2D projection."""

    rotation: NDArray[np.float64]
    scale: float
    shift: NDArray[np.float64]
    shape: NDArray[np.float64]  # this face's own, free of pose


@cache
def mean_shape() -> MeanShape:
    """Give the shape that `facesig train shape` made."""
    with np.load(SHIPPED) as arrays:
        return MeanShape(arrays["points"], arrays["uv"], arrays["triangles"])


def place(mesh: NDArray[np.floating], reference: NDArray[np.floating] | None = None) -> Placement:
    """Split a mesh into pose and shape, by least squares against the mean or another reference."""
    model = np.asarray(mean_shape().points if reference is None else reference, np.float64)
    shift = mesh.mean(axis=0, dtype=np.float64)
    left, strength, right = np.linalg.svd((mesh - shift).T @ model)
    proper = np.array([1, 1, np.sign(np.linalg.det(left @ right))])  # never a reflection
    rotation = left * proper @ right
    scale = float(strength @ proper / np.square(model).sum())
    return Placement(rotation, scale, shift, (mesh - shift) @ rotation / scale)
