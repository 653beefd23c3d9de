"""Says where a face's bare skin is, and where it creases, from its 68 points.

Lengths are in eye distances.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats
from facesig.faces.landmarks import GROUPS, mean_points

# Where every face has lines, in face coordinates and for its right half. Each row has a path, the
# distance and the angle in degrees within which a line counts as on it, and the factor by which a
# scar there needs more contrast.
_CREASES = (
    ([(0.0, -0.45), (0.8, -0.45)], 0.6, 20, 1.6),  # the forehead's furrows
    ([(0.0, -0.55), (0.0, 0.5)], 0.22, 25, 2.0),  # frown lines, and the nose's ridge and sides
    ([(0.2, 0.3), (0.55, 0.42), (0.9, 0.35)], 0.16, 30, 2.0),  # the lower rim of glasses
    ([(0.25, 0.5), (0.5, 0.8), (0.6, 1.1), (0.55, 1.5)], 0.22, 35, np.inf),  # from nose to chin
    ([(0.0, 1.42), (0.3, 1.42)], 0.18, 40, np.inf),  # under the lip
    ([(0.0, 0.8), (0.2, 0.8)], 0.15, 90, np.inf),  # the philtrum, and a moustache's parting
    ([(0.0, 0.0), (0.5, 0.05), (1.0, 0.0)], 0.28, 90, np.inf),  # bags, crow's feet and frames
)
# Where shadows gather: under the lip, beside the nose, at the mouth's corner and under the eye.
_HOLLOWS = ((0.0, 1.42, 0.22), (0.3, 0.55, 0.2), (0.55, 1.05, 0.17), (0.45, 0.2, 0.22))

# In eye distances.
_FOREHEAD = 0.55  # searched above the brows; higher up is mostly hair
_OUTLINE = 0.09  # kept clear inside the face's outline, where it turns away


def face_area(points: Floats, eyes: float, size: int) -> Flags:
    """Flag the face in a square that shows it upright, with `eyes` pixels between its eyes.

    Hair and beards lie anywhere, so it is left to the caller to tell them by their texture.
    """
    flags = np.zeros((size, size), np.uint8)
    brows, down = points[17:27], np.array([0, eyes], np.float32)
    hull = _hull(points[GROUPS["jaw"]], brows - 0.2 * down, brows[1:-1] - _FOREHEAD * down)
    cv2.fillConvexPoly(flags, hull, (1,))
    cv2.polylines(flags, [hull], True, (0,), round(2 * _OUTLINE * eyes))
    return flags > 0


def feature_area(points: Floats, eyes: float, size: int) -> Flags:
    """Flag the eyes, brows, nostrils and mouth in such a square, each with a margin."""
    flags, down = np.zeros((size, size), np.uint8), np.array([0, eyes], np.float32)

    def paint(margin: float, *groups: Floats) -> None:
        cv2.fillConvexPoly(flags, hull := _hull(*groups), (1,))
        cv2.polylines(flags, [hull], True, (1,), round(2 * margin * eyes))

    for side in ("left", "right"):
        paint(0.1, points[GROUPS[f"{side} brow"]], points[GROUPS[f"{side} eye"]])
    paint(0.15, np.c_[points[[0, 16], 0], points[[36, 45], 1]])  # the bridge and hinges of glasses
    paint(0.07, points[30:36], points[[31, 35]] - 0.15 * down)  # nostrils, and the wings' folds
    paint(0.07, points[GROUPS["mouth"]])
    paint(0.13, points[[48, 54]])  # the corners' shadows
    return flags > 0


def _hull(*groups: Floats) -> NDArray[np.int32]:
    return np.asarray(cv2.convexHull(np.rint(np.vstack(groups)).astype(np.int32)), np.int32)


def on_mean_face(place: Floats, points: Floats) -> Floats:
    """Map a place onto the mean face, by an affine fit to the landmarks near it.

    Both are in face coordinates. A mark then keeps its coordinates as the head turns or smiles.
    """
    weights = 1 / (np.square(points - place).sum(axis=1, keepdims=True) + 0.02)
    around = np.c_[points - place, np.ones(len(points))]
    return np.asarray(np.linalg.lstsq(around * weights, mean_points() * weights, rcond=None)[0][2])


def shadow_penalty(place: Floats) -> float:
    """Give how many times more contrast a dark patch needs at this place on the mean face."""
    hollow = any(np.hypot(abs(place[0]) - x, place[1] - y) < reach for x, y, reach in _HOLLOWS)
    return 2.0 if hollow else 1.0


def wrinkle_penalty(place: Floats, angle: float) -> float:
    """Give the same for a line at this angle, which may be a wrinkle or the frame of glasses."""
    here = complex(abs(place[0]), place[1])
    heading = np.exp(1j * np.radians(angle if place[0] >= 0 else -angle))
    most = 1.0
    for path, reach, degrees, penalty in _CREASES:
        ends = np.array(path) @ [1, 1j]
        steps = np.diff(ends)
        nearest = ends[:-1] + ((here - ends[:-1]) / steps).real.clip(0, 1) * steps
        along = np.abs((heading * np.abs(steps) / steps).real) >= np.cos(np.radians(degrees))
        if (along & (np.abs(here - nearest) < reach)).any():
            most = max(most, penalty)
    return most
