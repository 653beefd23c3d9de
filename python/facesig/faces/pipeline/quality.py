"""Measures the exposure and the detail of aligned faces, as a graph that any engine can run."""

from typing import NamedTuple

import cv2
import numpy as np

from facesig._arrays import Floats
from facesig.faces.align import SIZE, similarity
from facesig.faces.pipeline.records import Faces, Reals
from facesig.networks.engines.engine import Engine
from facesig.networks.graphs.graph import Builder, Graph

WHITE = 250  # the level from which a pixel counts as clipped

_FACE, _EYES = np.s_[30:104, 24:88], np.s_[30:62, 24:88]
_LEFT_EYE, _RIGHT_EYE, _BRIDGE = np.s_[44:58, 28:48], np.s_[44:58, 64:84], np.s_[36:66, 51:61]
# The eyes, the mouth and the two sides, and their bounding box.
_PARTS = np.s_[34:66, 26:86], np.s_[66:102, 30:82], np.s_[34:100, 22:42], np.s_[34:100, 70:90]
_ROWS, _COLUMNS = np.s_[34:102], np.s_[22:90]
_FINEST, _FINE, _COARSE = 0.5, 1.5, 5.0  # pixels of Gaussian blur


class Quality(NamedTuple):
    """A value for each face.

    Attributes:
        contrast: the standard deviation of the face's grey levels.
        clipped: `(n, 2)`: the share that is white, of the face and of the band of its eyes.
        eyes: how much brighter they are than the bridge of the nose, over the contrast.
        sharpness: fine detail over coarse, where a thin line gives about 1.
        grain: the finest detail over the fine, likewise. A halftone's dots raise it.
    """

    contrast: Reals
    clipped: Floats
    eyes: Reals
    sharpness: Reals
    grain: Reals


class Meter:
    def __init__(self, engine: Engine) -> None:
        self._engine, (self._network,) = engine, engine.load(_graph())

    def measure(self, faces: Faces) -> Quality:
        """Measure each face. Motion blur has a direction, so sharpness is that of the worse axis.

        A mask or a shadow is smooth even in a sharp photo, so the best part of the face counts.
        """
        windows = faces.windows(similarity(faces.landmarks), SIZE, replicate=True)
        levels, squares, clipped, detail = self._engine.run(self._network, windows)
        face, left, right, bridge = levels.astype(np.float64).T
        contrast = np.sqrt(np.maximum(squares[:, 0] - face**2, 1e-6))
        finest, fine, coarse = detail.astype(np.float64).reshape(-1, 3, 2, 4).swapaxes(0, 1) + 1e-3
        return Quality(
            contrast,
            clipped,
            ((left + right) / 2 - bridge) / contrast,
            (fine / coarse).min(axis=1).max(axis=1) / (_COARSE / _FINE) ** 2,
            (finest / fine).min(axis=(1, 2)) / (_FINE / _FINEST) ** 2,
        )


def _graph() -> Graph:
    add = Builder()
    grey = add("MatMul", [[0.299, 0.587, 0.114]], add("Reshape", "crop", [0, 3, -1]))
    flat = add("Flatten", grey)
    levels = add("MatMul", flat, _means(_FACE, _LEFT_EYE, _RIGHT_EYE, _BRIDGE))
    squares = add("MatMul", add("Mul", flat, flat), _means(_FACE))
    clipped = add(
        "MatMul", add("Clip", add("Sub", flat, WHITE - 1.0), 0.0, 1.0), _means(_FACE, _EYES)
    )
    # A blur and a second derivative, down or across, are one matrix on each side of the image.
    filters = [(s, pair) for s in (_FINEST, _FINE, _COARSE) for pair in ((0, 2), (2, 0))]
    down = np.concatenate([_filter(sigma, orders[0])[_ROWS] for sigma, orders in filters])
    across = np.stack([_filter(sigma, orders[1])[_COLUMNS].T for sigma, orders in filters])
    rows = add("MatMul", down, add("Reshape", grey, [0, SIZE, SIZE]))
    detail = add("Abs", add("MatMul", add("Reshape", rows, [0, len(filters), -1, SIZE]), across))
    parts = _means(*_PARTS).reshape(SIZE, SIZE, -1)[_ROWS, _COLUMNS].reshape(-1, len(_PARTS))
    means = add("MatMul", add("Reshape", detail, [0, len(filters), -1]), parts)
    return add.graph(["crop"], [levels, squares, clipped, means]).taking(3, SIZE, SIZE)


def _means(*areas: tuple[slice, slice]) -> Reals:
    """Give the matrix that takes a flattened crop to its mean in each area."""
    weights = np.zeros((SIZE, SIZE, len(areas)))
    for at, area in enumerate(areas):
        weights[(*area, at)] = 1
    return np.asarray((weights / weights.sum((0, 1))).reshape(-1, len(areas)))


def _filter(sigma: float, order: int) -> Floats:
    """Give the matrix that blurs a column, and then applies one half of Sobel's filter to it."""
    blur = cv2.GaussianBlur(np.eye(SIZE, dtype=np.float32), (1, 0), 0, sigmaY=sigma)
    taps = np.array([[1], [-2 if order else 2], [1]], np.float32)
    return np.asarray(cv2.filter2D(blur, -1, taps), np.float32)
