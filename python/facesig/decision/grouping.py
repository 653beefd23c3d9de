"""Groups faces by person: average linkage on the graph of the pairs that match.

Two groups join if a pair of their faces matches, and if the mean score of all their pairs reaches
the threshold too, so one false link can't join two people. The mean needs no pairs to be kept: it
is a product of the two groups' summed unit patches.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Flags, Floats, Ids, unit_rows
from facesig.decision.offsets import People, Values
from facesig.decision.rule import Rule, Side
from facesig.signatures import Signatures

# Given entries, probes and `k`, it gives each probe's `k` best patch scores and those faces, or -1.
# It searches the entries and the earlier probes at least, and so meets every pair from one side.
Neighbours = Callable[[Ids, Ids, int], tuple[Floats, Ids]]

_NEIGHBOURS = 12
_DELEGATES = 4  # the faces that look for a group's further links: under _NEIGHBOURS, so some do
_FEW = 5  # faces: a group of this size gets half of the credit that one face gets
_FEWEST_CHANCES = 1000  # an archive of few people is a family, who are more alike than strangers
_GRAIN = 0.002  # closer margins count as equal, or a slow drift would take a round for each frame
_ROUNDING = 1e-6
_NUMBERS_AT_ONCE = 1 << 18  # stay in the cache
_LINKS_AT_ONCE = 1 << 16


class Links(NamedTuple):
    """Pairs of groups, and by how much each pair passes its threshold."""

    first: Ids
    second: Ids
    margins: Values

    def at(self, index: Ids | Flags) -> "Links":
        return Links(self.first[index], self.second[index], self.margins[index])

    def between(self, groups: Ids) -> "Links":
        """Lead each end to its group, and keep the best link between two different groups."""
        ends = groups[self.first], groups[self.second]
        links = Links(np.minimum(*ends), np.maximum(*ends), self.margins).at(ends[0] != ends[1])
        pairs = links.first * len(groups) + links.second
        order = np.lexsort((-links.margins, pairs))
        return links.at(order[np.diff(pairs[order], prepend=-1) > 0])


def group(faces: Signatures, rows: Ids, photos: People, rule: Rule, neighbours: Neighbours) -> Ids:
    """Give each of some `rows` of `faces` a number that its group shares.

    Args:
        rows: their order breaks ties. From here on, a face is known by its place in them.
        photos: a number for the photo of each of `rows`. No group has one twice.
    """
    side = _side(faces, rows, rule)
    everybody = np.arange(len(rows))
    links, crowded = matching_pairs(everybody[:0], everybody, side, rule, neighbours)
    groups = _Groups(faces, rows, side, photos, rule)
    # A face whose neighbours may all match can have more links, as one of a burst of frames has.
    while groups.join(links) and len(crowded):
        probes = groups.delegates(crowded)
        others = groups.delegates(everybody[~np.isin(groups.of, groups.of[probes])])
        links, crowded = matching_pairs(others, probes, side, rule, neighbours)
    return groups.of


def matching_pairs(
    entries: Ids, probes: Ids, side: Side, rule: Rule, neighbours: Neighbours
) -> tuple[Links, Ids]:
    """Link probes to those of their neighbours that match, and give those that may have more."""
    scores, found = neighbours(entries, probes, _NEIGHBOURS)
    worth = (scores >= rule.lowest(side.at(probes))[:, None] - _ROUNDING) & (found >= 0)
    first, second = probes[np.nonzero(worth)[0]], found[worth]
    links = Links(first, second, scores[worth] - _needed(rule, side.at(first), side.at(second)))
    return links.at((links.margins >= 0) & (first != second)), probes[worth[:, -1]]


def among_groups(rule: Rule, count: int) -> Rule:
    """Give the rule for mean scores: a group is one chance of a false match, however large."""
    return replace(rule, size=min(rule.size, max(count, _FEWEST_CHANCES)))


def photo_keys(photos: Any, count: int) -> list[Any]:
    """Read a caller's `photos=`: a key for each face, or None if its photo is not known."""
    if photos is None:
        return [None] * count
    if isinstance(photos, str | bytes) or not hasattr(photos, "__iter__"):
        raise TypeError(f"photos must hold a key for each face, not be one {type(photos).__name__}")
    keys = photos.tolist() if hasattr(photos, "tolist") else list(photos)
    if len(keys) != count:
        raise ValueError(f"photos has {len(keys)} keys, but there are {count} signatures")
    return keys


def by_size(groups: Ids) -> Ids:
    """Number groups from the largest, and give -1 to a face that is alone."""
    _, inverse, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    numbers = np.argsort(-sizes, kind="stable").argsort()
    return np.where(sizes > 1, numbers, -1).astype(np.int64)[inverse]


def support(faces: Signatures, rule: Rule) -> Values:
    """Give each of a group's faces its mean score with the others, less its threshold."""
    rows = np.arange(len(faces))
    side, units = _side(faces, rows, rule), _units(faces, rows)
    seen = side.visible.sum(axis=0) - side.visible
    total = units.sum(axis=0, dtype=np.float64).astype(np.float32)
    products = np.einsum("ij,j->i", units, total) - np.einsum("ij,ij->i", units, units)
    others = Side(_usually(seen), (side.offsets.sum() - side.offsets) / max(len(faces) - 1, 1))
    means = products / np.maximum((seen * side.visible).sum(axis=1), 1)
    return np.asarray(means - _needed(rule, side, others))


class _Groups:
    """The sums over each group, in the row of one of its faces. `of` gives each face's row."""

    def __init__(
        self, faces: Signatures, rows: Ids, side: Side, photos: People, rule: Rule
    ) -> None:
        self.of, self._rule = np.arange(len(rows)), rule
        self._sums = _units(faces, rows)
        self._seen, self._offsets = side.visible.astype(np.float64), side.offsets.copy()
        self._sizes, self._coherence = np.ones(len(rows), np.int64), np.ones(len(rows))
        self._failing = Links(self.of[:0], self.of[:0], np.zeros(0))  # a later join may mend them
        shared = np.flatnonzero(np.bincount(photos)[photos] > 1)
        self._photos = {face: {int(photos[face])} for face in shared.tolist()}

    def join(self, links: Links) -> bool:
        """Join linked groups, the surest first, until none match. Say whether any did."""
        count = np.count_nonzero(self._sizes)
        changed = self._sizes > 1
        links = Links._make(map(np.hstack, zip(self._failing, links, strict=True))).between(self.of)
        while True:
            stale = changed[links.first] | changed[links.second]
            links.margins[stale] = self._margins(links.first[stale], links.second[stale])
            if not (links.margins >= 0).any():
                left = int(np.count_nonzero(self._sizes))
                if (rule := among_groups(self._rule, left)).size == self._rule.size:
                    self._failing = links
                    return bool(left < count)
                self._rule, changed = rule, self._sizes > 1
                continue
            moved, barred = np.arange(len(self.of)), np.zeros(len(links.first), np.bool_)
            for link, mover, keeper in self._moves(links).tolist():
                if self._absorb(keeper, mover):
                    moved[mover] = keeper
                else:
                    barred[link] = True
            changed = np.zeros(len(moved), np.bool_)
            changed[moved[moved != np.arange(len(moved))]] = True
            self._measure(np.flatnonzero(changed))
            self.of, links = moved[self.of], links.at(~barred).between(moved)

    def delegates(self, faces: Ids) -> Ids:
        """Give the first few of these faces in each group."""
        faces = faces[self.of[faces].argsort(kind="stable")]
        return np.sort(faces[_turns(self.of[faces]) < _DELEGATES])

    def _moves(self, links: Links) -> Ids:
        """Give the links of one round, each with the group that moves and the one that keeps it.

        Two groups that are each other's best join, as they would if one pair joined at a time. The
        larger also takes others whose best it is, until it has doubled, so that rounds are few.
        """
        passing = np.flatnonzero(links.margins >= 0)
        passing = passing[np.argsort(-np.floor(links.margins[passing] / _GRAIN), kind="stable")]
        ends = np.stack([links.first[passing], links.second[passing]], axis=1).ravel()
        at = np.sort(np.unique(ends, return_index=True)[1])  # each group's best, the surest first
        movers, keepers = ends[at], ends[at ^ 1]
        best, sizes = np.arange(len(self.of)), self._sizes
        best[movers] = keepers
        rival = best[keepers]
        larger = sizes[keepers] + (keepers < rival) > sizes[rival]
        going = np.flatnonzero((best[rival] == keepers) & larger)
        going = going[keepers[going].argsort(kind="stable")]
        at, movers, keepers = at[going], movers[going], keepers[going]
        taken = sizes[movers].cumsum()
        taken -= (taken - sizes[movers])[keepers.searchsorted(keepers)]
        moves = np.stack([passing[at // 2], movers, keepers], axis=1)
        return np.asarray(moves[taken <= sizes[keepers]])

    def _absorb(self, keeper: int, mover: int) -> bool:
        """Join two groups, unless one photo has a face in each."""
        if mover in self._photos:
            if not self._photos.setdefault(keeper, set()).isdisjoint(self._photos[mover]):
                return False
            self._photos[keeper] |= self._photos.pop(mover)
        for column in (self._sums, self._seen, self._offsets, self._sizes):
            column[keeper] += column[mover]
        self._sizes[mover] = 0
        return True

    def _measure(self, groups: Ids) -> None:
        """A group's coherence is the length of its mean patch: 1 for a face, or for its copies."""
        self._coherence[groups] = np.sqrt(self._means(groups, groups).clip(_ROUNDING))

    def _margins(self, first: Ids, second: Ids) -> Values:
        # A few faces are scored against the other group's template, which is their mean score over
        # its coherence. Two large groups lose that credit, lest relatives become one.
        ours, theirs = self._coherence[first], self._coherence[second]
        smaller = np.minimum(self._sizes[first], self._sizes[second])
        credit = np.maximum(ours, theirs) ** (smaller / (smaller + _FEW)) / np.minimum(ours, theirs)
        scores = self._means(first, second) * credit
        needed = _needed(self._rule, self._side(first), self._side(second))
        return np.asarray(scores + _ROUNDING - needed)

    def _means(self, first: Ids, second: Ids) -> Values:
        """Give the mean patch score of two groups' pairs, weighed by their shared patches."""
        products = np.empty(len(first))
        for at in _runs(len(first), _NUMBERS_AT_ONCE // self._sums.shape[1] + 1):
            products[at] = np.einsum("ij,ij->i", self._sums[first[at]], self._sums[second[at]])
        shared = np.einsum("ij,ij->i", self._seen[first], self._seen[second])
        return np.asarray(products / np.maximum(shared, 1))

    def _side(self, groups: Ids) -> Side:
        return Side(_usually(self._seen[groups]), self._offsets[groups] / self._sizes[groups])


def _usually(seen: Values) -> Flags:
    """Flag the patches that most of a group's faces show, so its threshold allows for masks."""
    return np.asarray(2 * seen > seen.max(axis=1, keepdims=True))


def _needed(rule: Rule, ours: Side, theirs: Side) -> Values:
    """Give each pair's threshold. Neither is the probe, so it must match both ways round."""
    needed = np.empty(len(ours.offsets))
    for at in _runs(len(needed), _LINKS_AT_ONCE):
        one, other = ours.at(at), theirs.at(at)
        needed[at] = np.maximum(rule.thresholds(one, other), rule.thresholds(other, one))
    return needed


def _side(faces: Signatures, rows: Ids, rule: Rule) -> Side:
    parts = [rule.side(faces[rows[at]]).offsets for at in _runs(len(rows), _LINKS_AT_ONCE // 16)]
    return Side(faces.visible[rows], np.concatenate(parts))


def _units(faces: Signatures, rows: Ids) -> Floats:
    """Give each face's patches in one row: at unit length, and zeros if they are hidden."""
    units = np.empty((len(rows), *faces.features.shape[1:]), np.float32)
    for at in _runs(len(rows), _NUMBERS_AT_ONCE // units[0].size + 1):
        some = np.where(faces.visible[rows[at], :, None], faces.features[rows[at]], 0)
        units[at] = unit_rows(some.astype(np.float64))
    return units.reshape(len(rows), -1)


def _turns(ascending: Ids) -> Ids:
    """Count, for each value, the equal ones before it."""
    return np.asarray(np.arange(len(ascending)) - ascending.searchsorted(ascending))


def _runs(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, count, step))
