"""Finds every pair of a gallery's entries that scores at least a floor."""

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
    view.expect_many()
    slots = view.slots()
    ids = view.ids_at(slots)
    order = np.argsort(ids, kind="stable")
    none = np.zeros(0, np.int64)
    parts = [(none, none, none.astype(np.float32))]
    for start in range(0, len(order), _PROBES_AT_ONCE):
        rows = order[start : start + _PROBES_AT_ONCE]
        later = slots[ids > ids[rows[0]]]
        probes, own = view.signatures(slots[rows]), ids[rows]
        for ends, scores, others, _ in batches_at_least(view, probes, floor, matcher, later):
            firsts, own = own[: len(ends) - 1].repeat(np.diff(ends)), own[len(ends) - 1 :]
            kept = firsts < others
            parts.append((firsts[kept], others[kept], scores[kept]))
    first, second, scores = map(np.concatenate, zip(*parts, strict=True))
    best = np.lexsort((second, first, -scores))
    return Pairs(first[best], second[best], scores[best])
