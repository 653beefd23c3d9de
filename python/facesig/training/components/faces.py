"""Turns labelled photos into the sheets that training reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facesig._files import replacing
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.sighting import Sighting
from facesig.recipes.components.encoder import encode_sheets
from facesig.recipes.components.finder import Finder
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import Sheet
from facesig.signatures import Signatures
from facesig.training.samples import warn_left_out
from facesig.workflows.locating import Reader, map_main_faces
from facesig.workflows.progress import Progress

_BATCH = 128


class Faces(NamedTuple):
    sheets: list[Sheet]
    yaws: NDArray[np.float64]
    people: NDArray[np.intp]  # counting from 0

    def save(self, path: Path) -> None:
        grey, hidden, anchors, marks = zip(*self.sheets, strict=True)
        ends = np.cumsum([len(own) for own in marks])
        with replacing(path) as file:
            np.savez(file, grey, hidden, anchors, np.concatenate(marks), ends, *self[1:])

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            grey, hidden, anchors, marks, ends, yaws, people = arrays.values()
        return cls(list(map(Sheet, grey, hidden, anchors, np.split(marks, ends))), yaws, people)

    def some(self, most: int) -> Self:
        """Give at most this many, evenly spaced."""
        part = np.s_[:: -(-len(self.sheets) // most)]
        return type(self)(self.sheets[part], self.yaws[part], self.people[part])

    def signatures(self, networks: Networks) -> Signatures:
        parts = (np.s_[at : at + _BATCH] for at in range(0, len(self.sheets), _BATCH))
        encoded = (encode_sheets(networks, self.sheets[part], self.yaws[part]) for part in parts)
        return Signatures.concat(Signatures(e.features, visible=e.visible) for e in encoded)


def find_faces(
    photos: Sequence[Reader],
    labels: Sequence[str],
    finder: Finder,
    *,
    detect: bool,
    stage: str = "Finding components",
    progress: Progress,
) -> Faces:
    """Give each photo's main face. Those without a usable one are left out."""

    def describe(face: Sighting) -> tuple[Sheet, float]:
        return finder.sheet(face), face.pose.yaw

    faces = list(map_main_faces(describe, locator_for(detect=detect), photos, stage, progress))
    found = [(*face, labels[row]) for row, face in enumerate(faces) if not isinstance(face, str)]
    lost = {row: face for row, face in enumerate(faces) if isinstance(face, str)}
    hint = ": if they are tight crops, give --no-detect" if detect else ""
    warn_left_out([f"a photo of {label}" for label in labels], lost, hint)
    if (count := len({label for _, _, label in found})) < 2:
        raise ValueError(f"training needs the faces of 2 people, but the photos show {count}{hint}")
    sheets, yaws, names = zip(*found, strict=True)
    return Faces(list(sheets), np.array(yaws), np.unique(names, return_inverse=True)[1])
