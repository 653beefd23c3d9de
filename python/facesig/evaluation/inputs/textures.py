"""The patterns that test occluders are cut from. No training may use them.

`training` lies below `evaluation`, so import-linter keeps it from importing this module.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.floating]
Pattern = Callable[[Plane, Plane, np.random.Generator], Plane]

_COLOURS = 4


def texture(side: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Draw a square of RGB pixels with a random pattern, palette, scale and direction."""
    rows, columns = np.mgrid[:side, :side] / side
    turn = rng.uniform(0, np.pi)
    x = columns * np.cos(turn) + rows * np.sin(turn)
    y = rows * np.cos(turn) - columns * np.sin(turn)
    shade = _PATTERNS[rng.integers(len(_PATTERNS))](x, y, rng)
    # Shades of one colour, by a random amount: from nearly plain cloth to a loud print.
    palette = rng.uniform(0, 255, 3) + rng.uniform(0.1, 1) * rng.uniform(-128, 128, (_COLOURS, 3))
    stops = np.linspace(0, 1, _COLOURS)
    pixels = np.stack([np.interp(shade, stops, channel) for channel in palette.T], axis=-1)
    pixels *= 0.85 + 0.3 * _clouds(side, 3, rng)[..., None]
    return np.asarray(pixels.clip(0, 255), np.uint8)


def _clouds(side: int, cells: int, rng: np.random.Generator) -> Plane:
    coarse = rng.random((cells, cells))
    return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC), float)


def _tartan(x: Plane, y: Plane, rng: np.random.Generator) -> Plane:
    threads, pitch = rng.random(5), rng.uniform(12, 40)
    warp, weft = (threads[np.floor(axis * pitch).astype(int) % len(threads)] for axis in (x, y))
    return np.asarray((warp + weft) / 2)


def _mosaic(x: Plane, y: Plane, rng: np.random.Generator) -> Plane:
    tiles = rng.integers(15, 60)
    at = rng.integers(x.size, size=tiles)
    distances = (x[..., None] - x.flat[at]) ** 2 + (y[..., None] - y.flat[at]) ** 2
    return np.asarray(rng.random(tiles)[distances.argmin(axis=-1)])


def _marble(x: Plane, y: Plane, rng: np.random.Generator) -> Plane:
    swirl = _clouds(len(x), 5, rng) + 0.3 * _clouds(len(x), 16, rng)
    return np.asarray(np.abs(np.sin(x * rng.uniform(6, 20) + 5 * swirl)))


def _wood(x: Plane, y: Plane, rng: np.random.Generator) -> Plane:
    radius = np.hypot(x - rng.random(), (y - rng.random()) / 3) + 0.04 * _clouds(len(x), 6, rng)
    return np.asarray(radius * rng.uniform(6, 18) % 1)


def _dots(x: Plane, y: Plane, rng: np.random.Generator) -> Plane:
    pitch = rng.uniform(5, 14)
    return np.asarray(np.hypot(x * pitch % 1 - 0.5, y * pitch % 1 - 0.5) < 0.3, float)


def _camouflage(x: Plane, y: Plane, rng: np.random.Generator) -> Plane:
    return np.round(_clouds(len(x), int(rng.integers(6, 14)), rng) * 3) / 3


_PATTERNS: tuple[Pattern, ...] = (_tartan, _mosaic, _marble, _wood, _dots, _camouflage)
