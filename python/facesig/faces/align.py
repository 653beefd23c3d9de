"""Rotates, scales and crops a face so that its five landmarks lie on the ArcFace template.

The functions of points and matrices also take a stack of them, one for each face.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Image
from facesig.networks.engines.windows import samples_for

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
    """Give the 2 x 3 similarity transform that best maps `points` to `targets`."""
    source, target = as_complex(points), as_complex(targets)
    middle = source.mean(-1)
    centred = source - middle[..., None]
    spread = np.maximum((centred.real**2 + centred.imag**2).sum(-1), 1e-12)
    turn = (centred.conj() * target).sum(-1) / spread
    return matrix_of(turn, target.mean(-1) - turn * middle)


def similarity(landmarks: Any, size: int = SIZE) -> Affine:
    """Give the matrix that takes a photo with these five landmarks to its aligned crop."""
    return fit_similarity(landmarks, TEMPLATE * (size / SIZE))


def window(centres: Any, sides: Any, size: int, roll: Any = 0.0) -> Affine:
    """Give the matrix from a square to an upright `size` crop. `roll` is in degrees, clockwise."""
    turn = size / np.maximum(sides, 1.0, dtype=float) * np.exp(np.multiply(roll, -1j * np.pi / 180))
    return matrix_of(turn, size / 2 * (1 + 1j) - turn * as_complex(centres))


def as_complex(points: Any) -> NDArray[np.complex128]:
    """Give `(..., 2)` points as `x + iy`, in which a rotation and a scale are one product."""
    return np.ascontiguousarray(np.asarray(points)[..., :2], np.float64).view(np.complex128)[..., 0]


def matrix_of(turn: Any, shift: Any) -> Affine:
    """Give the matrix of `turn * (x + iy) + shift`."""
    matrix = np.empty((*np.broadcast(turn, shift).shape, 2, 3))
    matrix[..., 0, 0] = matrix[..., 1, 1] = np.real(turn)
    matrix[..., 1, 0] = np.imag(turn)
    matrix[..., 0, 1] = -matrix[..., 1, 0]
    matrix[..., 0, 2], matrix[..., 1, 2] = np.real(shift), np.imag(shift)
    return matrix


def then(matrix: Affine, turn: Any, shift: Any) -> Affine:
    """Follow `matrix` by `turn * (x + iy) + shift`."""
    return compose(matrix_of(turn, shift), matrix)


def compose(second: Affine, first: Affine) -> Affine:
    result = second[..., :2] @ first
    result[..., 2] += second[..., 2]
    return np.asarray(result, np.float64)


def scale_of(matrix: Affine) -> Any:
    return np.hypot(matrix[..., 0, 0], matrix[..., 1, 0])


def invert(matrix: Affine) -> Affine:
    """A matrix that has no inverse gives zeros."""
    (a, c), (b, d), (x, y) = np.asarray(matrix, np.float64).T
    determinant = a * d - b * c
    entries = np.array([[d, -c], [-b, a], [b * y - d * x, c * x - a * y]])
    entries /= np.where(determinant == 0, np.inf, determinant)
    return np.ascontiguousarray(entries.T)


def transform(points: Any, matrix: Affine) -> Floats:
    """Move `(..., 2)` points by one matrix, or `(n, k, 2)` points each by their own."""
    shift = matrix[:, 2] if matrix.ndim == 2 else matrix[:, None, :, 2]
    return np.asarray(np.asarray(points) @ matrix[..., :2].swapaxes(-1, -2) + shift, np.float32)


def warp(image: Image, matrix: Affine, size: int, border: int = cv2.BORDER_CONSTANT) -> Image:
    """Cut a square out of `image`. Outside the frame is black, unless `border` says otherwise."""
    # Sampling a large face directly would alias, so sample it larger and average.
    over = int(samples_for(scale_of(matrix)))
    larger = matrix * over + [0, 0, (over - 1) / 2] if over > 1 else matrix
    crop = cv2.warpAffine(image, larger, (size * over, size * over), borderMode=border)
    if over > 1:
        crop = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
    return np.asarray(crop, np.uint8)


def warp_flags(flags: Flags, matrix: Affine, size: int = SIZE) -> Flags:
    """Warp a mask to the crop. A pixel that is partly masked counts as masked."""
    return warp(flags.astype(np.uint8) * np.uint8(255), matrix, size) > 0


def outside(shape: tuple[int, ...], matrix: Affine, size: int = SIZE) -> Flags:
    """Give the crop's pixels that lie beyond the frame of an image of this shape."""
    frame = np.ones(shape[:2], np.uint8)
    return np.asarray(cv2.warpAffine(frame, matrix, (size, size), flags=cv2.INTER_NEAREST) == 0)


def aligned_crop(image: Image, landmarks: Any, size: int = SIZE) -> Image:
    """Give the `size` x `size` crop that ArcFace-style networks take."""
    return warp(image, similarity(landmarks, size), size)
