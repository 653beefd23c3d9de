"""Finds the initial shape, by scanning a photo with a profile of the whole face."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facesig._arrays import Floats, Image
from facesig.faces.asm.channels import CELL, CHANNELS, MIDDLE, Frame, channels
from facesig.faces.asm.segmentation import Blob, region
from facesig.faces.asm.shapes import Shape, ShapeModel, Similarity
from facesig.faces.asm.tuning import TUNED
from facesig.faces.boxes import Box

WINDOW = Frame(5.5, 13)
WINDOW_LENGTH = WINDOW.cells**2 * CHANNELS
_OVERHANG = 3  # cells by which a face may leave the photo
_RIM = 3  # cells round a window that its channels depend on
_WITH_RIM = Frame(WINDOW.eyes, WINDOW.cells + 2 * _RIM)


class Candidate(NamedTuple):
    score: float
    face: Similarity


def is_near(guess: Similarity, face: Similarity) -> bool:
    """Say whether a search that starts at `guess` can be expected to reach `face`."""
    away = abs(face.to_face(guess.to_pixels(MIDDLE)) - MIDDLE)
    return bool(away < 0.35 and abs(np.log(abs(guess.turn / face.turn))) < 0.3)


def window(cells: Floats) -> Floats:
    """Give the whole-face profile from the channels of a frame with a rim."""
    return cells[_RIM:-_RIM, _RIM:-_RIM].ravel()


@dataclass(frozen=True, eq=False)
class Initialiser:
    """A linear face classifier and a linear shape regressor, on the whole-face profile."""

    views: Floats  # (v, WINDOW_LENGTH + 1): a logit for each way that a head may face
    regressor: Floats  # (k, WINDOW_LENGTH + 1): the weights of the first k basis shapes

    FRAME = _WITH_RIM

    def scan(self, grey: Image, found: list[Blob] | None = None) -> list[Candidate]:
        """Give the best place at each size, the best first; only near the blobs if given."""
        octaves = [grey]
        while min(octaves[-1].shape) > CELL * WINDOW.cells:
            octaves.append(np.asarray(cv2.pyrDown(octaves[-1]), np.uint8))
        best = [
            self._best(octaves, eyes, box)
            for eyes in _sizes(grey)
            if (box := (0, 0, grey.shape[1], len(grey)) if found is None else region(found, eyes))
        ]
        return sorted(filter(None, best), key=lambda candidate: -candidate.score)

    def start(self, grey: Image, face: Similarity, model: ShapeModel) -> Shape:
        """Give the first shape for a face that lies roughly at this pose."""
        weights = self.regressor @ np.r_[window(self.FRAME.read(grey, face)), np.float32(1)]
        return model.limited(face.to_pixels(model.mean + weights @ model.basis[: len(weights)]))

    def score(self, grey: Image, face: Similarity) -> float:
        return float((self.views @ np.r_[window(self.FRAME.read(grey, face)), np.float32(1)]).max())

    def _best(self, octaves: list[Image], eyes: float, box: Box) -> Candidate | None:
        zoom = CELL * WINDOW.eyes / eyes
        octave = int(np.clip(-np.log2(zoom) - 0.25, 0, len(octaves) - 1))
        side, half = WINDOW.cells, WINDOW.cells / WINDOW.eyes / 2 * eyes
        corner = np.maximum(np.array(box[:2]) - half, 0)
        size = (np.minimum(np.array(box[2:]) + half, octaves[0].shape[::-1]) - corner) * zoom
        if size.min() < CELL * (side - 2 * _OVERHANG):
            return None
        matrix = np.c_[np.eye(2) * zoom * 2**octave, -corner * zoom]
        small = cv2.warpAffine(
            octaves[octave], matrix, (int(size[0]), int(size[1])), borderMode=cv2.BORDER_REPLICATE
        )
        cells = channels(np.asarray(small, np.uint8))
        cells = np.pad(cells, [(_OVERHANG, _OVERHANG)] * 2 + [(0, 0)])
        # Each row of each view against each row of the image, in one product; then sum the rows.
        strips = sliding_window_view(cells.reshape(len(cells), -1), side * CHANNELS, axis=1)
        strips = strips[:, ::CHANNELS]
        rows = (
            self.views[:, :-1].reshape(-1, side * CHANNELS) @ strips.reshape(-1, side * CHANNELS).T
        )
        rows = rows.reshape(len(self.views), side, *strips.shape[:2])
        height = len(cells) - side + 1
        scores = sum(rows[:, row, row : row + height] for row in range(side))
        scores = (scores + self.views[:, -1, None, None]).max(axis=0)
        _, score, _, place = cv2.minMaxLoc(scores)
        middle = (np.array(place) - _OVERHANG + (side - 1) / 2) * CELL
        x, y = middle / zoom + corner
        return Candidate(score, Similarity(eyes, complex(x, y) - eyes * MIDDLE))


def _sizes(grey: Image) -> Iterator[float]:
    eyes = TUNED.asm_largest * min(grey.shape)
    while eyes >= max(TUNED.asm_smallest * max(grey.shape), CELL * WINDOW.eyes):
        yield eyes
        eyes /= TUNED.asm_size_step
