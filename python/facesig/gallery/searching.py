"""Searches one view of a gallery: in the core for a Matcher, block by block for any other."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from facesig._arrays import Floats, Ids
from facesig.gallery.records import Objects
from facesig.gallery.store import Found as Found
from facesig.gallery.store import View
from facesig.matcher import BaseMatcher, Kind
from facesig.signatures import Signatures

# These bound a search's memory, however many probes it has.
_PROBES_AT_ONCE = 8192
_RANGES_AT_ONCE = 256
_HITS_AT_ONCE = 1 << 21
_NUMBERS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class Hits:
    """Entries, best first.

    From `search`, each array is `(q, k)`, padded with -inf, -1 and None. From `range_search`, each
    is 1-D, for one probe.
    """

    scores: Floats
    ids: Ids
    labels: Objects


def top(view: View, probes: Signatures, k: int, matcher: BaseMatcher, only: Ids | None) -> Hits:
    """Give each probe's best `k` among all entries, or among `only` some slots."""
    step = min(_PROBES_AT_ONCE, _HITS_AT_ONCE // k + 1)
    if len(probes) <= step:
        scores, ids, slots = best(view, probes, k, matcher, only)
        return Hits(scores, ids, view.labels(slots))
    shape = (len(probes), k)
    hits = Hits(np.empty(shape, np.float32), np.empty(shape, np.int64), np.empty(shape, object))
    for start in range(0, len(probes), step):
        rows = slice(start, start + step)
        hits.scores[rows], hits.ids[rows], slots = best(view, probes[rows], k, matcher, only)
        hits.labels[rows] = view.labels(slots)
    return hits


def people(view: View, probes: Signatures, k: int, matcher: BaseMatcher, only: Ids | None) -> Hits:
    """Give each probe's best `k` labels, searching deeper for those that have not met so many."""
    shape = (len(probes), k)
    hits = Hits(np.full(shape, -np.inf, np.float32), np.full(shape, -1), np.empty(shape, object))
    waiting, depth = list(range(len(probes))), 8 * k
    while waiting:
        depth, step, short = min(depth, view.size + 1), _HITS_AT_ONCE // depth + 1, []
        for start in range(0, len(waiting), step):
            rows = waiting[start : start + step]
            found = top(view, probes[rows], depth, matcher, only)
            for row, scores, ids, labels in zip(
                rows, found.scores, found.ids, found.labels, strict=True
            ):
                firsts: dict[object, int] = {}
                for place, label in enumerate(labels[ids >= 0]):
                    firsts.setdefault((place,) if label is None else label, place)
                places = list(firsts.values())[:k]
                at = row, slice(len(places))
                hits.scores[at], hits.ids[at] = scores[places], ids[places]
                hits.labels[at] = labels[places]
                if len(places) < k and ids[-1] >= 0:
                    short.append(row)
        waiting, depth = short, 8 * depth
    return hits


def ranges(
    view: View, probes: Signatures, floor: float, matcher: BaseMatcher, only: Ids | None
) -> list[Hits]:
    """Give what `at_least` finds, with its labels, which are read for many probes at once."""
    found, hits = at_least(view, probes, floor, matcher, only), list[Hits]()
    while some := list(islice(found, _RANGES_AT_ONCE)):
        scores, ids, slots = zip(*some, strict=True)
        labels = np.split(view.labels(np.concatenate(slots)), np.cumsum(list(map(len, slots))))
        hits += map(Hits, scores, ids, labels)
    return hits


def best(view: View, probes: Signatures, k: int, matcher: BaseMatcher, only: Ids | None) -> Found:
    if matcher.native and view.space is not None:
        return view.top(matcher.native.arguments(probes, view.space), k, only)
    shape = (len(probes), k)
    found = np.full(shape, -np.inf, np.float32), np.full(shape, -1), np.full(shape, -1)
    for block in _blocks(view, probes, matcher, only):
        scores, ids, slots = (np.hstack((found[i], block[i])) for i in range(3))
        order = np.lexsort((ids, -scores))[:, :k]  # padding has id -1, so it outranks -inf
        rows = np.arange(len(probes))[:, None]
        found = scores[rows, order], ids[rows, order], slots[rows, order]
    return found


def at_least(
    view: View, probes: Signatures, floor: float, matcher: BaseMatcher, only: Ids | None
) -> Iterator[Found]:
    """Yield, for each probe, all entries that score at least `floor`, best first."""
    largest = float(np.finfo(np.float32).max)
    floor = max(floor, -largest) if floor <= largest else np.inf
    for first in range(0, len(probes), _RANGES_AT_ONCE):
        some = probes[first : first + _RANGES_AT_ONCE]
        if matcher.native and view.space is not None:
            query = matcher.native.arguments(some, view.space)
            ends, scores, ids, slots = view.at_least(query, floor, only)
        else:
            none = np.zeros(0, np.int64)
            parts = [(none, none.astype(np.float32), none, none)]
            for scores, ids, slots in _blocks(view, some, matcher, only):
                kept = np.nonzero(scores >= np.float32(floor))
                parts.append((kept[0], scores[kept], ids[kept], slots[kept]))
            owners, scores, ids, slots = map(np.concatenate, zip(*parts, strict=True))
            order = np.lexsort((ids, -scores, owners))
            ends = np.searchsorted(owners[order], np.arange(len(some) + 1))
            scores, ids, slots = scores[order], ids[order], slots[order]
        for start, end in pairwise(ends):
            yield scores[start:end], ids[start:end], slots[start:end]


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
