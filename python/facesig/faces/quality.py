"""Judges whether a face shows enough detail to tell who it is.

Blurred, dim, washed-out or cut-off strangers look alike, as do negatives: past the limits, they
outscore good photos of one person. A `crop` here is aligned, and repeats the photo's edge.
"""

from typing import Any

import cv2
import numpy as np

from facesig._arrays import Image
from facesig.faces.align import SIZE, Affine, invert, scale_of, transform
from facesig.faces.tuning import TUNED

_FACE, _EYES = np.s_[30:104, 24:88], np.s_[30:62, 24:88]
_EYELIDS = ((38, 46), (73, 46))

# The eyes, the mouth and the two sides.
_PARTS = np.s_[34:66, 26:86], np.s_[66:102, 30:82], np.s_[34:100, 22:42], np.s_[34:100, 70:90]


def brightened(image: Image, crop: Image) -> Image:
    """Raise a very dim face to a usual level. Its detail is all there, but networks lose it."""
    if _mean(crop[_FACE]) > TUNED.dim_level + 0.02 * 255:  # then so is its 98th percentile
        return image
    brightest = float(np.percentile(crop[_FACE].max(axis=2), 98))
    if brightest >= TUNED.dim_level:
        return image
    gain = TUNED.lit_level / max(brightest, 1)
    return np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8)


def flaw_of(image: Image, crop: Image, to_crop: Affine, scale: float) -> str | None:
    """Say why a face can't be told, or None. `image` is the photo reduced by `scale`."""
    if SIZE / (scale_of(to_crop) * scale) < TUNED.smallest_crop:
        return "too small"
    lids = transform(_EYELIDS, invert(to_crop))
    if ((lids < 0) | (lids >= image.shape[1::-1])).any(axis=1).all():
        return "cut off above the nose"
    clipped = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) >= 250
    if clipped[_FACE].mean() > TUNED.most_clipped and clipped[_EYES].mean() > TUNED.eyes_clipped:
        return "too bright"
    return "too blurred" if sharpness(crop) < TUNED.least_sharpness else None


def may_be_negative(crop: Image) -> bool:
    """Whether the eyes are hardly darker than the bridge of the nose."""
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    eyes, bridge = (_mean(grey[44:58, 28:48]) + _mean(grey[44:58, 64:84])) / 2, grey[36:66, 51:61]
    return bool(eyes - _mean(bridge) > TUNED.negative_eyes * cv2.meanStdDev(grey[_FACE])[1].item())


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
        ratios.append([_mean(a[part]) / (_mean(b[part]) + 1e-3) for part in _PARTS])
    return float(max(map(min, *ratios))) / (5 / 1.5) ** 2  # a thin line gives about 1


def _mean(pixels: Any) -> float:
    """Give the first channel's. On so few pixels, NumPy's own takes five times as long."""
    return float(cv2.mean(pixels)[0])
