"""Groups the faces in photos, and names the groups of a gallery's people."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Ids
from facesig.decision import Rule
from facesig.decision.copies import are_copies, copy_threshold, copy_weights, is_one_picture
from facesig.decision.grouping import among_groups, support
from facesig.decision.naming import NOBODY
from facesig.gallery import Decision, Gallery
from facesig.gallery.clustering import by_content, cluster
from facesig.gallery.records import Label
from facesig.matcher import PATCH_SCORE
from facesig.recipes import Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.cluster.exemplars import MOST
from facesig.workflows.enrolment.agreement import is_plain

logger = logging.getLogger(__name__)

_SURE = 0.05  # a member with less support is worth a look
_MOST_VOTERS = 1000  # of a group, since each is compared with all the others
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
    """One person's faces: the best first, and the doubtful ones last.

    Someone whom the user tagged as nobody has the label `NOBODY`.
    """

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
                    "label": None if group.label == NOBODY else group.label,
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
        made = gallery.decide(
            signatures, threshold=threshold, matcher=PATCH_SCORE, strangers=2, photos=paths
        )
        members = [
            m._replace(enrolled=_is_enrolled(d), tie=_tie(d), cluster=number)
            for m, d, number in zip(members, made, numbers.tolist(), strict=True)
        ]
        labels, numbers = _named(signatures, numbers, made, paths, threshold)
    people: dict[tuple[Label | None, int], list[int]] = defaultdict(list)
    for row, (label, number) in enumerate(zip(labels, numbers.tolist(), strict=True)):
        people[label, number].append(row)
    # Or a backup would make a group of every passer-by.
    once = [
        (label, number)
        for (label, number), rows in people.items()
        if label is None and (number < 0 or is_one_picture(signatures[rows], threshold))
    ]
    alone = [members[row] for row in sorted(row for key in once for row in people.pop(key))]
    rule = Rule.of(signatures.calibration, PATCH_SCORE, signatures, threshold)
    rule = among_groups(replace(rule, size=len(members)), len(people) + len(alone))
    groups: list[Group] = []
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
    return _label(made) is not None and bool(made.score >= copy_threshold(made.threshold))


def _label(made: Decision) -> Label | None:
    return NOBODY if made.nobody else made.label


def _tie(made: Decision) -> tuple[Label, ...]:
    return () if made.nearest is None or made.rival is None else (made.nearest, made.rival)


def _named(
    signatures: Signatures,
    numbers: Ids,
    made: Sequence[Decision],
    paths: Sequence[Path],
    threshold: float | None,
) -> tuple[list[Label | None], Ids]:
    """Give each face its label, and its group if it has no name; a named face's is -1.

    In a known person's group, a face that matches somebody else is theirs, and one that ties
    between two people gets no name. In any other group, a stray match names nobody.
    """
    groups = defaultdict(list)
    for row, number in enumerate(numbers.tolist()):
        groups[number if number >= 0 else len(made) + row].append(row)
    labels: list[Label | None] = [None] * len(made)
    numbers, unmatched = numbers.copy(), []
    for number, rows in groups.items():
        if not (owners := _owners(signatures, rows, made, threshold)):
            for row in rows:
                labels[row] = NOBODY if made[row].nobody and _is_enrolled(made[row]) else None
            continue
        owner = owners.pop() if len(owners) == 1 else None
        for row in rows:
            own = _label(made[row])
            labels[row] = NOBODY if own is None and owner == NOBODY else own
            numbers[row] = number if labels[row] == NOBODY else -1
            if labels[row] is None and made[row].rival is None:
                unmatched.append((row, owner))
    taken = set(zip(paths, labels, strict=True))
    for row, owner in sorted(unmatched, key=lambda pair: -made[pair[0]].score):
        if (paths[row], owner) not in taken:  # a second face of a photo must match by itself
            taken.add((paths[row], owner))
            labels[row] = owner
    return labels, numbers


def _owners(
    signatures: Signatures, rows: list[int], made: Sequence[Decision], threshold: float | None
) -> set[Label | None]:
    """Give the labels that half of a group's pictures match, or that one was enrolled with.

    A few faces that are tagged as nobody were rejected from the group, and say nothing of the rest.
    """
    enrolled = [_label(made[row]) for row in rows if _is_enrolled(made[row])]
    owners = set(enrolled) - {NOBODY} or set(enrolled if len(enrolled) >= MOST else ())
    weights = np.ones(len(rows))
    if len({_label(made[row]) for row in rows}) > 1:  # so copies could tip the vote
        rows = [rows[at] for at in by_content(signatures[rows])[:_MOST_VOTERS]]
        weights = copy_weights(are_copies(signatures[rows], signatures[rows], threshold))
    votes: dict[Label | None, float] = defaultdict(float)
    for row, share in zip(rows, (weights / weights.sum()).tolist(), strict=True):
        votes[_label(made[row])] += share
    owners |= {label for label, share in votes.items() if round(share, 6) >= 0.5}
    return owners - {None}


def _rank(member: Member) -> tuple[Any, ...]:
    """A photo of a plain face makes the best picture. Of two alone, each has the same support."""
    x1, _, x2, _ = member.face.box
    plain = not member.doubtful and is_plain(member.face)
    return member.doubtful, not plain, -round(member.support, 4), x1 - x2, member.path
