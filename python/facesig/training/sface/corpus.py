"""Training photos, with each one's face located once and kept for later runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Image
from facesig.errors import PhotoError
from facesig.faces.align import transform
from facesig.faces.mesh import five_points
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.sighting import Sighting
from facesig.media.decode import decode
from facesig.workflows.photos.locating import map_faces


@dataclass(frozen=True)
class Corpus:
    """The photos that have a face. `rows` are their places in the list that was given."""

    paths: Sequence[Path]
    rows: NDArray[np.int64]
    mesh: Floats  # (n, 468, 2)
    points: Floats  # (n, 5, 2), the detector's
    yaw: Floats

    @classmethod
    def locate(cls, paths: Sequence[Path], cache: Path) -> Self:
        if not cache.exists():
            found = []
            for faces in map_faces(
                _geometry, locator_for(), [partial(decode, p) for p in paths], 1
            ):
                if isinstance(faces, PhotoError):
                    raise faces
                found += faces
            np.savez(cache, *map(np.array, zip(*found, strict=True)))
        with np.load(cache) as arrays:
            rows, mesh, points, yaw = arrays.values()
        return cls([paths[row] for row in rows], rows, mesh, points, yaw)

    def __len__(self) -> int:
        return len(self.paths)

    def photo(self, index: int) -> Image:
        return decode(self.paths[index])

    def landmarks(self, index: int) -> Floats:
        return five_points(self.mesh[index])


def _geometry(row: int, photo: Image, faces: list[Sighting]) -> list[tuple[Any, ...]]:
    return [
        (row, transform(f.mesh[:, :2], f.to_photo), transform(f.points, f.to_photo), f.pose.yaw)
        for f in faces
    ]
