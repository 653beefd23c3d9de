"""Paints covers onto photos, and degrades photos in the ways that are not occlusion.

The evaluation's textures (tartan, mosaic, marble, wood, dots, camouflage) are kept out of here.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from facesig._arrays import Floats, Image
from facesig.faces.align import Affine, invert, similarity, transform
from facesig.faces.mesh import five_points
from facesig.training.sface.covers import BORDER, CANVAS, draw_shape

_MASK_COLOURS = [(235, 235, 238), (150, 195, 225), (25, 25, 28), (130, 195, 185), (40, 50, 90)]
_Y, _X = np.indices((CANVAS, CANVAS), np.float32) - BORDER


def cover(photo: Image, mesh: Floats, shape: str, rng: Generator) -> tuple[Image, Image]:
    """Give the photo with this shape over its face, and the pixels hidden (255)."""
    to_crop = similarity(five_points(mesh))
    alpha = draw_shape(shape, transform(mesh, to_crop), rng)
    x, y = np.clip(mesh[[50, 280, 197, 151]], 0, np.array(photo.shape[1::-1]) - 1).astype(int).T
    skin = np.median(photo[y, x], axis=0)
    colours = _material(shape, skin, photo, rng)
    if rng.random() < 0.7:  # real things are lit unevenly, and darker at their edges
        rim = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(1, 5)) / 255
        light = 1 + rng.uniform(0.02, 0.16) * _noise(rng, rng.integers(3, 14), 1)[..., 0]
        colours = colours * (light * (1 - rng.uniform(0, 0.7) * (1 - rim)))[..., None]
    layer: Any = np.dstack([colours.clip(0, 255).astype(np.uint8), alpha])
    back: Affine = invert(to_crop + np.array([0, 0, BORDER]))
    layer = cv2.warpAffine(layer, back, photo.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    opacity = layer[..., 3:] / np.float32(255)
    if shape == "sunglasses":
        opacity *= min(1, rng.uniform(0.85, 1.2))
    painted = photo + opacity * (layer[..., :3] - photo.astype(np.float32))
    return painted.astype(np.uint8), layer[..., 3]


def _material(shape: str, skin: Any, photo: Image, rng: Generator) -> Any:
    plain = np.ones((CANVAS, CANVAS, 3), np.float32)
    if shape == "hand":
        return plain * skin * rng.uniform(0.8, 1.15) * rng.uniform(0.96, 1.04, 3)
    if shape == "sunglasses" and rng.random() < 0.85:
        tint = rng.uniform(5, 60) * rng.uniform(0.7, 1.3, 3)
        return tint + np.maximum(_noise(rng, 24, 1) - 0.8, 0) * rng.uniform(0, 120)
    if rng.random() < (0.6 if shape == "mask" else 0.25):
        known = _MASK_COLOURS[rng.integers(len(_MASK_COLOURS))] + rng.normal(0, 8, 3)
        cloth = plain * (known * rng.uniform(0.7, 1.1) if rng.random() < 0.7 else _colour(rng))
        pleats = (_Y + rng.uniform(-0.006, 0.006) * (_X - 56) ** 2) / rng.uniform(7, 16) % 1
        cloth *= (1 - rng.uniform(0, 0.3) * pleats * (rng.random() < 0.5))[..., None]
        return _printed(cloth, rng, 1) if rng.random() < 0.25 else cloth
    kind = rng.integers(5)
    if kind == 0:  # a corner of the photo: clothes or background
        side = int(rng.uniform(0.15, 0.3) * photo.shape[1])
        rows, columns = (np.s_[:side] if rng.random() < 0.5 else np.s_[-side:] for _ in range(2))
        return cv2.resize(photo[rows, columns], (CANVAS, CANVAS)).astype(np.float32)
    if kind == 1:
        angle = rng.uniform(0, np.pi)
        wave = np.sin((_X * np.cos(angle) + _Y * np.sin(angle)) / rng.uniform(0.7, 4))
        mix = np.clip(0.5 + wave * rng.uniform(0.5, 3), 0, 1)[..., None]
        return mix * _colour(rng) + (1 - mix) * _colour(rng)
    if kind == 2:
        return _printed(plain * _colour(rng), rng, rng.integers(10, 60))
    grain = _noise(rng, int(2 ** rng.uniform(3, 7.3)), rng.choice([1, 3]))
    return _colour(rng) + grain * rng.uniform(10, 70)


def _colour(rng: Generator) -> Any:
    colour = rng.uniform(0, 255, 3)
    return colour + rng.random() ** 2 * (colour.mean() - colour)


def _noise(rng: Generator, cells: Any, channels: Any) -> Any:
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    fine = cv2.resize(coarse, (CANVAS, CANVAS), interpolation=cv2.INTER_CUBIC)
    return fine.reshape(CANVAS, CANVAS, -1)


def _printed(cloth: Any, rng: Generator, words: Any) -> Image:
    image: Image = cloth.clip(0, 255).astype(np.uint8)
    for _ in range(words):
        text = "".join(map(chr, rng.integers(35, 91, rng.integers(1, 6))))
        place = rng.integers((55, 105), (85, 125)) if words == 1 else rng.integers(-10, CANVAS, 2)
        size, weight = rng.uniform(0.3, 1), int(rng.integers(1, 4))
        cv2.putText(image, text, place.tolist(), 0, size, _colour(rng).tolist(), weight)
    return image


def degrade(photo: Image, centre: Any, rng: Generator) -> Image:
    """Add shadow, glare, a colour cast, greyscale, blur or JPEG loss, each by chance."""
    pixels: Any = photo.astype(np.float32)
    height, width = photo.shape[:2]
    if rng.random() < 0.3:
        y, x = np.ogrid[:height, :width]
        angle = rng.uniform(0, 2 * np.pi)
        along = (x - centre[0]) * np.cos(angle) + (y - centre[1]) * np.sin(angle)
        lit = 0.5 + 0.5 * np.tanh((along - rng.normal(0, 10)) / rng.uniform(2, 30))
        dark, bright = rng.uniform(0.15, 0.8), rng.uniform(0.9, 1.6)
        pixels *= (dark + (bright - dark) * lit)[..., None]
    if rng.random() < 0.4:
        pixels = 255 * (pixels / 255) ** rng.uniform(0.65, 1.7) * rng.uniform(0.8, 1.15, 3)
    image: Any = pixels.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.1:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.random() < 0.35:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.8))
    if rng.random() < 0.5:
        _, packed = cv2.imencode(
            ".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))]
        )
        image = cv2.imdecode(packed, cv2.IMREAD_COLOR)
    return np.asarray(image, np.uint8)
