"""Finds every pair of a gallery's entries that scores at least a floor."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from facesig._arrays import Floats, Ids
from facesig.gallery.searching import batches_at_least
from facesig.gallery.store import View
from facesig.matcher import BaseMatcher

_PROBES_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of entries, best first, and among equal scores in the order of their ids.

    Attributes:
        first: the lower id of each pair. That entry was scored as the probe.
        second: the higher id.
        scores: float32.
    """

    first: Ids
    second: Ids
    scores: Floats

    def __len__(self) -> int:
        return len(self.scores)


def pairs(view: View, floor: float, matcher: BaseMatcher) -> Pairs:
    slots = view.slots()
    ids, none = view.ids_at(slots), np.zeros(0, np.int64)
    parts = [(none, none, none.astype(np.float32)), *close_pairs(view, slots, ids, floor, matcher)]
    first, second, scores = map(np.concatenate, zip(*parts, strict=True))
    first, second = ids[first], ids[second]
    best = np.lexsort((second, first, -scores))
    return Pairs(first[best], second[best], scores[best])


def close_pairs(
    view: View, slots: Ids, groups: Ids, floor: float, matcher: BaseMatcher
) -> Iterator[tuple[Ids, Ids, Floats]]:
    """Yield, in batches, the pairs of entries from different groups that score at least `floor`.

    Args:
        slots: ascending. An entry is given as its place among them.
        groups: a number for each slot. The entry of the lower group is the probe, and comes first.
    """
    order = np.argsort(groups, kind="stable")
    for block in _probe_blocks(groups[order]):
        places = order[block]
        probes, later = view.signatures(slots[places]), slots[groups > groups[places[0]]]
        for ends, scores, _, found in batches_at_least(view, probes, floor, matcher, later):
            first, places = places[: len(ends) - 1].repeat(np.diff(ends)), places[len(ends) - 1 :]
            second = slots.searchsorted(found)
            kept = groups[first] < groups[second]
            yield first[kept], second[kept], scores[kept]


def _probe_blocks(groups: Ids) -> Iterator[slice]:
    """Split sorted groups so that a large one starts a block, and is never searched for itself."""
    start = 0
    while start < len(groups):
        end = min(start + _PROBES_AT_ONCE, len(groups))
        if end < len(groups) and groups[end] != groups[start]:
            end = int(groups.searchsorted(groups[end]))
        yield slice(start, end)
        start = end
