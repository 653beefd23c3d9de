"""Fits MediaPipe's 468-point 3D mesh to a detected face, and reads the head's pose from it."""

from typing import NamedTuple

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.align import invert, scale_of, transform, warp
from facesig.faces.detect import Detection, window
from facesig.faces.tuning import TUNED
from facesig.networks.models import MESH
from facesig.networks.runner import Nets

_SIZE = 192
_MARGIN = 1.5  # the crop's side over the face's, as the mesh was trained
_LEFT, _RIGHT = [33, 133, 61, 234, 127], [263, 362, 291, 454, 356]
_TOP, _BOTTOM = [10, 109, 338], [152, 148, 377]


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
        points = flat.reshape(468, 3)
        mesh = np.c_[transform(points[:, :2], invert(matrix)), points[:, 2] / scale_of(matrix)]
        return mesh.astype(np.float32), float(presence.item())


def five_points(mesh: Floats) -> Floats:
    """Give the eyes, the nose and the mouth's corners."""
    pairs = mesh[[[33, 133], [362, 263], [4, 4], [61, 61], [291, 291]], :2]
    return np.asarray(pairs.mean(axis=1), np.float32)


def pose_of(mesh: Floats) -> Pose:
    """Read the pose from the face's own axes: ear to ear, and brow to chin."""
    across = mesh[_RIGHT].mean(axis=0) - mesh[_LEFT].mean(axis=0)
    across /= np.linalg.norm(across)
    down = mesh[_BOTTOM].mean(axis=0) - mesh[_TOP].mean(axis=0)
    down -= across * (down @ across)
    down /= np.linalg.norm(down)
    # The head nods, then turns, and then the picture rolls: so `across` shows the last two alone.
    yaw, roll = np.arcsin(np.clip(across[2], -1, 1)), np.arctan2(across[1], across[0])
    upright = np.array([-np.sin(roll), np.cos(roll), 0])
    pitch = np.arctan2(-(down @ np.cross(across, upright)), down @ upright)
    turned = np.sign(yaw) * np.interp(abs(np.degrees(yaw)), TUNED.yaw_read, TUNED.yaw_true)
    return Pose(float(turned), float(np.degrees(pitch)), float(np.degrees(roll)))
