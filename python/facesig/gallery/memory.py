"""Keeps a gallery's entries in memory.

A change builds a new view and then swaps it in, so a search takes no lock, and one that is running
goes on with the state in which it began.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Flags, Ids
from facesig._blocks import slices
from facesig._threads import ForkSafeLock
from facesig.calibration import Calibration
from facesig.gallery.id_index import IdIndex
from facesig.gallery.label_index import LabelIndex, People
from facesig.gallery.records import Entries, Objects, Problem
from facesig.gallery.segments import Rows
from facesig.gallery.store import IdMode, RowsView
from facesig.signatures import Signatures, Space


@dataclass(frozen=True)
class _State:
    """The columns are by slot, with spare room at the end; so `labels[-1]` is always None."""

    space: Space | None = None
    calibration: Calibration | None = None
    rows: Rows = field(default_factory=lambda: Rows.empty(_core.Layout(1, 1, 0)))
    size: int = 0
    next_id: int = 0
    index: IdIndex = field(default_factory=IdIndex)
    by_label: LabelIndex = field(default_factory=LabelIndex)
    ids: Ids = field(default_factory=lambda: np.zeros(1, np.int64))
    live: Flags = field(default_factory=lambda: np.zeros(1, np.bool_))
    labels: Objects = field(default_factory=lambda: np.empty(1, object))
    sources: Objects = field(default_factory=lambda: np.empty(1, object))
    digests: Objects = field(default_factory=lambda: np.empty(1, object))

    def appended(self, new: Signatures, entries: Entries) -> "_State":
        ids, labels, sources, digests = entries
        rows, start = self.rows, self.rows.slots
        if self.space is None:
            rows = Rows.empty(_core.Layout(*new.space[1:]))
        rows = rows.appended((new.features, new.visible, new.attributes))
        all_ids = _extended(self.ids, start, ids)
        return _State(
            space=new.space,
            calibration=self.calibration or new.calibration,
            rows=rows,
            size=self.size + len(new),
            next_id=max(self.next_id, int(ids.max(initial=-1)) + 1),
            ids=all_ids,
            live=_extended(self.live, start, np.ones(len(new), np.bool_)),
            labels=_extended(self.labels, start, labels),
            sources=_extended(self.sources, start, sources),
            digests=_extended(self.digests, start, digests),
            index=self.index.extended(all_ids[: rows.slots], start),
            by_label=self.by_label,
        )


class _MemoryView(RowsView):
    def __init__(self, state: _State) -> None:
        slots = state.rows.slots
        live = None if state.size == slots else state.live[:slots]
        ids, last_id = state.ids[:slots], state.next_id - 1
        super().__init__(state.space, state.calibration, state.rows, ids, live, state.size, last_id)
        self._state = state

    @property
    def state(self) -> _State:
        """The state, with any sketch that a search has made since."""
        state, rows = self._state, self.rows
        return state if rows is state.rows else replace(state, rows=rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def find(self, ids: Ids) -> Ids:
        slots = self._state.index.find(self.ids, ids)
        return slots if self.live is None else np.where(self._state.live[slots], slots, -1)

    def with_labels(self, labels: Objects) -> Ids:
        slots = self._state.by_label.slots(self._state.labels[: self.rows.slots], labels)
        return slots if self.live is None else slots[self.live[slots]]

    def people(self) -> People:
        return self._state.by_label.people(self._state.labels[: self.rows.slots])

    def labels(self, slots: Ids) -> Objects:
        return _core.take_objects(self._state.labels, np.ascontiguousarray(slots))

    def origins(self, slots: Ids) -> tuple[Objects, Objects]:
        return self._state.sources[slots], self._state.digests[slots]

    def contents(self, slots: Ids) -> tuple[Signatures, Entries]:
        return self.signatures(slots), self.entries(slots)


class MemoryStore:
    path = None

    def __init__(self) -> None:
        self._view = _MemoryView(_State())
        self._lock = ForkSafeLock()

    def read(self) -> _MemoryView:
        return self._view

    scan = read

    def exclusive(self) -> AbstractContextManager[object]:
        return self._lock

    def check(self) -> list[Problem]:
        return []

    def add(
        self, batches: Iterable[Signatures], entries: Entries, mode: IdMode, last_id: int = -1
    ) -> Ids:
        parts = list(batches)
        signatures = parts[0] if len(parts) == 1 else Signatures.concat(parts)
        with self.exclusive():
            view, state = self._view, self._view.state
            if view.space is not None:
                view.space.check(signatures.space, "the new signatures", "the gallery's")
            entries, replaced = view.admit(entries, mode)
            if last_id >= state.next_id:
                state = replace(state, next_id=last_id + 1)
            self._view = _without(state.appended(signatures, entries), replaced)
            return entries.ids

    def remove(self, ids: Ids) -> int:
        with self.exclusive():
            slots = self._view.slots_of(ids)
            self._view = _without(self._view.state, slots)
            return len(slots)

    def remove_damaged(self) -> int:
        return 0

    def relabel(self, ids: Ids, labels: Objects) -> None:
        with self.exclusive():
            state, slots = self._view.state, self._view.require(ids)
            renamed = state.labels.copy()
            renamed[slots] = labels
            self._view = _MemoryView(replace(state, labels=renamed, by_label=LabelIndex()))

    def calibrate(self, calibration: Calibration | None) -> None:
        with self.exclusive():
            self._view = _MemoryView(replace(self._view.state, calibration=calibration))

    def close(self) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        view = self._view  # removed entries are left out
        return {
            "entries": view.contents(view.slots()) if view.space else None,
            "calibration": view.calibration,
            "next_id": view.state.next_id,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state = _State(calibration=saved["calibration"], next_id=saved["next_id"])
        self._view = _MemoryView(state.appended(*saved["entries"]) if saved["entries"] else state)
        self._lock = ForkSafeLock()


def _without(state: _State, slots: Ids) -> _MemoryView:
    if not slots.size:
        return _MemoryView(state)
    live = state.live.copy()
    live[slots] = False
    view = _MemoryView(replace(state, live=live, size=state.size - len(slots)))
    return _compacted(view) if view.size < 0.8 * view.rows.slots else view


def _compacted(view: _MemoryView) -> _MemoryView:
    """Give back the room of removed entries, copying a segment's worth at a time."""
    state = _State(
        view.space, view.calibration, Rows.empty(view.rows.layout), next_id=view.state.next_id
    )
    slots = view.slots()
    for block in slices(len(slots), view.rows.per_segment):
        state = state.appended(*view.contents(slots[block]))
    return _MemoryView(state)


def _extended(column: NDArray[Any], start: int, values: NDArray[Any]) -> NDArray[Any]:
    end = start + len(values)
    if end >= len(column):
        grown = np.full(max(end, start * 9 // 8) + 16, column[-1], column.dtype)
        grown[:start] = column[:start]
        column = grown
    column[start:end] = values
    return column
