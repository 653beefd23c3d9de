"""An index's contents at one moment. A change makes a new one, so a search needs no lock."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Flags, Floats, Ids
from facesig.compat.faiss._rules import layout_for
from facesig.gallery.segments import Rows

_LARGEST = np.finfo(np.float32).max
_NUMBERS_AT_ONCE = 1 << 22

T = TypeVar("T")


class _Cached(Generic[T]):
    """A cached_property without the lock that Python 3.11's has, which a fork could copy held."""

    def __init__(self, compute: Callable[["Vectors"], T]) -> None:
        self._compute = compute

    def __get__(self, vectors: "Vectors | None", owner: type) -> T:
        if vectors is None:
            raise AttributeError("only an instance has a value")
        value = vars(vectors)[self._compute.__name__] = self._compute(vectors)
        return value


def _no_ids() -> Ids:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Vectors:
    """Rows by slot. FAISS renumbers on removal, so a row's position is its rank among the live."""

    rows: Rows
    removed: Ids = field(default_factory=_no_ids)  # slots, sorted
    # An IndexIDMap's id for each slot, then spare room. None once a row has come without an id.
    ids: Ids | None = field(default_factory=_no_ids)

    @classmethod
    def empty(cls, d: int, metric: int) -> "Vectors":
        return cls(Rows.empty(layout_for(d, metric)))

    def __len__(self) -> int:
        return self.rows.slots - len(self.removed)

    def appended(self, x: Floats, new_ids: Ids | None) -> "Vectors":
        """Give these rows and more. It shares memory, so only the newest may be appended to."""
        if not len(x):
            return self
        start, end = self.rows.slots, self.rows.slots + len(x)
        ids = None
        if self.ids is not None and new_ids is not None:
            ids = self.ids if end <= len(self.ids) else np.resize(self.ids, end + start // 2)
            ids[start:end] = new_ids
        return Vectors(self.rows.appended((x, None, None)), self.removed, ids)

    def without(self, slots: Ids) -> "Vectors":
        """Give the other rows. They are packed again only once a quarter of the slots are dead."""
        fewer = Vectors(self.rows, np.union1d(self.removed, slots), self.ids)
        if 4 * len(fewer.removed) <= self.rows.slots:
            return fewer
        fresh = Vectors(Rows.empty(self.rows.layout))
        for kept in fewer.batches():
            fresh = fresh.appended(self.take(kept), None if self.ids is None else self.ids[kept])
        return fresh

    @_Cached
    def live(self) -> Flags:
        flags = np.ones(self.rows.slots, np.bool_)
        flags[self.removed] = False
        return flags

    def batches(self) -> Iterator[Ids]:
        """Yield the live slots in order, a few megabytes of rows at a time."""
        slots, step = np.flatnonzero(self.live), _NUMBERS_AT_ONCE // self.rows.layout.numbers
        return (slots[start : start + step] for start in range(0, len(slots), step))

    def ids_by_slot(self) -> Ids:
        if self.ids is None:
            raise RuntimeError("vectors were added to the inner index, so they have no ids")
        return self.ids[: self.rows.slots]

    def positions(self, slots: Ids) -> Ids:
        return slots - self.removed.searchsorted(slots) if len(self.removed) else slots

    def slots(self, positions: Ids) -> Ids:
        return positions + self._live_before_removed.searchsorted(positions, "right")

    @_Cached
    def _live_before_removed(self) -> Ids:
        return self.removed - np.arange(len(self.removed))

    def take(self, slots: Ids) -> Floats:
        return self.rows.take(slots)[0][:, 0]

    def nearest(self, x: Floats, k: int, *, screen: bool = True) -> tuple[Floats, Ids]:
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
        kept = kept[np.argsort(owners[kept] * self.rows.slots + slots[kept])]
        limits = owners[kept].searchsorted(np.arange(len(x) + 1))
        return limits.astype(np.uint64), self._distances(scores[kept]), slots[kept]

    @_Cached
    def _table(self) -> _core.Table:
        return self.rows.table(None, self.live if len(self.removed) else None)

    def _distances(self, scores: Floats) -> Floats:
        """Turn the core's scores into FAISS's distances, or back."""
        return -scores if self.rows.layout.metric == _core.Metric.l2 else scores
