"""A face's box and five points, and how far boxes overlap."""

from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Flags, Floats, Ids
from facesig.faces.align import Affine, transform

Box = tuple[float, float, float, float]

_SAME_FACE = 0.5  # intersection over the smaller box, so that NMS also drops a nested box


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

    def moved(self, matrix: Affine) -> "Detection":
        """Give this detection after a scale, a shift and any quarter turns."""
        x1, y1, x2, y2 = transform((self.box[:2], self.box[2:]), matrix).ravel().tolist()
        box = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
        return Detection(box, self.confidence, transform(self.points, matrix))


def side_of(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1])


def overlap(a: Box, b: Box) -> float:
    """Give two boxes' intersection over their union."""
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / (sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a, b)) - shared)


def same_face(a: Any, b: Any) -> Any:
    """Whether two boxes are of one face. It also takes arrays of boxes, in pairs."""
    a, b = np.asarray(a), np.asarray(b)
    shared = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    smaller = np.minimum(_area(a[..., 2:] - a[..., :2]), _area(b[..., 2:] - b[..., :2]))
    return _area(np.maximum(shared, 0)) > _SAME_FACE * smaller


def _area(sizes: Any) -> Any:
    return sizes[..., 0] * sizes[..., 1]


def nms_survivors(photo: Ids, boxes: Floats) -> Flags:
    """Suppress non-maxima: flag each box that overlaps no earlier flagged box of its photo."""
    kept = np.ones(len(boxes), np.bool_)
    if len(boxes) < 2:
        return kept
    earlier, later = _neighbours(photo, boxes)
    same = same_face(boxes[earlier], boxes[later])
    earlier, later = earlier[same], later[same]
    while True:  # each round settles at least one more link of a chain of overlapping boxes
        before, kept = kept, np.ones_like(kept)
        kept[later[before[earlier]]] = False
        if (kept == before).all():
            return kept


def _neighbours(photo: Ids, boxes: Floats) -> tuple[Ids, Ids]:
    """Give the pairs that share a photo and overlap in x, which are few even in crowds."""
    apart = photo * (float(boxes.max() - boxes.min()) + 1)  # as if the photos lay side by side
    lefts, rights = boxes[:, 0] + apart, boxes[:, 2] + apart
    order, places = lefts.argsort(), np.arange(len(boxes))
    counts = np.maximum(np.searchsorted(lefts[order], rights[order]) - places - 1, 0)
    first = places.repeat(counts)
    second = np.arange(len(first)) + (places + 1 + counts - counts.cumsum()).repeat(counts)
    first, second = order[first], order[second]
    return np.minimum(first, second), np.maximum(first, second)
