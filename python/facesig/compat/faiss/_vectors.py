"""An index's contents at one moment. A change makes a new one, so a search needs no lock."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from facesig._arrays import Flags, Floats, Ids
from facesig._core import Scan, Table
from facesig.compat.faiss._rules import layout_for
from facesig.gallery.segments import Rows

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


@dataclass(frozen=True, eq=False)
class Vectors:
    """Rows by slot. FAISS renumbers on removal, so a row's position is its rank among the live."""

    rows: Rows
    removed: Ids = field(default_factory=lambda: np.zeros(0, np.int64))  # slots, sorted
    # An IndexIDMap's id for each slot, then spare room that ends in -1, which is the padding's id.
    # None once a row has come without an id.
    ids: Ids | None = field(default_factory=lambda: np.full(1, -1))

    @classmethod
    def empty(cls, d: int, metric: int) -> "Vectors":
        return cls(Rows.empty(layout_for(d, metric)))

    def __len__(self) -> int:
        return self.rows.slots - len(self.removed)

    def appended(self, x: Floats, new_ids: Ids | None) -> "Vectors":
        """Append rows. Memory is shared with the result, so append only to the newest."""
        if not len(x):
            return self
        start, end = self.rows.slots, self.rows.slots + len(x)
        ids = None
        if self.ids is not None and new_ids is not None:
            ids = self.ids
            if end >= len(ids):
                ids = np.concatenate([ids[:start], np.full(len(x) + start // 2 + 1, -1)])
            ids[start:end] = new_ids
        return Vectors(self.rows.appended((x, None, None)), self.removed, ids)

    def joined(self, more: "Vectors", add_id: int = 0) -> "Vectors":
        """Do as `appended`, with a copy of the live rows of `more`."""
        vectors = self
        for rows in more.blocks(0, len(more)):
            done = len(vectors) - len(self)
            ids = None if more.ids is None else more.live_ids[done : done + len(rows)] + add_id
            vectors = vectors.appended(rows, ids)
        return vectors

    def without(self, slots: Ids) -> "Vectors":
        """Remove some slots. The rows are compacted only when a quarter have been removed."""
        fewer = Vectors(self.rows, np.sort(np.concatenate([self.removed, slots])), self.ids)
        if 4 * len(fewer.removed) <= self.rows.slots:
            return fewer
        return Vectors(Rows.empty(self.rows.layout)).joined(fewer)

    @_Cached
    def live(self) -> Flags:
        flags = np.ones(self.rows.slots, np.bool_)
        flags[self.removed] = False
        return flags

    def blocks(self, start: int, stop: int) -> Iterator[Floats]:
        """Yield the rows at these positions, a segment at a time. They may be views."""
        slot, end, step = self.slot(start), self.slot(stop), self.rows.per_segment
        while slot < end:
            segment, at = divmod(slot, step)
            count = min(end - slot, step - at)
            rows = self.rows.segments[segment].vectors[at : at + count, 0]
            yield rows[self.live[slot : slot + count]] if len(self.removed) else rows
            slot += count

    def ids_by_slot(self) -> Ids:
        """Give the id of each slot, and then some -1s."""
        if self.ids is None:
            raise RuntimeError("vectors were added to the inner index, so they have no ids")
        return self.ids

    @_Cached
    def live_ids(self) -> Ids:
        ids = self.ids_by_slot()[: self.rows.slots]
        return ids[self.live] if len(self.removed) else ids

    def positions(self, slots: Ids) -> Ids:
        return slots - self.removed.searchsorted(slots) if len(self.removed) else slots

    def slot(self, position: int) -> int:
        return int(self.slots(np.array(position))) if len(self.removed) else position

    def slots(self, positions: Ids) -> Ids:
        if not len(self.removed):
            return positions
        return positions + self._live_before_removed.searchsorted(positions, "right")

    @_Cached
    def _live_before_removed(self) -> Ids:
        return self.removed - np.arange(len(self.removed))

    def take(self, slots: Ids) -> Floats:
        segments = self.rows.segments
        taken = segments[0].vectors[slots] if len(segments) == 1 else self.rows.take(slots)[0]
        return taken[:, 0]

    def row(self, slot: int) -> Floats:
        segment, at = divmod(slot, self.rows.per_segment)
        row: Floats = self.rows.segments[segment].vectors[at, 0]
        return row.copy()

    @_Cached
    def scan(self) -> Scan:
        return Scan(self._table, None)

    def scan_of(self, slots: Ids) -> Scan:
        return Scan(self._table, slots)

    @_Cached
    def _table(self) -> Table:
        return self.rows.table(None, self.live if len(self.removed) else None)

    @_Cached
    def selection(self) -> list[tuple[object, Scan] | None]:
        """A cache of one item: the last selector's key, and its `scan_of`."""
        return [None]
