"""Searches a face's skin for moles, birthmarks and scars.

A mark is a patch that differs from the skin all round it, by much more than that skin varies.
Hair, stubble, shadows' edges and noise fail that test, because their surroundings are as uneven.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from facesig._arrays import Flags, Floats
from facesig.faces import landmarks
from facesig.faces.align import Affine, invert, outside, scale_of, transform, warp, warp_flags
from facesig.faces.skin import (
    face_area,
    feature_area,
    on_mean_face,
    shadow_penalty,
    wrinkle_penalty,
)
from facesig.media.pixels import hidden_pixels, rgb_pixels

Kind = Literal["mole", "birthmark", "scar"]

# Marks on the skin. Lengths are in eye distances.
_MARK_EYES = 24  # pixels between the eyes; in a smaller face a mole is less than a pixel
_BLACK_LEVEL = 12  # added to each level, so that noise in shadow is not taken for contrast
_DARKEST_SKIN = 0.6  # below the face's median, as a log ratio; darker is hair
_LARGEST_MOLE = 0.055  # radius, about 3.5 mm; a larger spot is a birthmark
_SPOT_RATIO = 2.2  # length over width; a longer patch is a line
_SCAR_RATIO = 3.0  # the same; what lies between is neither, and is passed over
_SHORTEST_SCAR = 0.18  # about 11 mm, since short lines are everywhere
_WIDEST_SCAR = 0.11  # a wider band is a shadow


class LeastContrast(NamedTuple):
    """What a mark must reach: as a log ratio, and in multiples of the skin's own variation."""

    contrast: float
    shading: float  # its deviation from a plane, just round the mark
    texture: float  # its fine detail, further out: hair and stubble come in crowds


_LEAST = {
    "mole": LeastContrast(0.09, 6.5, 4.0),  # faint, so it needs even skin round it
    "birthmark": LeastContrast(0.2, 5.5, 4.0),  # strong, since shadows are as large
    "scar": LeastContrast(0.13, 4.0, 5.8),  # clear of texture, since hairs are lines
}


_EYES, _SIZE, _ORIGIN = 64, 200, (100, 68)  # the upright face that is searched
_SMALL, _LARGE = 13, 33  # the medians' windows
_SHARP, _SOFT = 0.8, 1.5  # and the blurs
_NEAR, _FURTHEST = 3, 8  # pixels of skin round a mark that give its shading, and its texture
_MOST_PEAKS = 16  # examined in each pass


@dataclass(frozen=True)
class Mark:
    """A mark on the skin.

    Attributes:
        x, y, radius: its centre, and the radius of a disc of its area, in pixels.
        length, angle: its longer axis, in pixels and in degrees clockwise from the x axis.
        face_x, face_y, face_radius: on the mean face, whose eyes are at (-0.5, 0) and (0.5, 0).
        strength: its contrast divided by the detection threshold on such skin, so at least 1.
    """

    kind: Kind
    x: float
    y: float
    radius: float
    length: float
    angle: float
    face_x: float
    face_y: float
    face_radius: float
    strength: float

    def moved(self, matrix: Affine) -> "Mark":
        """Give this mark in other pixels, such as the photo's by a `Sighting`'s `to_photo`."""
        (x, y), scale = transform([self.x, self.y], matrix).tolist(), scale_of(matrix)
        angle = float(self.angle + np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0]))) % 180
        return replace(
            self, x=x, y=y, radius=self.radius * scale, length=self.length * scale, angle=angle
        )


class _Pass(NamedTuple):
    """A search for marks of these kinds, against a median filter of `window` pixels."""

    window: int
    blur: float
    sign: int  # 1 for darker than the skin
    kinds: tuple[Kind, ...]


class _Blob(NamedTuple):
    """A candidate, in a window of the upright face."""

    flags: Flags
    part: tuple[slice, slice]
    level: Floats  # negated if need be, so that the candidate is darker than its skin
    detail: Floats
    grain: float


# A pale spot is a highlight far more often than a mark, so only lines may be pale.
_PASSES = (
    _Pass(_LARGE, _SOFT, 1, ("birthmark",)),
    _Pass(_SMALL, _SHARP, 1, ("mole", "birthmark", "scar")),
    _Pass(_SMALL, _SHARP, -1, ("scar",)),
)


def find_marks(photo: Any, points: Any, hidden: Any = None) -> list[Mark]:
    """Give the marks on a face, the strongest first; `[]` if its skin is clear.

    Args:
        photo: a path, or an RGB or grey array.
        points: the face's `(68, 2)` points, as in `faces.landmarks`.
        hidden: flags, in the photo's shape, for pixels that are not to be searched.
    """
    image, points = rgb_pixels(photo), np.asarray(points, np.float32)
    if points.shape != (landmarks.COUNT, 2) or not np.isfinite(points).all():
        raise ValueError(f"points must be finite and of the shape (68, 2), not {points.shape}")
    mask, matrix = hidden_pixels(hidden, image), landmarks.to_face(points) * _EYES
    if not 0 < scale_of(matrix) <= _EYES / _MARK_EYES:
        return []
    matrix[:, 2] += _ORIGIN
    # Both melanin and blood absorb green.
    green = warp(image[..., 1], matrix, _SIZE, cv2.BORDER_REPLICATE)
    upright = transform(points, matrix)
    unseen = outside(image.shape, matrix, _SIZE)
    if mask is not None:
        unseen |= warp_flags(mask, matrix, _SIZE)
    features = feature_area(upright, _EYES, _SIZE)
    bare = face_area(upright, _EYES, _SIZE) & ~features & ~_grown(unseen, 3)
    if not bare.any():
        return []
    usual = float(np.log(np.median(green[bare]) + _BLACK_LEVEL))
    beneath = {size: _log(cv2.medianBlur(green, size)) for size in (_SMALL, _LARGE)}
    levels = {blur: cv2.GaussianBlur(_log(green), (0, 0), blur) for blur in (_SHARP, _SOFT)}
    # Leave the eyes and lips out of the texture estimate. Hair stays in, and suppresses marks.
    detail = np.where(features, np.nan, levels[_SHARP] - beneath[_SMALL])
    marks: list[Mark] = []
    for step in _PASSES:
        depth = step.sign * (beneath[step.window] - levels[step.blur])
        searched = bare & (beneath[step.window] > usual - _DARKEST_SKIN)
        for patch, part, grain in _patches(depth, searched):
            level = np.asarray(step.sign * levels[step.blur][part], np.float32)
            mark = _examine(_Blob(patch, part, level, detail[part], grain), step.kinds, upright)
            if mark and not any(_overlap(mark, other) for other in marks):
                marks.append(mark)
    return sorted((mark.moved(invert(matrix)) for mark in marks), key=lambda mark: -mark.strength)


def _patches(depth: Floats, bare: Flags) -> Iterator[tuple[Flags, tuple[slice, slice], float]]:
    """Yield each contrast peak's region at half maximum, its window, and the skin's noise level."""
    if not bare.any():
        return
    grain = 1.48 * float(np.median(np.abs(depth[bare])))
    peaks = bare & (depth > max(0.7 * _LEAST["mole"].contrast, 2.5 * grain))
    rows, columns = np.nonzero(peaks & (depth >= cv2.dilate(depth, np.ones((5, 5), np.uint8))))
    done, left = np.zeros_like(bare), _MOST_PEAKS
    for index in np.argsort(-depth[rows, columns]):
        y, x = int(rows[index]), int(columns[index])
        if done[y, x]:
            continue
        filled, half = np.zeros((_SIZE + 2, _SIZE + 2), np.uint8), float(depth[y, x]) / 2
        how = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
        area, _, _, (x, y, width, height) = cv2.floodFill(depth, filled, (x, y), 0, half, 99, how)
        patch = filled[1:-1, 1:-1] > 0
        done |= patch
        if np.count_nonzero(patch & bare) < 0.75 * area:
            continue
        rim = _FURTHEST + 2 + round(np.sqrt(area) / 6)
        part = np.s_[max(y - rim, 0) : y + height + rim, max(x - rim, 0) : x + width + rim]
        yield patch[part], part, grain
        if not (left := left - 1):
            return


def _examine(patch: _Blob, kinds: tuple[Kind, ...], points: Floats) -> Mark | None:
    """Give the mark that a patch is, if it has a mark's shape and stands out from its skin."""
    inside = np.argwhere(patch.flags)[:, ::-1]
    centre, radius = inside.mean(axis=0), np.sqrt(len(inside) / np.pi)
    spreads, axes = np.linalg.eigh((inside - centre).T @ (inside - centre) / len(inside))
    width, length = 4 * np.sqrt(spreads + 1 / 12)  # of an ellipse
    kind = _kind(radius / _EYES, length / _EYES, width / _EYES)
    if kind is None or kind not in kinds or len(inside) < 0.75 * np.pi * width * length / 4:
        return None
    if (strength := _strength(patch, width, _LEAST[kind])) < 1:
        return None
    centre += patch.part[1].start, patch.part[0].start
    place = on_mean_face((centre - _ORIGIN) / _EYES, (points - _ORIGIN) / _EYES)
    angle = float(np.degrees(np.arctan2(axes[1, 1], axes[0, 1])) % 180)
    if kind != "mole":
        strength /= wrinkle_penalty(place, angle) if kind == "scar" else shadow_penalty(place)
    x, y, face_x, face_y, radius, length = map(float, (*centre, *place, radius, length))
    mark = Mark(kind, x, y, radius, length, angle, face_x, face_y, radius / _EYES, strength)
    return mark if strength >= 1 else None


def _strength(patch: _Blob, width: float, least: LeastContrast) -> float:
    away = cv2.distanceTransform((~patch.flags).astype(np.uint8), cv2.DIST_L2, 3) - 1.5 - width / 8
    ring = (away > 0) & (away <= _NEAR)
    basis = np.dstack([*np.indices(ring.shape), np.ones(ring.shape)])
    depth = basis @ np.linalg.lstsq(basis[ring], patch.level[ring], rcond=None)[0] - patch.level
    contrast = np.sort(depth[patch.flags])[-1 - np.count_nonzero(patch.flags) // 8]
    # A brow or a fold may cut the edge of a large mark's ring, so clip the extremes.
    off = np.sort(depth[ring])
    shading = off.clip(off[len(off) // 16], off[-1 - len(off) // 16]).std()
    detail = patch.detail[(away > 0) & (away <= _FURTHEST) & ~np.isnan(patch.detail)]
    texture = np.abs(detail).sum() / max(len(detail), 1) * 1.25  # as a standard deviation
    needed = (
        least.contrast,
        least.shading * max(shading, 0.7 * patch.grain),
        least.texture * texture,
    )
    return float(contrast / max(needed))


def _kind(radius: float, length: float, width: float) -> Kind | None:
    if length <= _SPOT_RATIO * width:
        return "mole" if radius <= _LARGEST_MOLE else "birthmark"
    long = length >= max(_SCAR_RATIO * width, _SHORTEST_SCAR)
    return "scar" if long and width <= _WIDEST_SCAR else None


def _overlap(a: Mark, b: Mark) -> bool:
    return bool(np.hypot(a.x - b.x, a.y - b.y) < a.radius + b.radius)


def _log(levels: Any) -> Floats:
    return np.asarray(np.log(levels + np.float32(_BLACK_LEVEL), dtype=np.float32))


def _grown(flags: Flags, pixels: int) -> Flags:
    square = np.ones((2 * pixels + 1,) * 2, np.uint8)
    return np.asarray(cv2.dilate(flags.astype(np.uint8), square) > 0)
