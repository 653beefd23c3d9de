"""Changes a gallery's files, in an order that leaves a consistent state after a crash anywhere.

New bytes go past the committed ends, are synced, and only then committed. Bytes that must change in
place are committed first, as a list of work to do, which whoever writes next can finish. The caller
holds the locks.
"""

import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from facesig import _core
from facesig._arrays import Ids
from facesig._files import sync_folder
from facesig.calibration import Calibration
from facesig.gallery.disk import catalogue, text
from facesig.gallery.disk.catalogue import State
from facesig.gallery.disk.columns import Array, capacity_for, columns_of, encode
from facesig.gallery.disk.files import Files
from facesig.gallery.disk.stored import file_sizes, int64s
from facesig.gallery.disk.view import DiskView
from facesig.gallery.folder import generation_of
from facesig.gallery.records import Entries, Objects
from facesig.gallery.store import pieces_of
from facesig.signatures import Signatures

_MOST_WASTE = 0.2  # of the files' bytes; as in memory
_RESERVE = 1 << 18  # bytes that an add leaves free on the disk: a removal needs room to commit


def append(view: DiskView, batches: Iterable[Signatures], entries: Entries, last_id: int) -> State:
    """Write and sync new entries, and give the state that the caller commits to add them."""
    state, count = view.state, len(entries.ids)
    slots, capacity = state.slots, max(state.capacity, capacity_for(state.slots + count))
    space, calibration = view.space, view.calibration
    with Files(view.folder, view.state) as files:
        for batch, some in pieces_of(batches, entries, space):
            space, calibration = batch.space, calibration or batch.calibration
            columns = columns_of(space, state.version)
            labels = files.append_text(list(map(text.label_bytes, some.labels)))
            origins = files.append_text(list(map(text.origin_bytes, some.sources, some.digests)))
            if slots == state.slots:
                files.mark()
                files.grow(columns, capacity)
            if len(batch):
                rows = encode(batch, some.ids, labels, origins)
                for part, column in columns.items():
                    files.put(part, column, np.arange(slots, slots + len(batch)), rows[part])
            slots += len(batch)
        require_room(view.folder, 0)
        if space is not None:
            state = state._replace(**space._asdict())
        if calibration is not None and view.calibration is None:
            state = state._replace(calibration=calibration.to_json())
        last_id = max(state.last_id, last_id, int(entries.ids.max(initial=-1)))
        state = state._replace(capacity=capacity, slots=slots, size=state.size + count)
        files.sync()
        return state._replace(last_id=last_id, text_bytes=files.text_bytes)


def require_room(folder: Path, size: int) -> None:
    """Raise OSError unless `size` more bytes would leave the reserve free."""
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < size + _RESERVE:  # some network disks report no sizes
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def calibrate(view: DiskView, calibration: Calibration | None) -> None:
    stored = None if calibration is None else calibration.to_json()
    with Files(view.folder, view.state) as files:
        files.mark()
        commit(view, files, view.state._replace(calibration=stored))


def remove(view: DiskView, slots: Ids, state: State) -> None:
    """Commit `state` less the entries at ascending slots. `finish` erases them."""
    records = view.records[slots]
    state = _without_text(view, state, np.concatenate([records["label"], records["origin"]]))
    state = state._replace(
        size=state.size - len(slots),
        waste=state.waste + len(slots) * _row_bytes(view),
        removed=slots.tobytes(),
    )
    with Files(view.folder, state) as files:
        files.mark()
        commit(view, files, state)


def relabel(view: DiskView, slots: Ids, labels: Objects) -> None:
    """Commit new labels for the entries at ascending slots. `finish` erases the old ones."""
    state = _without_text(view, view.state, view.records["label"][slots])
    with Files(view.folder, view.state) as files:
        spans = files.append_text(list(map(text.label_bytes, labels)))
        changes = np.column_stack([slots, spans["start"], spans["size"]])
        commit(view, files, state._replace(relabelled=changes.tobytes()))


def finish(view: DiskView) -> None:
    """Make the changes in place that are committed. Doing so twice does no harm."""
    state = view.state
    with Files(view.folder, view.state) as files:
        for part, column in view.columns.items():
            if part != "ids":  # the index of ids relies on their order
                files.put(part, column, int64s(state.removed, 1)[:, 0], None)
        slots = int64s(state.relabelled, 3)[:, 0]
        files.put("records", view.columns["records"], slots, view.records[slots][:, None])
        files.erase_text(int64s(state.stale, 2))
        files.mark()
        commit(view, files, state._replace(removed=b"", relabelled=b"", stale=b""))


def is_interrupted(view: DiskView) -> bool:
    """Tell whether the files may hold bytes that were never committed."""
    path = view.path("text")
    return path.exists() and path.stat().st_size > view.state.text_bytes


def roll_back(view: DiskView) -> None:
    """Erase what an interrupted change wrote past the committed ends."""
    state, sizes = view.state, file_sizes(view.state)
    with Files(view.folder, view.state) as files:
        for part in view.columns:
            files.cut(part, sizes[part])
        for spare in view.steps(np.arange(state.slots, state.capacity)):
            for part, rows in view.take(spare).items():
                files.put(part, view.columns[part], spare[written(rows)], None)
        files.sync()
        files.cut("text", state.text_bytes)  # last: its extra length marks the interruption
        files.sync()


def is_wasteful(view: DiskView) -> bool:
    total = view.state.slots * _row_bytes(view) + view.state.text_bytes
    return view.state.waste > max(_MOST_WASTE * total, capacity_for(1) * _row_bytes(view))


def forcing_compaction(state: State) -> State:
    return state._replace(waste=state.waste + sum(file_sizes(state).values()) + 1)


def compact_bytes(view: DiskView) -> int:
    """Give the most room that `copy_entries` needs."""
    return capacity_for(view.size) * _row_bytes(view) + view.state.text_bytes


def copy_entries(view: DiskView) -> State:
    """Write the next generation, with no gaps, and give the state that would switch to it.

    Rows are copied with their checksums, so that scores keep their bits and damage stays visible.
    """
    generation, capacity, done = view.state.generation + 1, capacity_for(view.size), 0
    with Files(view.folder, view.state._replace(generation=generation, text_bytes=0)) as files:
        files.mark()
        files.grow(view.columns, capacity)
        for slots in view.steps(view.slots()):
            taken = view.take(slots)
            for field in ("label", "origin"):
                taken["records"][field][:, 0] = files.append_text(view.pieces(field, slots))
            for part, rows in taken.items():
                files.put(part, view.columns[part], np.arange(done, done + len(slots)), rows)
            done += len(slots)
        files.sync()
    with Files(view.folder, view.state) as old:
        old.mark()
    return view.state._replace(
        generation=generation, capacity=capacity, slots=done, text_bytes=files.text_bytes, waste=0
    )


def strays(view: DiskView) -> list[Path]:
    """List the data files that a compaction left behind, or that were never committed."""
    ours = {view.path(part).name for part in file_sizes(view.state)}
    paths = (path for path in view.folder.iterdir() if path.name not in ours)
    return [path for path in paths if generation_of(path.name) is not None]


def delete(folder: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        facts = path.lstat()
        if facts.st_nlink == 1 and not path.is_symlink():
            os.truncate(path, 0)  # or an idle reader's map would keep the bytes on the disk
        path.unlink()
    sync_folder(folder)


def written(rows: Array) -> Array:
    """Flag the `(n, words)` rows that have any bit set."""
    return np.asarray(np.ascontiguousarray(rows).view(np.uint8).any(axis=1))


def _without_text(view: DiskView, state: State, spans: Array) -> State:
    sound = spans[_core.sound_spans(view.text, spans)]
    stale = np.column_stack([sound["start"], sound["size"]])
    state = state._replace(stale=stale.tobytes(), waste=state.waste + int(stale[:, 1].sum()))
    # A damaged span may point at another entry's text, so its own can only be compacted away.
    return forcing_compaction(state) if len(sound) < len(spans) else state


def _row_bytes(view: DiskView) -> int:
    return sum(column.row_bytes for column in view.columns.values())


def commit(view: DiskView, files: Files, state: State) -> None:
    files.sync()
    catalogue.commit(view.folder, state._replace(text_bytes=files.text_bytes))
