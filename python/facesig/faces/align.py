"""Turns, scales and crops a face so that its five landmarks lie on the ArcFace template."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Image

Affine = NDArray[np.float64]

SIZE = 112
# Eyes, nose and mouth corners, the image's left first, as SFace and ArcFace were trained.
TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ],
    np.float32,
)


def fit_similarity(points: Any, targets: Any) -> Affine:
    """Give the 2 x 3 turn, scale and shift that best takes `points` to `targets`."""
    source, target = (np.asarray(p, np.float64)[:, :2] @ [1, 1j] for p in (points, targets))
    middle = source.sum() / len(source)
    centred = source - middle
    turn = np.vdot(centred, target) / max(np.vdot(centred, centred).real, 1e-12)
    return _matrix(turn, target.sum() / len(target) - turn * middle)


def similarity(landmarks: Any, size: int = SIZE) -> Affine:
    """Give the matrix that takes a photo with these five landmarks to its aligned crop."""
    return fit_similarity(landmarks, TEMPLATE * (size / SIZE))


def then(matrix: Affine, turn: complex, shift: complex) -> Affine:
    """Follow `matrix` by `turn * (x + iy) + shift`."""
    return compose(_matrix(turn, shift), matrix)


def _matrix(turn: complex, shift: complex) -> Affine:
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def compose(second: Affine, first: Affine) -> Affine:
    result = second[:, :2] @ first
    result[:, 2] += second[:, 2]
    return np.asarray(result, np.float64)


def scale_of(matrix: Affine) -> float:
    return math.hypot(matrix[0, 0], matrix[1, 0])


def invert(matrix: Affine) -> Affine:
    return np.asarray(cv2.invertAffineTransform(matrix), np.float64)


def transform(points: Any, matrix: Affine) -> Floats:
    return np.asarray(np.asarray(points) @ matrix[:, :2].T + matrix[:, 2], np.float32)


def warp(image: Image, matrix: Affine, size: int, border: int = cv2.BORDER_CONSTANT) -> Image:
    """Cut a square out of `image`. Outside the frame is black, unless `border` says otherwise."""
    # Sampling a large face directly would alias, so sample it larger and average.
    over = min(math.ceil(0.6 / max(scale_of(matrix), 1e-6)), 8)
    larger = matrix * over + [0, 0, (over - 1) / 2] if over > 1 else matrix
    crop = cv2.warpAffine(image, larger, (size * over, size * over), borderMode=border)
    if over > 1:
        crop = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
    return np.asarray(crop, np.uint8)


def warp_flags(flags: Flags, matrix: Affine, size: int = SIZE) -> Flags:
    """Give the crop's pixels that any flagged pixel of the image has a part in."""
    return warp(flags.astype(np.uint8) * np.uint8(255), matrix, size) > 0


def outside(shape: tuple[int, ...], matrix: Affine, size: int = SIZE) -> Flags:
    """Give the crop's pixels that lie beyond the frame of an image of this shape."""
    frame = np.ones(shape[:2], np.uint8)
    return np.asarray(cv2.warpAffine(frame, matrix, (size, size), flags=cv2.INTER_NEAREST) == 0)


def aligned_crop(image: Image, landmarks: Any, size: int = SIZE) -> Image:
    """Give the `size` x `size` crop that ArcFace-style networks take."""
    return warp(image, similarity(landmarks, size), size)
