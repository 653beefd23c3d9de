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
from facesig.faces.pixels import hidden_pixels, rgb_pixels
from facesig.faces.skin import is_crease, on_mean_face, skin

Kind = Literal["mole", "birthmark", "scar"]

SMALLEST_EYES = 24  # pixels between the eyes; in a smaller face a mole is less than a pixel

_EYES, _SIZE, _ORIGIN = 64, 200, (100, 68)  # the upright face that is searched
_BLACK = 12  # added to each level, so that noise in shadow is not taken for contrast
_FAINTEST = 0.09  # contrast, as a log ratio, on perfectly even skin
# The least contrast as a multiple of the surrounding skin's deviation. Chance makes few large marks.
_EVENNESS = {"mole": 6.5, "birthmark": 5.0, "scar": 4.5}
_DARKEST_SKIN = 0.6  # below the face's median, as a log ratio; darker surroundings are hair
_MOST_PEAKS = 16  # examined in each pass
_LARGEST_MOLE = 0.055  # radius; like the next two, in eye distances
_SHORTEST_SCAR, _WIDEST_SCAR = 0.18, 0.11
_ROUND, _THIN = 2.2, 3.0  # length over width: the most for a spot, and the least for a scar


@dataclass(frozen=True)
class Mark:
    """A mark on the skin.

    Attributes:
        x, y, radius: its centre, and the radius of a disc of its area, in pixels.
        length, angle: its longer axis, in pixels and in degrees clockwise from the x axis.
        face_x, face_y, face_radius: on the mean face, whose eyes are at (-0.5, 0) and (0.5, 0).
        strength: its contrast over the least that is reported on such skin, so at least 1.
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
    """A median over `window` pixels removes marks of these kinds, and so shows the skin beneath."""

    window: int
    blur: float
    sign: int  # 1 for darker than the skin
    kinds: tuple[Kind, ...]


# A pale spot is a highlight far more often than a mark, so only lines may be pale.
_PASSES = (
    _Pass(33, 1.5, 1, ("birthmark",)),
    _Pass(13, 0.8, 1, ("mole", "birthmark", "scar")),
    _Pass(13, 0.8, -1, ("scar",)),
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
    if not 0 < scale_of(matrix) <= _EYES / SMALLEST_EYES:
        return []
    matrix[:, 2] += _ORIGIN
    # Both melanin and blood absorb green.
    green = warp(image[..., 1], matrix, _SIZE, cv2.BORDER_REPLICATE)
    upright = transform(points, matrix)
    unseen = outside(image.shape, matrix, _SIZE)
    if mask is not None:
        unseen |= warp_flags(mask, matrix, _SIZE)
    bare = skin(upright, _EYES, _SIZE) & ~_grown(unseen, 3)
    if not bare.any():
        return []
    usual = float(np.log(np.median(green[bare]) + _BLACK))
    beneath = {size: _log(cv2.medianBlur(green, size)) for size in {p.window for p in _PASSES}}
    marks: list[Mark] = []
    for step in _PASSES:
        level = np.asarray(cv2.GaussianBlur(_log(green), (0, 0), step.blur))
        depth = step.sign * (beneath[step.window] - level)
        searched = bare & (beneath[step.window] > usual - _DARKEST_SKIN)
        for patch, corner, grain in _patches(depth, searched):
            part = np.s_[corner[1] : corner[1] + len(patch), corner[0] : corner[0] + patch.shape[1]]
            mark = _examine(patch, corner, step.sign * level[part], grain, step, upright)
            if mark and not any(_overlap(mark, other) for other in marks):
                marks.append(mark)
    return sorted((mark.moved(invert(matrix)) for mark in marks), key=lambda mark: -mark.strength)


def _patches(depth: Floats, bare: Flags) -> Iterator[tuple[Flags, tuple[int, int], float]]:
    """Yield each deep patch, out to half its depth, with its corner and the skin's own grain."""
    if not bare.any():
        return
    grain = 1.48 * float(np.median(np.abs(depth[bare])))
    peaks = bare & (depth > max(0.7 * _FAINTEST, 2.5 * grain))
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
        rim = 6 + round(np.sqrt(area) / 3)
        corner = max(x - rim, 0), max(y - rim, 0)
        yield patch[corner[1] : y + height + rim, corner[0] : x + width + rim], corner, grain
        if not (left := left - 1):
            return


def _examine(
    patch: Flags, corner: tuple[int, int], level: Floats, grain: float, step: _Pass, points: Floats
) -> Mark | None:
    """Give the mark that a patch is, if it has a mark's shape and stands out from its skin."""
    inside = np.argwhere(patch)[:, ::-1]
    centre, radius = inside.mean(axis=0), np.sqrt(len(inside) / np.pi)
    spreads, axes = np.linalg.eigh((inside - centre).T @ (inside - centre) / len(inside))
    width, length = 4 * np.sqrt(spreads + 1 / 12)  # of an ellipse
    kind = _kind(radius / _EYES, length / _EYES, width / _EYES)
    if kind not in step.kinds or len(inside) < 0.75 * np.pi * width * length / 4:
        return None
    away = cv2.distanceTransform((~patch).astype(np.uint8), cv2.DIST_L2, 3)
    gap = 1.5 + width / 8
    ring = (away > gap) & (away <= gap + 3)
    around = np.c_[np.argwhere(ring)[:, ::-1] - centre, np.ones(np.count_nonzero(ring))]
    plane = np.linalg.lstsq(around, level[ring], rcond=None)[0]
    # By quantiles, since a brow or a fold may cut the edge of a large mark's ring.
    off = np.sort(level[ring] - around @ plane)
    low, high = off[[len(off) // 8, -1 - len(off) // 8]]
    uneven = max(np.std(off) if kind == "mole" else (high - low) / 2.3, 0.6 * grain)
    depths = (inside - centre) @ plane[:2] + plane[2] - level[patch]
    strength = float(
        np.sort(depths)[-1 - len(depths) // 8] / max(_FAINTEST, _EVENNESS[kind] * uneven)
    )
    if strength < 1:
        return None
    x, y = centre + corner
    place = on_mean_face((centre + corner - _ORIGIN) / _EYES, (points - _ORIGIN) / _EYES)
    angle = float(np.degrees(np.arctan2(axes[1, 1], axes[0, 1])) % 180)
    if kind == "scar" and is_crease(place, angle):
        return None
    sizes = map(float, (x, y, radius, length, angle, *place, radius / _EYES))
    return Mark(kind, *sizes, strength)


def _kind(radius: float, length: float, width: float) -> Kind | None:
    if length <= _ROUND * width:
        return "mole" if radius <= _LARGEST_MOLE else "birthmark"
    thin = length >= max(_THIN * width, _SHORTEST_SCAR) and width <= _WIDEST_SCAR
    return "scar" if thin else None


def _overlap(a: Mark, b: Mark) -> bool:
    return bool(np.hypot(a.x - b.x, a.y - b.y) < a.radius + b.radius)


def _log(levels: Any) -> Floats:
    return np.asarray(np.log(levels + np.float32(_BLACK), dtype=np.float32))


def _grown(flags: Flags, pixels: int) -> Flags:
    return np.asarray(cv2.dilate(flags.astype(np.uint8), None, iterations=pixels) > 0)
