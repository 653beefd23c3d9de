"""The discriminant face descriptor (Lei, Pietikainen and Li, 2014) of a texture's 64 patches.

A pixel's differences from its neighbours go through learned filters, which gives its pattern. A
patch is the histogram of its patterns over 256 learned words in each of 2 x 2 cells, whitened.

The right half of the texture is mirrored, and shares the left half's parameters. So arrays here
start `(32, 2)`: a place in the half, then the side.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats
from facesig._files import replacing
from facesig._npz import UNREADABLE, open_npz
from facesig.errors import FormatError
from facesig.faces.lifting import Texture

SIZE = 96  # texels a side
GRID = 8
PLACES = GRID * GRID // 2
TAPS = 5  # a filter's side
RADIUS = 2  # from a pixel to its neighbours
WINDOW = TAPS + 2 * RADIUS
PATTERN = (5, 4)  # filters, and mixtures of the neighbours
WORDS = 256
NUMBERS = 4 * WORDS

_STRIDE = 2
_SAMPLES = SIZE // GRID // _STRIDE  # a patch's side
_HALVES = np.eye(2, dtype=np.float32).repeat(_SAMPLES // 2, axis=1)
_CELLS = np.kron(_HALVES, _HALVES)
_NOISE = 0.02  # a pattern this weak is not stretched to full length
_LEAST_VOTE = 0.2  # the cosine from which a pattern counts for a word
_LEAST_SEEN = 0.8
_COVER_REACH = np.ones((3, 5), np.uint8)  # patches; masks and sunglasses are wider than high


@dataclass(frozen=True, eq=False)
class Descriptor:
    """What is learned for each of the 32 places."""

    filters: Floats  # (32, 81, 20): a window to its pattern
    words: Floats  # (32, 20, 256)
    mean: Floats  # (32, 1024): the average histogram
    least_likeness: Floats  # (32,): with a lower dot product with `mean`, a patch is occluded
    nuisance: Floats  # (32, r, 1024): within-person directions, scaled for whitening

    def __call__(self, texture: Texture) -> tuple[Floats, Flags]:
        """Give `(64, 1024)` features and `(64,)` flags, row by row."""
        counts = histograms(patterns(windows(texture.pixels), self.filters), self.words)
        facelike = np.einsum("psd,pd->ps", counts, self.mean) > self.least_likeness[:, None]
        features = counts - self.mean[:, None]
        features -= features @ self.nuisance.transpose(0, 2, 1) @ self.nuisance
        shown = _row_by_row(seen(texture.visible))
        return _row_by_row(features), shown & ~_covered(shown & ~_row_by_row(facelike))

    def save(self, path: Path) -> None:
        """Write the two large arrays as int8. Rounded filters would no longer sum to zero."""
        arrays: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in ("words", "nuisance"):
            scale = np.maximum(np.abs(arrays[name]).max(axis=-1, keepdims=True), 1e-12) / 127
            arrays[name] = np.rint(arrays[name] / scale).astype(np.int8)
            arrays[f"{name}_scale"] = scale.astype(np.float32)
        with replacing(path) as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with open_npz(path) as (arrays, _):
                names = [field.name for field in fields(cls)]
                return cls(*(arrays[name] * arrays.get(f"{name}_scale", 1) for name in names))
        except UNREADABLE as error:
            raise FormatError(f"{path} is not a whole file of DFD filters: {error}") from error


def windows(pixels: NDArray[np.uint8]) -> Floats:
    """Give `(32, 2, 36, 81)`: the surroundings of every second texel, in log grey."""
    # In logarithms a difference is a ratio, which the strength of the light does not change.
    grey = np.log(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32) + 10)
    padded = np.pad(grey, WINDOW // 2, mode="edge")
    view = sliding_window_view(np.stack([padded, padded[:, ::-1]]), (WINDOW, WINDOW), axis=(1, 2))
    half = view[:, 1::_STRIDE, 1 : SIZE // 2 : _STRIDE]
    by_patch = half.reshape(2, GRID, _SAMPLES, GRID // 2, _SAMPLES, -1).transpose(1, 3, 0, 2, 4, 5)
    return by_patch.reshape(PLACES, 2, _SAMPLES**2, WINDOW**2)


def patterns(surroundings: Floats, filters: Floats) -> Floats:
    """Give `(32, 2, 36, 20)` patterns of at most unit length."""
    raw = surroundings @ filters[:, None]
    return np.asarray(raw / np.sqrt(np.square(raw).sum(axis=-1, keepdims=True) + _NOISE**2))


def histograms(found: Floats, words: Floats) -> Floats:
    """Give `(32, 2, 1024)` square roots of soft counts, of unit length."""
    # 36 patterns would leave hard counts nearly all zero, so each votes for every word near it.
    votes = np.maximum(found @ words[:, None] - _LEAST_VOTE, 0)
    counts = (_CELLS @ votes).reshape(PLACES, 2, NUMBERS)
    return np.asarray(np.sqrt(counts / (counts.sum(axis=-1, keepdims=True) + 1e-6)))


def seen(visible: Flags) -> Flags:
    """Give the `(32, 2)` patches that have enough of their texels visible."""
    shares = visible.reshape(GRID, SIZE // GRID, GRID, -1).mean(axis=(1, 3))
    sides = np.stack([shares, shares[:, ::-1]], axis=-1)[:, : GRID // 2]
    return np.asarray(sides.reshape(PLACES, 2) >= _LEAST_SEEN)


def _covered(odd: Flags) -> Flags:
    """Give the patches that an occluder may reach, from those that don't look like a face.

    Strangers under the same mask would match there. Only its blank middle is detected, since its
    edges and folds resemble a face's lines, so the neighbours go too. One patch alone is noise.
    """
    if odd.sum() < 2:
        return odd
    return np.ravel(cv2.dilate(odd.reshape(GRID, GRID).astype(np.uint8), _COVER_REACH) > 0)


def _row_by_row(values: NDArray[Any]) -> NDArray[Any]:
    rows = values.reshape(GRID, GRID // 2, 2, *values.shape[2:])
    return np.concatenate([rows[:, :, 0], rows[:, ::-1, 1]], axis=1).reshape(-1, *values.shape[2:])
