"""Augments a training face: other lighting, occluders, and noise in its landmarks."""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from facesig._arrays import Floats, Image
from facesig.faces.align import fit_similarity, scale_of, transform
from facesig.faces.shape import mean_shape
from facesig.recipes.components.windows import (
    ANCHORS,
    CHIP,
    Chip,
    Layout,
    cut,
    hidden_shares,
    mesh_anchors,
)
from facesig.training.sface.covers import random_shape
from facesig.training.sface.paint import cover

CLEAR, COVERED = 0.2, 0.5  # hidden shares of a window; between them, the label is ignored

_LAMPS, _COVERS = 256, 768
_MIRRORED = [1, 0, 3, 2, 4, 6, 5]


class View(NamedTuple):
    windows: Floats
    hidden: Floats  # the share of each window


def view_of(chip: Chip, layout: Layout, rng: Generator, *, mirror: float = 0) -> View:
    """Give one random view of a face."""
    grey, hidden, anchors, marks = chip
    if rng.random() < mirror:
        grey, hidden = grey[:, ::-1], hidden[:, ::-1]
        anchors = anchors[_MIRRORED] * (-1, 1) + (CHIP - 1, 0)
    if rng.random() < 0.15:
        paint, opacity = _covers()[rng.integers(_COVERS)]
        grey = grey + (paint - grey) * opacity
        hidden = np.maximum(hidden, (opacity * 255).astype(np.uint8))
    grey = _relit(np.asarray(grey, np.float32), rng)
    if rng.random() < 0.2:
        grey = _cropped(grey, rng)
    noise = rng.uniform(0.3, 1.3)
    moved: Any = anchors + noise * (rng.normal(0, 0.8, 2) + rng.normal(0, 0.8, anchors.shape))
    shifted: Any = marks + rng.normal(0, (1.5, 1.5, 0), marks.shape)
    turn = np.exp(noise * complex(*rng.normal(0, 0.04, 2)))
    windows = cut(Chip(grey, hidden, moved, shifted), layout, turn)
    return View(windows, hidden_shares(hidden, anchors, layout.windows))


def _relit(grey: Any, rng: Generator) -> Image:
    kind = rng.random()
    if kind < 0.35:
        ambient = 10 ** rng.uniform(-2, -0.3)
        light = ambient + _lamps()[rng.integers(_LAMPS)]
        exposure = rng.uniform(0.6, 1.6) / np.sqrt(light.mean())
        grey = grey * (exposure * light) ** rng.uniform(0.45, 0.9)
    elif kind < 0.5:  # the shadow of something else: a brim, a wall, leaves
        coarse = rng.standard_normal(tuple(rng.integers(2, 4, 2)), np.float32)
        field = cv2.resize(coarse, (CHIP, CHIP), interpolation=cv2.INTER_CUBIC)
        lit = np.clip(0.5 + field * rng.uniform(0.5, 4), 0, 1)
        dark, bright = rng.uniform(0.08, 0.6), rng.uniform(0.9, 1.8)
        grey = grey * (dark + (bright - dark) * lit)
    if rng.random() < 0.3:
        grey = cv2.GaussianBlur(grey, (5, 5), rng.uniform(0.4, 1.2))
    if rng.random() < 0.4:
        grey = grey + rng.uniform(0.3, 2) * _grain()[rng.integers(len(_grain()))]
    tones = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))
    return np.asarray(cv2.LUT(grey.clip(0, 255).astype(np.uint8), tones.round().astype(np.uint8)))


def _cropped(grey: Image, rng: Generator) -> Image:
    """Cut the photo off close to the face, as in a tight crop."""
    top, bottom, left, right = rng.integers((22, 16, 22, 22)).tolist()
    inner = grey[top : CHIP - bottom, left : CHIP - right]
    return np.asarray(cv2.copyMakeBorder(inner, top, bottom, left, right, cv2.BORDER_REPLICATE))


@cache
def _grain() -> Floats:
    return np.random.default_rng(0).standard_normal((64, CHIP, CHIP), np.float32)


def _mean_mesh() -> Floats:
    points = mean_shape().points
    matrix = fit_similarity(mesh_anchors(points)[2:], ANCHORS[2:])
    return np.asarray(np.c_[transform(points[:, :2], matrix), points[:, 2] * scale_of(matrix)])


@cache
def _lamps() -> Floats:
    """Light the mean face by single lamps, from the front to behind the ear, with cast shadows."""
    mesh = _mean_mesh()
    depth: Any = np.full((CHIP, CHIP), mesh[:, 2].max(), np.float32)
    for corners in mesh[mean_shape().triangles]:
        cv2.fillConvexPoly(
            depth, np.rint(corners[:, :2]).astype(np.int32), corners[:, 2].mean().item()
        )
    depth = cv2.GaussianBlur(depth, (0, 0), 1.8)
    down, across = np.gradient(depth)
    normals = np.dstack([across, down, -np.ones_like(depth)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    lamps = []
    for turn, rise in np.random.default_rng(0).uniform((-1.9, -0.7), (1.9, 1.2), (_LAMPS, 2)):
        towards = np.array(
            [np.sin(turn) * np.cos(rise), -np.sin(rise), -np.cos(turn) * np.cos(rise)]
        )
        clear = np.ones_like(depth)
        for x, y, z in np.arange(2, 40, 1.5)[:, None] * towards.astype(np.float32):
            shift = np.array([[1, 0, -x], [0, 1, -y]])
            there = cv2.warpAffine(depth, shift, depth.shape, borderMode=cv2.BORDER_REPLICATE)
            clear *= there > depth + z - 1
        lamps.append(cv2.blur(clear * (normals @ towards).clip(0), (3, 3)))
    return np.array(lamps, np.float32)


@cache
def _covers() -> Floats:
    """Give `(n, 2, 96, 96)`: the grey paint and the opacity of masks, glasses, hands and blocks."""
    rng, covers = np.random.default_rng(0), []
    for _ in range(_COVERS):
        mesh: Any = _mean_mesh()[:, :2] + rng.normal(0, 1.5, 2)
        skin = np.full((CHIP, CHIP, 3), rng.integers(90, 210), np.uint8)
        painted, opacity = cover(skin, mesh, random_shape(rng), rng)
        covers.append([cv2.cvtColor(painted, cv2.COLOR_RGB2GRAY), opacity / 255])
    return np.array(covers, np.float32)
