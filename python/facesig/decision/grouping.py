"""Groups faces by person: average linkage on the graph of the pairs that match.

Two groups join if a pair of their faces matches, and if the mean score of all their pairs reaches
the threshold too, so one false link can't join two people. The mean needs no pairs to be kept: it
is a product of the two groups' summed unit patches. The copies of a picture count as one face.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Flags, Floats, Ids, unit_rows
from facesig._blocks import slices
from facesig.decision.copies import SAME_PICTURE
from facesig.decision.naming import runners_up
from facesig.decision.offsets import People, Values, pair_offsets
from facesig.decision.rule import RUNNERS_UP, Rule, Side
from facesig.matcher import PATCH_SCORE
from facesig.signatures import Signatures

# Given entries, probes and `k`, it gives each probe's `k` best patch scores and those faces, or -1.
# It searches the entries and the earlier probes at least, and so meets every pair from one side.
Neighbours = Callable[[Ids, Ids, int], tuple[Floats, Ids]]
# Given some faces, it gives for each the first of them that it is a copy of, which may be itself.
Originals = Callable[[Ids], Ids]

_NEIGHBOURS = 12
_COHORT = 128  # faces, which are enough to tell what kinds of people an archive holds
_ONE_LOOK = 1.5  # one person's two groups: the most distance between them, over that within them
_FACES_A_COLLAGE = 10  # for so many faces of a person, one more collage is plausible
# So many faces of a group search for further links. Fewer than _NEIGHBOURS, or they would find
# only each other.
_SEARCHERS = 4
_FEW = 5  # faces: at this size, a group is scored halfway between a template and a mean
_FEWEST_CHANCES = 1000  # an archive of few people is a family, who are more alike than strangers
_GRAIN = 0.002  # closer margins count as equal, or a video would take a round for each frame
_ROUNDING = 1e-6
_NUMBERS_AT_ONCE = 1 << 18  # stay in the cache
_LINKS_AT_ONCE = 1 << 16
_FACES_AT_ONCE = 4096


class Links(NamedTuple):
    """Pairs of groups, and by how much each pair passes its threshold."""

    first: Ids
    second: Ids
    margins: Values

    def at(self, index: Ids | Flags) -> "Links":
        return Links(self.first[index], self.second[index], self.margins[index])

    def between(self, groups: Ids) -> "Links":
        """Replace each end by its group, and keep the best link between two different groups."""
        ends = groups[self.first], groups[self.second]
        links = Links(np.minimum(*ends), np.maximum(*ends), self.margins).at(ends[0] != ends[1])
        pairs = links.first * len(groups) + links.second
        order = np.lexsort((-links.margins, pairs))
        return links.at(order[np.diff(pairs[order], prepend=-1) > 0])


class _Faces(NamedTuple):
    """What the thresholds need of faces, or of groups."""

    side: Side
    local: Values

    def at(self, index: Any) -> "_Faces":
        return _Faces(self.side.at(index), self.local[index])


def group(
    faces: Signatures,
    rows: Ids,
    photos: People,
    rule: Rule,
    neighbours: Neighbours,
    originals: Originals,
) -> Ids:
    """Give each of some `rows` of `faces` a number that its group shares.

    Args:
        rows: shuffled. Their order breaks ties. From here on, a face is known by its place in them.
        photos: a number for the photo of each of `rows`. No group has one twice.
    """
    everybody = np.arange(len(rows))
    scores, found = neighbours(everybody[:0], everybody, _NEIGHBOURS)
    near = (scores >= SAME_PICTURE) & (found != everybody[:, None])
    original, alike = everybody.copy(), np.union1d(found[near], everybody[near.any(axis=1)])
    original[alike] = originals(alike)
    pictures = np.unique(original)
    rule, side = replace(rule.corroborated(), size=len(pictures)), _side(faces, rows, rule)
    known = _Faces(side, local_offsets(faces, rows, side, pictures, rule))
    links, crowded = _matching(everybody, scores, found, known, rule)
    groups = _Groups(faces, rows, known, original, photos, rule)
    # A face whose neighbours may all match can have more links, as one of a burst of frames has.
    joined = groups.join(links) or len(pictures) < len(rows)
    while joined and len(crowded):
        probes = groups.searchers(np.unique(original[crowded]))
        others = groups.searchers(pictures[~np.isin(groups.of[pictures], groups.of[probes])])
        links, crowded = _matching(probes, *neighbours(others, probes, _NEIGHBOURS), known, rule)
        joined = groups.join(links)
    groups.join_across_collages()
    return _each_photo_once(faces, rows, groups, photos)


def _matching(
    probes: Ids, scores: Floats, found: Ids, faces: _Faces, rule: Rule
) -> tuple[Links, Ids]:
    """Link probes to those of their neighbours that match, and give those that may have more."""
    worth = (scores >= rule.lowest(faces.side.at(probes))[:, None] - _ROUNDING) & (found >= 0)
    first, second = probes[np.nonzero(worth)[0]], found[worth]
    links = Links(first, second, scores[worth] - _needed(rule, faces.at(first), faces.at(second)))
    return links.at((links.margins >= 0) & (first != second)), probes[worth[:, -1]]


def local_offsets(faces: Signatures, rows: Ids, side: Side, shuffled: Ids, rule: Rule) -> Values:
    """Give each face's local offset, against the people in the first `shuffled` faces."""
    local = np.zeros(len(rows))
    if not rule.usual:
        return local
    sample = shuffled[:_COHORT]
    rule, some = replace(rule, size=1), faces[rows[sample]]
    repeated = np.tril(rule.margins(PATCH_SCORE.scores(some, some), some, some) >= 0, -1)
    cohort = sample[~repeated.any(axis=1)]
    people, count = faces[rows[cohort]], min(len(cohort), RUNNERS_UP + 2)
    for at in slices(len(rows) if count > 1 else 0, _FACES_AT_ONCE):
        scores = PATCH_SCORE.scores(faces[rows[at]], people)
        best = np.argpartition(-scores, count - 1, axis=1)[:, :count]
        needed = rule.thresholds(side.at(np.s_[at, None]), side.at(cohort[best]))
        margins = np.take_along_axis(scores, best, axis=1) - needed
        others = runners_up(margins, np.full(best.shape, None), rule)
        local[at] = rule.local_offsets(others, len(cohort) - 1, faces.space.patches)
    return local


def _each_photo_once(faces: Signatures, rows: Ids, groups: "_Groups", photos: People) -> Ids:
    """Where a group has a photo twice, keep the face that fits it best, and leave others alone."""
    keys = groups.of * len(rows) + photos
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    numbers, twice = groups.of.copy(), np.flatnonzero(counts[inverse] > 1)
    if twice.size:
        fits = np.einsum("ij,ij->i", _units(faces, rows[twice]), groups.sums[groups.of[twice]])
        twice = twice[np.lexsort((-fits, keys[twice]))]
        spare = twice[_repeats_before(keys[twice]) > 0]
        numbers[spare] = len(rows) + spare
    return numbers


def among_groups(rule: Rule, count: int) -> Rule:
    """Give the rule for mean scores: a group is one chance of a false match, however large."""
    return replace(rule.corroborated(), size=min(rule.size, max(count, _FEWEST_CHANCES)))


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
    rows, none = np.arange(len(faces)), np.zeros(len(faces))
    side, units = _side(faces, rows, rule), _units(faces, rows)
    seen = side.visible.sum(axis=0) - side.visible
    total = units.sum(axis=0, dtype=np.float64).astype(np.float32)
    products = np.einsum("ij,j->i", units, total) - np.einsum("ij,ij->i", units, units)
    others = Side(_usually(seen), (side.offsets.sum() - side.offsets) / max(len(faces) - 1, 1))
    means = products / np.maximum((seen * side.visible).sum(axis=1), 1)
    return np.asarray(means - _needed(rule, _Faces(side, none), _Faces(others, none)))


class _Groups:
    """The sums over each group, in the row of one of its faces. `of` gives each face's row."""

    def __init__(
        self, faces: Signatures, rows: Ids, known: _Faces, original: Ids, photos: People, rule: Rule
    ) -> None:
        """Begin with a group for each picture, which its `original` face stands for."""
        self.of, self._rule = original, rule
        self.sums = _units(faces, rows)
        self._seen = known.side.visible.astype(np.float64)
        self._offsets, self._local = known.side.offsets.copy(), known.local.copy()
        self._sizes = (original == np.arange(len(rows))).astype(np.int64)
        self._coherence = np.ones(len(rows))
        self._failing = Links(self.of[:0], self.of[:0], np.zeros(0))  # a later join may mend them
        self._barred = [self._failing]  # by a photo that has a face in both groups
        self._photos: dict[int, dict[int, int]] = {}  # by group: its picture in each such photo
        for face in np.flatnonzero(np.bincount(photos)[photos] > 1).tolist():
            picture = int(original[face])
            self._photos.setdefault(picture, {})[int(photos[face])] = picture

    def join(self, links: Links) -> bool:
        """Join linked groups, the surest first, until none match. Say whether any did."""
        count = np.count_nonzero(self._sizes)
        changed = np.bincount(self.of, minlength=len(self.of)) > 1
        links = _stacked([self._failing, links]).between(self.of)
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
                if self._together(keeper, mover):
                    barred[link] = True
                else:
                    self._absorb(keeper, mover)
                    moved[mover] = keeper
            self._barred.append(links.at(barred))
            changed = np.zeros(len(moved), np.bool_)
            changed[moved[moved != np.arange(len(moved))]] = True
            self._measure(np.flatnonzero(changed))
            self.of, links = moved[self.of], links.at(~barred).between(moved)

    def join_across_collages(self) -> None:
        """Join two groups that only a collage or a mirror keeps apart.

        Relatives who share a photo are further from each other than each is from themselves.
        """
        links = _stacked(self._barred).between(self.of)
        for ends in np.stack(links[:2], axis=1)[np.argsort(-links.margins, kind="stable")]:
            keeper, mover = pair = self.of[ends]
            sizes = self._sizes[pair]
            if keeper == mover or sizes.min() < 2:
                continue
            if self._together(keeper, mover) > 1 + sizes.min() // _FACES_A_COLLAGE:
                continue
            within = ((sizes * self._coherence[pair] ** 2 - 1) / (sizes - 1)).min()
            one, other = pair[:1], pair[1:]
            # The first few faces of a group are each other's nearest, so it seems narrow.
            alike = 1 - self._means(one, other) <= (_ONE_LOOK + 1 / sizes.min()) * (1 - within)
            if alike & (self._margins(one, other) >= 0):
                self._absorb(keeper, mover)
                self._measure(one)
                self.of = np.where(self.of == mover, keeper, self.of)

    def searchers(self, faces: Ids) -> Ids:
        """Give the first few of these faces in each group."""
        faces = faces[self.of[faces].argsort(kind="stable")]
        return np.sort(faces[_repeats_before(self.of[faces]) < _SEARCHERS])

    def _moves(self, links: Links) -> Ids:
        """Give the joins of one round: each link, the group that moves and the one that takes it.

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

    def _together(self, first: int, second: int) -> int:
        """Count the different pictures in which two groups are in one photo."""
        if first not in self._photos or second not in self._photos:
            return 0
        ours, theirs = self._photos[first], self._photos[second]
        return len({(ours[photo], theirs[photo]) for photo in ours.keys() & theirs.keys()})

    def _absorb(self, keeper: int, mover: int) -> None:
        if mover in self._photos:
            self._photos.setdefault(keeper, {}).update(self._photos.pop(mover))
        for column in (self.sums, self._seen, self._offsets, self._local, self._sizes):
            column[keeper] += column[mover]
        self._sizes[mover] = 0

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
        needed = _needed(self._rule, self._as_faces(first), self._as_faces(second))
        return np.asarray(scores + _ROUNDING - needed)

    def _means(self, first: Ids, second: Ids) -> Values:
        """Give the mean patch score of two groups' pairs, weighed by their shared patches."""
        products = np.empty(len(first))
        for at in slices(len(first), _NUMBERS_AT_ONCE // self.sums.shape[1] + 1):
            products[at] = np.einsum("ij,ij->i", self.sums[first[at]], self.sums[second[at]])
        shared = np.einsum("ij,ij->i", self._seen[first], self._seen[second])
        return np.asarray(products / np.maximum(shared, 1))

    def _as_faces(self, groups: Ids) -> _Faces:
        sizes = self._sizes[groups]
        side = Side(_usually(self._seen[groups]), self._offsets[groups] / sizes)
        return _Faces(side, self._local[groups] / sizes)


def _stacked(parts: Iterable[Links]) -> Links:
    return Links._make(map(np.hstack, zip(*parts, strict=True)))


def _usually(seen: Values) -> Flags:
    """Flag the patches that most of a group's faces show, so its threshold allows for masks."""
    return np.asarray(2 * seen > seen.max(axis=1, keepdims=True))


def _needed(rule: Rule, ours: _Faces, theirs: _Faces) -> Values:
    """Give each pair's threshold. Neither is the probe, so it must match both ways round."""
    needed = np.empty(len(ours.local))
    for at in slices(len(needed), _LINKS_AT_ONCE):
        one, other = ours.side.at(at), theirs.side.at(at)
        local = pair_offsets(ours.local[at], theirs.local[at])
        needed[at] = np.maximum(
            rule.thresholds(one, other, local), rule.thresholds(other, one, local)
        )
    return needed


def _side(faces: Signatures, rows: Ids, rule: Rule) -> Side:
    parts = [rule.side(faces[rows[at]]).offsets for at in slices(len(rows), _FACES_AT_ONCE)]
    return Side(faces.visible[rows], np.concatenate(parts))


def _units(faces: Signatures, rows: Ids) -> Floats:
    """Give each face's patches in one row: at unit length, and zeros if they are hidden."""
    units = np.empty((len(rows), *faces.features.shape[1:]), np.float32)
    for at in slices(len(rows), _NUMBERS_AT_ONCE // units[0].size + 1):
        some = np.where(faces.visible[rows[at], :, None], faces.features[rows[at]], 0)
        units[at] = unit_rows(some.astype(np.float64))
    return units.reshape(len(rows), -1)


def _repeats_before(ascending: Ids) -> Ids:
    """Count, for each value, the equal ones before it."""
    return np.asarray(np.arange(len(ascending)) - ascending.searchsorted(ascending))
