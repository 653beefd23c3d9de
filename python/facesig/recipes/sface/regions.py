"""The eight patches that a whole-face network is split into, and which of them a face shows."""

import cv2
import numpy as np

from facesig._arrays import Flags, Floats
from facesig.faces.align import (
    SIZE,
    Affine,
    compose,
    invert,
    outside,
    similarity,
    transform,
    warp,
    warp_flags,
)
from facesig.faces.pipeline.records import Faces
from facesig.recipes.recipe import Patch

_SPLIT = 64 / SIZE  # between the eyes and the tip of the nose
_WHOLE, _UPPER, _LOWER = (0, 0, 1, 1), (0, 0, 1, _SPLIT), (0, _SPLIT, 1, 1)
# Five come from the crop that is aligned on the mesh, and three from the mirror image of the one
# that is aligned on the detector's points. Averaging the two reduces alignment error.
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

_MIRROR = np.array([[-1, 0, SIZE - 1], [0, 1, 0]], np.float64)
_Y, _X = np.indices((SIZE, SIZE)) + 0.5
# What tells people apart lies between the brows and the chin: hair and background don't count.
FACE = ((_X - 56) / 38) ** 2 + ((_Y - 70) / 42) ** 2 <= 1
_AREAS = np.array(
    [
        FACE & (x1 * SIZE <= _X) & (x2 * SIZE > _X) & (y1 * SIZE <= _Y) & (y2 * SIZE > _Y)
        for _, (x1, y1, x2, y2) in PATCHES
    ],
    np.float32,
).reshape(len(PATCHES), -1)
_SMALL_AREAS = _AREAS.reshape(-1, SIZE, SIZE)[:, ::2, ::2].reshape(len(PATCHES), -1)
# A floor on a patch's area, so that occlusion of a profile's thin far side counts for little.
_LEAST_AREA = 0.7
_LEAST_AREAS = _LEAST_AREA * _AREAS.sum(axis=1)
_CORNERS = (SIZE - 1) * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
_IS_WHOLE = np.array([patch.region == _WHOLE for patch in PATCHES])
_HALVES = [1, 2, 3, 4]
_NOTICED = 0.25  # the least coverage of a half that counts; less is a microphone or some hair


def alignments(faces: Faces) -> tuple[Affine, Affine]:
    """Give the matrices of each face's two crops."""
    return similarity(faces.landmarks), mirrored(similarity(faces.points))


def mirrored(matrix: Affine) -> Affine:
    return compose(_MIRROR, matrix)


def known_hidden(faces: Faces, matrices: Affine) -> dict[int, Flags]:
    """Give, by row, the crop's pixels that the frame cuts off or the caller's mask covers."""
    inward = compose(matrices, faces.to_photo)
    corners = transform(_CORNERS, invert(inward))
    known = {}
    for row, (index, (left, top), (right, bottom)) in enumerate(
        zip(faces.image.tolist(), corners.min(1).tolist(), corners.max(1).tolist(), strict=True)
    ):
        shape, mask = faces.images[index].shape, faces.images.masks.get(index)
        if mask is not None:
            known[row] = outside(shape, inward[row]) | warp_flags(mask, inward[row])
        elif min(left, top, shape[1] - 1 - right, shape[0] - 1 - bottom) < 0:
            known[row] = outside(shape, inward[row])
    return known


def outlines(faces: Faces, matrices: Affine) -> Floats:
    return transform(faces.mesh[..., :2], matrices)


def moved(hidden: Flags, matrix: Affine) -> Flags:
    """Warp a crop's occlusion mask to another crop of the photo, dilated by about a pixel."""
    return warp(hidden.astype(np.uint8) * np.uint8(255), matrix, SIZE, cv2.BORDER_REPLICATE) > 0


def most_coverage(hidden: Flags) -> Floats:
    """Give a cheap, approximate upper bound on any patch's `coverage`, from `(n, 56, 56)` flags."""
    counts = hidden.reshape(len(hidden), 1, -1).astype(np.float32) @ _SMALL_AREAS.T
    return np.asarray((counts[:, 0] / (_LEAST_AREA * _SMALL_AREAS.sum(axis=1))).max(axis=1))


def coverage(hidden: Flags, outline: Floats) -> Floats:
    """Give the share of each patch's part of the face that these `(112, 112)` pixels hide.

    `outline` is the mesh in the crop. Only pixels inside it count: the rest is background.
    """
    if not hidden.any():
        return np.zeros(len(PATCHES), np.float32)
    face = np.zeros((SIZE, SIZE), np.uint8)
    cv2.fillConvexPoly(face, cv2.convexHull(outline.round().astype(np.int32)), (1,))
    areas = np.maximum(_AREAS @ face.ravel(), _LEAST_AREAS)
    return np.asarray(_AREAS @ (hidden * face).ravel() / areas, np.float32)


def usable(covered: Floats) -> Flags:
    """Flag the patches that are clear enough to match, given their `(..., 8)` coverage.

    The whole-face patches describe whatever is visible, so they go only if almost nothing is.
    """
    worst = covered[..., _HALVES].max(axis=-1, keepdims=True)
    gone = (covered[..., :1] > 0.85) | (covered[..., 1:3] > 0.6).all(axis=-1, keepdims=True)
    clear = (covered < np.maximum(0.15, 0.35 * worst)) | _IS_WHOLE
    return np.asarray((worst < _NOTICED) | (clear & ~gone))


def covered_parts(covered: Floats) -> tuple[str, ...]:
    """Name the halves of the face that are most covered."""
    worst = covered[_HALVES].max()
    most = [half for half in _HALVES if covered[half] >= max(_NOTICED, 0.85 * worst)]
    return tuple(PATCHES[half].name for half in most)


def facing(faces: Faces) -> Flags:
    """Flag the patches that are not self-occluded by the head's yaw."""
    flags, yaw = np.ones((len(faces), len(PATCHES)), np.bool_), faces.pose[:, 0]
    flags[:, 3], flags[:, 4] = yaw > -TURNED_AWAY, yaw < TURNED_AWAY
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
