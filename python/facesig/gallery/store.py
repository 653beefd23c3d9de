"""What a gallery needs of the place where its entries are kept."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from facesig import _core
from facesig._arrays import Flags, Ids
from facesig.calibration import Calibration
from facesig.gallery.records import Objects
from facesig.gallery.segments import Rows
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
    ) -> None:
        self.space = space  # None until the first add
        self.calibration = calibration
        self.rows = rows
        self.ids = ids  # by slot
        self.live = live  # by slot; None if nothing is removed
        self.size = size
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
    def sources(self, slots: Ids) -> Objects:
        """Give the sources at slots."""

    def slots(self) -> Ids:
        """Give every entry's slot, in the order in which they were added."""
        return np.arange(self.rows.slots) if self.live is None else np.flatnonzero(self.live)

    def require(self, ids: Ids) -> Ids:
        slots = self.find(ids)
        if (slots < 0).any():
            raise ValueError(f"id {ids[slots < 0][0]} is not in the gallery")
        return slots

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


class Store(Protocol):
    """Each change is all or nothing, and may run beside any number of reads."""

    def read(self) -> AbstractContextManager[View]: ...
    def add(
        self, signatures: Signatures, ids: Ids | None, labels: Objects, sources: Objects
    ) -> Ids: ...
    def remove(self, ids: Ids) -> int: ...
    def relabel(self, ids: Ids, labels: Objects) -> None: ...
    def calibrate(self, calibration: Calibration | None) -> None: ...
    def close(self) -> None: ...
