"""The one function by which tags change a gallery."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import numpy as np

from facesig._blocks import batches
from facesig.decision.naming import NOBODY
from facesig.gallery import Gallery
from facesig.gallery.clustering import cluster
from facesig.gallery.records import Label
from facesig.matcher import PATCH_SCORE
from facesig.recipes import Extractor, Face
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.exemplars import MOST, exemplars
from facesig.workflows.enrolment.agreement import Claim
from facesig.workflows.enrolment.changes import Changes, Enrolment, skipped
from facesig.workflows.enrolment.layout import spread
from facesig.workflows.enrolment.plan import Entry, Plan, Request
from facesig.workflows.people.same_face import entries_holding
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.progress import Progress
from facesig.workflows.tags.history import TagHistory
from facesig.workflows.tags.keys import Tag, locate

logger = logging.getLogger(__name__)

_CANDIDATES = 64  # of a large group's faces, from which its exemplars are chosen
_FACES_AT_ONCE = 1024
_GONE = (
    "this picture is no longer there, nor in the folders that were clustered. If it has moved, "
    "run `facesig cluster` on its new folder, with the same --names or --sort-into"
)


@dataclass(eq=False)
class _Tagged:
    """A tag whose face has been found.

    Attributes:
        tag: with the photo's present path.
        digest: of the photo's file.
        entries: those that hold this very face.
        named: whom the gallery took it for, before any change.
    """

    tag: Tag
    face: Face
    digest: str
    entries: list[Entry] = field(default_factory=list)
    named: Label | None = None

    @property
    def label(self) -> str:
        return str(self.tag.name)


def apply_tags(
    gallery: Gallery,
    tags: Sequence[Tag],
    extractor: Extractor,
    *,
    source: str | None = None,
    folders: Sequence[Path] = (),
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Generator[Enrolment, None, None]:
    """Make a gallery agree with tags, on the user's word. What has been yielded is committed.

    A face that is enrolled under another name is moved. Of a group of over five faces, only a
    few are added.

    Args:
        source: names where the tags are kept, such as a file's path. A tag that has not changed
            since that source was last enrolled does not undo a later correction.
        folders: where to look for photos that have moved.
    """
    faces, missing = _find(tags, extractor, folders, cache, progress)
    yield from missing
    with gallery.exclusive():
        plan, history = Plan(gallery.entries(), []), TagHistory(gallery.path, source)
        plan.note_files({os.fspath(one.tag.face.path.absolute()): one.digest for one in faces})
        changes = Changes(gallery, plan, verifies=extractor.recipe.verifies, lookalikes=True)
        try:
            yield from _take_back(gallery, plan, history, tags)
            faces, refused = _without_conflicts(faces)
            yield from refused
            _look_up(gallery, plan, faces)
            given = _grouped(faces)
            groups, outdated = _up_to_date(given, history)
            yield from outdated
            plan.leaving.update(
                e.id
                for group in groups
                for one in group
                for e in one.entries
                if e.label != one.label
            )
            chosen = [_representatives(group) for group in groups]
            yield from _store(gallery, changes, history, chosen)
            rest = [_still_misnamed(gallery, *pair) for pair in zip(groups, chosen, strict=True)]
            yield from _store(gallery, changes, history, rest)
            for group in given:
                history.note_group([one.tag for one in group])
        finally:
            history.save(gallery)


def _find(
    tags: Sequence[Tag],
    extractor: Extractor,
    folders: Sequence[Path],
    cache: SignatureCache | None,
    progress: Progress | None,
) -> tuple[list[_Tagged], list[Enrolment]]:
    """Give the face of each tag that has a name, and why the others have none."""
    named = [tag for tag in tags if tag.name is not None]
    places = locate([tag.face for tag in named], folders, cache)
    paths = list(dict.fromkeys(place[0] for place in places if place))
    extracted = extract_cached(extractor, paths, cache=cache, progress=progress)
    photos = dict(zip(paths, extracted, strict=True))
    found, missing = [], []
    for tag, place in zip(named, places, strict=True):
        if place is None:
            missing.append(skipped(tag.face.path, tag.name, _GONE))
            continue
        path, digests = place
        if (face := tag.face.among(photos[path].faces)) is None:
            reason = photos[path].error or "no face was found where the tag is"
            missing.append(skipped(path, tag.name, reason))
        elif face.flaw:
            missing.append(skipped(path, tag.name, f"its face is not usable: {face.flaw}"))
        else:
            key = tag.face._replace(picture=digests.picture, box=face.box, path=path)
            found.append(_Tagged(tag._replace(face=key), face, digests.file))
    return found, missing


def _take_back(
    gallery: Gallery, plan: Plan, history: TagHistory, tags: Sequence[Tag]
) -> list[Enrolment]:
    """Erase the entries that the source made of faces which it no longer names."""
    named = {id_ for tag in tags if tag.name is not None for id_ in history.ids_at(tag.face)}
    ids = {id_ for tag in tags if tag.name is None for id_ in history.ids_at(tag.face)} - named
    entries = [plan[id_] for id_ in sorted(ids) if id_ in plan]
    if entries := [entry for entry in entries if history.said(entry.id, entry.label)]:
        gallery.remove([entry.id for entry in entries])
        plan.drop(entry.id for entry in entries)
    return [Enrolment(Path(e.source or ""), e.label, "removed", e.id) for e in entries]


def _without_conflicts(faces: Sequence[_Tagged]) -> tuple[list[_Tagged], list[Enrolment]]:
    """Keep one tag for each face, and one face of a photo for each person.

    The tag of a single face outranks that of its group.
    """
    by_face = defaultdict(list)
    for one in sorted(faces, key=lambda one: one.tag.group is not None):
        by_face[one.tag.face.picture, one.face.box].append(one)
    kept, refused, taken = [], [], set()
    for first, *others in by_face.values():
        tag = first.tag
        equals = [o.label for o in others if (o.tag.group is None) == (tag.group is None)]
        if rival := next((label for label in equals if label != first.label), None):
            reason = f"one face is called both {tag.name} and {rival}"
        elif tag.name != NOBODY and (tag.face.picture, tag.name) in taken:
            reason = f"two of its faces are called {tag.name}: are those groups one person?"
        else:
            taken.add((tag.face.picture, tag.name))
            kept.append(first)
            continue
        refused.append(skipped(tag.face.path, tag.name, reason))
    return kept, refused


def _look_up(gallery: Gallery, plan: Plan, faces: Sequence[_Tagged]) -> None:
    """Fill in what the gallery makes of each face."""
    for batch in batches(faces, _FACES_AT_ONCE):
        same = entries_holding(gallery, _signatures(batch), [one.digest for one in batch])
        for one, ids, label in zip(batch, same, _names(gallery, batch), strict=True):
            one.entries, one.named = [plan[id_] for id_ in ids], label


def _grouped(faces: Iterable[_Tagged]) -> list[list[_Tagged]]:
    groups: dict[Hashable, list[_Tagged]] = defaultdict(list)
    for one in faces:
        groups[one.label, one.tag.group].append(one)
    return list(groups.values())


def _up_to_date(
    groups: Sequence[list[_Tagged]], history: TagHistory
) -> tuple[list[list[_Tagged]], list[Enrolment]]:
    """Leave out the tags that a later correction of the gallery has outdated."""
    outdated = {
        one: entry
        for group in groups
        for one in group
        for entry in one.entries
        if entry.label != one.tag.name
        and (one.tag.guessed or history.is_unchanged(one.tag, entry.id))
    }
    corrections = {(one.tag.name, entry.label) for one, entry in outdated.items()}
    for old, new in sorted(corrections, key=str):
        logger.warning("faces that are called %s here have since become %s, and stay so", old, new)

    def is_outdated(group: Sequence[_Tagged]) -> bool:
        """Judge a group as a whole, so that its unenrolled faces can't restore a corrected name."""
        if votes := [one in outdated for one in group if one.entries]:
            return 2 * sum(votes) > len(votes)
        tag, usual = group[0].tag, _usual_name(group)
        return (tag.name, usual) in corrections or (tag.guessed and usual not in (None, tag.name))

    kept = (group for group in groups if group[0].tag.group is None or not is_outdated(group))
    current = ([one for one in group if one not in outdated] for group in kept)
    return list(filter(None, current)), [
        Enrolment(one.tag.face.path, entry.label, "unchanged", entry.id)
        for one, entry in outdated.items()
    ]


def _usual_name(group: Sequence[_Tagged]) -> Label | None:
    return Counter(one.named for one in group).most_common(1)[0][0]


def _representatives(group: list[_Tagged]) -> list[_Tagged]:
    """Choose the faces to enrol: those that are in the gallery, and a few of each cluster."""
    if group[0].tag.group is None or len(group) <= MOST:
        return group
    try:
        looks = cluster(_signatures(group))  # such as a person's childhood and their old age
    except ValueError:  # there is no calibration to tell by
        looks = np.zeros(len(group), np.int64)
    chosen = {one for one in group if one.entries}
    for look in np.unique(looks[looks >= 0]) if looks.max() >= 0 else [-1]:
        some = spread([group[row] for row in np.flatnonzero(looks == look)], _CANDIDATES)
        chosen.update(some[row] for row in exemplars([one.face for one in some]))
    return [one for one in group if one in chosen]


def _still_misnamed(gallery: Gallery, group: list[_Tagged], chosen: list[_Tagged]) -> list[_Tagged]:
    """Give the faces of a corrected group that its representatives have not yet put right.

    A lone face with some third name is more likely that person than a part of the correction.
    """
    label, usual, done = group[0].label, _usual_name(group), set(chosen)
    wrong = [
        one
        for one in group
        if one not in done
        and one.named not in (None, label)
        and (label == NOBODY or one.named == usual)
    ]
    names = _names(gallery, wrong)
    return [one for one, name in zip(wrong, names, strict=True) if name not in (None, label)]


def _store(
    gallery: Gallery, changes: Changes, history: TagHistory, groups: Iterable[list[_Tagged]]
) -> Iterator[Enrolment]:
    """Commit a group of each person at a time, so that the next is compared with it."""
    people = defaultdict(list)
    for group in filter(None, groups):
        people[group[0].label].append(group)
    if bystanders := people.get(NOBODY):  # they are not expected to match each other
        people[NOBODY] = [[one for group in bystanders for one in group]]
    calibration = gallery.calibration
    for turn in zip_longest(*people.values(), fillvalue=()):
        for batch in batches((one for group in turn for one in group), _FACES_AT_ONCE):
            claims = {_request(one): Claim.of(one.face, calibration) for one in batch}
            results = changes.commit(claims)
            for one, result in zip(batch, results, strict=True):
                if result.id is not None:
                    history.note(result.id, one.tag)
            yield from results


def _request(one: _Tagged) -> Request:
    path = one.tag.face.path
    source = os.fspath(path.absolute())
    return Request(one.label, path, None, source, one.digest, one.label, vouched=True)


def _names(gallery: Gallery, faces: Sequence[_Tagged]) -> list[Label | None]:
    try:
        return gallery.identify(_signatures(faces), matcher=PATCH_SCORE) if faces else []
    except ValueError:  # there is no calibration, so the gallery names nobody
        return [None] * len(faces)


def _signatures(faces: Iterable[_Tagged]) -> Signatures:
    return Signatures.concat(one.face.signature for one in faces)
