"""Finds one face under two names: takes the close pairs, and hands them to the rule."""

from dataclasses import dataclass

import numpy as np

from facesig._arrays import Floats, Ids
from facesig._blocks import slices
from facesig.decision.offsets import Values
from facesig.decision.rule import Rule, Side, people_of
from facesig.gallery import pairing
from facesig.gallery.deciding import local_offsets, rule_for
from facesig.gallery.gallery import Gallery
from facesig.gallery.records import Label
from facesig.gallery.store import View
from facesig.matcher import Matcher

_AT_ONCE = 4096


@dataclass(frozen=True)
class Holder:
    """One of the two people who have the face, and the entry of theirs that shows it best.

    Attributes:
        matched: the ids of all their entries that match one of the other person's.
        photos: how many entries they have.
    """

    label: Label | None
    id: int
    source: str | None
    matched: tuple[int, ...]
    photos: int


@dataclass(frozen=True)
class Duplicate:
    """Two people with one face, by the pair of their entries that passes by the widest margin."""

    first: Holder
    second: Holder
    score: float
    threshold: float


def duplicates(gallery: Gallery, threshold: float | None = None) -> list[Duplicate]:
    """List each two people whose entries `identify` would take for each other, the surest first.

    An entry without a label counts as a person of its own. Without a `threshold` or a calibration,
    this raises ValueError.
    """
    with gallery._store.scan() as view:
        if view.size < 2:
            return []
        slots = view.slots()  # from here on, an entry is its place among these
        ids, labels = view.ids_at(slots), view.labels(slots)
        people, by_id = np.empty(len(slots), np.int64), np.argsort(ids)
        people[by_id] = people_of(labels[by_id])
        photos = np.bincount(people).tolist()

        pairs, scores, needed = _matches(view, slots, people, threshold)
        groups: dict[tuple[int, int], list[int]] = {}
        for row in np.lexsort((*ids[pairs].T[::-1], -scores, needed - scores)).tolist():
            groups.setdefault(tuple(people[pairs[row]]), []).append(row)
        shown = np.unique(pairs[[rows[0] for rows in groups.values()]])
        sources: dict[int, str | None] = {}
        for block in slices(len(shown), _AT_ONCE):
            places = shown[block]
            sources.update(zip(places.tolist(), view.origins(slots[places])[0], strict=True))

    def holder(places: Ids) -> Holder:
        best, matched = int(places[0]), tuple(np.unique(ids[places]).tolist())
        return Holder(labels[best], int(ids[best]), sources[best], matched, photos[people[best]])

    def duplicate(rows: list[int]) -> Duplicate:
        first, second = map(holder, pairs[rows].T)
        return Duplicate(first, second, float(scores[rows[0]]), float(needed[rows[0]]))

    return [duplicate(rows) for rows in groups.values()]


def _matches(
    view: View, slots: Ids, people: Ids, threshold: float | None
) -> tuple[Ids, Floats, Values]:
    """Give the `(n, 2)` places of the matches, their scores and their thresholds."""
    matcher = Matcher()
    rule = rule_for(view, view.signatures(slots[:1]), threshold, matcher, None)
    side, lowest = _sides(view, slots, rule)
    local = np.full(len(slots), np.nan if rule.calibration else 0)  # each takes a search
    parts = [(np.zeros((0, 2), np.int64), np.zeros(0, np.float32), np.zeros(0))]
    floor = float(lowest.min()) - 1e-5
    for first, second, scores in pairing.close_pairs(view, slots, people, floor, matcher):
        pairs = np.stack([first, second], axis=1)
        likely = scores >= lowest[pairs].max(axis=1) - 1e-6
        pairs, scores = pairs[likely], scores[likely]
        likely = scores >= _needed(rule, side, pairs, np.zeros(len(slots)))
        pairs, scores = pairs[likely], scores[likely]
        new = np.unique(pairs[np.isnan(local[pairs])])
        for block in slices(len(new), _AT_ONCE):
            faces = view.signatures(slots[new[block]])
            local[new[block]] = local_offsets(view, faces, rule, matcher)
        needed = _needed(rule, side, pairs, local)
        rows = np.flatnonzero(scores >= needed)
        rows = rows[np.argsort(needed[rows] - scores[rows], kind="stable")]
        rows = rows[_first_matches(pairs[rows], people)]
        parts.append((pairs[rows], scores[rows], needed[rows]))
    pairs, scores, needed = map(np.concatenate, zip(*parts, strict=True))
    return pairs, scores, needed


def _needed(rule: Rule, side: Side, pairs: Ids, local: Values) -> Values:
    """Each entry is the probe in turn, so that the order of enrolling makes no difference."""
    needed = np.empty(len(pairs))
    for block in slices(len(pairs), _AT_ONCE):
        ours, theirs = pairs[block], pairs[block, ::-1]
        needed[block] = rule.thresholds(side.at(ours), side.at(theirs), local[ours]).max(axis=1)
    return needed


def _first_matches(pairs: Ids, people: Ids) -> Ids:
    """Give the rows in which an entry first meets another person. The rest add nothing."""
    meetings = pairs * len(people) + people[pairs[:, ::-1]]
    return np.unique(np.unique(meetings, return_index=True)[1] // 2)


def _sides(view: View, slots: Ids, rule: Rule) -> tuple[Side, Values]:
    """Give what the rule needs of every entry, and the score under which nothing matches it."""
    parts = []
    for block in slices(len(slots), _AT_ONCE):
        side = rule.side(view.signatures(slots[block]))
        parts.append((*side, rule.lowest(side)))
    visible, offsets, lowest = map(np.concatenate, zip(*parts, strict=True))
    return Side(visible, offsets), lowest
