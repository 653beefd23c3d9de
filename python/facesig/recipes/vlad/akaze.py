"""Describes a grey image by the bits of its AKAZE keypoints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats
from facesig.errors import MissingExtraError
from facesig.media.pixels import rgb_pixels

Grey = NDArray[np.uint8]
Packed = NDArray[np.uint8]  # (keypoints, 61), as OpenCV gives them

BITS = 486
_BYTES = 61
_BORDER = 24  # padding, without which AKAZE drops half of a tight crop's keypoints
_LONGEST = 4  # the most that an image's length may be, in `side`s, however narrow it is
_MOST_KEYPOINTS = 2000
_UPRIGHT_MLDB, _MLDB = 4, 5


def grey_of(photo: Any) -> Grey:
    """Take a path, an RGB or grey array, or a function that gives one."""
    rgb = rgb_pixels(photo() if callable(photo) else photo)
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)


def unpacked(descriptors: Packed) -> Floats:
    """Give `(t, 486)` zeros and ones, whose squared distance is the Hamming distance."""
    return np.unpackbits(descriptors, axis=1, count=BITS, bitorder="little").astype(np.float32)


def akaze_factory() -> Callable[..., Any]:
    """Find AKAZE, which OpenCV 5 moved to its contrib package."""
    create = getattr(getattr(cv2, "xfeatures2d", None), "AKAZE_create", None)
    found: Callable[..., Any] | None = getattr(cv2, "AKAZE_create", create)
    if found is None:
        raise MissingExtraError(
            f"the vlad recipe needs AKAZE, which this OpenCV {cv2.__version__} lacks: "
            'pip install "facesig[boosting]" brings an OpenCV that has it'
        )
    return found


@dataclass(frozen=True)
class Describer:
    """Brings an image to `side * side` pixels in its own proportions, and runs AKAZE on it."""

    side: int
    threshold: float
    upright: bool
    denoiser: Callable[[Grey], Grey] | None = None

    def reduced(self, grey: Grey) -> Grey:
        """Shrink a large image. A small one is enlarged only after denoising, not to blur noise."""
        size = self._size(grey)
        return _resized(grey, size, cv2.INTER_AREA) if np.prod(size) < grey.size else grey

    def __call__(self, grey: Grey, hidden: Flags | None = None) -> Packed:
        size, grey = self._size(grey), self.reduced(grey)
        if self.denoiser and np.ptp(grey):
            grey = self.denoiser(grey)
        grey = np.pad(_resized(grey, size, cv2.INTER_CUBIC), _BORDER, "edge")
        allowed = None
        if hidden is not None:
            shown = _resized((~hidden).astype(np.uint8), size, cv2.INTER_NEAREST)
            allowed = np.pad(shown, _BORDER, "edge")
        kind = _UPRIGHT_MLDB if self.upright else _MLDB
        akaze = akaze_factory()(kind, threshold=self.threshold, max_points=_MOST_KEYPOINTS)
        descriptors = akaze.detectAndCompute(grey, allowed)[1]
        return np.empty((0, _BYTES), np.uint8) if descriptors is None else descriptors

    def _size(self, grey: Grey) -> tuple[int, int]:
        height, width = grey.shape
        scale = self.side * min(grey.size**-0.5, _LONGEST / max(height, width))
        return max(1, round(width * scale)), max(1, round(height * scale))


def _resized(grey: Grey, size: tuple[int, int], how: int) -> Grey:
    return np.asarray(cv2.resize(grey, size, interpolation=how), np.uint8)
