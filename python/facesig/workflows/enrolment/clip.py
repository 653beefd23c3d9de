"""Enrols a few varied faces of the main person in a video."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from facesig.decision.copies import SAME_PICTURE
from facesig.decision.rule import ONE_PLACE, Rule
from facesig.errors import VideoError
from facesig.gallery import Gallery
from facesig.matcher import PATCH_SCORE
from facesig.media.video import Video
from facesig.recipes import Extractor, Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.enrolment import Enrolment, enrol_faces
from facesig.workflows.enrolment.agreement import is_plain
from facesig.workflows.enrolment.changes import skipped

_FACES = 5  # enrolled at most: more of one clip would add little but chances of a false match
_FRAMES = 100  # spread over the video
_STEP = 0.2  # seconds between them at least
_MOST_FACES = 4  # of each frame, the most prominent ones
_LEAD = 2  # how many times the next person's prominence the main one needs, summed over the frames


def enrol_clip(gallery: Gallery, name: str, path: Path, extractor: Extractor) -> list[Enrolment]:
    """Give a row for each face that was taken, or one row that says why none was."""
    try:
        faces = main_person(_sampled(path, extractor))
    except VideoError as error:
        faces = str(error)
    if isinstance(faces, str):
        return [skipped(path, name, faces)]
    verifies, source = extractor.recipe.verifies, str(path.resolve())
    rows = enrol_faces(gallery, name, varied(faces), verifies=verifies, source=source, vouched=True)
    return [replace(row, path=path) for row in rows]


def main_person(frames: Sequence[Photo]) -> list[Face] | str:
    """Give the main person's faces, the most typical first; or the reason why there is none.

    Each of them matches that first face directly. A chain of matches could lead to someone else.
    """
    found = [(number, face) for number, frame in enumerate(frames) for face in frame.faces]
    if not (usable := [(number, face) for number, face in found if not face.flaw]):
        return f"its faces are not usable: {found[0][1].flaw}" if found else "no face was found"
    numbers, faces = np.array([number for number, _ in usable]), [face for _, face in usable]
    signatures = Signatures.concat(face.signature for face in faces)
    if signatures.calibration is None:
        return "this recipe has no calibration by which to tell a video's people apart"
    rule = replace(Rule.of(signatures.calibration, PATCH_SCORE, signatures), same_camera=ONE_PLACE)
    scores = PATCH_SCORE.scores(signatures, signatures)
    same = (rule.margins(scores, signatures, signatures) >= 0) & (numbers[:, None] != numbers)
    np.fill_diagonal(same, True)
    # A profile or a covered face may not match its own person, so it would count as a second one.
    plain = np.array([is_plain(face) for face in faces])
    plain |= not plain.any()
    weights = plain * np.array([face.prominence for face in faces])
    typical = int(np.argmax(plain * (np.where(same, scores, 0) @ weights)))
    theirs = same[typical]
    if weights[theirs].sum() < _LEAD * (same[~theirs] @ (weights * ~theirs)).max(initial=0):
        return "it shows several people, and none is clearly the main one: cut or crop it"
    others = [row for row in np.flatnonzero(theirs).tolist() if row != typical]
    return [faces[typical], *(faces[row] for row in others if not faces[row].covered)]


def varied(faces: Sequence[Face]) -> list[Face]:
    """Take the first face, and then each time the one that is least like those already taken."""
    signatures = Signatures.concat(face.signature for face in faces)
    scores, taken = PATCH_SCORE.scores(signatures, signatures), [0]
    while len(taken) < _FACES and (nearest := scores[taken].max(axis=0)).min() < SAME_PICTURE:
        taken.append(int(nearest.argmin()))
    return [faces[row] for row in taken]


def _sampled(path: Path, extractor: Extractor) -> list[Photo]:
    with Video(path) as video:
        frames = islice(video.frames(max(_STEP, (video.duration or 0) / _FRAMES)), _FRAMES)
        photos = extractor.extract_many((frame.pixels for frame in frames), limit=_MOST_FACES)
        found = [photo._replace(path=None) for photo in photos]  # the path is the whole frame
    if video.damage and not any(photo.faces for photo in found):
        raise VideoError(video.damage)
    return found
