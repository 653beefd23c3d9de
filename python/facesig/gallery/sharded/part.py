"""One shard's committed entries. Callers name them by serial number, and the shard by row."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Floats, Ids
from facesig.gallery.disk.catalogue import damaged
from facesig.gallery.disk.view import DiskView
from facesig.gallery.records import Objects
from facesig.gallery.sharded.manifest import Place
from facesig.gallery.sharded.serials import serials_of
from facesig.gallery.store import Found, Query, Ranges

_MOST_LABELS_SENT = 512


class Part:
    """The entries with serials below `end`. Later ones belong to an add that may yet fail."""

    def __init__(self, view: DiskView, end: int) -> None:
        self.view, self.end = view, end
        serials = serials_of(view)
        self._count = int(np.searchsorted(serials, end))
        self.serials = serials[: self._count]
        later = len(serials) - self._count if view.live is None else view.live[self._count :].sum()
        self.size = view.size - int(later)
        self._ordered: bool | None = None

    def is_ordered(self, place: Place) -> bool:
        """Tell whether the serials ascend from 0 or more, and are all this shard's."""
        if self._ordered is None:
            serials = self.serials
            ours = serials // place.shards * place.shards + place.number == serials  # % is slower
            self._ordered = bool(ours.all() and (serials > np.r_[-1, serials[:-1]]).all())
        return self._ordered

    def rows_between(self, start: int, end: int) -> Ids:
        """Give the rows of the entries with serials from `start`, up to but not including `end`."""
        return self._live(np.arange(*np.searchsorted(self.serials, [start, end])))

    def rows_of(self, serials: Ids) -> Ids:
        """Give each serial's row, or -1 if it has been removed."""
        if not self._count:
            return np.full(len(serials), -1)
        rows = np.searchsorted(self.serials, serials).clip(max=self._count - 1)
        here = self.serials[rows] == serials
        return np.where(here if self.view.live is None else here & self.view.live[rows], rows, -1)

    def rows_left(self, serials: Ids) -> Ids:
        """Give the rows of those of the serials that have not been removed."""
        rows = self.rows_of(serials)
        return rows[rows >= 0]

    def column(self, name: str, serials: Ids) -> Any:
        """Give what the view's method of this name gives for some entries."""
        return getattr(self.view, name)(self.require(serials))

    def first(self, start: int, count: int) -> Ids:
        """Give the first `count` serials from `start` on."""
        at = int(np.searchsorted(self.serials, start))
        rows = np.arange(at, min(at + count, self._count))
        if self.view.live is not None:
            rows = self._rows[np.searchsorted(self._rows, at) :][:count]
        return self.serials[rows]

    def find(self, ids: Ids) -> Ids:
        return self._serials_at(self.view.find(ids, self._count))

    def select(self, name: str, *arguments: Any) -> Ids:
        """Give the serials of the rows that the view's method of this name gives."""
        rows: Ids = getattr(self.view, name)(*arguments)
        return self.serials[rows[rows < self._count]]

    def people(self, only: Ids | None = None) -> tuple[NDArray[np.uint64], int]:
        """Give a 64-bit hash of each different label, and the number of entries without one."""
        rows = self._rows if only is None else self.require(only)
        people = self.view.people()[rows]
        present = np.full(len(self.view.ids) + 1, -1)  # a row of each; the last place is for -1
        present[people] = rows
        spans = self.view.records["label"][present[:-1][present[:-1] >= 0]]
        return _core.span_hashes(self.view.text, spans), int(np.count_nonzero(people < 0))

    def top(
        self, query: Query, k: int, by_person: bool, floors: Floats, only: Ids | None = None
    ) -> tuple[Found, Objects | None] | None:
        """Give the best hits, if any. If they are few, their labels come too, to save a call."""
        if not self.size:
            return None
        found = self.view.top(query, min(k, self.size), self._among(only), floors, by_person)
        if not (depth := np.count_nonzero(found[2].max(axis=0, initial=-1) >= 0)):
            return None
        scores, ids, rows = found[0][:, :depth], found[1][:, :depth], found[2][:, :depth]
        labels = self.view.labels(rows) if by_person or rows.size <= _MOST_LABELS_SENT else None
        return (scores, ids, self._serials_at(rows)), labels

    def at_least(self, query: Query, floor: float, only: Ids | None = None) -> Ranges | None:
        if not self.size:
            return None
        ends, scores, ids, rows = self.view.at_least(query, floor, self._among(only))
        return ends, scores, ids, self.serials[rows]

    @cached_property
    def _rows(self) -> Ids:
        rows = self.view.slots()
        return rows[: np.searchsorted(rows, self._count)]

    def require(self, serials: Ids) -> Ids:
        rows = self.rows_of(serials)
        if (rows < 0).any():
            raise damaged(self.view.folder, f"it has no entry with serial {serials[rows < 0][0]}")
        return rows

    def _live(self, rows: Ids) -> Ids:
        return rows if self.view.live is None else rows[self.view.live[rows]]

    def _serials_at(self, rows: Ids) -> Ids:
        serials, here = np.full(rows.shape, -1), (rows >= 0) & (rows < self._count)
        serials[here] = self.serials[rows[here]]
        return serials

    def _among(self, only: Ids | None) -> Ids | None:
        """Give the rows to search, which leave out those of an add that is not committed."""
        if only is not None:
            return self.require(only)
        return None if self._count == self.view.rows.slots else self._rows
