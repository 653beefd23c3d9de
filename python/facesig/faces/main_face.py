"""Picks a photo's main face."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from facesig.faces.boxes import Box

_MAIN_LEAD = 1.9  # times the next face's prominence
_MAIN_SURE = 0.85  # beside a detection as confident as this,
_MAIN_WEAK = 0.8  # one below this is more often a hand than the subject
_GROUP_FACES = 4  # of about one size, among which the middle one is no more the subject
_GROUP_SIZE = 0.75  # of the most prominent face's side, to count as about as large


class _Placed(Protocol):
    @property
    def box(self) -> Box: ...
    @property
    def confidence(self) -> float: ...
    @property
    def prominence(self) -> float: ...


F = TypeVar("F", bound=_Placed)


def main_face(faces: Sequence[F], *, always: bool = False, drop_weak: bool = False) -> F | None:
    """Give the face that the photo is clearly of, or None if there is none or it is ambiguous.

    Args:
        always: take the most prominent even if it is ambiguous, as a benchmark must.
        drop_weak: pass over weak detections beside a strong one, as they are often hands. A masked
            face is weak too, so this may pick a bystander: it is not for giving a face a name.
    """
    if drop_weak and any(face.confidence >= _MAIN_SURE for face in faces):
        faces = [face for face in faces if face.confidence >= _MAIN_WEAK]
    if not faces:
        return None
    first, *others = sorted(faces, key=lambda face: -face.prominence)
    if always or not others:
        return first
    sizes = np.sqrt([(x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (f.box for f in (first, *others))])
    in_group = (sizes >= _GROUP_SIZE * sizes[0]).sum() >= _GROUP_FACES
    return None if in_group or first.prominence < _MAIN_LEAD * others[0].prominence else first
