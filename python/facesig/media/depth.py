"""Brings deep and floating-point pixels to 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Image
from facesig._blocks import slices

# Cameras put 8 to 16 bits in a 16-bit file, and floats run to 1 or to any of those.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_STRAY = 0.5  # per cent of the values at either end that may be highlights or stuck pixels
_OVERSHOOT = 0.25  # of white: resizing and sharpening push floats past both ends
_DARKEST = 1 / 16  # of white; floats that stay below this are scaled by their own maximum
_SAMPLES = 512  # pixels looked at along each side
_ROWS = 256  # converted at once, to bound the memory that floats take


def white_of(levels: NDArray[Any]) -> float:
    """Estimate the value that stands for white, from the brightest values that are in use."""
    bright = _ends(levels)[1]
    if levels.dtype.kind != "f":
        return next((white for white in _WHITES[1:] if bright <= white), bright)
    white = next((white for white in _WHITES if bright <= white * (1 + _OVERSHOOT)), bright)
    return bright if white > 1 and bright < white * _DARKEST else white


def is_centred(levels: NDArray[Any]) -> bool:
    """Whether many values are far below zero, as in a network's normalised input."""
    return _ends(levels)[0] < -_OVERSHOOT * white_of(levels)


def eight_bits(levels: NDArray[Any], white: float | None = None) -> Image:
    """Scale an array of any depth to 0..255. `white` is estimated if it is not given."""
    if levels.dtype == np.uint8:
        return levels
    gain, scaled = np.float32(255 / (white or white_of(levels))), np.empty(levels.shape, np.uint8)
    for rows in slices(len(levels), _ROWS):
        scaled[rows] = np.rint(np.nan_to_num(levels[rows] * gain).clip(0, 255))
    return scaled


def _ends(levels: NDArray[Any]) -> tuple[float, float]:
    down, across = (max(1, side // _SAMPLES) for side in levels.shape[:2])
    some = np.nan_to_num(levels[::down, ::across].astype(np.float64), posinf=0, neginf=0)
    dark, bright = np.percentile(some, (_STRAY, 100 - _STRAY), method="nearest")
    return float(dark), float(bright)
