"""What a gallery needs of the place where its entries are kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from facesig import _core
from facesig._arrays import Flags, Ids
from facesig.calibration import Calibration
from facesig.gallery.records import Entries, Objects, Problem
from facesig.gallery.segments import Rows, segment_rows
from facesig.signatures import Signatures, Space, trusted


class View(ABC):
    """One whole state of a gallery. An entry is found by its slot: its place among the rows."""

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
        self.space = space  # None until the first add
        self.calibration = calibration
        self.rows = rows
        self.ids = ids  # by slot
        self.live = live  # by slot; None if nothing is removed
        self.size = size
        self.last_id = last_id  # the largest ever used, or -1
        self.likeness: dict[str, tuple[float, int]] = {}  # by matcher; deciding fills it
        self._table: _core.Table | None = None

    @abstractmethod
    def find(self, ids: Ids) -> Ids:
        """Give each id's slot, or -1 if it is not in the gallery."""

    @abstractmethod
    def labelled(self, labels: Objects) -> Ids:
        """Give the slots of the entries that have any of the labels."""

    @abstractmethod
    def labels(self, slots: Ids) -> Objects:
        """Give the labels at slots of any shape, with None for slot -1."""

    @abstractmethod
    def origins(self, slots: Ids) -> tuple[Objects, Objects]:
        """Give the sources and the digests at slots."""

    def entries(self, slots: Ids) -> Entries:
        return Entries(self.ids[slots], self.labels(slots), *self.origins(slots))

    def slots(self) -> Ids:
        """Give every entry's slot, in the order in which they were added."""
        return np.arange(self.rows.slots) if self.live is None else np.flatnonzero(self.live)

    def require(self, ids: Ids) -> Ids:
        slots = self.find(ids)
        if (slots < 0).any():
            raise ValueError(f"id {ids[slots < 0][0]} is not in the gallery")
        return slots

    def refuse(self, ids: Ids) -> None:
        if (taken := ids[self.find(ids) >= 0]).size:
            raise ValueError(f"id {taken[0]} is already in the gallery")

    def table(self, only: Flags | None = None) -> _core.Table:
        """Give the searchable form of all entries, or of `only` some of them."""
        if only is not None:
            return self.rows.table(self.ids, only)
        if self._table is None:
            self._table = self.rows.table(self.ids, self.live)
        return self._table

    def signatures(self, slots: Ids) -> Signatures:
        if self.space is None:
            raise ValueError("the gallery is new, so its signatures have no shape yet")
        return trusted(*self.rows.take(slots), self.space.recipe, self.calibration)

    def verified(self, slots: Ids) -> Signatures:
        """Give the signatures, having checked them if the store keeps checksums."""
        return self.signatures(slots)


class Store(Protocol):
    """Each change is all or nothing, and may run beside any number of reads."""

    def read(self) -> AbstractContextManager[View]: ...
    def scan(self) -> AbstractContextManager[View]:
        """As `read`, for a reader that will take long."""

    def exclusive(self) -> AbstractContextManager[object]: ...
    def add(
        self, batches: Iterable[Signatures], entries: Entries, *, own_ids: bool, last_id: int = -1
    ) -> Ids:
        """Add one signature for each entry, and count all ids up to `last_id` as used."""

    def check(self) -> list[Problem]: ...
    def remove(self, ids: Ids) -> int: ...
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
        for start in range(0, max(len(batch), 1), step):  # even an empty batch fixes the space
            piece = batch if len(batch) <= step else batch[start : start + step]
            yield piece, entries.take(slice(done, done + len(piece)))
            done += len(piece)
