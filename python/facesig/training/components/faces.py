"""Turns labelled photos into the chips that training reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facesig._blocks import slices
from facesig._files import replacing
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.sighting import Sighting
from facesig.recipes.components.encoder import encode_chips
from facesig.recipes.components.locator import ComponentLocator
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import Chip
from facesig.signatures import Signatures
from facesig.training.samples import warn_left_out
from facesig.workflows.photos.locating import Reader, map_main_faces
from facesig.workflows.progress import Progress

_BATCH = 128


class Faces(NamedTuple):
    chips: list[Chip]
    yaws: NDArray[np.float64]
    people: NDArray[np.intp]  # counting from 0

    def save(self, path: Path) -> None:
        grey, hidden, anchors, marks = zip(*self.chips, strict=True)
        ends = np.cumsum([len(own) for own in marks])
        with replacing(path) as file:
            np.savez(file, grey, hidden, anchors, np.concatenate(marks), ends, *self[1:])

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            grey, hidden, anchors, marks, ends, yaws, people = arrays.values()
        return cls(list(map(Chip, grey, hidden, anchors, np.split(marks, ends))), yaws, people)

    def some(self, most: int) -> Self:
        """Give at most this many, evenly spaced."""
        part = np.s_[:: -(-len(self.chips) // most)]
        return type(self)(self.chips[part], self.yaws[part], self.people[part])

    def signatures(self, networks: Networks) -> Signatures:
        parts = slices(len(self.chips), _BATCH)
        encoded = (encode_chips(networks, self.chips[part], self.yaws[part]) for part in parts)
        return Signatures.concat(Signatures(e.features, visible=e.visible) for e in encoded)


def find_faces(
    photos: Sequence[Reader],
    labels: Sequence[str],
    locator: ComponentLocator,
    *,
    detect: bool,
    stage: str = "Finding components",
    progress: Progress,
) -> Faces:
    """Give each photo's main face. Those without a usable one are left out."""

    def describe(face: Sighting) -> tuple[Chip, float]:
        return locator.chip(face), face.pose.yaw

    faces = list(map_main_faces(describe, locator_for(detect=detect), photos, stage, progress))
    found = [(*face, labels[row]) for row, face in enumerate(faces) if not isinstance(face, str)]
    lost = {row: face for row, face in enumerate(faces) if isinstance(face, str)}
    hint = ": if they are tight crops, give --no-detect" if detect else ""
    warn_left_out([f"a photo of {label}" for label in labels], lost, hint)
    if (count := len({label for _, _, label in found})) < 2:
        raise ValueError(f"training needs the faces of 2 people, but the photos show {count}{hint}")
    chips, yaws, names = zip(*found, strict=True)
    return Faces(list(chips), np.array(yaws), np.unique(names, return_inverse=True)[1])
