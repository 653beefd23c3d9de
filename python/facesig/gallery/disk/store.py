"""Lets many threads and processes read a gallery's folder while one of them writes."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from facesig._arrays import Ids
from facesig._files import StrPath
from facesig.calibration import Calibration
from facesig.errors import GalleryError
from facesig.gallery.disk import catalogue, changes
from facesig.gallery.disk.checking import check
from facesig.gallery.disk.files import sync_folder
from facesig.gallery.disk.locks import Lock
from facesig.gallery.disk.view import DiskView
from facesig.gallery.folder import CATALOGUE, is_gallery
from facesig.gallery.records import Entries, Objects, Problem, fresh_ids
from facesig.signatures import Signatures

logger = logging.getLogger(__name__)

# What an interrupted creation, a fresh volume or a file manager leaves in an empty folder.
_HARMLESS = {catalogue.DRAFT, "write.lock", "write.gate", "lost+found", ".DS_Store"}
_NESTED_WAIT = 10  # seconds; the writer ahead may be waiting for the search that we are in


class DiskStore:
    """It holds no lock or connection between calls, so it may be forked and copied freely."""

    def __init__(self, folder: Path, timeout: float | None) -> None:
        self._folder, self._timeout = folder, timeout
        self._view: DiskView | None = None
        self._closed = False
        self._writing = Lock(folder, "write")
        self._searching = Lock(folder, "search")
        # Long reads have their own, so that searches go on while a removal waits for an export.
        self._scanning = Lock(folder, "scan")

    @classmethod
    def open(cls, path: StrPath, create: bool, timeout: float | None) -> "DiskStore":
        store = cls(Path(os.path.realpath(path)), timeout)
        folder = store._folder
        with store._explained("open"):
            if create and not is_gallery(folder):
                store._create()
            if not folder.exists():
                raise GalleryError(f"there is no gallery at {path}: it does not exist")
            if folder.is_dir():
                next(folder.iterdir(), None)  # say so if it can't be read
            if not is_gallery(folder):
                raise GalleryError(f"{path} is not a gallery: it has no {CATALOGUE}")
        with store.read():
            return store

    def _create(self) -> None:
        folder = self._folder
        if folder.exists() and not folder.is_dir():
            raise GalleryError(f"{folder} is a file, but a gallery is a folder")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if {path.name for path in folder.iterdir()} - _HARMLESS and not is_gallery(folder):
            raise GalleryError(f"{folder} is not a gallery, and is not empty: name a new folder")
        with self._writing.hold(alone=True, timeout=self._timeout):
            if not is_gallery(folder):
                folder.chmod(0o700)
                catalogue.create(folder)
                sync_folder(folder)
                sync_folder(folder.parent)
                # Make every lock's files now, before a backup run by root could come to own some.
                with self._unread():
                    pass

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

    def check(self) -> list[Problem]:
        with self.scan() as view:
            if view.state.pending:
                logger.warning("an erasure was interrupted: the next change will finish it")
            return check(view)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        timeout = _NESTED_WAIT if self._searching.shared else self._timeout
        notice = f"waiting for another writer of {self._folder}"
        with self._writing.hold(alone=True, timeout=timeout, notice=notice):
            yield

    def add(
        self, batches: Iterable[Signatures], entries: Entries, *, own_ids: bool, last_id: int = -1
    ) -> Ids:
        with self._changing() as view:
            if own_ids:
                view.refuse(entries.ids)
            else:
                entries = entries._replace(ids=fresh_ids(view.state.last_id + 1, len(entries.ids)))
            changes.add(view, batches, entries, last_id)
            return entries.ids

    def remove(self, ids: Ids) -> int:
        with self._changing() as view:
            slots = np.unique(view.find(ids))
            if (slots := slots[slots >= 0]).size:
                with self._unread():
                    changes.remove(view, slots)
                    self._finish()
                self._compact()
            return len(slots)

    def relabel(self, ids: Ids, labels: Objects) -> None:
        with self._changing() as view:
            slots, last = np.unique(view.require(ids)[::-1], return_index=True)
            if slots.size:
                with self._unread():
                    changes.relabel(view, slots, labels[::-1][last])
                    self._finish()
                self._compact()

    def calibrate(self, calibration: Calibration | None) -> None:
        with self._changing() as view:
            changes.calibrate(view, calibration)

    def _current(self) -> DiskView:
        if self._closed:
            raise GalleryError(f"the gallery {self._folder} is closed: open it again")
        view = self._view
        if view is None or not view.is_current():
            with self._explained("read"):
                view = self._view = DiskView(self._folder, view)
        return view

    @contextmanager
    def _changing(self) -> Iterator[DiskView]:
        with self.exclusive(), self._explained("change"):
            if self._recover():
                self._compact()
            try:
                yield self._current()
            except BaseException:
                with suppress(GalleryError, OSError):  # then the next writer does it
                    self._recover()
                raise

    @contextmanager
    def _unread(self) -> Iterator[None]:
        """Wait for all who are reading, and keep new readers out."""
        if self._searching.shared:
            raise GalleryError(f"{self._folder} can't be changed from within a search of it")
        notice = f"waiting for an export or a check of {self._folder}"
        with (
            self._scanning.hold(alone=True, timeout=self._timeout, notice=notice),
            self._searching.hold(alone=True, timeout=self._timeout),
        ):
            yield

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
            with self._unread():
                changes.delete(view, strays)
                if view.state.pending:
                    changes.finish(view)
        return bool(interrupted or strays or view.state.pending)

    def _compact(self) -> None:
        """Give back the room of what is erased. It is no error if that has to wait."""
        view = self._current()
        if not changes.is_wasteful(view):
            return
        try:
            if shutil.disk_usage(self._folder).free < changes.compact_bytes(view):
                raise GalleryError("the disk has no room for a second copy")
            state = changes.copy_entries(view)
            with self._unread():
                catalogue.commit(self._folder, state)
                self._recover()
        except (GalleryError, OSError) as error:
            logger.warning("%s is not compacted yet: %s", self._folder, error)
            with suppress(GalleryError, OSError):  # then the next writer deletes the half copy
                self._recover()

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            missing = isinstance(error, FileNotFoundError) and error.filename
            if missing and (path := Path(missing)).parent == self._folder:
                raise catalogue.damaged(self._folder, f"{path.name} is missing") from error
            reason = error.strerror or error
            raise GalleryError(f"can't {verb} the gallery {self._folder}: {reason}") from error
