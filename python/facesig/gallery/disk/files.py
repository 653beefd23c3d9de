"""Writes the data files with pwrite: through a map, a full disk would kill the process."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from facesig._arrays import Ids
from facesig._files import sync, sync_folder
from facesig.gallery.disk import text
from facesig.gallery.disk.catalogue import State
from facesig.gallery.disk.columns import Array, Column, columns_of
from facesig.gallery.folder import part_name

_BYTES_AT_ONCE = 1 << 24
_PAGE = 4096


class Files:
    """A state's files, open for writing. Text is appended past its committed end."""

    def __init__(self, folder: Path, state: State, *, new: bool = False) -> None:
        """With `new`, or before the gallery's first change, missing files are made."""
        self.text_bytes = state.text_bytes
        self._folder = folder
        self._descriptors: dict[str, int] = {}
        self._unsynced: set[str] = set()
        self._new = new or not state.text_bytes  # the folder may not durably list them yet
        with ExitStack() as stack:
            for part in [*columns_of(state.space, state.version), "text"]:
                flags = os.O_RDWR | (os.O_CREAT if self._new else 0)
                descriptor = os.open(folder / part_name(part, state.generation), flags, 0o600)
                stack.callback(os.close, descriptor)
                self._descriptors[part] = descriptor
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def append_text(self, pieces: Sequence[bytes]) -> Array:
        """Write pieces of text, and give their spans."""
        start, joined = self.text_bytes, b"".join(pieces)
        self._write("text", start, joined)
        self.text_bytes += len(joined)
        return text.spans_of(pieces, start)

    def mark(self) -> None:
        """Durably lengthen the text file, which tells everybody that a change has begun."""
        self.append_text([b"\0"])
        self.sync()

    def grow(self, columns: Mapping[str, Column], capacity: int) -> None:
        for part, column in columns.items():
            descriptor, size = self._descriptors[part], capacity * column.row_bytes
            if (now := os.fstat(descriptor).st_size) < size:
                if sys.platform == "linux":  # on a full tmpfs, reading a sparse map is a SIGBUS
                    os.posix_fallocate(descriptor, now, size - now)
                else:
                    os.ftruncate(descriptor, size)
                self._unsynced.add(part)

    def put(self, part: str, column: Column, slots: Ids, rows: Array | None) -> None:
        """Write `(n, words)` rows, or zeros, at ascending slots.

        Rows between near ones, and those interleaved with them, are written back unchanged.
        """
        if not (column.words and len(slots)):
            return
        lanes, row_bytes = column.lanes, column.row_bytes
        far = np.diff(slots) > max(lanes, _PAGE // row_bytes)
        large = np.diff(slots // max(lanes, _BYTES_AT_ONCE // row_bytes)) > 0
        for first, end in pairwise([0, *(np.flatnonzero(far | large) + 1).tolist(), len(slots)]):
            low, high = (
                int(slots[first]) // lanes * lanes,
                (int(slots[end - 1]) // lanes + 1) * lanes,
            )
            size, whole = (high - low) * row_bytes, high - low == end - first
            if whole and lanes == 1 and rows is not None:
                data = np.ascontiguousarray(rows[first:end]).view(np.uint8).ravel()
            else:
                data = (
                    np.zeros(size, np.uint8) if whole else self._read(part, low * row_bytes, size)
                )
                values = np.zeros((), column.dtype) if rows is None else rows[first:end]
                column.shaped(data, high - low)[column.at(slots[first:end] - low)] = values
            self._write(part, low * row_bytes, data.data)

    def erase_text(self, spans: Ids) -> None:
        """Zero `(n, 2)` starts and sizes."""
        if len(spans):
            starts, sizes = spans[np.argsort(spans[:, 0])].T
            ends = starts + sizes
            apart = np.r_[True, starts[1:] != ends[:-1]]
            for start, end in zip(starts[apart], ends[np.roll(apart, -1)], strict=True):
                self._write("text", int(start), bytes(int(end - start)))

    def cut(self, part: str, size: int) -> None:
        os.ftruncate(self._descriptors[part], size)
        self._unsynced.add(part)

    def sync(self) -> None:
        for part in self._unsynced:
            sync(self._descriptors[part], data_only=True)
        self._unsynced.clear()
        if self._new:
            sync_folder(self._folder)
            self._new = False

    def _read(self, part: str, start: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        if os.preadv(self._descriptors[part], [data.data], start) < size:
            raise OSError(f"its {part} file was cut short while it was being written")
        return data

    def _write(self, part: str, start: int, data: bytes | memoryview) -> None:
        self._unsynced.add(part)
        rest = memoryview(data)
        while rest:
            done = os.pwrite(self._descriptors[part], rest, start)
            start, rest = start + done, rest[done:]
