"""Finds the faces in many photos, for training, which reads pixels and no signature."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from facesig._arrays import Image
from facesig._threads import raise_if_stopped
from facesig.datasets import Sample
from facesig.errors import PhotoError
from facesig.faces.pipeline.locator import Locator
from facesig.faces.pipeline.photos import Photos
from facesig.faces.sighting import Sighting
from facesig.media.decode import decode
from facesig.media.picture import Picture
from facesig.recipes.extraction.scheduler import Job, Scheduler
from facesig.workflows.progress import Progress, silent

T = TypeVar("T")
Reader = Callable[[], Image]


def readers_of(samples: Sequence[Sample]) -> tuple[list[Reader], list[str]]:
    """Give a function that decodes each sample, and each one's person."""
    return [partial(decode, s.source or b"") for s in samples], [s.person for s in samples]


def map_faces(
    describe: Callable[[int, Image, list[Sighting]], T],
    locator: Locator,
    photos: Sequence[Reader],
    limit: int | None = None,
) -> Iterator[T | PhotoError]:
    """Describe each photo, from its index, pixels and faces, in order and on every core."""

    def stage(pictures: Sequence[Picture], rows: Sequence[int]) -> list[T | PhotoError]:
        faces, described = locator.find(Photos(pictures), limit), list[T | PhotoError]()
        for at, (row, picture) in enumerate(zip(rows, pictures, strict=True)):
            raise_if_stopped()
            own = list(faces.take(faces.photo == at)[:limit])
            described.append(describe(row, picture.pixels, own))
        return described

    with Scheduler() as scheduler:
        yield from scheduler.in_order(
            Job(stage, photo, row, refused=lambda _, error: error)
            for row, photo in enumerate(photos)
        )


def map_main_faces(
    describe: Callable[[Sighting], T],
    locator: Locator,
    photos: Sequence[Reader],
    stage: str = "",
    progress: Progress = silent,
) -> Iterator[T | str]:
    """Describe each photo's main face, or say why it has no usable one."""

    def main(row: int, pixels: Image, faces: list[Sighting]) -> T | str:
        return (faces[0].flaw or describe(faces[0])) if faces else "no face"

    found = progress(map_faces(main, locator, photos, 1), stage, total=len(photos))
    return (str(one) if isinstance(one, PhotoError) else one for one in found)
