"""Windows on images, which an engine cuts out and gives to a network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Ids, Image
from facesig._blocks import slices

Affine = NDArray[np.float64]  # (2, 3), or a stack of them

GREY = 128
_SHARPEST = 0.6  # the least scale at which an image can be sampled without aliasing
_MOST_SAMPLES = 8


class Images(list[Image]):
    """The RGB images of one batch. It only grows, so an engine sends each to its device once."""

    on_device: Any = None


@dataclass(frozen=True)
class Windows:
    """A window is an image after a turn, a scale and a shift, cut to a size.

    Attributes:
        image: `(n,)` indices into `images`.
        matrices: `(n, 2, 3)`, from the image's pixels to the window's.
        sizes: `(n, 2)` heights and widths.
        replicate: beyond its edge an image repeats its last pixels. Otherwise it is black.
        painted: `(n, height, width)` flags of the pixels to paint grey.
    """

    images: Images
    image: Ids
    matrices: Affine
    sizes: Ids
    replicate: bool = False
    painted: Flags | None = None

    def __len__(self) -> int:
        return len(self.image)

    def blocks(self, pixels: int) -> Iterator[tuple[Ids, int, int]]:
        """Give the rows, height and width of blocks of one size and about this many pixels."""
        by_size: dict[tuple[int, int], list[int]] = {}
        for row, (height, width) in enumerate(self.sizes.tolist()):
            by_size.setdefault((height, width), []).append(row)
        for (height, width), rows in by_size.items():
            for block in slices(len(rows), max(1, pixels // (height * width))):
                yield np.array(rows[block]), height, width


def samples_for(scale: float) -> int:
    """Give how many samples, each way, to average for a window's pixel, so that none aliases."""
    return min(math.ceil(_SHARPEST / max(scale, 1e-6)), _MOST_SAMPLES)


def cut(image: Image, matrix: Affine, out: Image, border: int) -> None:
    """Fill `out` with one window of an image, by bilinear interpolation."""
    (xx, xy, x), (yx, yy, y) = matrix.tolist()
    size = width, height = out.shape[1::-1]
    if (xx, xy, x, yx, yy, y) == (1, 0, 0, 0, 1, 0) and border == cv2.BORDER_CONSTANT:
        part = image[:height, :width]
        bottom, right = height - part.shape[0], width - part.shape[1]
        cv2.copyMakeBorder(part, 0, bottom, 0, right, border, out)
        return
    samples = samples_for(math.hypot(xx, yx))
    if samples == 1:
        whole = xx % 1 == xy % 1 == x % 1 == yx % 1 == yy % 1 == y % 1 == 0 and abs(xx + yx) == 1
        how = cv2.INTER_NEAREST if whole else cv2.INTER_LINEAR  # the same result, sooner
        cv2.warpAffine(image, matrix, size, out, how, border)
        return
    larger = matrix * samples + [0, 0, (samples - 1) / 2]
    fine = cv2.warpAffine(image, larger, (width * samples, height * samples), borderMode=border)
    cv2.resize(fine, size, out, interpolation=cv2.INTER_AREA)
