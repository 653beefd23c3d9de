"""Searches some rows in the core, and answers by FAISS's conventions."""

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Flags, Floats, Ids
from facesig.gallery.segments import Rows

_LARGEST = np.finfo(np.float32).max


class Scan:
    __slots__ = ("_l2", "_slots", "_table")

    def __init__(self, rows: Rows, live: Flags | None = None) -> None:
        self._table, self._slots = rows.table(None, live), rows.slots
        self._l2 = rows.layout.metric == _core.Metric.l2

    def nearest(self, x: Floats, k: int, screen: bool = True) -> tuple[Floats, Ids]:
        """Give `(q, k)` distances and slots, padded as FAISS pads them."""
        scores, _, slots, _ = self._table.top((x, None, None), k, 0, None, screen)
        return self._distances(np.maximum(scores, -_LARGEST, out=scores)), slots

    def within(self, x: Floats, radius: float) -> tuple[NDArray[np.uint64], Floats, Ids]:
        """Give the limits, distances and slots strictly inside `radius`, in order of slot."""
        with np.errstate(over="ignore"):
            floor = self._distances(np.array(radius, np.float32))
        limits, scores, _, slots, _ = self._table.at_least(
            (x, None, None), np.inf if np.isnan(floor) else float(floor)
        )
        owners = np.repeat(np.arange(len(x)), np.diff(limits))
        kept = np.flatnonzero(scores > floor)
        kept = kept[np.argsort(owners[kept] * self._slots + slots[kept])]
        limits = owners[kept].searchsorted(np.arange(len(x) + 1))
        return limits.astype(np.uint64), self._distances(scores[kept]), slots[kept]

    def _distances(self, scores: Floats) -> Floats:
        """Turn the core's scores into FAISS's distances, or back."""
        return -scores if self._l2 else scores
