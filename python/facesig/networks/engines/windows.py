"""Windows: the warped crops of images that an engine feeds to a network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from facesig._arrays import Flags, Floats, Ids, Image
from facesig._blocks import slices

GREY = 128
_SHARPEST = 0.6  # the least scale at which an image can be sampled without aliasing
_MOST_SAMPLES = 8


class Images(list[Image]):
    """The C-ordered RGB images of one batch. It only grows, so each goes to a device once."""

    on_device: Any = None


@dataclass(frozen=True)
class Windows:
    """A batch of crops, each a similarity warp of an image. They are described, not yet made.

    Attributes:
        image: `(n,)` indices into `images`.
        back: `(n, 2, 3)`, from the window's pixels to the image's.
        sizes: `(n, 2)` heights and widths.
        replicate: beyond its edge an image repeats its last pixels. Otherwise it is black.
        painted: `(n, height, width)` flags of the pixels to paint grey.
    """

    images: Images
    image: Ids
    back: Floats
    sizes: Ids
    replicate: bool = False
    painted: Flags | None = None

    def __len__(self) -> int:
        return len(self.image)

    @property
    def samples(self) -> Ids:
        return np.asarray(samples_for(1 / np.hypot(*self.back[..., 0].T).clip(1e-6)))

    def blocks(self, pixels: int) -> Iterator[tuple[Ids, int, int]]:
        """Give the rows, height and width of blocks of one size and about this many pixels."""
        by_size: dict[tuple[int, int], list[int]] = {}
        for row, (height, width) in enumerate(self.sizes.tolist()):
            by_size.setdefault((height, width), []).append(row)
        for (height, width), rows in by_size.items():
            for block in slices(len(rows), max(1, pixels // (height * width))):
                yield np.array(rows[block]), height, width


def samples_for(scales: Any) -> Any:
    """Give the supersampling factor, on each axis, that avoids aliasing at these scales."""
    return np.ceil(_SHARPEST / np.maximum(scales, _SHARPEST / _MOST_SAMPLES)).astype(np.int64)
