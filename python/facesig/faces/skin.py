"""Says where a face's bare skin is, and where it creases, from its 68 points."""

import cv2
import numpy as np

from facesig._arrays import Flags, Floats
from facesig.faces.landmarks import GROUPS, mean_points

_FOREHEAD = 0.55  # above the brows; like all lengths here, in eye distances
_RIM = 0.09  # kept clear inside the outline, where the face turns away

# Where lines are part of every face, in face coordinates and for its right half: a path, how far
# from it they lie, and whether only those along it are meant.
_CREASES = (
    ([(0.0, -0.45), (0.8, -0.45)], 0.6, True),  # the forehead's furrows
    ([(0.0, -0.55), (0.0, 0.5)], 0.24, True),  # frown lines, and the nose's ridge and sides
    ([(0.25, 0.4), (0.5, 0.8), (0.62, 1.1), (0.55, 1.5)], 0.24, True),  # from the nose to the chin
    ([(0.0, 1.45), (0.3, 1.45)], 0.2, True),  # under the lip
    ([(0.0, 0.7), (0.0, 0.9)], 0.15, True),  # the philtrum
    ([(0.2, 0.3), (0.55, 0.45), (0.9, 0.35)], 0.2, True),  # the lower rim of glasses
    ([(0.0, 0.0), (0.5, 0.05), (1.0, 0.0)], 0.3, False),  # bags, crow's feet and frames
)
_ALONG = np.cos(np.radians(40))


def skin(points: Floats, eyes: float, size: int) -> Flags:
    """Flag the skin in a square that shows a face upright, with `eyes` pixels between its eyes.

    Hair and beards lie anywhere, so it is left to the caller to tell them by their texture.
    """
    flags = np.zeros((size, size), np.uint8)

    def paint(value: int, margin: float, *parts: Floats) -> None:
        hull = cv2.convexHull(np.rint(np.vstack(parts)).astype(np.int32))
        cv2.fillConvexPoly(flags, hull, (value,))
        cv2.polylines(flags, [hull], True, (0,), max(round(2 * margin * eyes), 1))

    brows, down = points[17:27], np.array([0, eyes], np.float32)
    paint(1, _RIM, points[GROUPS["jaw"]], brows - 0.2 * down, brows[1:-1] - _FOREHEAD * down)
    for side in ("left", "right"):
        paint(0, 0.1, points[GROUPS[f"{side} brow"]], points[GROUPS[f"{side} eye"]])
    level = points[[0, 36, 45, 16]] * (1, 0) + points[[36, 36, 45, 45]] * (0, 1)
    paint(0, 0.07, level - 0.08 * down, level + 0.08 * down)  # the bridge and hinges of glasses
    paint(0, 0.07, points[30:36], points[[31, 35]] - 0.15 * down)  # nostrils, and the wings' folds
    paint(0, 0.07, points[GROUPS["mouth"]])
    for x, y in np.rint(points[[48, 54]]).astype(int).tolist():  # the corners' shadows
        cv2.circle(flags, (x, y), round(0.13 * eyes), (0,), cv2.FILLED)
    return flags > 0


def on_mean_face(place: Floats, points: Floats) -> Floats:
    """Move a place as its neighbours among the points move to the mean face's.

    Both are in face coordinates. A mark then keeps its coordinates as the head turns or smiles.
    """
    weights = 1 / (np.square(points - place).sum(axis=1, keepdims=True) + 0.02)
    around = np.c_[points - place, np.ones(len(points))]
    return np.asarray(np.linalg.lstsq(around * weights, mean_points() * weights, rcond=None)[0][2])


def is_crease(place: Floats, angle: float) -> bool:
    """Say whether a line at this place on the mean face is likely a wrinkle or a frame's edge."""
    here, heading = complex(abs(place[0]), place[1]), np.exp(1j * np.radians(angle))
    if place[0] < 0:
        heading = heading.conjugate()
    for path, reach, only_along in _CREASES:
        ends = np.array(path) @ [1, 1j]
        steps = np.diff(ends)
        nearest = ends[:-1] + ((here - ends[:-1]) / steps).real.clip(0, 1) * steps
        along = np.abs((heading * np.abs(steps) / steps).real) > _ALONG
        if ((np.abs(here - nearest) < reach) & (along | (not only_along))).any():
            return True
    return False
