"""Stretches the contrast of faded and dark images, in which the networks would miss the detail."""

from typing import Any

import cv2
import numpy as np

from facesig._arrays import Image
from facesig.faces.pipeline.quality import WHITE
from facesig.faces.tuning import TUNED

_DARKEST, _BRIGHTEST = 30, 190  # the usual levels of a face's darkest and brightest parts
_MOST_GAIN = 8  # for a whole photo; more would only make noise of a blank wall


def with_full_range(photo: Image) -> Image:
    """Stretch a photo that is faded or very dark throughout, before detection."""
    sample = photo[:: 1 + len(photo) // 8, :: 1 + photo.shape[1] // 8].tobytes()
    if max(sample) - min(sample) >= TUNED.least_range:  # true of nearly every photo
        return photo
    low, high = int(photo.min()), int(photo.max())
    if high - low >= TUNED.least_range or high >= WHITE:  # a stretch would hide overexposure
        return photo
    return _mapped(photo, np.full(3, low), min(255 / max(high - low, 1), _MOST_GAIN), 0)


def stretched_to_face(image: Image, face: Image) -> Image:
    """Stretch to the face's range, with one gain. An offset per channel removes a print's tint."""
    low, high = np.percentile(face, (2, 98), axis=(0, 1))
    gain = max((_BRIGHTEST - _DARKEST) / max((high - low).max(), 1), 1)
    return _mapped(image, low, gain, np.minimum(low * gain, _DARKEST))


def _mapped(image: Image, low: Any, gain: float, new_low: Any) -> Image:
    levels = (np.arange(256)[:, None] - low) * gain + new_low
    return np.asarray(cv2.LUT(image, levels.clip(0, 255).round().astype(np.uint8)[None]), np.uint8)
