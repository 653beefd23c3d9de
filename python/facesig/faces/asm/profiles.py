"""One level of the search: moves each point to where its profile matches, within the shape model.

A profile is two-dimensional: 7 x 7 samples of the channels round a point. A line across the edge
can't place an eye's corner, and loses its edge in shadow.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from facesig._arrays import Floats, Image
from facesig.faces.asm.channels import CHANNELS, Frame
from facesig.faces.asm.shapes import Reals, Shape, ShapeModel, procrustes
from facesig.faces.asm.tuning import TUNED

SIDE = 7  # of a profile, in cells
REACH = 3  # cells searched on each side of a point
LENGTH = SIDE * SIDE * CHANNELS
FRAMES = tuple(Frame(eyes, round(2.8 * eyes) + 2 * (SIDE // 2 + REACH)) for eyes in (8, 14, 24))

_STEPS = np.arange(-REACH, REACH + 1)
_OFFSETS = (_STEPS + 1j * _STEPS[:, None]).ravel()


def profiles_at(cells: Floats, places: Shape) -> Floats:
    """Give the `(..., LENGTH)` profiles centred on whole cells."""
    windows = sliding_window_view(cells.reshape(len(cells), -1), (SIDE, SIDE * CHANNELS))
    last = len(cells) - SIDE
    rows, columns = (_whole(axis - SIDE // 2).clip(0, last) for axis in (places.imag, places.real))
    return np.asarray(windows[rows, columns * CHANNELS].reshape(*places.shape, LENGTH))


@dataclass(frozen=True, eq=False)
class Level:
    """For each point, the linear score of a profile: near 1 on the point, and 0 away from it."""

    frame: Frame
    weights: Floats  # (m, LENGTH)
    biases: Floats  # (m,)

    def search(self, grey: Image, shape: Shape, model: ShapeModel) -> tuple[Shape, float]:
        """Give a better shape, in pixels, and the mean score of its points within the photo."""
        face, to_cells = procrustes(model.mean, shape), self.frame.to_cells
        here = to_cells.to_pixels(face.to_face(shape))
        places = here.round()[:, None] + _OFFSETS
        found = profiles_at(self.frame.read(grey, face), places)
        scores = (found @ self.weights[..., None])[..., 0] + self.biases[:, None]
        seen = _within(shape, grey)
        for spread in TUNED.profile_spreads:
            pull = np.exp(
                TUNED.profile_sharpness * scores.clip(0, 1)
                - np.abs(places - here[:, None]) ** 2 / (2 * spread**2)
            )
            pull /= pull.sum(axis=1, keepdims=True) + 1e-30
            match = (pull * scores).sum(axis=1)
            trust = seen * match.clip(0.02, 1) * (TUNED.profile_trust * self.frame.eyes**2)
            targets = to_cells.to_face((pull * places).sum(axis=1))
            here = to_cells.to_pixels(model.nearest(targets, trust))
        # A few points at the photo's edge are little evidence, however well they match.
        score = float(match @ seen / max(seen.sum(), 0.7 * len(seen)))
        return model.limited(face.to_pixels(to_cells.to_face(here))), score


def _whole(values: Reals) -> NDArray[np.intp]:
    return np.rint(values).astype(np.intp)


def _within(shape: Shape, grey: Image) -> Reals:
    height, width = grey.shape
    x, y = shape.real, shape.imag
    return np.asarray((x >= 0) & (x < width) & (y >= 0) & (y < height), np.float64)
