"""The first stage: detects candidates in whole photos, at several scales and rotations."""

from dataclasses import replace
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np

from facesig._arrays import Ids
from facesig.faces.align import Affine, as_complex, compose, invert, matrix_of, window
from facesig.faces.pipeline.detectors import BlazeFace, Detector, YuNet
from facesig.faces.pipeline.photos import Photos
from facesig.faces.pipeline.records import Detections, Reals
from facesig.faces.tuning import TUNED
from facesig.media.picture import LARGE_PHOTO

_SMALL, _BORDER = 192, 48  # pixels: the photo's longer side and its padding, for the largest faces
_QUARTERS = np.array([1, -1j, -1, 1j])
_TURNED = 96  # pixels across a candidate's rotated crop


def detect(detector: Detector, photos: Photos) -> Detections:
    """Detect candidates, both upright and rotated by 90 degrees either way."""
    rows = np.arange(len(photos))
    if not isinstance(detector, YuNet):
        return detect_turned(detector, photos, rows, 0 * rows)
    hints = _at_every_scale(detector, photos, rows, 0 * rows, TUNED.hint)
    found = hints.take(hints.confidence >= TUNED.candidate)
    sideways = _detect_sideways(detector, photos, found)
    sideways += _redetect_sideways(detector, photos, hints)
    if not len(sideways := sideways.take(sideways.confidence >= TUNED.yunet_upright)):
        return found
    best = _merge_rotations(found, sideways)
    sideways = best.take((abs(best.roll) > 45) & np.isin(best.photo, sideways.photo))
    # Where one face is on its side, others may be, which only a full search would show.
    rows, turns = np.unique([sideways.photo, np.where(sideways.roll > 0, 1, 3)], axis=1)
    return _merge_rotations(found, sideways + _at_every_scale(detector, photos, rows, turns))


def detect_turned(detector: Detector, photos: Photos, rows: Ids, turns: Ids) -> Detections:
    """Give the candidates that are upright after so many quarter turns, anticlockwise."""
    if isinstance(detector, YuNet):
        return _at_every_scale(detector, photos, rows, turns)
    found = detect_large(detector, photos, rows, turns)
    small = found.highest(found.sides, len(photos))[rows] < photos.sides[rows] / 3
    return (found + _blazeface_tiles(detector, photos, rows[small], turns[small])).nms()


def detect_large(detector: Detector, photos: Photos, rows: Ids, turns: Ids) -> Detections:
    """Give the faces that BlazeFace sees in each whole photo, or failing that, with padding."""
    centres, sides = photos.sizes[rows] / 2, photos.sides[rows]
    found = _blazeface(detector, photos, rows, turns, centres, sides)
    none = ~np.isin(rows, found.photo)  # perhaps tight crops
    again = rows[none], turns[none], centres[none], 1.6 * sides[none]
    return found + _blazeface(detector, photos, *again)


def _overview_scale(sides: Ids) -> Reals:
    """Give the scale at which photos with these longer sides are searched first."""
    scales = np.minimum(1.0, TUNED.yunet_side / sides)
    return np.where(sides > LARGE_PHOTO, 2 ** np.floor(np.log2(scales)), scales)


def _at_every_scale(
    yunet: YuNet, photos: Photos, rows: Ids, turns: Ids, least: float | None = None
) -> Detections:
    sides = photos.sides[rows]
    scales = _overview_scale(sides)
    found = _whole(yunet, photos, rows, turns, scales, least=least)
    # YuNet misses faces that are over about 300 pixels, or that fill the frame.
    unsure = found.highest(found.confidence, len(photos))[rows] < TUNED.yunet_rerun
    again = unsure | (sides * scales > TUNED.yunet_small_photo)
    found += _whole(yunet, photos, rows[again], turns[again], _SMALL / sides[again], _BORDER, least)
    for finer in (TUNED.tiles_always, TUNED.tiles_finest) if (scales < 1).any() else ():
        wanted = (scales < finer) & [finer <= photos.pictures[row].search_scale for row in rows]
        if finer == TUNED.tiles_finest:
            likely = found.confidence >= TUNED.tile_candidate
            inverse = found.highest(likely / np.maximum(found.sides, 1), len(photos))[rows]
            wanted &= (inverse == 0) | (scales < inverse * TUNED.tiles_small_face)
        scales = np.where(wanted, finer, scales)
        found += _in_tiles(yunet, photos, rows[wanted], turns[wanted], scales[wanted])
    return found.nms()


def _detect_sideways(yunet: YuNet, photos: Photos, found: Detections) -> Detections:
    """Detect at low resolution, rotated both ways, if a photo is large or has no confident face."""
    large = photos.sides > TUNED.yunet_side
    unsure = found.highest(found.confidence, len(photos)) < TUNED.yunet_upright
    rows = np.flatnonzero(large | unsure).repeat(2)
    scales = np.where(large, TUNED.sideways_large, TUNED.sideways_small) / photos.sides
    return _whole(yunet, photos, rows, np.resize([1, 3], len(rows)), np.minimum(scales, 1)[rows])


def _redetect_sideways(yunet: YuNet, photos: Photos, hints: Detections) -> Detections:
    """Re-detect weak candidates rotated both ways, which costs far less than the whole photo."""
    weak = hints.take((hints.confidence < TUNED.sure) & (hints.sides >= TUNED.hint_side))
    if not len(weak):
        return weak
    twice = photos.cut_out(weak).take(np.arange(len(weak)).repeat(2))
    found = yunet.redetect(twice, np.resize([90.0, -90.0], len(twice)), _TURNED)
    return replace(found, photo=twice.photo[found.photo])


def _merge_rotations(upright: Detections, sideways: Detections) -> Detections:
    """Run NMS over both sets. A sideways detection must beat an upright one by a margin."""
    handicapped = sideways.confidence - TUNED.yunet_rotation_gain
    return (upright + sideways).nms(np.concatenate([upright.confidence, handicapped]))


class _Views(NamedTuple):
    """Scaled and rotated photos. The matrices map the resized image, and the photo, to the view."""

    photo: Ids
    image: Ids
    from_image: Affine
    from_photo: Affine
    sizes: Ids  # widths and heights


def _views(photos: Photos, rows: Ids, turns: Ids, scales: Reals) -> _Views:
    image, to_image = photos.whole(rows, scales)
    height, width = np.array([photos.images[index].shape[:2] for index in image.tolist()]).T
    shifts = np.choose(turns, [0, 1j * (width - 1), width - 1 + 1j * (height - 1), height - 1])
    zoom = scales / to_image[:, 0, 0]
    turning = matrix_of(zoom * _QUARTERS[turns], zoom * shifts + (zoom - 1) * (0.5 + 0.5j))
    sizes = (
        np.rint(zoom * np.where(turns % 2, [height, width], [width, height]))
        .clip(1)
        .astype(np.int64)
    )
    return _Views(rows, image, turning, compose(turning, to_image), sizes.T)


def _scanned(
    yunet: YuNet, photos: Photos, views: _Views, corners: Ids, sizes: Ids, least: float | None
) -> tuple[Detections, Affine]:
    """Detect in a crop of each view. Give faces in crop pixels, and the photo-to-crop matrices."""
    shifts = matrix_of(1, -as_complex(corners))
    padded = (sizes + -sizes % YuNet.STEP)[:, ::-1]
    parts = photos.images.windows(views.image, compose(shifts, views.from_image), padded)
    return yunet.scan(parts, least), compose(shifts, views.from_photo)


def _whole(
    yunet: YuNet,
    photos: Photos,
    rows: Ids,
    turns: Ids,
    scales: Reals,
    border: int = 0,
    least: float | None = None,
) -> Detections:
    if not len(rows):
        return Detections.of([])
    views = _views(photos, rows, turns, scales)
    corners = np.full((len(rows), 2), -border)
    found, matrices = _scanned(yunet, photos, views, corners, views.sizes + 2 * border, least)
    return _in_photos(found, rows, matrices)


def _in_tiles(yunet: YuNet, photos: Photos, rows: Ids, turns: Ids, scales: Reals) -> Detections:
    """Detect small faces. Tiles overlap, so that one on a seam lies whole in both."""
    if not len(rows):
        return Detections.of([])
    views, margin = _views(photos, rows, turns, scales), TUNED.tile_margin
    tiles = np.array(
        [
            (which, left, top, right, bottom)
            for which, (width, height) in enumerate(views.sizes.tolist())
            for (top, bottom), (left, right) in product(_spans(height), _spans(width))
        ]
    )
    views, start, end = _Views(*(x[tiles[:, 0]] for x in views)), tiles[:, 1:3], tiles[:, 3:]
    corners = np.maximum(start - margin, 0)
    sizes = np.minimum(end + margin, views.sizes) - corners
    found, matrices = _scanned(yunet, photos, views, corners, sizes, TUNED.tile_candidate)
    # Two tiles may each place a face's centre just inside the other, so both claim the seam.
    centres, slack = found.centres + corners[found.photo], margin / 4
    own = ((centres > start[found.photo] - slack) & (centres < end[found.photo] + slack)).all(1)
    return _in_photos(found.take(own & (found.sides <= 2 * margin)), views.photo, matrices)


def _spans(length: int) -> list[tuple[int, int]]:
    count = ceil(length / (TUNED.yunet_side - 2 * TUNED.tile_margin))
    return list(pairwise(np.linspace(0, length, count + 1, dtype=int).tolist()))


def _blazeface_tiles(blazeface: Detector, photos: Photos, rows: Ids, turns: Ids) -> Detections:
    sides, centres, which = photos.sides[rows] / 2.5, list[tuple[float, ...]](), list[int]()
    for at, (size, side) in enumerate(
        zip(photos.sizes[rows].tolist(), sides.tolist(), strict=True)
    ):
        steps = (np.linspace(side / 2, n - side / 2, max(1, round(2 * n / side - 1))) for n in size)
        centres += product(*steps)
        which += [at] * (len(centres) - len(which))
    return _blazeface(blazeface, photos, rows[which], turns[which], np.array(centres), sides[which])


def _blazeface(
    blazeface: Detector, photos: Photos, rows: Ids, turns: Ids, centres: Reals, sides: Ids | Reals
) -> Detections:
    if not len(rows):
        return Detections.of([])
    image, to_image = photos.whole(rows, BlazeFace.CLOSE / sides)
    matrices = window(centres, sides, BlazeFace.CLOSE, 90 * turns)
    sizes = np.full((len(rows), 2), BlazeFace.CLOSE)
    found = blazeface.scan(photos.images.windows(image, compose(matrices, invert(to_image)), sizes))
    return _in_photos(found.take(abs(found.roll) < 45), rows, matrices)  # others are spurious


def _in_photos(found: Detections, rows: Ids, matrices: Affine) -> Detections:
    """Map detections from their windows back to their photos. `matrices` are photo to window."""
    return replace(found.moved(invert(matrices)[found.photo]), photo=rows[found.photo])
