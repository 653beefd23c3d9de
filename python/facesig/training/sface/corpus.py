"""Training photos, with each one's face located once and kept for later runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Image
from facesig.faces.align import transform
from facesig.faces.locate import Locator
from facesig.faces.mesh import five_points
from facesig.media.decode import decode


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
            locator = Locator()
            found = [
                (
                    row,
                    transform(face.mesh[:, :2], face.to_photo),
                    transform(face.points, face.to_photo),
                    face.pose.yaw,
                )
                for row, path in enumerate(paths)
                for face in locator.locate(decode(path), limit=1)
            ]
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
