"""The shapes of things that hide a face: masks, sunglasses, hands, bands and blocks.

Shapes are drawn in the aligned crop's coordinates, on a canvas that reaches past the crop.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from facesig._arrays import Floats, Image

BORDER = 24
CANVAS = 112 + 2 * BORDER

_JAW = [234, 93, 132, 58, 172, 136, 150, 176, 152, 400, 379, 365, 397, 288, 361, 323, 454]
_SUBPIXEL = 3  # bits


def _at(points: Any) -> Any:
    return np.rint((np.asarray(points) + BORDER) * 2**_SUBPIXEL).astype(np.int32)


def _polygon(canvas: Image, points: Any) -> None:
    cv2.fillPoly(canvas, [_at(points)], (255,), cv2.LINE_AA, _SUBPIXEL)


def _line(canvas: Image, points: Any, width: float) -> None:
    cv2.polylines(canvas, [_at(points)], False, (255,), round(width), cv2.LINE_AA, _SUBPIXEL)


def _oval(centre: Any, radii: Any, squareness: float = 2, angle: float = 0) -> Any:
    t = np.linspace(0, 2 * np.pi, 48)
    x, y = (np.sign(v) * abs(v) ** (2 / squareness) for v in (np.cos(t), np.sin(t)))
    outline = (x * radii[0] + 1j * y * radii[1]) * np.exp(1j * angle)
    return np.c_[outline.real, outline.imag] + centre


def _mask(canvas: Image, mesh: Floats, rng: Generator) -> None:
    """A surgical mask, a respirator or a scarf, fitted to the jaw and the nose."""
    nose = mesh[6] + rng.uniform(0, 1) ** 1.5 * (mesh[4] - mesh[6])
    skip = rng.integers(3)
    jaw = mesh[_JAW[skip : len(_JAW) - skip]]
    jaw = mesh[1] + (jaw - mesh[1]) * rng.uniform((0.85, 1), (1.12, 1.25))
    if rng.random() < 0.2:  # a scarf hangs down
        jaw[2:-2, 1] += 30
    sag = rng.uniform(-2, 5)
    right, left = ((nose * 0.6 + end * 0.4) + np.array([0, sag]) for end in (jaw[-1], jaw[0]))
    _polygon(canvas, [*jaw, right, *(nose + np.array([[4, 0], [-4, 0]])), left])
    _polygon(canvas, _oval(mesh[2] + (0, 8), (rng.uniform(12, 22), 18)))
    for corner, ear in ((jaw[0], mesh[127]), (jaw[-1], mesh[356])):
        _line(canvas, [corner, ear + (ear - mesh[6]) * 0.15], rng.uniform(1, 2.4))


def _sunglasses(canvas: Image, mesh: Floats, rng: Generator) -> None:
    eyes = mesh[[[33, 133], [362, 263]]].mean(axis=1) + np.array([0, rng.uniform(0, 4)])
    apart = eyes[1] - eyes[0]
    radii = max(abs(apart[0]), 22) * rng.uniform(0.38, 0.52), rng.uniform(9, 15)
    squareness = rng.uniform(2, 4)
    for eye, outwards in zip(eyes, (-0.04, 0.04), strict=True):
        _polygon(canvas, _oval(eye + outwards * apart, radii, squareness))
    _line(canvas, np.array([mesh[127], *eyes, mesh[356]]) - (0, 4), rng.uniform(1, 5))


def _hand(canvas: Image, mesh: Floats, rng: Generator) -> None:
    target = mesh[rng.choice([13, 13, 1, 159, 386, 205, 425])] @ [1, 1j]
    towards = np.exp(1j * rng.normal(-np.pi / 2, 0.9))
    palm, width = target - towards * rng.uniform(5, 28), rng.uniform(9, 13)
    _polygon(canvas, _oval((palm.real, palm.imag), (24, 2 * width), 3, float(np.angle(towards))))
    spread = rng.uniform(0, 0.14)
    strokes = [(palm, palm - towards * 70, 3 * width)]
    for place, length in ((-1.5, 30), (-0.5, 38), (0.5, 40), (1.5, 35), (2.2, 12)):
        knuckle = palm + towards * (16 + 1j * place * width)
        strokes.append((knuckle, knuckle + towards * length * np.exp(1j * place * spread), width))
    for start, end, thickness in strokes:
        _line(canvas, [(start.real, start.imag), (end.real, end.imag)], thickness - 1)


def _band(top: tuple[int, int], bottom: tuple[int, int]) -> Callable[..., None]:
    def draw(canvas: Image, mesh: Floats, rng: Generator) -> None:
        y1, y2, reach = rng.uniform(*top), rng.uniform(*bottom), rng.uniform(36, 75)
        box = _oval((56, (y1 + y2) / 2), (reach, (y2 - y1) / 2), 30, rng.normal(0, 0.05))
        _polygon(canvas, box)

    return draw


def _block(canvas: Image, mesh: Floats, rng: Generator) -> None:
    radii = rng.uniform(15, 30) * rng.uniform(0.8, 1.25, 2)
    angle = rng.uniform(0, np.pi) * (rng.random() < 0.4)
    _polygon(canvas, _oval(rng.uniform((18, 24), (94, 98)), radii, rng.choice([2, 30, 30]), angle))


def _side(canvas: Image, mesh: Floats, rng: Generator) -> None:
    centre = 56 + rng.choice([-1, 1]) * rng.uniform(46, 66), 60
    _polygon(canvas, _oval(centre, (50, 90), 30, rng.normal(0, 0.2)))


# Each shape, and how often it is drawn.
SHAPES: dict[str, tuple[Callable[..., None], float]] = {
    "mask": (_mask, 0.27),
    "lower band": (_band((56, 74), (108, 135)), 0.12),
    "sunglasses": (_sunglasses, 0.1),
    "eye band": (_band((30, 45), (59, 69)), 0.16),
    "block": (_block, 0.22),
    "hand": (_hand, 0.09),
    "side": (_side, 0.04),
}


def random_shape(rng: Generator) -> str:
    return str(rng.choice(list(SHAPES), p=[share for _, share in SHAPES.values()]))


def draw_shape(shape: str, mesh: Floats, rng: Generator) -> Image:
    """Give a canvas that is 255 where the shape hides the face whose crop has this mesh."""
    canvas = np.zeros((CANVAS, CANVAS), np.uint8)
    SHAPES[shape][0](canvas, mesh, rng)
    return canvas
