"""Searches one view of a gallery: in the core for a Matcher, block by block for any other."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from facesig._arrays import Floats, Ids
from facesig._blocks import slices
from facesig.gallery.merging import TopK, merge_ranges
from facesig.gallery.records import Objects
from facesig.gallery.store import Found as Found
from facesig.gallery.store import Ranges, View
from facesig.matcher import BaseMatcher, Kind
from facesig.signatures import Signatures

# These bound a search's memory, however many probes it has.
_PROBES_AT_ONCE = 8192
_RANGES_AT_ONCE = 512
_HITS_AT_ONCE = 1 << 21
_NUMBERS_AT_ONCE = 1 << 23
_FIRST_DEPTH = 256  # more than the photos of most people

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(eq=False)  # a frozen one takes a tenth of a small search to make
class Hits:
    """Entries, best first.

    From `search`, each array is `(q, k)`, padded with -inf, -1 and None. From `range_search`, each
    is 1-D, for one probe.
    """

    scores: Floats
    ids: Ids
    labels: Objects


def top(
    view: View,
    probes: Signatures,
    k: int,
    matcher: BaseMatcher,
    only: Ids | None,
    by_person: bool = False,
) -> Hits:
    """Give what `best` finds, with its labels, for any number of probes."""
    count, step = len(probes.features), min(_PROBES_AT_ONCE, _HITS_AT_ONCE // k + 1)
    if count <= step:
        scores, ids, slots = best(view, probes, k, matcher, only, None, by_person)
        return Hits(scores, ids, view.labels(slots))
    shape = (count, k)
    hits = Hits(np.empty(shape, np.float32), np.empty(shape, np.int64), np.empty(shape, object))
    for rows in slices(count, step):
        some = top(view, probes[rows], k, matcher, only, by_person)
        hits.scores[rows], hits.ids[rows], hits.labels[rows] = some.scores, some.ids, some.labels
    return hits


def ranges(
    view: View, probes: Signatures, floor: float, matcher: BaseMatcher, only: Ids | None
) -> list[Hits]:
    """Give what `_at_least` finds, with its labels, which are read for many probes at once."""
    hits = []
    for ends, scores, ids, slots in batches_at_least(view, probes, floor, matcher, only):
        labels = view.labels(slots)
        hits += [Hits(scores[a:b], ids[a:b], labels[a:b]) for a, b in pairwise(ends.tolist())]
    return hits


def best(
    view: View,
    probes: Signatures,
    k: int,
    matcher: BaseMatcher,
    only: Ids | None,
    floors: Floats | None = None,
    by_person: bool = False,
) -> Found:
    """Give each probe's best `k` entries, among all or among `only` some slots.

    Args:
        floors: for each probe, a score below which hits may be left out, which saves time.
        by_person: give only each label's best entry. An entry without a label is a person.
    """
    if (native := matcher.native) and view.space is not None:
        return view.top(native.arguments(probes, view.space), k, only, floors, by_person)
    merged = TopK(len(probes), k, by_person=by_person)
    for block in _blocks(view, probes, matcher, only):
        merged.add(block, view.labels(block[2][0]) if by_person else None)
    return merged.found


def reaching(
    view: View, probes: Signatures, floors: Floats, matcher: BaseMatcher, only: Ids | None
) -> Iterator[tuple[int, Found]]:
    """Yield each probe's row, in any order, with all entries that reach its floor, best first.

    A floor may let the whole gallery through. Where that would be too many hits at once, it looks
    at a bounded depth first, so that only the probes with many hits are searched a few at a time.
    """
    size = view.size if only is None else len(only)
    waiting, depth = np.arange(len(probes)), _FIRST_DEPTH
    while depth < size and min(len(waiting), _RANGES_AT_ONCE) * size > _HITS_AT_ONCE:
        full = []
        for rows in _shares(waiting, depth):
            found = best(view, probes[rows], depth, matcher, only, floors[rows])
            counts = ((found[0] >= floors[rows, None]) & (found[2] >= 0)).sum(axis=1)
            full.append(rows[counts == depth])
            for row, count, scores, ids, slots in zip(rows, counts, *found, strict=True):
                if count < depth:
                    yield row, (scores[:count], ids[:count], slots[:count])
        waiting, depth = np.concatenate(full), 16 * depth
    for rows in _shares(waiting, size):
        ranged = _at_least(view, probes[rows], float(floors[rows].min()), matcher, only)
        for row, (scores, ids, slots) in zip(rows, ranged, strict=True):
            count = np.count_nonzero(scores >= floors[row])
            yield row, (scores[:count], ids[:count], slots[:count])


def _shares(rows: Ids, hits: int) -> Iterator[Ids]:
    """Split probes that may each have so many hits."""
    return (rows[block] for block in slices(len(rows), _HITS_AT_ONCE // max(hits, 1) + 1))


def _at_least(
    view: View, probes: Signatures, floor: float, matcher: BaseMatcher, only: Ids | None
) -> Iterator[Found]:
    """Yield, for each probe, all entries that score at least `floor`, best first."""
    for ends, scores, ids, slots in batches_at_least(view, probes, floor, matcher, only):
        for start, end in pairwise(ends.tolist()):
            yield scores[start:end], ids[start:end], slots[start:end]


def batches_at_least(
    view: View, probes: Signatures, floor: float, matcher: BaseMatcher, only: Ids | None
) -> Iterator[Ranges]:
    """Yield the same for one batch of probes after another."""
    floor = max(floor, -_LARGEST) if floor <= _LARGEST else np.inf
    for some in batches(probes, _RANGES_AT_ONCE):
        if matcher.native and view.space is not None:
            yield view.at_least(matcher.native.arguments(some, view.space), floor, only)
        else:
            blocks = _blocks(view, some, matcher, only)
            yield merge_ranges((_above(block, floor) for block in blocks), len(some))


def _above(block: Found, floor: float) -> Ranges:
    scores, ids, slots = block
    kept = scores >= np.float32(floor)
    return np.r_[0, kept.sum(axis=1).cumsum()], scores[kept], ids[kept], slots[kept]


def batches(probes: Signatures, step: int) -> Iterable[Signatures]:
    if 0 < (count := len(probes)) <= step:
        return (probes,)
    return (probes[block] for block in slices(count, step))


def _blocks(
    view: View, probes: Signatures, matcher: BaseMatcher, only: Ids | None
) -> Iterator[Found]:
    matcher.check_people(view)
    if view.space is None or not len(probes):
        return
    view.space.check(probes.space, "probes", "the gallery's signatures", attributes=False)
    length = view.space.patches * view.space.numbers
    step = max(1, min(_HITS_AT_ONCE // 2 // len(probes), _NUMBERS_AT_ONCE // length))
    for slots in view.blocks(step, only):
        labels = view.labels(slots) if matcher.kind is Kind.PEOPLE else None  # they cost a read
        given = matcher.entry_scores(probes, view.signatures(slots), labels)
        scores, shape = np.asarray(given, np.float32), given.shape
        if np.isnan(scores).any():
            raise ValueError("the matcher gave NaN; -inf is the score of a pair that can't match")
        yield scores, np.broadcast_to(view.ids_at(slots), shape), np.broadcast_to(slots, shape)
