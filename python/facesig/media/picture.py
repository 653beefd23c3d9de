"""A photo of which only as much is decoded as its faces need."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Image
from facesig._files import StrPath
from facesig._threads import ForkSafeLock
from facesig.media.decode import PhotoFile
from facesig.media.readers import MAX_PIXELS
from facesig.media.upright import Upright

Affine = NDArray[np.float64]  # 2 x 3
Window = tuple[int, int, int, int]  # left, top, right and bottom, in the photo's pixels

LARGE_PHOTO = 2560  # pixels along the longer side; a longer JPEG is decoded at half size
_HUGE = 64_000_000  # pixels; such photos are decoded one at a time, however many workers there are
_NEAR_ENOUGH = 0.7  # a part that would keep this much of its size is not worth shrinking
_one_at_a_time = ForkSafeLock()


class Picture:
    """Gives parts of a photo at any scale, each with the matrix from the photo's own pixels.

    Args:
        read: gives the photo with each side divided by a number, its reduction.
        coarse: the reduction that is read for the search and for large faces.
        fine: the reduction that is read if a face is too small in that.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        read: Callable[[int], Image | Upright],
        coarse: int = 1,
        fine: int = 1,
    ) -> None:
        self.height, self.width = self.shape = shape[:2]
        self._read, self._coarse, self._fine = read, coarse, fine
        self._decoded: dict[int, Image | Upright] = {}
        self._reductions = {coarse: read(coarse)[:, :]}

    @classmethod
    def of(cls, pixels: Image) -> "Picture":
        return cls(pixels.shape, lambda _: pixels)

    @classmethod
    def open(cls, source: StrPath | bytes | PhotoFile) -> "Picture":
        """Read a photo as `decode` does, but a large one at a reduced size."""
        file = source if isinstance(source, PhotoFile) else PhotoFile(source)
        shape, fine = file.header.shape, 2 if file.pixel_count > MAX_PIXELS else 1
        large = file.header.scalable and max(shape) > LARGE_PHOTO and min(shape) >= 2 * fine
        if not large and fine == 1:
            return cls.of(_read(file, 1)[:, :])
        return cls(shape, partial(_read, file), 2 * fine if large else fine, fine)

    @property
    def search_scale(self) -> float:
        """The largest scale that `whole` gives."""
        return 1 / self._coarse

    @property
    def pixels(self) -> Image:
        """The whole photo at its full size."""
        return self._at(1)[:, :]

    def whole(self, scale: float) -> tuple[Image, Affine]:
        """Give the whole photo, reduced to this scale."""
        reduction = self._coarse
        while 2 * reduction * scale <= 1 and min(self._reductions[reduction].shape[:2]) > 1:
            if 2 * reduction not in self._reductions:  # OpenCV shrinks fastest by halves
                self._reductions[2 * reduction] = _halved(self._reductions[reduction])
            reduction *= 2
        image, matrix = reduced(self._reductions[reduction], scale * reduction)
        return image, matrix @ _reducing(reduction)

    def part(self, window: Window, scale: float, least: float) -> tuple[Image, Affine]:
        """Copy a window at about `scale`. Any scale from `least` will do, to save a decode."""
        reduction = self._coarse if self._coarse * least <= 1 else self._fine
        pixels = self._at(reduction)
        left = min(window[0] // reduction, pixels.shape[1] - 1)
        top = min(window[1] // reduction, pixels.shape[0] - 1)
        right, bottom = (-(-edge // reduction) for edge in window[2:])
        image, scale = pixels[top:bottom, left:right], scale * reduction
        if reduction > 1 and scale > _NEAR_ENOUGH:
            scale = 1
        image, matrix = reduced(image, scale)
        return image.copy(), matrix @ _reducing(reduction, left, top)

    def _at(self, reduction: int) -> Image | Upright:
        if reduction == self._coarse:
            return self._reductions[reduction]
        if reduction not in self._decoded:
            self._decoded[reduction] = self._read(reduction)
        return self._decoded[reduction]


def reduced(image: Image, scale: float, *, enlarge: bool = False) -> tuple[Image, Affine]:
    """Shrink an image if `scale` is under 1. Also give the matrix from old pixels to new."""
    if scale >= 1 and not enlarge:
        return image, np.eye(2, 3)
    height, width = image.shape[:2]
    size = max(1, round(width * scale)), max(1, round(height * scale))
    x, y = size[0] / width, size[1] / height
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    small = np.asarray(cv2.resize(image, size, interpolation=how), np.uint8)
    return small, np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])


def _read(file: PhotoFile, reduction: int) -> Image | Upright:
    with _one_at_a_time if file.pixel_count > _HUGE else nullcontext():
        if file.header.scalable or reduction == 1:
            return file.decode(reduction)
        return _halved(file.decode()[:, :])


def _halved(image: Image) -> Image:
    height, width = image.shape[0] // 2, image.shape[1] // 2
    even = image[: 2 * height, : 2 * width]
    return np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _reducing(reduction: int, left: int = 0, top: int = 0) -> NDArray[np.float64]:
    """Give the 3 x 3 matrix from a photo's pixels to a crop of its reduced copy."""
    scale = 1 / reduction
    shift = (scale - 1) / 2
    return np.array([[scale, 0, shift - left], [0, scale, shift - top], [0, 0, 1]])
