"""Small random changes to a training image, of the kind that alignment leaves."""

import cv2
import numpy as np
from numpy.typing import NDArray


def jitter(
    image: NDArray[np.uint8], rng: np.random.Generator, *, amount: float, flip: float
) -> NDArray[np.uint8]:
    """Shift, turn and scale by up to `amount` of the side, and mirror with probability `flip`."""
    height, width = image.shape[:2]
    turn, zoom, right, down = rng.uniform(-amount, amount, 4)
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 90 * turn, 1 + zoom)
    matrix[:, 2] += right * width, down * height
    moved = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved[:, ::-1] if rng.random() < flip else moved, np.uint8)
