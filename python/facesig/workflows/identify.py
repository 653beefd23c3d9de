"""Names each face in photos, or says whether two photos show one person."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from facesig._arrays import Flags
from facesig._blocks import batches
from facesig.gallery import Decision, Gallery
from facesig.gallery.records import Label
from facesig.matcher import Scorer, as_matcher, only_patches
from facesig.recipes import Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.photos.main_face import usable_main_face

Status = Literal["match", "unknown", "no-face", "unreadable"]

_BLOCK = 32  # photos a search: a large gallery is then read once for all their faces


@dataclass(frozen=True)
class Finding:
    """What became of one face, or of a file without one."""

    path: Path
    status: Status
    face: Face | None = None
    decision: Decision | None = None  # None if the face could be compared with nobody
    reason: str | None = None

    @property
    def note(self) -> str:
        """What a reader should know beside the status."""
        covered = self.face.covered if self.face else ()
        return self.reason or (f"covered: {', '.join(covered)}" if covered else "")

    @property
    def margin(self) -> float:
        """By how much its score passes the threshold."""
        return self.decision.score - self.decision.threshold if self.decision else -math.inf

    def to_row(self) -> dict[str, Any]:
        face, decision = self.face, self.decision
        return {
            "path": str(self.path),
            "status": self.status,
            "box": [round(edge) for edge in face.box] if face else None,
            "label": decision.label if decision else None,
            "nearest": decision.nearest if decision else None,
            "score": _rounded(decision.score) if decision else None,
            "threshold": _rounded(decision.threshold) if decision else None,
            "vote": _vote(decision),
            "covered": list(face.covered) if face else None,
            "reason": self.reason,
            "rival": decision.rival if decision else None,
        }


@dataclass(frozen=True)
class Verdict:
    """Whether two photos show the same person. `same` is None, with a reason, if unclear."""

    same: bool | None
    score: float | None = None
    threshold: float | None = None
    reason: str | None = None
    vote: float | None = None  # a fitted matcher's own score


def identify(
    gallery: Gallery,
    photos: Iterable[Photo],
    *,
    threshold: float | None = None,
    matcher: Scorer | None = None,
    patches: Flags | None = None,
) -> Iterator[Finding]:
    """Give a finding for every face, the main one of a photo first, and for every other file.

    With `patches`, only those that it flags are compared.
    """
    for block in batches((with_patches(photo, patches) for photo in photos), _BLOCK):
        probes = [face.signature for photo in block for face in photo.faces]
        keys = [number for number, photo in enumerate(block) for _ in photo.faces]
        decisions = iter(
            gallery.decide(
                Signatures.concat(probes), threshold=threshold, matcher=matcher, photos=keys
            )
            if probes
            else ()
        )
        for photo in block:
            if photo.error is not None:
                yield Finding(photo.path, "unreadable", reason=photo.error)
            elif not photo.faces:
                yield Finding(photo.path, "no-face")
            for face in photo.faces:
                yield _finding(photo.path, face, next(decisions))


def by_person(findings: Iterable[Finding]) -> dict[Label, list[Finding]]:
    """Give each named person's faces. The weakest match comes first, and so does its person."""
    people = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.margin):
        if finding.decision and finding.decision.label is not None:
            people[finding.decision.label].append(finding)
    return people


def with_patches(photo: Photo, patches: Flags | None) -> Photo:
    """Give a photo whose faces show only the patches that are flagged; with None, all."""
    if patches is None:
        return photo
    faces = [replace(face, signature=only_patches(face.signature, patches)) for face in photo.faces]
    return photo._replace(faces=faces)


def _finding(path: Path, face: Face, decision: Decision) -> Finding:
    if face.blank:
        return Finding(path, "no-face", reason=face.flaw)
    if decision.id < 0:
        return Finding(path, "unknown", face, reason=face.flaw or decision.reason)
    return Finding(path, "match" if decision.match else "unknown", face, decision, decision.reason)


def verify(
    a: Photo, b: Photo, *, threshold: float | None = None, matcher: Scorer | None = None
) -> Verdict:
    """Compare the main faces of two photos."""
    if matcher is not None:
        as_matcher(matcher).require_pairs("verify")
    faces = []
    for photo in (a, b):
        face = usable_main_face(photo)
        if isinstance(face, str):
            return Verdict(None, reason=f"{photo.path}: {face}")
        faces.append(face)
    gallery = Gallery()
    gallery.add(faces[1].signature)
    (decision,) = gallery.decide(faces[0].signature, threshold=threshold, matcher=matcher)
    if decision.id < 0 or not math.isfinite(decision.threshold):
        return Verdict(None, reason=decision.reason)
    score, needed = _rounded(decision.score), _rounded(decision.threshold)
    same = None if decision.indistinct else decision.match
    return Verdict(same, score, needed, decision.reason, _vote(decision))


def _vote(decision: Decision | None) -> float | None:
    return None if decision is None or decision.vote is None else _rounded(decision.vote)


def _rounded(score: float) -> float:
    return round(score, 6)  # float32 holds no more
