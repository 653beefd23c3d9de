"""Finds faces of any size in a photo, with YuNet or BlazeFace."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from statistics import median
from typing import Protocol

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.align import Affine, invert, scale_of, transform, warp
from facesig.faces.boxes import Box, Detection, same_face
from facesig.faces.tuning import TUNED
from facesig.media.picture import reduced
from facesig.networks.models import BLAZEFACE, YUNET
from facesig.networks.runner import Nets

_CLOSE_SIZE, _TURNED_SIZE = 160, 96


class Detector(Protocol):
    SURE: float  # a candidate's confidence from which it needs no other evidence

    def search(self, image: Image) -> list[Detection]:
        """Give the candidates in a whole photo."""

    def near(self, image: Image, candidate: Detection) -> list[Detection]:
        """Look again round a candidate, at the size that the detector sees best."""

    def right_way_up(self, image: Image, face: Detection) -> Detection:
        """Give the face with its true points if it is tilted far, or else the same object."""


class YuNet:
    """The default detector: small faces, profiles and covered faces."""

    STRIDES = (8, 16, 32)
    SURE = TUNED.yunet_sure

    def __init__(self) -> None:
        kinds = ("cls", "obj", "bbox", "kps")
        outputs = [f"{kind}_{stride}" for stride in self.STRIDES for kind in kinds]
        self._nets = Nets(YUNET, outputs)

    def search(self, image: Image) -> list[Detection]:
        side, found = max(image.shape[:2]), self.scan(image)
        # YuNet misses faces that are over about 300 pixels, or that fill the frame.
        surest = max((face.confidence for face in found), default=0)
        if side > TUNED.yunet_small_photo or surest < TUNED.yunet_rerun:
            small, shrink = reduced(image, 192 / max(image.shape[:2]), enlarge=True)
            padded = np.pad(small, ((48, 48), (48, 48), (0, 0)))
            back = invert(shrink + np.array([0, 0, 48]))
            found += [face.moved(back) for face in self.scan(padded)]
        return distinct(found)

    def near(self, image: Image, candidate: Detection) -> list[Detection]:
        matrix = _round(candidate, TUNED.yunet_context, _CLOSE_SIZE)
        again, back = self.scan(warp(image, matrix, _CLOSE_SIZE)), invert(matrix)
        return [face.moved(back) for face in again]

    def right_way_up(self, image: Image, face: Detection) -> Detection:
        """Try the face at every eighth of a turn.

        YuNet puts upright points on a face that is tilted far or upside down, and strangers who
        are aligned on such points look alike.
        """
        if face.confidence >= TUNED.yunet_upright and abs(face.roll) < 45:
            return face
        turns = (self._turned(image, face, angle) for angle in range(45, 360, 45))
        best = max(turns, key=lambda turned: turned.confidence)
        if best.confidence < TUNED.yunet_upright:
            return face
        upright = max(face.confidence, self._turned(image, face, 0).confidence)
        return best if best.confidence >= upright + TUNED.yunet_rotation_gain else face

    def _turned(self, image: Image, face: Detection, angle: float) -> Detection:
        matrix = window(face.centre, face.side * TUNED.yunet_context, _TURNED_SIZE, angle)
        back = invert(matrix)
        for found in self.scan(warp(image, matrix, _TURNED_SIZE)):
            size = np.ptp(np.reshape(found.box, (2, 2)), axis=0) / scale_of(matrix)
            box = _box(transform([found.centre], back)[0], size[::-1] if angle % 180 else size)
            if same_face(box, face.box):
                return Detection(box, found.confidence, transform(found.points, back))
        return face._replace(confidence=0.0)

    def scan(self, image: Image) -> list[Detection]:
        """Give the candidates of about 10 to 300 pixels, in one pass."""
        height, width = image.shape[:2]
        padded = np.zeros((3, height + -height % 32, width + -width % 32), np.float32)
        padded[::-1, :height, :width] = cv2.split(image)  # it takes BGR
        outputs = self._nets(padded.transpose(1, 2, 0))
        kind, thing, boxes, points = (np.concatenate(outputs[at::4], axis=1)[0] for at in range(4))
        scores = np.sqrt(kind.clip(0, 1) * thing.clip(0, 1)).ravel()
        cells = np.flatnonzero(scores >= TUNED.candidate)
        if not cells.size:
            return []
        grid = _grid(*padded.shape[1:])[cells]
        corners, strides = grid[:, :2], grid[:, 2:]
        sizes = np.exp(boxes[cells, 2:]) * strides
        starts = (corners + boxes[cells, :2]) * strides - sizes / 2
        # A face excites a dozen cells, and OpenCV drops the plain repeats far faster than we can.
        rectangles = np.hstack([starts, sizes]).tolist()
        rows = cv2.dnn.NMSBoxes(rectangles, scores[cells].tolist(), 0, TUNED.same_face)
        edges = np.hstack([starts, starts + sizes]).tolist()
        fives = (corners[:, None] + points[cells].reshape(-1, 5, 2)) * strides[:, None]
        return distinct([Detection(tuple(edges[r]), scores.item(cells[r]), fives[r]) for r in rows])


@lru_cache(maxsize=16)
def _grid(height: int, width: int) -> Floats:
    """Give the column, the row and the stride of each of YuNet's cells, level after level."""
    levels = []
    for stride in YuNet.STRIDES:
        rows, columns = np.indices((height // stride, width // stride)).reshape(2, -1)
        levels.append(np.c_[columns, rows, np.full_like(rows, stride)])
    return np.concatenate(levels).astype(np.float32)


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
        found = self._run(image, window(centre, side, self.SIZE))
        if not found:  # perhaps a tight crop
            found = self._run(image, window(centre, side * 1.6, self.SIZE))
        if max((face.side for face in found), default=0) < side / 3:
            for tile in self._tiles(width, height, side / 2.5):
                found += self._run(image, tile)
        upright = [face for face in distinct(found) if abs(face.roll) < 45]  # the rest are errors
        return [face.moved(invert(reduction)) for face in upright]

    def near(self, image: Image, candidate: Detection) -> list[Detection]:
        return self._run(image, _round(candidate, TUNED.blazeface_context, self.SIZE))

    def right_way_up(self, image: Image, face: Detection) -> Detection:
        return face  # it finds no face that is tilted far

    def _tiles(self, width: int, height: int, side: float) -> Iterator[Affine]:
        xs, ys = (
            np.linspace(side / 2, length - side / 2, max(1, round(2 * length / side - 1)))
            for length in (width, height)
        )
        return (window(centre, side, self.SIZE) for centre in product(xs, ys))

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


class Places:
    """The boxes of different faces, filed in a grid so that a crowd costs no more for each face.

    Args:
        likely: faces of the sizes to come, which set the grid's.
    """

    def __init__(self, likely: Sequence[Detection]) -> None:
        sides = [face.side for face in likely] or [1.0]
        self._cell = max(2 * median(sides), max(sides) / 16, 1)
        self._boxes: defaultdict[tuple[int, int], list[Box]] = defaultdict(list)

    def take(self, box: Box) -> bool:
        """File a box, unless it is of a face that has one. Say whether it was filed."""
        x1, y1, x2, y2 = (int(edge // self._cell) for edge in box)
        cells = [self._boxes[cell] for cell in product(range(x1, x2 + 1), range(y1, y2 + 1))]
        if any(same_face(box, other) for cell in cells for other in cell):
            return False
        for cell in cells:
            cell.append(box)
        return True


def distinct(found: list[Detection]) -> list[Detection]:
    """Keep the surest detection of each face."""
    if len(found) < 2:
        return found
    places = Places(found)
    return [face for face in sorted(found, key=lambda f: -f.confidence) if places.take(face.box)]


def confirmed(detector: Detector, image: Image, candidate: Detection) -> Detection | None:
    """Look again at a candidate. None if it is no face after all.

    The close look's points are preferred, unless it was much less sure than the search.
    """
    again = detector.near(image, candidate)
    close = next((face for face in again if same_face(face.box, candidate.box)), candidate)
    best = close if close.confidence > candidate.confidence - TUNED.second_look_slack else candidate
    return best if best.confidence >= TUNED.confirmed else None


def window(centre: tuple[float, float], side: float, size: int, roll: float = 0) -> Affine:
    """Give the matrix that sets a square upright and scales it to `size`."""
    matrix = np.asarray(cv2.getRotationMatrix2D(centre, roll, size / max(side, 1)), np.float64)
    matrix[:, 2] += size / 2 - np.array(centre)
    return matrix


def _round(face: Detection, context: float, size: int) -> Affine:
    return window(face.centre, face.side * context, size, 90 * round(face.roll / 90))


def _box(centre: Floats, size: Floats) -> Box:
    (x, y), (width, height) = centre.tolist(), size.tolist()
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
