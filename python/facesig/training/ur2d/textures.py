"""Lifts the faces of labelled photos, and keeps them on disk until training has finished."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags
from facesig._files import replacing
from facesig.datasets import Sample
from facesig.faces.lifting import Texture
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.sighting import Sighting
from facesig.training.samples import name_of, warn_left_out
from facesig.workflows.photos.locating import map_main_faces, readers_of
from facesig.workflows.progress import Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Textures:
    """Lifted faces, person by person. The arrays are mapped, so a set may outgrow memory."""

    pixels: NDArray[np.uint8]  # (n, size, size, 3)
    visible: Flags  # (n, size, size)
    people: NDArray[np.intp]  # (n,), counting from 0

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, row: int) -> Texture:
        return Texture(self.pixels[row], self.visible[row])


def main_faces(
    samples: Sequence[Sample], describe: Callable[[Sighting], T], stage: str, progress: Progress
) -> Iterator[tuple[str, T]]:
    """Yield the person and the described main face of each photo that has a usable one."""
    photos, people = readers_of(samples)
    lost = {}
    for row, face in enumerate(
        map_main_faces(describe, locator_for("blazeface"), photos, stage, progress)
    ):
        if isinstance(face, str):
            lost[row] = face
        else:
            yield people[row], face
    warn_left_out([sample.name for sample in samples], lost)


def lift_photos(
    samples: Sequence[Sample],
    texture_of: Callable[[Sighting], Texture],
    size: int,
    *,
    store: Path,
    stage: str,
    progress: Progress,
) -> Textures:
    """Lift each photo's main face into files named after `store`, unless that was done before."""
    texels, index = store.with_suffix(".texels.npy"), store.with_suffix(".people.npy")
    if not index.exists():
        memory_map: Any = np.lib.format.open_memmap
        rows = memory_map(texels, "w+", np.uint8, (len(samples), size, size, 4))
        people: list[str] = []
        for person, texture in main_faces(samples, texture_of, stage, progress):
            rows[len(people)] = np.dstack([texture.pixels, texture.visible])
            people.append(person)
        rows.flush()
        if (usable := sum(count > 1 for count in Counter(people).values())) < 2:
            raise ValueError(f"only {usable} of the people have two photos with a usable face")
        with replacing(index) as file:  # last, so that its presence means the texels are whole
            np.save(file, np.unique(people, return_inverse=True)[1])
    numbers = np.load(index)
    rows = np.load(texels, mmap_mode="r")[: len(numbers)]
    return Textures(rows[..., :3], rows[..., 3].view(np.bool_), numbers)


def lift_for_training(
    sets: tuple[Sequence[Sample], Sequence[Sample], Sequence[Sample] | None],
    texture_of: Callable[[Sighting], Texture],
    size: int,
    *,
    store: Path,
    progress: Progress,
) -> tuple[Textures, Textures, Textures]:
    """Lift the training, test and calibration photos. The last default to the test photos."""

    def lift(samples: Sequence[Sample], stage: str) -> Textures:
        own = store.with_name(f"{store.name}-{name_of(samples)}")
        return lift_photos(samples, texture_of, size, store=own, stage=stage, progress=progress)

    training, unseen, others = sets
    faces, tested = lift(training, "Lifting"), lift(unseen, "Lifting held-out people")
    return faces, tested, tested if others is None else lift(others, "Lifting for thresholds")
