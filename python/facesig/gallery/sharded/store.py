"""Changes several shards atomically: the manifest records each change first, then commits it."""

import logging
import operator
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from facesig._arrays import Ids
from facesig._files import StrPath, sync_folder
from facesig.calibration import Calibration
from facesig.errors import GalleryError
from facesig.gallery.disk import changes
from facesig.gallery.disk.locks import Lock
from facesig.gallery.disk.sharing import FolderStore
from facesig.gallery.folder import MANIFEST, is_sharded, shard_generation
from facesig.gallery.records import Entries, Objects, Problem
from facesig.gallery.sharded import manifest, shard
from facesig.gallery.sharded.manifest import Manifest
from facesig.gallery.sharded.view import ShardedView
from facesig.gallery.sharded.workers import Job, LocalWorkers, ShardAwayError, ShardWorkers
from facesig.gallery.store import IdMode, pieces_of
from facesig.signatures import Signatures

logger = logging.getLogger(__name__)

DEFAULT_SHARDS = 3
MOST_SHARDS = 4096


def shard_count(shards: int) -> int:
    if not 1 <= (count := operator.index(shards)) <= MOST_SHARDS:
        raise ValueError(f"shards must be from 1 to {MOST_SHARDS}, not {shards}")
    return count


class ShardedStore(FolderStore):
    def __init__(self, folder: Path, timeout: float | None, workers: ShardWorkers) -> None:
        super().__init__(folder, timeout)
        self._workers = workers
        self._view: ShardedView | None = None
        self._new_shards = DEFAULT_SHARDS

    @classmethod
    def open(
        cls,
        path: StrPath,
        timeout: float | None = None,
        *,
        create: bool = False,
        shards: int | None = None,
        workers: ShardWorkers | None = None,
    ) -> Self:
        """Open it, and make sure that every shard is there. `shards` is for a new one."""
        store = cls(Path(os.path.realpath(path)), timeout, workers or LocalWorkers())
        store._new_shards = shard_count(DEFAULT_SHARDS if shards is None else shards)
        store._find(path, create)
        if not is_sharded(store._folder):
            raise GalleryError(
                f"{path} is a gallery without shards: export it, and import that into a sharded "
                "one, as with `facesig import --shards N`"
            )
        with store.read() as view:
            store._workers.call("verify", (), [(place, ()) for place in view.places])
        if shards is not None and store.shards != shards:
            message = "%s keeps its %d shards: `reshard` changes their number"
            logger.warning(message, path, store.shards)
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return ShardedStore, (self._folder, self._timeout, self._workers)

    def close(self) -> None:
        self._closed, self._view = True, None
        self._workers.close()

    @property
    def shards(self) -> int:
        return len(self._current().manifest.sizes)

    def read(self) -> AbstractContextManager[ShardedView]:
        return self._consistent_view(self._searching)

    def scan(self) -> AbstractContextManager[ShardedView]:
        return self._consistent_view(self._scanning)

    @contextmanager
    def _consistent_view(self, lock: Lock) -> Iterator[ShardedView]:
        while True:
            with lock.hold(alone=False):
                if not (view := self._current()).manifest.editing:
                    yield view
                    return
            with self._without_readers(), self._reporting_errors("read"):  # its writer died
                self._finish_edit()

    def check(self) -> list[Problem]:
        with self.scan() as view:
            found = self._workers.call("check", (), [(place, ()) for place in view.places])
            return list(chain.from_iterable(found))

    def add(
        self, batches: Iterable[Signatures], entries: Entries, mode: IdMode, last_id: int = -1
    ) -> Ids:
        with self._changing() as view:
            entries, replaced = view.admit(entries, mode)
            pieces = pieces_of(batches, entries, view.space)
            piece = next(pieces)  # signatures of another space are refused before anything begins
            space, calibration = piece[0].space, view.calibration
            start = view.manifest.serials
            end = start + len(entries.ids)
            state = self._begin(view.manifest, pending="add", slots=(start, end))
            places = state.places(self._folder)
            for signatures, some in chain([piece], pieces):
                calibration = calibration or signatures.calibration
                signatures = signatures.with_calibration(None)
                serials = np.arange(start, start := start + len(signatures))
                jobs: list[Job] = [
                    (places[number], (signatures[rows], some.take(rows), serials[rows]))
                    for number, rows in view.by_shard(serials).items()
                ]
                self._workers.call("add", (), jobs)
            state = _counted(state, np.arange(state.serials, end), +1)
            state = state.settled()._replace(
                space=space,
                calibration=None if calibration is None else calibration.to_json(),
                last_id=max(view.last_id, last_id, int(entries.ids.max(initial=-1))),
                serials=end,
            )
            if replaced.size:  # one commit ends the add and begins the removal
                self._edit(state, replaced, pending="remove")
            else:
                self._commit(state)
            return entries.ids

    def remove(self, ids: Ids) -> int:
        with self._changing() as view:
            return self._edit(view.manifest, view.slots_of(ids), pending="remove")

    def remove_damaged(self) -> int:
        with self._changing() as view:
            self._workers.call("repair", (), [(place, ()) for place in view.places])
            return self._edit(view.manifest, view.damaged(), pending="remove")

    def relabel(self, ids: Ids, labels: Objects) -> None:
        with self._changing() as view:
            slots, labels = view.to_relabel(ids, labels)
            self._edit(view.manifest, slots, pending="relabel", labels=tuple(labels))

    def calibrate(self, calibration: Calibration | None) -> None:
        with self._changing() as view:
            self._commit(view.manifest, calibration=calibration and calibration.to_json())

    def reshard(self, shards: int) -> None:
        """Copy every entry into new shards, switch to those, and delete the old ones."""
        count = shard_count(shards)
        with self._changing() as view:
            if count != len(view.manifest.sizes):
                self._rebuild(view.manifest, count)

    def _initialise(self) -> None:
        zeros = (0,) * self._new_shards
        self._commit(Manifest(secrets.token_hex(16), zeros, zeros), pending="reshard")
        self._recover()

    def _current(self) -> ShardedView:
        self._require_open()
        with self._reporting_errors("read"):
            state, view = manifest.read(self._folder), self._view
        if view is None or view.manifest != state:
            view = self._view = ShardedView(self._folder, state, self._workers)
        return view

    def _commit(self, state: Manifest, **changed: Any) -> Manifest:
        return manifest.commit(self._folder, state._replace(**changed))

    def _begin(self, state: Manifest, **changed: Any) -> Manifest:
        return self._commit(state, change=state.change + 1, **changed)

    @contextmanager
    def _changing(self) -> Iterator[ShardedView]:
        with self.exclusive(), self._reporting_errors("change"):
            self._recover()
            try:
                yield self._current()
            except ShardAwayError:  # recovering would only wait for that shard again
                raise
            except BaseException:
                with suppress(GalleryError, OSError):  # then the next writer does it
                    self._recover()
                raise

    def _recover(self) -> None:
        """Finish or undo whatever a writer left half done."""
        if self._current().manifest.editing:
            with self._without_readers():
                self._finish_edit()
        (self._folder / f"{MANIFEST}.new").unlink(missing_ok=True)
        state = self._current().manifest
        if state.pending is None:
            return
        state = self._begin(state)  # shards now refuse any late calls of the dead writer
        if state.space is None:  # a failed first add may have fixed some shards' space
            self._rebuild(state, len(state.sizes))
        elif state.pending == "add":
            self._workers.call("drop", (), [(place, ()) for place in state.places(self._folder)])
            self._commit(state.settled(), serials=state.slots[1])
        else:
            self._delete_others(state)

    def _edit(self, state: Manifest, slots: Ids, **change: Any) -> int:
        if not slots.size:
            return 0
        with self._without_readers():
            self._begin(state, slots=tuple(slots.tolist()), **change)
            try:
                self._finish_edit()
            except (GalleryError, OSError) as error:
                raise ShardAwayError(
                    f"the change to {self._folder} is made, but some shards may not erase what it "
                    f"removed until the gallery is next used: {error}"
                ) from error
        view = self._current()
        try:
            self._workers.call("compact", (), [(view.places[n], ()) for n in view.by_shard(slots)])
        except (GalleryError, OSError) as error:
            logger.warning("%s is not compacted yet: %s", self._folder, error)
        return len(slots)

    def _finish_edit(self) -> None:
        """Carry a committed removal or relabelling to every shard. No reader is running."""
        view = self._current()
        if not (state := view.manifest).editing:
            return
        slots, removing = np.array(state.slots, np.int64), state.pending == "remove"
        columns = [slots] if removing else [slots, np.fromiter(state.labels, object)]
        jobs = [
            (view.places[number], tuple(column[rows] for column in columns))
            for number, rows in view.by_shard(slots).items()
        ]
        self._workers.call(str(state.pending), (), jobs)
        self._commit(_counted(state, slots, -1 if removing else 0).settled())

    def _rebuild(self, old: Manifest, shards: int) -> None:
        old = self._begin(old.settled(), pending="reshard")
        new = old._replace(
            generation=old.change, sizes=(0,) * shards, versions=(old.change,) * shards
        )
        places = new.places(self._folder)
        for place in places:
            shard.create(place)
        if old.space is not None:
            sizes = self._workers.call("fill", (old,), [(place, ()) for place in places])
            new = new._replace(sizes=tuple(sizes))
        with self._without_readers():
            self._commit(new)
        self._delete_others(new)

    def _delete_others(self, state: Manifest) -> None:
        """End a reshard, by deleting the shards that it replaced or that it never finished."""
        for path in self._folder.iterdir():
            if shard_generation(path.name) not in (None, state.generation):
                changes.delete(path, list(path.glob("*.bin")))
                path.unlink() if path.is_symlink() else shutil.rmtree(path)
        sync_folder(self._folder)
        self._commit(state.settled())


def _counted(state: Manifest, slots: Ids, sign: int) -> Manifest:
    """Note that the current change reached the shards of some slots, and what it did to sizes."""
    counts = np.bincount(slots % len(state.sizes), minlength=len(state.sizes))
    return state._replace(
        sizes=tuple((state.sizes + sign * counts).tolist()),
        versions=tuple(np.where(counts, state.change, state.versions).tolist()),
    )
