"""Searches one view of a gallery: in the core for a Matcher, block by block for any other."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from facesig._arrays import Floats, Ids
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


def top(view: View, probes: Signatures, k: int, matcher: BaseMatcher, only: Ids | None) -> Hits:
    """Give each probe's best `k` among all entries, or among `only` some slots."""
    count = len(probes.features)
    if count > _PROBES_AT_ONCE or (count - 1) * k > _HITS_AT_ONCE:
        return _in_parts(top, view, probes, k, matcher, only)
    scores, ids, slots = best(view, probes, k, matcher, only)
    return Hits(scores, ids, view.labels(slots))


def people(view: View, probes: Signatures, k: int, matcher: BaseMatcher, only: Ids | None) -> Hits:
    """Give each probe's best `k` people, each by their best entry."""
    count, native = len(probes.features), matcher.native
    if count > _PROBES_AT_ONCE or (count - 1) * k > _HITS_AT_ONCE:
        return _in_parts(people, view, probes, k, matcher, only)
    if (
        native
        and view.space
        and (found := view.top_people(native.arguments(probes, view.space), k, only))
    ):
        return Hits(found[0], found[1], view.labels(found[2]))
    return _people_by_label(view, probes, k, matcher, only)


def _in_parts(
    search: Callable[..., Hits], view: View, probes: Signatures, k: int, *rest: Any
) -> Hits:
    shape, step = (len(probes), k), min(_PROBES_AT_ONCE, _HITS_AT_ONCE // k + 1)
    hits = Hits(np.empty(shape, np.float32), np.empty(shape, np.int64), np.empty(shape, object))
    for start in range(0, len(probes), step):
        rows = slice(start, start + step)
        some = search(view, probes[rows], k, *rest)
        hits.scores[rows], hits.ids[rows], hits.labels[rows] = some.scores, some.ids, some.labels
    return hits


def _people_by_label(
    view: View, probes: Signatures, k: int, matcher: BaseMatcher, only: Ids | None
) -> Hits:
    """Search deeper and deeper for the probes that have not yet met `k` labels."""
    shape = (len(probes), k)
    hits = Hits(np.full(shape, -np.inf, np.float32), np.full(shape, -1), np.empty(shape, object))
    waiting, depth = np.arange(len(probes)), 8 * k
    while len(waiting):
        depth, short = min(depth, view.size + 1), []
        for rows in _shares(waiting, depth):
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
        waiting, depth = np.array(short, np.int64), 8 * depth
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
) -> Found:
    """Give each probe's best `k`. Those under its floor may be left out, which saves time."""
    if (native := matcher.native) and view.space is not None:
        return view.top(native.arguments(probes, view.space), k, only, floors)
    shape = (len(probes), k)
    found = np.full(shape, -np.inf, np.float32), np.full(shape, -1), np.full(shape, -1)
    for block in _blocks(view, probes, matcher, only):
        scores, ids, slots = (np.hstack((found[i], block[i])) for i in range(3))
        order = np.lexsort((ids, -scores))[:, :k]  # padding has id -1, so it outranks -inf
        rows = np.arange(len(probes))[:, None]
        found = scores[rows, order], ids[rows, order], slots[rows, order]
    return found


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
    step = _HITS_AT_ONCE // max(hits, 1) + 1
    return (rows[start : start + step] for start in range(0, len(rows), step))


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
            continue
        none = np.zeros(0, np.int64)
        parts = [(none, none.astype(np.float32), none, none)]
        for scores, ids, slots in _blocks(view, some, matcher, only):
            kept = np.nonzero(scores >= np.float32(floor))
            parts.append((kept[0], scores[kept], ids[kept], slots[kept]))
        owners, scores, ids, slots = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((ids, -scores, owners))
        ends = np.searchsorted(owners[order], np.arange(len(some) + 1))
        yield ends, scores[order], ids[order], slots[order]


def batches(probes: Signatures, step: int) -> Iterable[Signatures]:
    if 0 < (count := len(probes)) <= step:
        return (probes,)
    return (probes[start : start + step] for start in range(0, count, step))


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
