"""Chooses, in each of a person's photos, the face that is theirs."""

from collections.abc import Sequence

import numpy as np

from facesig._arrays import Flags, Ids
from facesig.calibration import Calibration
from facesig.recipes import Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.enrolment.agreement import is_plain, matches
from facesig.workflows.photos.main_face import chosen_face

_UNCLEAR = "it shows several faces, and which of them is meant can't be told: choose with --face"


def shared_faces(
    photos: Sequence[Photo],
    enrolled: Signatures | None,
    calibration: Calibration | None,
    *,
    trust_main: bool,
) -> list[Face | str]:
    """Give each photo's face, or why it has none.

    It is the main face, unless another is in more of the photos: a bystander may be nearer the
    camera, but is seldom in every photo.

    Args:
        enrolled: the person's entries. A face that matches one outranks any other.
        trust_main: take the main face where no other is more often seen. If not, skip the photo.
    """
    chosen = [chosen_face(photo, None) for photo in photos]
    owned = [(at, face) for at, photo in enumerate(photos) for face in photo.faces if not face.flaw]
    if not owned or all(len(photo.faces) < 2 for photo in photos):
        return chosen
    owners, faces = np.array([at for at, _ in owned]), [face for _, face in owned]
    signatures = Signatures.concat(face.signature for face in faces)
    signatures = signatures.with_calibration(calibration or signatures.calibration)
    # A turned or covered main face may be the person's even though it matches nothing.
    telling = np.array([not trust_main or (isinstance(f, Face) and is_plain(f)) for f in chosen])
    seen = _times_seen(signatures, owners, telling[owners])
    if enrolled is not None:
        seen += len(photos) * matches(signatures, enrolled, len(enrolled)).any(axis=1)
    for at, photo in enumerate(photos):
        rows = np.flatnonzero(owners == at)
        if len(photo.faces) < 2 or not rows.size:
            continue
        best = rows[seen[rows] == seen[rows].max()]
        clear = len(best) == 1 and seen[best[0]] > 1 and 2 * seen[best[0]] > len(photos)
        if clear and telling[at]:
            chosen[at] = faces[best[0]]
        elif not trust_main:
            chosen[at] = _UNCLEAR
    return chosen


def _times_seen(signatures: Signatures, owners: Ids, counted: Flags) -> Ids:
    """Count the photos in which each face is, by those of their faces that are `counted`."""
    alike = matches(signatures, signatures, len(signatures)) | np.eye(len(owners), dtype=np.bool_)
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.asarray(np.logical_or.reduceat(alike & counted, firsts, axis=1).sum(axis=1))
