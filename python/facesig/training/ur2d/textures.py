"""Lifts the faces of labelled photos, and keeps them on disk until training has finished."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig import runtime
from facesig._arrays import Flags
from facesig._files import StrPath, replacing
from facesig._threads import ordered_map
from facesig.datasets import Sample, list_people
from facesig.decision.fit import FEWEST_PEOPLE
from facesig.errors import PhotoError
from facesig.faces.decode import decode
from facesig.faces.lifting import Texture
from facesig.faces.locate import Locator, Sighting
from facesig.training.progress import Progress

_MOST_UNSEEN_PHOTOS = 10  # a person

logger = logging.getLogger(__name__)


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


def choose_photos(
    folder: StrPath, most: int | None = None, *, exclude: StrPath | None = None
) -> list[Sample]:
    """List up to `most` photos of each person who has two or more, and none in `exclude`."""
    if most is not None and most < 2:
        raise ValueError(f"training needs at least 2 photos a person, not {most}")
    samples = sorted(list_people(folder), key=lambda sample: (sample.person, sample.name))
    excluded = {sample.person for sample in list_people(exclude)} if exclude else set()
    counts = Counter(sample.person for sample in samples if sample.person not in excluded)
    if single := sum(count == 1 for count in counts.values()):
        logger.warning(
            "%d of %d people in %s have only one photo: left out", single, len(counts), folder
        )
    return at_most([sample for sample in samples if counts[sample.person] > 1], most)


def at_most(samples: Sequence[Sample], most: int | None) -> list[Sample]:
    """Keep the first `most` photos of each person."""
    by_person = groupby(samples, key=lambda sample: sample.person)
    return [sample for _, own in by_person for sample in islice(own, most)]


def some_of_each(folder: Path, count: int) -> list[Sample]:
    """Give up to `count` photos of each person in a folder, evenly spread."""
    people = (list(own) for _, own in groupby(list_people(folder), lambda sample: sample.person))
    return [sample for own in people for sample in own[:: max(1, len(own) // count)][:count]]


def hold_out(samples: Sequence[Sample], *, most: int = 400) -> tuple[list[Sample], list[Sample]]:
    """Split by person: those to train on, and a fifth (at most `most`) that training never sees."""
    people = sorted({sample.person for sample in samples}, key=_hashed)
    if len(people) < 2 * FEWEST_PEOPLE:
        raise ValueError(
            f"training needs at least {2 * FEWEST_PEOPLE} people with two or more photos each, "
            f"but there are {len(people)}"
        )
    unseen = set(people[: min(most, max(FEWEST_PEOPLE, len(people) // 5))])
    return (
        [sample for sample in samples if sample.person not in unseen],
        at_most([sample for sample in samples if sample.person in unseen], _MOST_UNSEEN_PHOTOS),
    )


def name_of(samples: Sequence[Sample]) -> str:
    """Name a set of photos, so that an unfinished run is never resumed on others."""
    paths = [sample.source for sample in samples if isinstance(sample.source, Path)]
    sizes = [path.stat().st_size if path.is_file() else -1 for path in paths]
    return _hashed(repr(([(sample.person, sample.name) for sample in samples], sizes)))


def main_faces(
    samples: Sequence[Sample], stage: str, progress: Progress
) -> Iterator[tuple[str, Sighting]]:
    """Yield the person and the main face of each photo that has a usable one."""
    locator = Locator("blazeface")

    def find(sample: Sample) -> Sighting | None:
        try:
            faces = locator.locate(decode(sample.source or b""), limit=1)
        except PhotoError as error:
            logger.warning("%s can't be read: %s", sample.name, error)
            return None
        return faces[0] if faces and faces[0].flaw is None else None

    lost = 0
    for at, face in enumerate(ordered_map(find, samples, runtime().threads)):
        if face is None:
            lost += 1
        else:
            yield samples[at].person, face
        progress(stage, at + 1, len(samples))
    if lost:
        logger.warning("%d of %d photos show no usable face: left out", lost, len(samples))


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
        for person, face in main_faces(samples, stage, progress):
            texture = texture_of(face)
            rows[len(people)] = np.dstack([texture.pixels, texture.visible])
            people.append(person)
        rows.flush()
        if (usable := sum(count > 1 for count in Counter(people).values())) < 2:
            raise ValueError(f"only {usable} of the people have two photos with a usable face")
        with replacing(index) as file:  # last, so it vouches for the texels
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
    """Lift the photos to train, to test and to calibrate on; without the last, the test's serve."""

    def lift(samples: Sequence[Sample], stage: str) -> Textures:
        own = store.with_name(f"{store.name}-{name_of(samples)}")
        return lift_photos(samples, texture_of, size, store=own, stage=stage, progress=progress)

    training, unseen, others = sets
    faces, tested = lift(training, "Lifting"), lift(unseen, "Lifting held-out people")
    return faces, tested, tested if others is None else lift(others, "Lifting for thresholds")


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
