"""Groups the faces in photos, and names the groups of a gallery's people."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Ids
from facesig.decision import Rule
from facesig.decision.grouping import among_groups, support
from facesig.gallery import Decision, Gallery
from facesig.gallery.clustering import by_content, cluster, rule_among
from facesig.gallery.records import Label
from facesig.matcher import PATCH_SCORE
from facesig.recipes import Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.enrolment.agreement import is_plain
from facesig.workflows.twins import SAME_FILE, is_one_picture

logger = logging.getLogger(__name__)

_SURE = 0.05  # a member with less support is worth a look
_SLOW = 20_000  # faces, from which grouping takes seconds


class Member(NamedTuple):
    """A face of a photo.

    Attributes:
        support: its mean score with the rest of its group, less the threshold.
        enrolled: this very picture is in the gallery.
        tie: the two known people whom it fits almost equally, if it does.
        cluster: its group by looks alone, before a person's groups were joined; or -1.
    """

    path: Path
    face: Face
    support: float = np.inf
    enrolled: bool = False
    tie: tuple[Label, ...] = ()
    cluster: int = -1

    @property
    def doubtful(self) -> bool:
        return self.support < _SURE


@dataclass(frozen=True, eq=False)
class Group:
    """One person's faces: the best first, and the doubtful ones last."""

    number: int
    label: Label | None
    members: list[Member]


@dataclass(frozen=True)
class Clustering:
    """The groups, the largest first, and the faces that are in none."""

    groups: list[Group] = field(default_factory=list)
    alone: list[Member] = field(default_factory=list)
    photos: int = 0
    unreadable: list[Photo] = field(default_factory=list)

    @property
    def faces(self) -> int:
        return len(self.alone) + sum(len(group.members) for group in self.groups)

    def to_rows(self) -> Iterable[dict[str, Any]]:
        for group in (*self.groups, Group(-1, None, self.alone)):
            for member in group.members:
                yield {
                    "path": str(member.path),
                    "box": [round(edge) for edge in member.face.box],
                    "group": group.number,
                    "label": group.label,
                    "doubtful": member.doubtful,
                    "reason": member.face.flaw,
                }


def cluster_photos(
    photos: Iterable[Photo], gallery: Gallery | None = None, *, threshold: float | None = None
) -> Clustering:
    """Group the faces. A person of the gallery is one group, even if they are seen only once."""
    members, unreadable, count = list[Member](), [], 0
    for photo in photos:
        count += 1
        if photo.error is not None:
            logger.warning("skipped %s: %s", photo.path, photo.error)
            unreadable.append(photo)
        if photo.faces and not members:  # a missing calibration should not wait for the last photo
            first = _signatures([Member(photo.path, photo.faces[0])], gallery)
            Rule.of(first.calibration, PATCH_SCORE, first, threshold)
        members += [Member(photo.path, face) for face in photo.faces if not face.blank]
    if len(members) >= _SLOW:
        logger.info("grouping %s faces", f"{len(members):,}")
    return Clustering(*grouped(members, gallery, threshold), count, unreadable)


def grouped(
    members: Sequence[Member],
    gallery: Gallery | None,
    threshold: float | None,
    *,
    name: bool = True,
) -> tuple[list[Group], list[Member]]:
    """Give the groups and the faces alone. Without `name`, a gallery only lends thresholds."""
    if not members:
        return [], []
    signatures, paths = _signatures(members, gallery), [member.path for member in members]
    numbers = cluster(signatures, threshold, paths)
    labels: Sequence[Label | None] = [None] * len(members)
    if gallery and name:
        # Half of a group's faces can name it, so each may be wrong only half as often.
        made = gallery.decide(signatures, threshold=threshold, matcher=PATCH_SCORE, strangers=2)
        members = [
            m._replace(enrolled=_is_enrolled(d), tie=_tie(d), cluster=number)
            for m, d, number in zip(members, made, numbers.tolist(), strict=True)
        ]
        labels, numbers = _named(numbers, made, paths)
    people: dict[tuple[Label | None, int], list[int]] = defaultdict(list)
    for row, (label, number) in enumerate(zip(labels, numbers.tolist(), strict=True)):
        people[label, number].append(row)
    # Or a backup would make a group of every passer-by.
    once = [
        (label, number)
        for (label, number), rows in people.items()
        if label is None and (number < 0 or is_one_picture(signatures[rows]))
    ]
    alone = [members[row] for row in sorted(row for key in once for row in people.pop(key))]
    rule = rule_among(signatures, by_content(signatures), threshold)
    rule, groups = among_groups(rule, len(people) + len(alone)), list[Group]()
    for label, number in sorted(people, key=lambda key: (-len(people[key]), key[1], str(key[0]))):
        rows = people[label, number]
        margins = support(signatures[rows], rule).tolist() if len(rows) > 1 else [np.inf]
        own = [members[row]._replace(support=m) for row, m in zip(rows, margins, strict=True)]
        groups.append(Group(len(groups), label, sorted(own, key=_rank)))
    return groups, alone


def _signatures(members: Sequence[Member], gallery: Gallery | None) -> Signatures:
    signatures = Signatures.concat(member.face.signature for member in members)
    return signatures.with_calibration((gallery and gallery.calibration) or signatures.calibration)


def _is_enrolled(made: Decision) -> bool:
    return made.label is not None and made.score >= SAME_FILE


def _tie(made: Decision) -> tuple[Label, ...]:
    return () if made.nearest is None or made.rival is None else (made.nearest, made.rival)


def _named(
    numbers: Ids, made: Sequence[Decision], paths: Sequence[Path]
) -> tuple[list[Label | None], Ids]:
    """Give each face its label, and its group if it has none; a named face's is -1.

    A group is a known person's if half of its faces match them, or if one was enrolled. A face
    there that matches somebody else is theirs. In any other group, a stray match names nobody.
    """
    groups = defaultdict(list)
    for row, number in enumerate(numbers.tolist()):
        groups[number if number >= 0 else -1 - row].append(row)
    labels: list[Label | None] = [None] * len(made)
    numbers, claims = numbers.copy(), []
    for rows in groups.values():
        votes = Counter(made[row].label for row in rows if made[row].label is not None)
        owners = {label for label, count in votes.items() if 2 * count >= len(rows)}
        owners |= {made[row].label for row in rows if _is_enrolled(made[row])}
        if not owners:
            continue
        numbers[rows] = -1
        owner = owners.pop() if len(owners) == 1 else None
        for row in rows:
            one = made[row]
            margin = one.score - one.threshold if one.match else -np.inf
            claims.append((margin, row, owner if one.label is None else one.label))
    taken = set()
    for _, row, label in sorted(claims, key=lambda claim: -claim[0]):
        if (paths[row], label) not in taken:  # nobody is in one photo twice
            taken.add((paths[row], label))
            labels[row] = label
    return labels, numbers


def _rank(member: Member) -> tuple[Any, ...]:
    """A photo of a plain face makes the best picture. Of two alone, each has the same support."""
    x1, _, x2, _ = member.face.box
    plain = not member.doubtful and is_plain(member.face)
    return member.doubtful, not plain, -round(member.support, 4), x1 - x2, member.path
