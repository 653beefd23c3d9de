"""A face's box and five points, and how far two boxes overlap."""

from math import atan2, degrees
from typing import NamedTuple

from facesig._arrays import Floats
from facesig.faces.align import Affine, transform
from facesig.faces.tuning import TUNED

Box = tuple[float, float, float, float]


class Detection(NamedTuple):
    """A face's box, and its eyes, nose and mouth corners, the image's left first."""

    box: Box
    confidence: float
    points: Floats

    @property
    def side(self) -> float:
        return side_of(self.box)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2

    @property
    def roll(self) -> float:
        """Degrees clockwise, by the line from the eyes to the mouth."""
        across, down = (self.points[3] + self.points[4] - self.points[0] - self.points[1]).tolist()
        return -degrees(atan2(across, down))

    @property
    def turn(self) -> float:
        """How far the nose is to the right of the eyes and mouth, over the way between those."""
        left, right, nose, *corners = (self.points @ [1, 1j]).tolist()
        eyes, mouth = (left + right) / 2, sum(corners) / 2
        return -float(((nose - eyes) / ((mouth - eyes) or 1)).imag)

    def moved(self, matrix: Affine) -> "Detection":
        """Give this detection after a scale, a shift and any quarter turns."""
        x1, y1, x2, y2 = transform((self.box[:2], self.box[2:]), matrix).ravel().tolist()
        box = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
        return Detection(box, self.confidence, transform(self.points, matrix))


def side_of(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1])


def same_face(a: Box, b: Box) -> bool:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    smaller = min((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width > 0 and height > 0 and width * height > TUNED.same_face * smaller


def overlap(a: Box, b: Box) -> float:
    """Give two boxes' intersection over their union."""
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / (sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a, b)) - shared)
