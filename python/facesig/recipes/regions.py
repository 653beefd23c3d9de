"""The eight patches that a whole-face network is split into, and which of them a face shows."""

import numpy as np

from facesig._arrays import Flags, Floats
from facesig.faces._nets import Image
from facesig.faces.align import SIZE, Affine, outside, similarity, warp, warp_flags
from facesig.faces.locate import Sighting
from facesig.recipes.recipe import Patch

_SPLIT = 64 / SIZE  # between the eyes and the tip of the nose
_WHOLE, _UPPER, _LOWER = (0, 0, 1, 1), (0, 0, 1, _SPLIT), (0, _SPLIT, 1, 1)
# Five come from the crop that is aligned on the mesh, and three from the mirror image of the one
# that is aligned on the detector's points. The two err differently, so their mean errs less.
PATCHES = (
    Patch("whole face", _WHOLE),
    Patch("upper face", _UPPER),
    Patch("lower face", _LOWER),
    Patch("left side", (0, 0, 0.5, 1)),
    Patch("right side", (0.5, 0, 1, 1)),
    Patch("whole face, mirrored", _WHOLE),
    Patch("upper face, mirrored", _UPPER),
    Patch("lower face, mirrored", _LOWER),
)
CROP_OF_PATCH = (0, 0, 0, 0, 0, 1, 1, 1)
TURNED_AWAY = 45  # degrees of yaw past which the far side is hidden

_MIRROR = np.array([[-1, 0, SIZE - 1], [0, 1, 0]])
_Y, _X = np.indices((SIZE, SIZE)) + 0.5
# What tells people apart lies between the brows and the chin: hair and background don't count.
_FACE = ((_X - 56) / 38) ** 2 + ((_Y - 70) / 42) ** 2 <= 1
_AREAS = np.array(
    [
        _FACE & (x1 * SIZE <= _X) & (x2 * SIZE > _X) & (y1 * SIZE <= _Y) & (y2 * SIZE > _Y)
        for _, (x1, y1, x2, y2) in PATCHES
    ],
    np.float32,
).reshape(len(PATCHES), -1)
_AREAS /= _AREAS.sum(axis=1, keepdims=True)


def alignments(face: Sighting) -> tuple[Affine, Affine]:
    """Give the matrices of a face's two crops."""
    return similarity(face.landmarks), mirrored(similarity(face.points))


def mirrored(matrix: Affine) -> Affine:
    return np.asarray(_MIRROR @ np.r_[matrix, [[0, 0, 1]]])


def two_crops(face: Sighting) -> Image:
    """Give `(2, 112, 112, 3)` RGB."""
    return np.stack([warp(face.image, matrix, SIZE) for matrix in alignments(face)])


def known_hidden(face: Sighting, matrix: Affine) -> Flags:
    """Give the crop's pixels that the frame cuts off or the caller's mask covers."""
    hidden = outside(face.image.shape, matrix)
    return hidden if face.mask is None else hidden | warp_flags(face.mask, matrix)


def coverage(hidden: Flags | Floats) -> Floats:
    """Give the share of each patch's part of the face that these `(112, 112)` pixels hide."""
    return np.asarray(_AREAS @ hidden.ravel().astype(np.float32))


def facing(face: Sighting) -> Flags:
    """Flag the patches that the head has not turned away."""
    flags = np.ones(len(PATCHES), np.bool_)
    flags[3], flags[4] = face.pose.yaw > -TURNED_AWAY, face.pose.yaw < TURNED_AWAY
    return flags


def cell_weights(cells: int = 7) -> Floats:
    """Give `(8, cells, cells)`: the share of each cell of a network's last map in each patch."""
    # Each stride-2 layer starts at pixel 0, so cell i is centred on pixel 16 i, not 16 i + 8.
    step = SIZE / cells
    starts = (np.arange(cells) - 0.5) * step

    def overlap(low: float, high: float) -> Floats:
        first = -np.inf if low == 0 else low * SIZE
        inside = np.minimum(starts + step, high * SIZE) - np.maximum(starts, first)
        return np.asarray(np.clip(inside / step, 0, 1), np.float32)

    return np.array([np.outer(overlap(y1, y2), overlap(x1, x2)) for _, (x1, y1, x2, y2) in PATCHES])
