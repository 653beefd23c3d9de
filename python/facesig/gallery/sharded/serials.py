"""A shard's gallery, with a file beside it that gives each slot's serial number."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from facesig._arrays import Ids
from facesig._files import sync, sync_folder
from facesig.gallery.disk import catalogue, changes
from facesig.gallery.disk.catalogue import State, damaged
from facesig.gallery.disk.maps import map_file
from facesig.gallery.disk.store import DiskStore
from facesig.gallery.disk.view import DiskView
from facesig.gallery.records import Entries, Objects
from facesig.signatures import Signatures


def serials_of(view: DiskView) -> Ids:
    """Give the serials by slot. They ascend."""
    path, size = view.path("serials"), 8 * view.rows.slots
    if not size:
        return np.zeros(0, np.int64)
    if not path.exists() or path.stat().st_size < size:
        raise damaged(view.folder, f"{path.name} does not cover its entries")
    return map_file(path, size).view("<i8")


class SerialStore(DiskStore):
    """Serials are synced before the commit that makes their rows count."""

    _changes_shards = True

    def append(self, signatures: Signatures, entries: Entries, serials: Ids) -> None:
        """Add entries, unless an earlier try of the same call already did."""
        with self._changing() as view:
            if not view.rows.slots or serials_of(view)[-1] < serials[0]:
                _write(view.path("serials"), view.rows.slots, serials)
                # An id may be here already, in the entry that this one is to replace.
                catalogue.commit(self._folder, changes.append(view, [signatures], entries, -1))

    def erase(self, rows: Callable[[DiskView], Ids]) -> None:
        """Erase entries by their rows, since an id may be that of two."""
        with self._changing() as view:
            self._erase(view, rows(view), view.state)

    def rename(self, rows: Callable[[DiskView], Ids], labels: Objects) -> None:
        with self._changing() as view:
            self._relabel(view, rows(view), labels)

    def compact(self) -> None:
        with self._changing():
            super()._compact()
            for path in set(self._folder.glob("serials.*.bin")) - {self._current().path("serials")}:
                path.unlink()

    def _compact(self) -> None:
        """Leave it to `compact`: during a removal, every shard's searches are waiting."""

    def _copy_entries(self, view: DiskView) -> State:
        state = super()._copy_entries(view)
        _write(self._folder / f"serials.{state.generation}.bin", 0, serials_of(view)[view.slots()])
        return state


def _write(path: Path, slot: int, serials: Ids) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(8 * slot)
        file.write(serials.tobytes())
        file.truncate()
        file.flush()
        sync(file.fileno())
    if not slot:
        sync_folder(path.parent)
