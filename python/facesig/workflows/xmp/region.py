"""A face region, and how it lines up with a detected face."""

from collections.abc import Sequence
from typing import NamedTuple

from facesig.faces.boxes import Box, overlap
from facesig.workflows.tags import FaceKey

_CLEAR_LEAD = 2  # a region's face overlaps it this many times as much as any other face does


class Region(NamedTuple):
    """A named face. The box is `(x1, y1, x2, y2)`, as fractions of the stored photo's sides."""

    name: str
    box: Box


def stored_box(box: Box, width: int, height: int, orientation: int) -> Box:
    """Turn a box in the upright photo's pixels into a region's, given the stored size.

    >>> stored_box((0, 0, 25, 100), width=200, height=100, orientation=6)
    (0.0, 0.75, 0.5, 1.0)
    """
    sideways = orientation > 4
    if sideways:
        width, height = height, width
    x1, y1, x2, y2 = box[0] / width, box[1] / height, box[2] / width, box[3] / height
    if orientation in (2, 3, 6, 7):
        x1, x2 = 1 - x2, 1 - x1
    if orientation in (3, 4, 7, 8):
        y1, y2 = 1 - y2, 1 - y1
    return (y1, x1, y2, x2) if sideways else (x1, y1, x2, y2)


def covers(region: Box, face: Box) -> bool:
    """Whether a region, perhaps drawn by hand, can be meant for this face."""
    return FaceKey("", region).is_at(face)


def face_in(region: Box, faces: Sequence[Box]) -> int | None:
    """Give the index of the one face that a region plainly means."""
    found = [(overlap(region, face), at) for at, face in enumerate(faces) if covers(region, face)]
    found.sort(reverse=True)
    if not found or (found[1:] and found[0][0] < _CLEAR_LEAD * found[1][0]):
        return None
    return found[0][1]
