"""Fits MediaPipe's 468-point 3D mesh to a detected face, and reads the head's pose from it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.align import invert, scale_of, transform, warp
from facesig.faces.boxes import Detection
from facesig.faces.detect import window
from facesig.faces.tuning import TUNED
from facesig.networks.models import MESH
from facesig.networks.runner import Nets

_SIZE = 192
_MARGIN = 1.5  # the crop's side over the face's, as the mesh was trained
_LEFT, _RIGHT = [33, 133, 61, 234, 127], [263, 362, 291, 454, 356]
_TOP, _BOTTOM = [10, 109, 338], [152, 148, 377]
_AXES = np.zeros((2, 468))  # a mesh's product with it runs across the face, and down it
_AXES[0, _LEFT], _AXES[0, _RIGHT], _AXES[1, _TOP], _AXES[1, _BOTTOM] = -1, 1, -1, 1
_FIVE = np.array([[33, 362, 4, 61, 291], [133, 263, 4, 61, 291]])  # each lies midway between two


class Pose(NamedTuple):
    """Degrees. Positive yaw faces the image's right, pitch faces up, and roll is clockwise."""

    yaw: float
    pitch: float
    roll: float


class Mesher:
    def __init__(self) -> None:
        self._nets = Nets(MESH)

    def __call__(self, image: Image, face: Detection) -> tuple[Floats, float]:
        """Give `(468, 3)` points in pixels, and the logit that there is a face at all."""
        matrix = window(face.centre, face.side * _MARGIN, _SIZE, face.roll)
        crop = warp(image, matrix, _SIZE, cv2.BORDER_REPLICATE)
        flat, presence = self._nets(crop / np.float32(255))
        mesh = flat.reshape(468, 3) / np.float32(scale_of(matrix))
        mesh[:, :2] = transform(flat.reshape(468, 3)[:, :2], invert(matrix))
        return mesh, float(presence.item())


def five_points(mesh: Floats) -> Floats:
    """Give the eyes, the nose and the mouth's corners."""
    first, second = mesh[_FIVE, :2]
    return np.asarray((first + second) / 2, np.float32)


def pose_of(mesh: Floats) -> Pose:
    """Read the pose from the face's own axes: ear to ear, and brow to chin."""
    across, down = _AXES @ mesh.astype(np.float64)
    across /= math.hypot(*across)
    down -= across * (down @ across)
    # The head nods, then turns, and then the picture rolls: so `across` shows the last two alone.
    x, y, z = across.tolist()
    yaw, roll = math.asin(min(max(z, -1), 1)), math.atan2(y, x)
    upright = -math.sin(roll), math.cos(roll), 0
    forward = -z * upright[1], z * upright[0], x * upright[1] - y * upright[0]
    pitch = math.atan2(-(down @ forward), down @ upright)
    turned = np.interp(abs(math.degrees(yaw)), TUNED.yaw_read, TUNED.yaw_true)
    return Pose(math.copysign(turned, yaw), math.degrees(pitch), math.degrees(roll))
