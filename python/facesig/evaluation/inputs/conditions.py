"""Harder versions of a photo: a cover over part of the face, harsh light, a margin."""

import hashlib
from dataclasses import dataclass
from typing import Literal, get_args

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from facesig.evaluation.inputs.baseline import OpenCVPipeline
from facesig.evaluation.inputs.textures import texture
from facesig.faces.align import TEMPLATE, invert, similarity

Pixels = NDArray[np.uint8]
Occluder = Literal["lower", "eyes", "block"]

_CROP = 112  # all geometry is in the aligned crop
_BANDS = {"lower": (64, _CROP), "eyes": (41, 63)}
_BLOCK = 45
_GAMMA = 2.2
_SHADOW, _GLARE = 0.03, 2.5  # gains in linear light
_GREY = 128
_VERSION = 1  # raise it when these pixels change, since the signature cache depends on it

_finder = OpenCVPipeline()


@dataclass(frozen=True, kw_only=True)
class Condition:
    """What is done to photos before a recipe sees them. The recipe gets pixels and no hint.

    Args:
        occlude: the part of the face to cover.
        side_light: light the face harshly from one side.
        both_sides: do these to the gallery's photos as well as to the probes.
        margin: pad each side of every photo by this share of its longer side.
        seed: with a photo's name, fixes its texture, its block's place and its lit side.
    """

    occlude: Occluder | None = None
    side_light: bool = False
    both_sides: bool = False
    margin: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.occlude not in (None, *get_args(Occluder)):
            raise ValueError(f"occlude must be lower, eyes or block, not {self.occlude!r}")
        if not 0 <= self.margin <= 1:
            raise ValueError(f"margin must be from 0 to 1, not {self.margin}")
        if self.both_sides and not self.alters(probe=True):
            raise ValueError("both_sides needs an occluder or side light to put on both sides")

    def __str__(self) -> str:
        parts = [f"{self.occlude} covered"] * bool(self.occlude) + ["side light"] * self.side_light
        parts += ["both sides"] * self.both_sides + [f"margin {self.margin:g}"] * bool(self.margin)
        return ", ".join(parts) or "clean"

    def alters(self, *, probe: bool) -> bool:
        """Whether the face changes in a probe's photo, or else in a gallery's."""
        return bool(self.occlude or self.side_light) and (probe or self.both_sides)

    def variant(self, *, probe: bool) -> str:
        """Name the change that `apply` makes to a photo; empty if it makes none."""
        parts = [f"margin={self.margin}"] if self.margin else []
        if self.alters(probe=probe):
            parts.append(f"{_VERSION}:{self.occlude}:{self.side_light}:{self.seed}")
        return ",".join(parts)

    def apply(self, rgb: Pixels, name: str, *, probe: bool = True) -> Pixels:
        """Give the photo called `name` under this condition: the same pixels for every recipe."""
        if self.alters(probe=probe):
            digest = hashlib.sha256(f"{self.seed}:{name}".encode(errors="replace")).digest()
            rng = np.random.default_rng(list(digest))
            points = _face_points(rgb)
            if self.occlude:
                rgb = occlude(rgb, points, self.occlude, rng)
            if self.side_light:
                rgb = side_light(rgb, points, rng)
        return add_margin(rgb, self.margin)


def add_margin(rgb: Pixels, share: float) -> Pixels:
    """Put a grey border round a photo. Detectors miss faces that fill the frame."""
    width = round(share * max(rgb.shape[:2]))
    return np.pad(rgb, ((width, width), (width, width), (0, 0)), constant_values=_GREY)


def occlude(rgb: Pixels, landmarks: ArrayLike, part: Occluder, rng: np.random.Generator) -> Pixels:
    """Cover part of the face whose eyes, nose and mouth corners are at the `(5, 2)` landmarks."""
    cover = np.zeros((_CROP, _CROP, 1), np.float32)
    if part == "block":
        left, top = rng.integers(_CROP - _BLOCK + 1, size=2)
        cover[top : top + _BLOCK, left : left + _BLOCK] = 1
    else:
        cover[slice(*_BANDS[part])] = 1
    layer = np.dstack([texture(_CROP, rng) * cover, cover])
    layer = cv2.warpAffine(layer, invert(similarity(landmarks)), (rgb.shape[1], rgb.shape[0]))
    return np.asarray(np.rint(layer[..., :3] + rgb * (1 - layer[..., 3:])).clip(0, 255), np.uint8)


def side_light(rgb: Pixels, landmarks: ArrayLike, rng: np.random.Generator) -> Pixels:
    """Overexpose one side of the face and put the other in deep shadow."""
    to_crop = similarity(landmarks)
    rows, columns = np.ogrid[: rgb.shape[0], : rgb.shape[1]]
    across = to_crop[0, 0] * columns + to_crop[0, 1] * rows + to_crop[0, 2] - _CROP / 2
    lit = (1 + np.tanh(rng.choice([-1, 1]) * (across - rng.uniform(-6, 6)) / 10)) / 2
    gain = (_SHADOW + (_GLARE - _SHADOW) * lit**_GAMMA) ** (1 / _GAMMA)
    return np.asarray(np.rint(rgb * gain[..., None]).clip(0, 255), np.uint8)


def _face_points(rgb: Pixels) -> NDArray[np.float64]:
    """Place the cover by plain YuNet, so that it does not depend on the recipe under test."""
    for margin in (0.25, 0.0):
        padded = add_margin(rgb, margin)
        if (row := _finder.detect(padded)) is not None:
            return np.asarray(row[4:14].reshape(5, 2) - (len(padded) - len(rgb)) / 2, float)
    # Cover an undetected face too, by taking the whole photo as its crop.
    return np.asarray(TEMPLATE * (rgb.shape[1], rgb.shape[0]) / _CROP)
