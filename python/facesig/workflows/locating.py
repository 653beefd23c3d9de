"""Finds the main face of each of many photos, for training, which reads pixels and no signature."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from facesig import runtime
from facesig._arrays import Image
from facesig._threads import ordered_map
from facesig.datasets import Sample
from facesig.errors import PhotoError
from facesig.faces.locate import Locator
from facesig.faces.main_face import main_face
from facesig.faces.sighting import Sighting
from facesig.media.decode import decode
from facesig.workflows.progress import Progress

T = TypeVar("T")
Reader = Callable[[], Image]


def readers_of(samples: Sequence[Sample]) -> tuple[list[Reader], list[str]]:
    """Give a function that decodes each sample, and each one's person."""
    return [partial(decode, s.source or b"") for s in samples], [s.person for s in samples]


def locate_main(locator: Locator, photo: Reader) -> Sighting | str:
    """Give a photo's main face, or the reason why it has no usable one."""
    try:
        face = main_face(locator.locate(photo(), limit=1), always=True)
    except PhotoError as error:
        return str(error)
    return "no face" if face is None else face.flaw or face


def map_main_faces(
    describe: Callable[[Sighting], T],
    locator: Locator,
    photos: Sequence[Reader],
    stage: str,
    progress: Progress,
) -> Iterator[T | str]:
    """Describe each photo's main face, in order and on every core, or say why it is left out."""

    def one(photo: Reader) -> T | str:
        face = locate_main(locator, photo)
        return face if isinstance(face, str) else describe(face)

    return progress(ordered_map(one, photos, runtime().threads), stage, total=len(photos))
