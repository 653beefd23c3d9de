"""Takes the boxes or landmarks of another detector as guesses at where faces are."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from facesig._arrays import Floats
from facesig.faces.align import TEMPLATE, invert, scale_of, similarity, transform
from facesig.faces.boxes import Box, Detection, overlap
from facesig.faces.tuning import TUNED


def guesses(boxes: Any, landmarks: Any, shape: tuple[int, ...]) -> list[Detection]:
    """Check `(n, 4)` boxes and `(n, 5, 2)` landmarks, of which one may be None.

    Landmarks say more than a box does, so where there are both, the box is not used.
    """
    if boxes is not None:
        boxes = _rows(boxes, "boxes", (4,))
        if (empty := (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)).any():
            raise ValueError(
                f"a box must be x1, y1, x2, y2 with x1 < x2 and y1 < y2, not {boxes[empty][0]}"
            )
    if landmarks is None:
        faces = [_of_box(box) for box in boxes]
    else:
        faces = [_of_landmarks(five) for five in _rows(landmarks, "landmarks", (5, 2))]
    if boxes is not None and len(boxes) != len(faces):
        raise ValueError(f"there are {len(boxes)} boxes, but landmarks for {len(faces)} faces")
    for row, face in enumerate(faces):
        if not overlap(face.box, (0, 0, shape[1], shape[0])):
            raise ValueError(f"face {row} lies outside the photo of {shape[1]} x {shape[0]} pixels")
        if face.side <= 2:
            raise ValueError(f"face {row} is {face.side:.2g} wide: give pixels, not fractions")
    return faces


def meant(guess: Detection, found: Iterable[Detection]) -> Detection | None:
    """Give the detection that a guess stands for. A loose box may take in a neighbour too."""
    x1, y1, x2, y2 = guess.box

    def fit(face: Detection) -> float:
        away = np.subtract(face.centre, guess.centre) / (x2 - x1, y2 - y1)
        centred = np.exp(-0.5 * (away @ away) / TUNED.given_spread**2)
        return overlap(face.box, guess.box) * float(centred) if abs(away).max() < 0.5 else 0.0

    best = max(found, key=fit, default=None)
    return best if best and fit(best) >= TUNED.given_fit else None


def _rows(given: Any, name: str, shape: tuple[int, ...]) -> Floats:
    rows = np.asarray(given, np.float32)
    if not rows.size:
        return rows.reshape(0, *shape)
    if rows.shape[1:] != shape:
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have the shape (n, {wanted}), not {rows.shape}")
    if not np.isfinite(rows).all():
        raise ValueError(f"{name} must be finite numbers")
    return rows


def _of_box(box: Floats) -> Detection:
    corners = np.reshape(TUNED.template_box, (2, 2))
    points = box[:2] + (TEMPLATE - corners[0]) / (corners[1] - corners[0]) * (box[2:] - box[:2])
    return Detection(_plain(box), 0.0, points.astype(np.float32))


def _of_landmarks(five: Floats) -> Detection:
    if not scale_of(to_crop := similarity(five)):
        raise ValueError(f"landmarks must be five different points, not {five.tolist()}")
    corners = np.reshape(TUNED.template_box, (2, 2))
    centre = transform([corners.mean(axis=0)], invert(to_crop))[0]
    half = (corners[1] - corners[0]) / (2 * scale_of(to_crop))
    return Detection(_plain(np.r_[centre - half, centre + half]), 0.0, five)


def _plain(box: Floats) -> Box:
    x1, y1, x2, y2 = box.tolist()
    return x1, y1, x2, y2
