"""The interfaces between a gallery and its storage: in memory, on disk or in shards."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Flags, Floats, Ids
from facesig._blocks import slices
from facesig.calibration import Calibration
from facesig.gallery.label_index import People
from facesig.gallery.records import Entries, Objects, Problem, fresh_ids
from facesig.gallery.segments import Batch, Rows, segment_rows
from facesig.signatures import Signatures, Space, trusted

Found = tuple[Floats, Ids, Ids]  # scores, ids, slots
Ranges = tuple[Ids, Floats, Ids, Ids]  # where each probe's hits start and end, then as Found
Query = tuple[Batch, float, NDArray[np.float64] | None]  # what Matcher.arguments gives
# New entries get the gallery's next ids, the caller's unused ones, or any of the caller's.
IdMode = Literal["fresh", "own", "replace"]


class View(ABC):
    """A snapshot of a gallery. An entry is addressed by its slot, which rises with each add.

    Where a method takes `only`, that is None for all entries, or else ascending slots. Whatever an
    answer relies on is verified first, so any method may raise GalleryError for damage on disk.
    """

    def __init__(
        self, space: Space | None, calibration: Calibration | None, size: int, last_id: int
    ) -> None:
        self.space = space  # None until the first add
        self.calibration = calibration
        self.size = size
        self.last_id = last_id  # the largest ever used, or -1

    @abstractmethod
    def slots(self) -> Ids:
        """Give every entry's slot, in the order in which they were added."""

    @abstractmethod
    def find(self, ids: Ids) -> Ids:
        """Give each id's slot, or -1 if it is not in the gallery."""

    @abstractmethod
    def with_labels(self, labels: Objects) -> Ids:
        """Give the slots of the entries that have any of the labels, ascending."""

    @abstractmethod
    def ids_at(self, slots: Ids) -> Ids: ...

    @abstractmethod
    def labels(self, slots: Ids) -> Objects:
        """Give the labels at slots of any shape, with None for slot -1."""

    @abstractmethod
    def origins(self, slots: Ids) -> tuple[Objects, Objects]:
        """Give the sources and the digests at slots."""

    @abstractmethod
    def visible(self, slots: Ids) -> Flags: ...

    @abstractmethod
    def attributes(self, slots: Ids) -> Floats: ...

    @abstractmethod
    def signatures(self, slots: Ids) -> Signatures: ...

    @abstractmethod
    def count_people(self, only: Ids | None) -> int:
        """Count the different labels, and the entries without one."""

    @abstractmethod
    def top(
        self, query: Query, k: int, only: Ids | None, floors: Floats | None, by_person: bool
    ) -> Found:
        """Run the core's search for each probe's best `k` entries or people, down to its floor."""

    @abstractmethod
    def at_least(self, query: Query, floor: float, only: Ids | None) -> Ranges:
        """Run the core's search for all that score at least `floor`."""

    def readable(self) -> Ids:
        """Give the slots of the entries whose id, label and source are sound."""
        return self.slots()

    def damaged(self) -> Ids:
        """Give the slots of the entries whose signature, label or source is damaged."""
        return np.zeros(0, np.int64)

    def slots_of(self, ids: Ids) -> Ids:
        """Give the ascending slots of those of the ids that are in the gallery."""
        return _core.distinct(self.find(ids))

    def to_relabel(self, ids: Ids, labels: Objects) -> tuple[Ids, Objects]:
        """Give ascending slots, each with the last label that is given for it."""
        slots, last = np.unique(self.require(ids)[::-1], return_index=True)
        return slots, labels[::-1][last]

    def admit(self, entries: Entries, mode: IdMode) -> tuple[Entries, Ids]:
        """Give new entries with their final ids, and the slots of those that they replace."""
        if mode == "replace":
            return entries, self.slots_of(entries.ids)
        if mode == "fresh":
            entries = entries._replace(ids=fresh_ids(self.last_id + 1, len(entries.ids)))
        elif (taken := entries.ids[self.find(entries.ids) >= 0]).size:
            raise ValueError(f"id {taken[0]} is already in the gallery")
        return entries, np.zeros(0, np.int64)

    def entries(self, slots: Ids) -> Entries:
        return Entries(self.ids_at(slots), self.labels(slots), *self.origins(slots))

    def blocks(self, step: int, only: Ids | None) -> Iterator[Ids]:
        """Yield slots in order, `step` at a time."""
        slots = self.slots() if only is None else only
        return (slots[block] for block in slices(len(slots), step))

    def require(self, ids: Ids) -> Ids:
        slots = self.find(ids)
        if (slots < 0).any():
            raise ValueError(f"id {ids[slots < 0][0]} is not in the gallery")
        return slots

    def fixed_space(self) -> Space:
        if self.space is None:
            raise ValueError("the gallery is new, so its signatures have no shape yet")
        return self.space


class RowsView(View):
    """A view whose rows are in this process. A slot is a place among them."""

    verifier: _core.Verifier | None = None  # for rows that come from files

    def __init__(
        self,
        space: Space | None,
        calibration: Calibration | None,
        rows: Rows,
        ids: Ids,
        live: Flags | None,
        size: int,
        last_id: int,
    ) -> None:
        super().__init__(space, calibration, size, last_id)
        self.rows = rows
        self.ids = ids  # by slot
        self.live = live  # by slot; None if nothing is removed
        self._table: _core.Table | None = None
        self._lacks_sketch = rows.lacks_sketch
        self._people_count: int | None = None

    def slots(self) -> Ids:
        return np.arange(self.rows.slots) if self.live is None else np.flatnonzero(self.live)

    def ids_at(self, slots: Ids) -> Ids:
        return self.ids[slots]

    def visible(self, slots: Ids) -> Flags:
        return self.rows.visible(slots)

    def attributes(self, slots: Ids) -> Floats:
        return self.rows.attributes(slots)

    def signatures(self, slots: Ids) -> Signatures:
        recipe = self.fixed_space().recipe
        return trusted(*self.rows.take(slots), recipe, self.calibration)

    @abstractmethod
    def people(self) -> People: ...

    def count_people(self, only: Ids | None) -> int:
        if only is not None:
            chosen = self.people()[only].astype(np.int64)
            return len(_core.distinct(chosen)) + int(np.count_nonzero(chosen < 0))
        if self._people_count is None:
            people = self.people() if self.live is None else self.people()[self.live]
            present = np.zeros(self.rows.slots + 1, np.bool_)  # the last place is for -1
            present[people] = True
            self._people_count = int(np.count_nonzero(present[:-1]) + np.count_nonzero(people < 0))
        return self._people_count

    def top(
        self, query: Query, k: int, only: Ids | None, floors: Floats | None, by_person: bool
    ) -> Found:
        people = self.people() if by_person else None
        table = self._table_for(query, floors)
        return table.top(query[0], k, query[1], query[2], True, floors, only, people)[:3]

    def at_least(self, query: Query, floor: float, only: Ids | None) -> Ranges:
        table = self._table_for(query, floor)
        return table.at_least(query[0], floor, query[1], query[2], True, only)[:4]

    def table(self) -> _core.Table:
        """Give the searchable form of the entries."""
        table = self._table
        if table is None:
            table = self._table = self.rows.table(self.ids, self.live, self.verifier)
        return table

    def _table_for(self, query: Query, floors: Floats | float | None) -> _core.Table:
        """Give the table. A sketch takes time and memory, so it waits for a search that uses it."""
        if self._lacks_sketch:
            probes = len(query[0][0])
            floor = -np.inf if floors is None else float(np.min(floors, initial=np.inf))
            if self.rows.layout.uses_sketch(probes, floor):
                self.rows = rows = self._sketched(probes)
                self._table = rows.table(self.ids, self.live, self.verifier)
                self._lacks_sketch = rows.lacks_sketch
        return self.table()

    def _sketched(self, probes: int) -> Rows:
        return self.rows.sketched()


class Store(Protocol):
    """Each change is all or nothing, and may run beside any number of reads."""

    @property
    def path(self) -> Path | None: ...
    def read(self) -> AbstractContextManager[View]: ...
    def scan(self) -> AbstractContextManager[View]:
        """As `read`, for a reader that will take long."""

    def exclusive(self) -> AbstractContextManager[object]: ...
    def add(
        self, batches: Iterable[Signatures], entries: Entries, mode: IdMode, last_id: int = -1
    ) -> Ids:
        """Add one signature for each entry, and count all ids up to `last_id` as used."""

    def check(self) -> list[Problem]: ...
    def remove(self, ids: Ids) -> int: ...
    def remove_damaged(self) -> int: ...
    def relabel(self, ids: Ids, labels: Objects) -> None: ...
    def calibrate(self, calibration: Calibration | None) -> None: ...
    def close(self) -> None: ...


def pieces_of(
    batches: Iterable[Signatures], entries: Entries, space: Space | None
) -> Iterator[tuple[Signatures, Entries]]:
    """Pair new signatures with their entries, in pieces of bounded size and of one space."""
    done = 0
    for batch in batches:
        space = space or batch.space
        space.check(batch.space, "the new signatures", "the gallery's")
        step = segment_rows(_core.Layout(*space[1:]))
        for block in slices(max(len(batch), 1), step):  # even an empty batch fixes the space
            piece = batch if len(batch) <= step else batch[block]
            yield piece, entries.take(slice(done, done + len(piece)))
            done += len(piece)
