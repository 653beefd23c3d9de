"""Cuts a face into its components, with the lighting taken out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.align import TEMPLATE, Affine, fit_similarity, outside, transform, warp
from facesig.faces.landmarks import GROUPS, five_points, from_mesh

CHIP = 96  # the side of the face chip: the aligned grey face that the windows are cut from
_FROM_CROP: Affine = np.array([[0.85, 0, 0.4], [0, 0.85, -7.9]])  # zoomed out, to hold the chin
# The anchors of an average face: brows, eyes, nose tip and mouth corners, the picture's left first.
ANCHORS = np.r_[[[30, 26], [66, 26]], transform(TEMPLATE, _FROM_CROP)].astype(np.float32)

_NOISE = 6  # grey levels added before the logarithm, or it would amplify the noise in shadows
_LOG = np.log(np.arange(256, dtype=np.float32) + _NOISE)
_FACE = np.s_[24:80, 24:72]
_MARK_BLUR = 3.0  # pixels of the chip: about how far a mark seems to move between photos


class Window(NamedTuple):
    """A component's rectangle in the chip: `below` the mean of its anchors."""

    name: str
    anchors: tuple[int, ...]
    below: float
    width: float
    height: float

    def centre(self, anchors: Floats) -> Floats:
        return np.asarray(anchors[list(self.anchors)].mean(axis=0) + np.array([0, self.below]))

    def box(self, anchors: Floats, share: float = 1) -> Floats:
        """Give `(x1, y1, x2, y2)` of the window, or of that share of it round its centre."""
        centre, half = self.centre(anchors), share / 2 * np.array([self.width, self.height])
        return np.asarray(np.r_[centre - half, centre + half], np.float32)


@dataclass(frozen=True)
class Layout:
    """The windows, and the size of the networks that read them."""

    windows: tuple[Window, ...]
    rows: int
    columns: int
    channels: tuple[int, int, int, int]
    numbers: int


_ALL = (2, 3, 4, 5, 6)
WHISKERS, MARKS = 6, 7
COMPONENTS = Layout(
    (
        Window("left brow", (0,), -2, 38, 28),
        Window("right brow", (1,), -2, 38, 28),
        Window("left eye", (2,), 3, 34, 26),
        Window("right eye", (3,), 3, 34, 26),
        Window("nose", (4,), -4, 38, 32),
        Window("mouth", (5, 6), 0, 44, 30),
        Window("whiskers", (5, 6), 4, 64, 44),
        Window("marks", _ALL, -3, 80, 88),
    ),
    rows=24,
    columns=32,
    channels=(16, 32, 48, 64),
    numbers=64,
)
# The control: one network with about as many weights as the eight have together.
WHOLE_FACE = Layout(
    (Window("face", _ALL, -3, 66, 88),),
    rows=64,
    columns=48,
    channels=(24, 48, 80, 112),
    numbers=160,
)
LAYOUTS = {"components": COMPONENTS, "whole face": WHOLE_FACE}


class Chip(NamedTuple):
    """A face turned upright and brought to one size.

    Attributes:
        grey: `(96, 96)`.
        hidden: `(96, 96)`, 255 outside the photo and under the caller's mask.
        anchors: `(7, 2)`.
        marks: `(k, 3)`: each mark's x, y and radius.
    """

    grey: Image
    hidden: Image
    anchors: Floats
    marks: Floats

    @classmethod
    def of(cls, image: Image, anchors: Floats, *, mask: Any = None, marks: Any = ()) -> Self:
        """Take an RGB image with anchors and a mask in its pixels, and marks in the chip's."""
        matrix = to_chip(anchors)
        grey: Any = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        hidden = outside(image.shape, matrix, CHIP) * np.uint8(255)
        if mask is not None:
            hidden |= warp(mask * np.uint8(255), matrix, CHIP)
        return cls(
            warp(grey, matrix, CHIP, cv2.BORDER_REPLICATE),
            hidden,
            transform(anchors, matrix),
            np.array(marks, np.float32).reshape(-1, 3),
        )


def anchors_of(points: Floats) -> Floats:
    """Give the seven anchors of a face's 68 landmarks."""
    brows = [points[GROUPS[name]].mean(axis=0) for name in ("left brow", "right brow")]
    return np.asarray(np.r_[brows, five_points(points)], np.float32)


def mesh_anchors(mesh: Floats) -> Floats:
    return anchors_of(from_mesh(mesh))


def to_chip(anchors: Floats) -> Affine:
    return fit_similarity(anchors[2:], ANCHORS[2:])


def without_lighting(grey: Image) -> Floats:
    """Give two planes: contrast-normalised detail, and tone relative to the face's mean.

    Lighting multiplies the skin's colour and varies slowly, so in the log a high-pass removes it.
    """
    level: Any = cv2.LUT(grey, _LOG)
    detail = level - cv2.blur(cv2.blur(level, (7, 7)), (7, 7))
    contrast = cv2.blur(cv2.blur(np.abs(detail), (11, 11)), (11, 11))
    tone = level - level[_FACE].mean()
    return np.asarray(cv2.merge([np.tanh(detail / (2 * contrast + 0.02)), np.tanh(tone)]))


def mark_map(marks: Floats) -> Floats:
    """Draw the marks on a blank chip: sharp in one plane, and blurred in the other."""
    planes = np.zeros((CHIP, CHIP, 2), np.float32)
    for x, y, radius in marks:
        for plane, spread in enumerate((max(radius, 1) + 1, 2 * _MARK_BLUR)):
            across, down = np.exp(-0.5 * ((np.arange(CHIP) - [[x], [y]]) / spread) ** 2)
            planes[..., plane] += np.outer(down, across)
    return planes


def cut(chip: Chip, layout: Layout, turn: complex = 1) -> Floats:
    """Give the networks' input, `(windows, rows, columns, 2)`. Training gives it a small `turn`."""
    planes, size = without_lighting(chip.grey), (layout.columns, layout.rows)
    middle = (np.array(size) - 1) / 2
    rotation = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]])
    cuts = np.empty((len(layout.windows), layout.rows, layout.columns, 2), np.float32)
    for window, into in zip(layout.windows, cuts, strict=True):
        source = mark_map(chip.marks) if window.name == "marks" else planes
        step = rotation * (window.width / layout.columns, window.height / layout.rows)
        matrix = np.column_stack([step, window.centre(chip.anchors) - step @ middle])
        cv2.warpAffine(source, matrix, size, into, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cuts


def hidden_shares(hidden: Image, anchors: Floats, windows: Sequence[Window]) -> Floats:
    """Give how much of each window's middle, where the component itself lies, is hidden."""
    shares = np.zeros(len(windows), np.float32)
    if hidden.any():
        for at, window in enumerate(windows):
            x1, y1, x2, y2 = np.rint(window.box(anchors, 0.6)).astype(int).clip(0)
            middle = hidden[y1:y2, x1:x2]
            shares[at] = middle.mean() / 255 if middle.size else 1
    return shares
