"""Finds faces of any size in a photo, with YuNet or BlazeFace."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.align import Affine, invert, transform, warp
from facesig.faces.tuning import TUNED
from facesig.networks.models import BLAZEFACE, YUNET
from facesig.networks.runner import Nets

Box = tuple[float, float, float, float]

_TURNED_SIZE = 96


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
        """Give this detection after a scale and shift."""
        x1, y1, x2, y2 = transform(np.reshape(self.box, (2, 2)), matrix).ravel().tolist()
        return Detection((x1, y1, x2, y2), self.confidence, transform(self.points, matrix))


class Detector(Protocol):
    SURE: float  # a candidate's confidence from which it needs no other evidence

    def search(self, image: Image) -> list[Detection]:
        """Give the candidates in a whole photo."""

    def confirm(self, image: Image, candidate: Detection) -> Detection | None:
        """Look again at the size that the detector sees best. None if it is no face after all."""


class YuNet:
    """The default detector: small faces, profiles and covered faces."""

    STRIDES = (8, 16, 32)
    SURE = TUNED.yunet_sure

    def __init__(self) -> None:
        kinds = ("cls", "obj", "bbox", "kps")
        outputs = [f"{kind}_{stride}" for stride in self.STRIDES for kind in kinds]
        self._nets = Nets(YUNET, outputs)

    def search(self, image: Image) -> list[Detection]:
        side = max(image.shape[:2])
        image, reduction = reduced(image, TUNED.yunet_side / side)
        found = self._run(image)
        # YuNet misses faces that are over about 300 pixels, or that fill the frame.
        surest = max((face.confidence for face in found), default=0)
        if side > TUNED.yunet_small_photo or surest < TUNED.yunet_rerun:
            small, shrink = reduced(image, 192 / max(image.shape[:2]), enlarge=True)
            padded = np.pad(small, ((48, 48), (48, 48), (0, 0)))
            back = invert(shrink + np.array([0, 0, 48]))
            found += [face.moved(back) for face in self._run(padded)]
        return [face.moved(invert(reduction)) for face in distinct(found)]

    def confirm(self, image: Image, candidate: Detection) -> Detection | None:
        matrix = _window(candidate.centre, candidate.side * TUNED.yunet_context, 160)
        again = self._run(warp(image, matrix, 160))
        face = _best_of([face.moved(invert(matrix)) for face in again], candidate)
        if face and face.confidence < TUNED.yunet_upright:
            return self._right_way_up(image, face)
        return face

    def _right_way_up(self, image: Image, face: Detection) -> Detection:
        """Try the face at every eighth of a turn.

        YuNet puts upright points on a face that is tilted far or upside down, and strangers who
        are aligned on such points look alike.
        """
        upright, *turns = (self._turned(image, face, degrees) for degrees in range(0, 360, 45))
        best = max(turns, key=lambda turned: turned.confidence)
        needed = max(face.confidence, upright.confidence) + TUNED.yunet_rotation_gain
        return best if best.confidence >= max(needed, TUNED.yunet_upright) else face

    def _turned(self, image: Image, face: Detection, degrees: float) -> Detection:
        scale = _TURNED_SIZE / max(face.side * TUNED.yunet_context, 1)
        matrix = np.asarray(cv2.getRotationMatrix2D(face.centre, degrees, scale), np.float64)
        matrix[:, 2] += _TURNED_SIZE / 2 - np.array(face.centre)
        back = invert(matrix)
        for found in self._run(warp(image, matrix, _TURNED_SIZE)):
            size = np.ptp(np.reshape(found.box, (2, 2)), axis=0) / scale
            box = _box(transform([found.centre], back)[0], size[::-1] if degrees % 180 else size)
            if same_face(box, face.box):
                return Detection(box, found.confidence, transform(found.points, back))
        return face._replace(confidence=0.0)

    def _run(self, image: Image) -> list[Detection]:
        height, width = image.shape[:2]
        bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        # At least two cells each way: with one, OpenCV 4's convolutions give garbage.
        below, right = (max(-side % 32, 64 - side) for side in (height, width))
        padded = cv2.copyMakeBorder(bgr, 0, below, 0, right, cv2.BORDER_CONSTANT)
        outputs, found = self._nets(padded), []
        for level, stride in enumerate(self.STRIDES):
            kind, thing, boxes, points = (o[0] for o in outputs[4 * level : 4 * level + 4])
            scores = np.sqrt(np.clip(kind, 0, 1) * np.clip(thing, 0, 1)).ravel()
            for cell in np.flatnonzero(scores >= TUNED.candidate):
                corner = np.array(divmod(cell, padded.shape[1] // stride))[::-1]
                box = _box((corner + boxes[cell, :2]) * stride, np.exp(boxes[cell, 2:]) * stride)
                five = (corner + points[cell].reshape(5, 2)) * stride
                found.append(Detection(box, float(scores[cell]), five.astype(np.float32)))
        return distinct(found)


class BlazeFace:
    """Needs no model hub, but sees only faces that are a fifteenth of the photo or more."""

    SIZE = 128
    SURE = TUNED.blazeface_sure

    def __init__(self) -> None:
        self._nets = Nets(BLAZEFACE)
        self._anchors = np.concatenate(
            [
                np.repeat(np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5, each, axis=0)
                * (self.SIZE / cells)
                for cells, each in ((16, 2), (8, 6))
            ]
        )

    def search(self, image: Image) -> list[Detection]:
        image, reduction = reduced(image, 512 / max(image.shape[:2]))
        height, width = image.shape[:2]
        centre, side = (width / 2, height / 2), max(height, width)
        found = self._run(image, _window(centre, side, self.SIZE))
        if not found:  # perhaps a tight crop
            found = self._run(image, _window(centre, side * 1.6, self.SIZE))
        if max((face.side for face in found), default=0) < side / 3:
            for window in self._tiles(width, height, side / 2.5):
                found += self._run(image, window)
        return [face.moved(invert(reduction)) for face in distinct(found)]

    def confirm(self, image: Image, candidate: Detection) -> Detection | None:
        window = _window(candidate.centre, candidate.side * TUNED.blazeface_context, self.SIZE)
        return _best_of(self._run(image, window), candidate)

    def _tiles(self, width: int, height: int, side: float) -> Iterator[Affine]:
        xs, ys = (
            np.linspace(side / 2, length - side / 2, max(1, round(2 * length / side - 1)))
            for length in (width, height)
        )
        return (_window(centre, side, self.SIZE) for centre in product(xs, ys))

    def _run(self, image: Image, matrix: Affine) -> list[Detection]:
        offsets, logits = self._nets(warp(image, matrix, self.SIZE) / np.float32(127.5) - 1)
        scores = 1 / (1 + np.exp(-np.clip(logits.ravel(), -30, 30)))
        found = []
        for anchor in np.flatnonzero(scores >= TUNED.candidate):
            row = offsets.reshape(-1, 8, 2)[anchor]
            centre, _, left, right, nose, mouth = row[:6] + self._anchors[anchor]
            corner = 0.41 * (right - left)  # BlazeFace gives the mouth's centre alone
            five = np.array([left, right, nose, mouth - corner, mouth + corner], np.float32)
            found.append(Detection(_box(centre, row[1]), float(scores[anchor]), five))
        return [face.moved(invert(matrix)) for face in distinct(found)]


def reduced(image: Image, scale: float, *, enlarge: bool = False) -> tuple[Image, Affine]:
    """Shrink an image if `scale` is under 1. Also give the matrix from old pixels to new."""
    if scale >= 1 and not enlarge:
        return image, np.eye(2, 3)
    height, width = image.shape[:2]
    size = max(1, round(width * scale)), max(1, round(height * scale))
    x, y = size[0] / width, size[1] / height
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    small = np.asarray(cv2.resize(image, size, interpolation=how), np.uint8)
    return small, np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])


def distinct(found: list[Detection]) -> list[Detection]:
    """Keep the surest detection of each face."""
    kept: list[Detection] = []
    for face in sorted(found, key=lambda face: -face.confidence):
        if not any(same_face(face.box, other.box) for other in kept):
            kept.append(face)
    return kept


def side_of(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1])


def same_face(a: Box, b: Box) -> bool:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    smaller = min((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width > 0 and height > 0 and width * height > TUNED.same_face * smaller


def _best_of(again: list[Detection], candidate: Detection) -> Detection | None:
    """Prefer the close look's points, unless it was much less sure than the search."""
    close = next((face for face in again if same_face(face.box, candidate.box)), candidate)
    best = close if close.confidence > candidate.confidence - TUNED.second_look_slack else candidate
    return best if best.confidence >= TUNED.confirmed else None


def _window(centre: tuple[float, float], side: float, size: int) -> Affine:
    scale = size / max(side, 1)
    return np.array(
        [[scale, 0, size / 2 - scale * centre[0]], [0, scale, size / 2 - scale * centre[1]]]
    )


def _box(centre: Floats, size: Floats) -> Box:
    (x, y), (width, height) = centre.tolist(), size.tolist()
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
