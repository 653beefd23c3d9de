"""Keeps a gallery in one folder, and recovers from whatever a writer left half done."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from facesig import _formats
from facesig._arrays import Ids
from facesig._files import StrPath
from facesig.calibration import Calibration
from facesig.errors import GalleryError
from facesig.gallery.disk import catalogue, changes, rebuilding
from facesig.gallery.disk.checking import check
from facesig.gallery.disk.sharing import FolderStore
from facesig.gallery.disk.view import DiskView
from facesig.gallery.folder import is_shard
from facesig.gallery.records import Entries, Objects, Problem
from facesig.gallery.store import IdMode
from facesig.signatures import Signatures

logger = logging.getLogger(__name__)


class DiskStore(FolderStore):
    _view: DiskView | None = None
    _changes_shards = False

    @classmethod
    def open(cls, path: StrPath, create: bool, timeout: float | None) -> Self:
        store = cls(Path(os.path.realpath(path)), timeout)
        store._find(path, create)
        with store.read():
            return store

    def _initialise(self) -> None:
        catalogue.create(self._folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskStore, (self._folder, self._timeout)

    def close(self) -> None:
        self._closed, self._view = True, None  # a search that is running keeps its own maps

    @contextmanager
    def read(self) -> Iterator[DiskView]:
        with self._searching.hold(alone=False):
            yield self._current()

    @contextmanager
    def scan(self) -> Iterator[DiskView]:
        with self._scanning.hold(alone=False):
            yield self._current()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        # The whole gallery would refuse a shard that had changed behind its back.
        if not self._changes_shards and is_shard(self._folder):
            whole = self._folder.parent
            raise GalleryError(
                f"{self._folder} is one shard of the gallery {whole}: change that instead"
            )
        with super().exclusive():
            yield

    def check(self) -> list[Problem]:
        with self.scan() as view:
            if view.state.pending:
                logger.warning("an erasure was interrupted: the next change will finish it")
            return check(view)

    def add(
        self, batches: Iterable[Signatures], entries: Entries, mode: IdMode, last_id: int = -1
    ) -> Ids:
        with self._changing() as view:
            entries, replaced = view.admit(entries, mode)
            state = changes.append(view, batches, entries, last_id)
            if replaced.size:
                self._erase(view, replaced, state)
            else:
                catalogue.commit(self._folder, state)
            return entries.ids

    def remove(self, ids: Ids) -> int:
        with self._changing() as view:
            return self._erase(view, view.slots_of(ids), view.state)

    def remove_damaged(self) -> int:
        self.repair()
        with self._changing() as view:
            count = self._erase(view, view.damaged(), view.state)
            self._compact()
            return count

    def repair(self) -> None:
        """Mend the damage that costs no entry."""
        with self._changing() as view:
            if check(view):
                with self._without_readers():
                    rebuilding.repair_flags(view)
                    rebuilding.repair_codes(self._current())

    def relabel(self, ids: Ids, labels: Objects) -> None:
        with self._changing() as view:
            self._relabel(view, *view.to_relabel(ids, labels))

    def calibrate(self, calibration: Calibration | None) -> None:
        with self._changing() as view:
            changes.calibrate(view, calibration)

    def _current(self) -> DiskView:
        self._require_open()
        view = self._view
        if view is None or not view.files.unchanged():
            with self._reporting_errors("read"):
                view = self._view = DiskView(self._folder, view)
        return view

    @contextmanager
    def _changing(self) -> Iterator[DiskView]:
        with self.exclusive(), self._reporting_errors("change"):
            if self._recover():
                self._compact()
            try:
                yield self._current()
            except BaseException:
                with suppress(GalleryError, OSError):  # then the next writer does it
                    self._recover()
                raise
            self._upgrade()

    def _upgrade(self) -> None:
        """Move to the newest format. That may wait, so a full disk never stops an erasure."""
        if (view := self._view) and view.state.version < _formats.CATALOGUE.version:
            with self._optional("upgraded"):
                if (view := self._current()).state.version < _formats.CATALOGUE.version:
                    rebuilding.upgrade(view)

    def _erase(self, view: DiskView, slots: Ids, state: catalogue.State) -> int:
        if slots.size:
            with self._without_readers():
                changes.remove(view, slots, state)
                self._finish()
            self._compact()
        return len(slots)

    def _relabel(self, view: DiskView, slots: Ids, labels: Objects) -> None:
        if slots.size:
            with self._without_readers():
                changes.relabel(view, slots, labels)
                self._finish()
            self._compact()

    def _finish(self) -> None:
        try:
            changes.finish(self._current())
        except (GalleryError, OSError) as error:
            raise GalleryError(
                f"the change to {self._folder} is made, but what it removed may not be erased "
                f"until the next change: {error}"
            ) from error

    def _recover(self) -> bool:
        """Undo or finish whatever a writer left half done, and tell whether there was any."""
        view = self._current()
        interrupted, strays = changes.is_interrupted(view), changes.strays(view)
        if interrupted:
            changes.roll_back(view)
        if strays or view.state.pending:
            with self._without_readers():
                changes.delete(self._folder, strays)
                if view.state.pending:
                    changes.finish(view)
        return bool(interrupted or strays or view.state.pending)

    def _compact(self) -> None:
        """Rewrite the files without the erased entries, if those take much room."""
        view = self._current()
        if not changes.is_wasteful(view):
            return
        with self._optional("compacted"):
            if shutil.disk_usage(self._folder).free < changes.compact_bytes(view):
                raise GalleryError("the disk has no room for a second copy")
            state = self._copy_entries(view)
            with self._without_readers():
                catalogue.commit(self._folder, state)
                self._recover()

    @contextmanager
    def _optional(self, done: str) -> Iterator[None]:
        """Run a step that a later change can try again, and only warn if it fails."""
        try:
            yield
        except (GalleryError, OSError) as error:
            logger.warning("%s is not %s yet: %s", self._folder, done, error)
            with suppress(GalleryError, OSError):  # then the next writer deletes what was begun
                self._recover()

    def _copy_entries(self, view: DiskView) -> catalogue.State:
        return changes.copy_entries(view)
