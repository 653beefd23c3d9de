"""Normalises brightness, and turns grey pixels into the channels that profiles are read from."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.align import outside, then, warp
from facesig.faces.asm.shapes import Similarity

CHANNELS = 8
CELL = 2  # pixels between samples
MIDDLE = 0.6j  # of every frame, in face coordinates

_WHITE = 0.99  # the share of pixels that are darker than white
_TOE = 0.04  # of white: below it the curve is straight, so that noise in black stays small
_AROUND = (9, 9)
_NOISE = 3.0  # grey levels added to the local contrast, so that noise is not amplified


def normalised(image: Image) -> Image:
    """Give grey on a logarithmic scale that ends at the photo's own white.

    Exposure then hardly matters, and an edge in shadow is as steep as the same edge in light.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    counts = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel().cumsum()
    white = max(int(np.searchsorted(counts, _WHITE * counts[-1])), 1)
    curve = np.log1p(np.arange(256) / (white * _TOE)) * (230 / np.log1p(1 / _TOE))
    return np.asarray(cv2.LUT(grey, curve.clip(0, 255).round().astype(np.uint8)), np.uint8)


def channels(grey: Image) -> Floats:
    """Give `(h / 2, w / 2, 8)`: gradients and local brightness, divided by the local contrast.

    Cell `i` is centred on pixel `2 i`. Five channels have no sign, since light from the other side
    reverses many of a face's edges.
    """
    level = grey.astype(np.float32)
    across: Any = cv2.Sobel(level, cv2.CV_32F, 1, 0, ksize=1)
    down: Any = cv2.Sobel(level, cv2.CV_32F, 0, 1, ksize=1)
    steep = np.sqrt(across**2 + down**2)  # cv2.magnitude rounds by the arrays' addresses
    contrast = cv2.blur(steep, _AROUND) + np.float32(_NOISE)
    bright = level - cv2.blur(level, _AROUND)
    bright /= contrast + np.abs(bright) / 2
    contrast += steep / 2
    across /= contrast
    down /= contrast
    unsigned = across, down, across + down, across - down, bright
    return np.asarray(cv2.pyrDown(cv2.merge([across, down, bright, *map(np.abs, unsigned)])))


class Frame(NamedTuple):
    """A square round an upright face, `cells` wide, with `eyes` cells between the eyes."""

    eyes: float
    cells: int

    @property
    def to_cells(self) -> Similarity:
        """From face coordinates to cells."""
        return Similarity(self.eyes, (self.cells - 1) / 2 * (1 + 1j) - self.eyes * MIDDLE)

    def cut(self, grey: Image, face: Similarity) -> tuple[Image, Floats]:
        """Give the frame's pixels, and 1 for each cell that lies within the photo."""
        turn = self.eyes / face.turn
        to_cells = then(np.eye(2, 3), turn, self.to_cells.shift - turn * face.shift)
        pixels = warp(grey, to_cells * CELL, self.cells * CELL, cv2.BORDER_REPLICATE)
        return pixels, (~outside(grey.shape, to_cells, self.cells)).astype(np.float32)

    def read(self, grey: Image, face: Similarity) -> Floats:
        """Give `(cells, cells, 8)`, with zeros beyond the photo."""
        pixels, within = self.cut(grey, face)
        return channels(pixels) * within[..., None]
