"""Reads the five landmarks and the head's pose from MediaPipe's 468-point 3D mesh."""

from typing import NamedTuple

import numpy as np

from facesig._arrays import Floats

_LEFT, _RIGHT = [33, 133, 61, 234, 127], [263, 362, 291, 454, 356]
_TOP, _BOTTOM = [10, 109, 338], [152, 148, 377]
_AXES = np.zeros((2, 468))  # times a mesh, gives the face's left-to-right and top-to-bottom axes
_AXES[0, _LEFT], _AXES[0, _RIGHT], _AXES[1, _TOP], _AXES[1, _BOTTOM] = -1, 1, -1, 1
_FIVE = np.array([[33, 362, 4, 61, 291], [133, 263, 4, 61, 291]])  # each lies midway between two

_YAW_READ = (0, 30, 47, 54, 58)  # the mesh underestimates large yaw,
_YAW_TRUE = (0, 32, 60, 75, 90)  # so its readings are mapped to these true angles


class Pose(NamedTuple):
    """Degrees. Positive yaw faces the image's right, pitch faces up, and roll is clockwise."""

    yaw: float
    pitch: float
    roll: float


def five_points(mesh: Floats) -> Floats:
    """Give the eyes, the nose and the mouth's corners of a mesh, or of each of many."""
    return np.asarray((mesh[..., _FIVE[0], :2] + mesh[..., _FIVE[1], :2]) / 2, np.float32)


def poses(meshes: Floats) -> Floats:
    """Give `(n, 3)` as in `Pose`, from each face's own axes: ear to ear, and brow to chin."""
    across, down = (_AXES @ meshes.astype(np.float64)).transpose(1, 2, 0)
    across = across / np.sqrt((across**2).sum(0))
    down = down - across * (down * across).sum(0)
    # The order is pitch, yaw, roll, so the `across` axis depends on yaw and roll alone.
    x, y, z = across
    yaw, roll = np.degrees(np.arcsin(z.clip(-1, 1))), np.arctan2(y, x)
    sine, cosine = np.sin(roll), np.cos(roll)
    forward = down[2] * (x * cosine + y * sine) - z * (down[0] * cosine + down[1] * sine)
    pitch = np.arctan2(-forward, down[1] * cosine - down[0] * sine)
    yaw = np.copysign(np.interp(abs(yaw), _YAW_READ, _YAW_TRUE), yaw)
    return np.array([yaw, np.degrees(pitch), np.degrees(roll)], np.float32).T
