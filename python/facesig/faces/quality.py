"""Judges whether a face shows enough detail to tell who it is.

Blurred, dim or washed-out strangers look alike: past these limits, they outscore good photos of
one person.
"""

import cv2
import numpy as np

from facesig.faces._nets import Image
from facesig.faces.align import SIZE, Affine, scale_of, warp

SMALLEST = 26  # the photo's pixels across the aligned crop: about 8 between the eyes
BLURRIEST = 0.23
_DIM, _LIT = 48, 160  # the level of a face's brightest parts
_MOST_CLIPPED = 0.6  # of the face; a pure white mask is just over half of it
_FACE = np.s_[30:104, 24:88]

# The eyes, the mouth and the two sides.
_PARTS = np.s_[34:66, 26:86], np.s_[66:102, 30:82], np.s_[34:100, 22:42], np.s_[34:100, 70:90]


def brightened(image: Image, to_crop: Affine) -> Image:
    """Raise a very dim face to a usual level. Its detail is all there, but networks lose it."""
    brightest = float(np.percentile(warp(image, to_crop, SIZE)[_FACE].max(axis=2), 98))
    if brightest >= _DIM:
        return image
    return np.asarray(cv2.convertScaleAbs(image, alpha=_LIT / max(brightest, 1)), np.uint8)


def flaw_of(image: Image, to_crop: Affine, scale: float) -> str | None:
    """Say why a face can't be told, or None. `image` is the photo reduced by `scale`."""
    if SIZE / (scale_of(to_crop) * scale) < SMALLEST:
        return "too small"
    crop = warp(image, to_crop, SIZE, cv2.BORDER_REPLICATE)
    if (cv2.cvtColor(crop[_FACE], cv2.COLOR_RGB2GRAY) >= 250).mean() > _MOST_CLIPPED:
        return "too bright"
    return "too blurred" if sharpness(crop) < BLURRIEST else None


def sharpness(crop: Image) -> float:
    """Give fine detail over coarse, which does not depend on exposure or contrast.

    Camera shake smears one direction only, so the worse direction counts. A mask, or the edge of a
    shadow, is smooth even in a sharp photo, so the best part of the face counts.
    """
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1.5, 5))
    ratios = []
    for direction in ((2, 0), (0, 2)):
        a, b = (abs(cv2.Sobel(level, cv2.CV_32F, *direction)) for level in (fine, coarse))
        ratios.append([a[part].mean() / (b[part].mean() + 1e-3) for part in _PARTS])
    return float(np.max(np.min(ratios, axis=0))) / (5 / 1.5) ** 2  # a thin line gives about 1
