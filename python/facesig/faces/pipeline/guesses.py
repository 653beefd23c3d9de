"""Takes a caller's boxes or landmarks as guesses, and matches each to a detected face."""

from typing import Any

import numpy as np

from facesig._arrays import Floats, Ids
from facesig.faces.align import SIZE, TEMPLATE, invert, scale_of, similarity, transform
from facesig.faces.boxes import overlap
from facesig.faces.pipeline.records import Detections

_TEMPLATE_BOX = np.array([[17, 11], [95, 119]])  # YuNet's usual box, in the aligned crop
_SPREAD = 0.25  # of a guess's box: a face this far off centre has its IoU weighted by 0.6
_LEAST_FIT = 0.04  # the least weighted IoU, which allows a box that is four times too wide


def given(boxes: Any, landmarks: Any, shape: tuple[int, ...]) -> Detections:
    """Check another detector's `(n, 4)` boxes and `(n, 5, 2)` landmarks, of which one may be None.

    Landmarks say more than a box does, so where there are both, the box is not used.
    """
    if boxes is not None:
        boxes = _rows(boxes, "boxes", (4,))
        if (empty := (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)).any():
            raise ValueError(
                f"a box must be x1, y1, x2, y2 with x1 < x2 and y1 < y2, not {boxes[empty][0]}"
            )
    if landmarks is None:
        inside = (TEMPLATE - _TEMPLATE_BOX[0]) / (_TEMPLATE_BOX[1] - _TEMPLATE_BOX[0])
        points = boxes[:, None, :2] + inside * (boxes[:, None, 2:] - boxes[:, None, :2])
    else:
        points = _rows(landmarks, "landmarks", (5, 2))
        if boxes is not None and len(boxes) != len(points):
            raise ValueError(f"there are {len(boxes)} boxes, but landmarks for {len(points)} faces")
        boxes = _boxes_round(points)
    count = len(boxes)
    guesses = Detections(
        np.zeros(count, np.int64), boxes, np.zeros(count, np.float32), points.astype(np.float32)
    )
    for row, face in enumerate(guesses.listed()):
        if not overlap(face.box, (0, 0, shape[1], shape[0])):
            raise ValueError(f"face {row} lies outside the photo of {shape[1]} x {shape[0]} pixels")
        if face.side <= 2:
            raise ValueError(f"face {row} is {face.side:.2g} wide: give pixels, not fractions")
    return guesses


def as_crops(sizes: Ids) -> Detections:
    """Take each photo of these widths and heights as the crop of one face."""
    boxes = np.concatenate([0 * sizes, sizes], 1).astype(np.float32)
    points = (TEMPLATE * sizes[:, None] / SIZE).astype(np.float32)
    return Detections(np.arange(len(sizes)), boxes, np.ones(len(sizes), np.float32), points)


def best_matches(guesses: Detections, found: Detections) -> Detections:
    """Keep the detection that best fits each guess, since a loose box may take in a neighbour too.

    The `photo` of `found` is the row of its guess.
    """
    own = guesses.take(found.photo)
    away = (found.centres - own.centres) / (own.boxes[:, 2:] - own.boxes[:, :2])
    fit = np.fromiter(map(overlap, found.boxes.tolist(), own.boxes.tolist()), float)
    fit *= np.exp(-0.5 * (away**2).sum(axis=1) / _SPREAD**2) * (abs(away) < 0.5).all(axis=1)
    return found.take(found.best_rows(fit * (fit >= _LEAST_FIT)))


def _rows(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    rows = np.asarray(values, np.float32)
    if not rows.size:
        return rows.reshape(0, *shape)
    if rows.shape[1:] != shape:
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have the shape (n, {wanted}), not {rows.shape}")
    if not np.isfinite(rows).all():
        raise ValueError(f"{name} must be finite numbers")
    return rows


def _boxes_round(points: Floats) -> Floats:
    scales = scale_of(to_crop := similarity(points))
    if not scales.all():
        five = points[scales == 0][0].tolist()
        raise ValueError(f"landmarks must be five different points, not {five}")
    centres = transform(_TEMPLATE_BOX.mean(axis=0, keepdims=True), invert(to_crop))[:, 0]
    halves = (_TEMPLATE_BOX[1] - _TEMPLATE_BOX[0]) / (2 * scales[:, None])
    return np.concatenate([centres - halves, centres + halves], 1, dtype=np.float32)
