"""Searches a whole photo for faces: an overview, then tiles and quarter turns where needed."""

from collections.abc import Callable, Iterator
from itertools import pairwise, product
from math import ceil, floor, log2

import numpy as np

from facesig._arrays import Image
from facesig.faces.align import Affine, compose, invert
from facesig.faces.boxes import Detection
from facesig.faces.detect import Detector, YuNet, distinct
from facesig.faces.tuning import TUNED
from facesig.media.picture import Picture


def search(picture: Picture, detector: Detector, *, upright: bool = False) -> list[Detection]:
    """Give the candidates, in the photo's pixels. `upright` spares the look at it on its side."""
    if not isinstance(detector, YuNet):
        return _look(picture, detector.search, _overview(picture))
    found = _at_every_scale(picture, detector, 0)
    surest = _surest(found)
    if upright or surest >= TUNED.yunet_upright:
        return found
    scale = min(_overview(picture), _halvings(TUNED.sideways_side / max(picture.shape)))
    turned = {turns: _surest(_look(picture, detector.search, scale, turns)) for turns in (1, 3)}
    turns = max(turned, key=turned.__getitem__)
    if turned[turns] < max(surest + TUNED.yunet_rotation_gain, TUNED.yunet_upright):
        return found
    return distinct(found + _at_every_scale(picture, detector, turns))


def _at_every_scale(picture: Picture, detector: YuNet, turns: int) -> list[Detection]:
    scale = _overview(picture)
    found = _look(picture, detector.search, scale, turns)
    for finer in (TUNED.tiles_always, TUNED.tiles_finest):
        likely = (face.side for face in found if face.confidence >= TUNED.tile_candidate)
        smallest = min(likely, default=0) * scale
        wanted = finer == TUNED.tiles_always or smallest < TUNED.tiles_small_face
        if wanted and scale < finer <= picture.search_scale:
            scale = finer
            more = _look(picture, lambda image: list(_in_tiles(image, detector)), scale, turns)
            found = distinct(found + more)
    return found


def _in_tiles(image: Image, detector: YuNet) -> Iterator[Detection]:
    """Give the small faces. Each belongs to the tile that has its centre, and so shows it whole."""
    margin = TUNED.tile_margin
    rows, columns = (
        np.linspace(0, side, ceil(side / (TUNED.yunet_side - 2 * margin)) + 1, dtype=int).tolist()
        for side in image.shape[:2]
    )
    for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
        x, y = max(left - margin, 0), max(top - margin, 0)
        for found in detector.scan(image[y : bottom + margin, x : right + margin]):
            face = found.moved(np.array([[1.0, 0, x], [0, 1, y]]))
            own = left <= face.centre[0] < right and top <= face.centre[1] < bottom
            if own and face.side <= 2 * margin and face.confidence >= TUNED.tile_candidate:
                yield face


def _look(
    picture: Picture, detect: Callable[[Image], list[Detection]], scale: float, turns: int = 0
) -> list[Detection]:
    image, matrix = picture.whole(scale)
    for _ in range(turns):
        matrix, image = compose(_quarter_turn(image), matrix), np.rot90(image)
    if scale == 1 and not turns:
        return detect(image)
    back = invert(matrix)
    return [face.moved(back) for face in detect(np.ascontiguousarray(image))]


def _quarter_turn(image: Image) -> Affine:
    return np.array([[0.0, 1, 0], [-1, 0, image.shape[1] - 1]])


def _overview(picture: Picture) -> float:
    scale = min(1.0, TUNED.yunet_side / max(picture.shape))
    return _halvings(scale) if max(picture.shape) > TUNED.large_photo else scale


def _halvings(scale: float) -> float:
    return float(2 ** floor(log2(scale)))


def _surest(found: list[Detection]) -> float:
    return max((face.confidence for face in found), default=0.0)
