"""Finds an id's slot, at eight bytes an entry or none: a dict would take a hundred."""

from dataclasses import dataclass, field

import numpy as np

from facesig import _core
from facesig._arrays import Ids


@dataclass(frozen=True)
class IdIndex:
    """A sorted index of the first `covered` slots, and a dict of the few added since."""

    covered: int = 0
    order: Ids | None = None  # None while the ids ascend, as the gallery's own do
    recent: dict[int, int] = field(default_factory=dict)

    def extended(self, ids: Ids, start: int) -> "IdIndex":
        """Cover `ids[start:]` too. `ids` is by slot."""
        if self.order is None and self.covered == start:
            tail = ids[max(start - 1, 0) :]
            if (tail[1:] > tail[:-1]).all():
                return IdIndex(len(ids))
        if len(ids) - self.covered > 1024 + self.covered // 32:
            return IdIndex(len(ids), np.argsort(ids, kind="stable"))
        new = dict(zip(ids[start:].tolist(), range(start, len(ids)), strict=True))
        if not self.recent.keys().isdisjoint(new):  # older states share it, and need the old slot
            return IdIndex(self.covered, self.order, self.recent | new)
        self.recent.update(new)
        return self

    def find(self, ids: Ids, wanted: Ids) -> Ids:
        """Give the last slot of `ids` that holds each wanted id, or -1."""
        slots = _core.find_ids(ids, self.covered, self.order, wanted)
        for i, key in enumerate(wanted.tolist() if self.recent else ()):
            if (slot := self.recent.get(key, len(ids))) < len(ids) and ids[slot] == key:
                slots[i] = slot
        return slots
