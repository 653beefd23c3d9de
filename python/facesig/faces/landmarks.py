"""The 68 points that say where a face's parts are, whether the mesh or an ASM found them.

The order is iBUG's. Left and right are the image's, as everywhere in facesig.
"""

from functools import cache
from typing import Any

import numpy as np

from facesig._arrays import Floats
from facesig.faces.align import Affine, fit_similarity, transform
from facesig.faces.shape import mean_shape

COUNT = 68
GROUPS = {
    "jaw": slice(0, 17),  # from the left temple round the chin
    "left brow": slice(17, 22),  # its upper edge, left to right
    "right brow": slice(22, 27),
    "nose": slice(27, 36),  # four down the bridge to the tip, then five along the base
    "left eye": slice(36, 42),  # clockwise from the left corner
    "right eye": slice(42, 48),
    "mouth": slice(48, 68),  # twelve round the lips and eight inside, clockwise from the left
}
INNER = slice(17, 68)

# fmt: off
MIRRORED = np.array([
    *range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, *range(35, 30, -1),
    45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40,
    *range(54, 47, -1), *range(59, 54, -1), *range(64, 59, -1), 67, 66, 65,
])
"""`points[MIRRORED]` is in order again after the photo is flipped."""

# Each point lies midway between two vertices of the mesh, or on one.
_VERTICES = np.array([np.broadcast_to(vertex, 2) for vertex in (
    127, (234, 93), (93, 132), 58, 172, (136, 150), 149, (176, 148), 152,
    (400, 377), 378, (365, 379), 397, 288, (323, 361), (454, 323), 356,
    70, 63, 105, 66, 107, 336, 296, 334, 293, 300,
    (168, 6), 197, (195, 5), 4, 98, 97, 2, 326, 327,
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,
    61, (40, 39), 37, 0, 267, (270, 269), 291, (321, 405), 314, 17, 84, (91, 181),
    78, 82, 13, 312, 308, 317, 14, 87,
)])
# fmt: on


def from_mesh(mesh: Floats) -> Floats:
    """Give the `(68, 2)` points of a `(468, 3)` mesh, such as a `Sighting`'s."""
    return np.asarray(mesh[_VERTICES, :2].mean(axis=1), np.float32)


def five_points(points: Floats) -> Floats:
    """Give the eyes, the nose and the mouth's corners, as `faces.align` takes them."""
    return np.asarray(points[[[36, 39], [42, 45], [30, 30], [48, 48], [54, 54]]].mean(axis=1))


@cache
def mean_points() -> Floats:
    """Give the mean face in face coordinates: the eyes at (-0.5, 0) and (0.5, 0), y downwards."""
    points = from_mesh(mean_shape().points)
    points = transform(points, fit_similarity(five_points(points)[:2], [[-0.5, 0], [0.5, 0]]))
    points.flags.writeable = False
    return points


def to_face(points: Any) -> Affine:
    """Give the turn, scale and shift from the pixels of these 68 points to face coordinates."""
    return fit_similarity(np.asarray(points)[INNER], mean_points()[INNER])
