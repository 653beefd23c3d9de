"""Checks the photos and masks that callers pass."""

import os
from typing import Any

import numpy as np

from facesig._arrays import Flags, Image
from facesig.faces.decode import decode


def rgb_pixels(photo: Any) -> Image:
    """Give `(h, w, 3)` uint8 for a path, a file's bytes, a Pillow image or an array."""
    if isinstance(photo, str | bytes | os.PathLike):
        return decode(photo)
    if hasattr(photo, "convert"):  # a Pillow image, whose array may be palette indices or CMYK
        photo = photo.convert("RGB")
    array = np.asarray(photo)
    if array.dtype.kind not in "uif":
        raise TypeError(f"a photo must be a path or an RGB array, not {type(photo).__name__}")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise ValueError(f"a photo must have the shape (height, width, 3), not {array.shape}")
    if array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        if not 0 <= low <= high <= 255:
            raise ValueError(
                f"a photo's values must be in 0..255, or floats in 0..1, not {low}..{high}"
            )
        unit = array.dtype.kind == "f" and high <= 1
        array = np.rint(array * 255 if unit else array).astype(np.uint8)
    return np.ascontiguousarray(array[..., :3] if array.shape[2] > 1 else array.repeat(3, axis=2))


def hidden_pixels(mask: Any, image: Image) -> Flags | None:
    if mask is None:
        return None
    flags = np.asarray(mask)
    if flags.shape != image.shape[:2]:
        raise ValueError(f"mask must have the photo's shape {image.shape[:2]}, not {flags.shape}")
    return flags.astype(np.bool_)
