"""Reads and commits the SQLite record that says which bytes of the other files are the gallery.

Nothing personal goes in here: when SQLite moves rows between pages it leaves copies behind, which
`secure_delete` misses and only a rewrite of the whole file removes.
"""

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from facesig import _formats
from facesig.errors import GalleryError
from facesig.gallery.folder import CATALOGUE
from facesig.signatures import Space

DRAFT = f"{CATALOGUE}.new"

_APPLICATION = int.from_bytes(b"fsig")
_WAIT = 600  # seconds; a commit holds SQLite's own lock only while it syncs
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
# EXTRA also syncs the deletion of the journal, which is the moment of the commit.
_SETTINGS = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON"
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_formats.CATALOGUE.version};
CREATE TABLE gallery (
    recipe TEXT, patches INTEGER, numbers INTEGER, attributes INTEGER, calibration TEXT,
    generation INTEGER, capacity INTEGER, slots INTEGER, size INTEGER, last_id INTEGER,
    text_bytes INTEGER, waste INTEGER, removed BLOB, relabelled BLOB, stale BLOB, checksum INTEGER
);
"""

# A connection must not cross a fork, so each lasts for one call, and a fork waits for it.
_connected = threading.RLock()
os.register_at_fork(
    before=_connected.acquire, after_in_parent=_connected.release, after_in_child=_connected.release
)


class State(NamedTuple):
    """The one row of the table `gallery`, less its checksum, and the format's version."""

    recipe: str | None = None
    patches: int = 0  # 0 until the first add
    numbers: int = 0
    attributes: int = 0
    calibration: str | None = None
    generation: int = 1  # in the data files' names
    capacity: int = 0  # the rows that the files have room for
    slots: int = 0  # the rows in use, removed ones included
    size: int = 0
    last_id: int = -1
    text_bytes: int = 0
    waste: int = 0  # the bytes that a compaction would give back
    # What is committed, but may not have reached the data files yet. Each is of int64.
    removed: bytes = b""  # slot
    relabelled: bytes = b""  # slot, and the start and size of its new label
    stale: bytes = b""  # the start and size of text to erase
    version: int = _formats.CATALOGUE.version

    @property
    def space(self) -> Space | None:
        return Space(*self[:4]) if self.patches else None

    @property
    def pending(self) -> bool:
        return bool(self.removed or self.relabelled or self.stale)

    def row(self) -> tuple[object, ...]:
        """Give the table's columns, of which the last is the checksum."""
        total = 0
        for value in self[:-1]:
            if not isinstance(value, bytes):
                value = json.dumps(value).encode()
            total = zlib.crc32(b"\n", zlib.crc32(value, total))
        return *self[:-1], total


_BLOBS = [isinstance(value, bytes) for value in State()]
_COLUMNS = ", ".join(State._fields[:-1])
_STORE = f"REPLACE INTO gallery (rowid, {_COLUMNS}, checksum) VALUES (1{', ?' * 16})"


def damaged(folder: Path, what: str) -> GalleryError:
    return GalleryError(f"the gallery {folder} is damaged: {what}")


def create(folder: Path) -> None:
    """Put a new gallery's catalogue in place, whole or not at all."""
    draft = folder / DRAFT
    draft.unlink(missing_ok=True)
    draft.touch(0o600)  # SQLite gives its journal the same mode
    with _connect(draft) as database:
        database.executescript(f"PRAGMA journal_mode = OFF; {_SETTINGS}; {_SCHEMA}")
        database.execute(_STORE, State().row())
    draft.replace(folder / CATALOGUE)


def read(folder: Path) -> State:
    with _connect(folder / CATALOGUE) as database:
        database.execute("BEGIN")
        (application,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION or version < 1:
            raise damaged(folder, f"{CATALOGUE} is empty, or is not facesig's")
        _formats.CATALOGUE.read({"format": version}, f"the gallery {folder}")
        rows = database.execute("SELECT * FROM gallery").fetchall()
        (pages,) = database.execute("PRAGMA page_count").fetchone()
        (page_size,) = database.execute("PRAGMA page_size").fetchone()
        if (folder / CATALOGUE).stat().st_size < pages * page_size:
            raise damaged(folder, f"{CATALOGUE} is truncated")
    # A writer cuts the files to the sizes given here, so one flipped bit could lose everything.
    if len(rows) == 1 and len(rows[0]) == len(State._fields):
        state = State._make((*rows[0][:-1], version))
        blobs = [isinstance(value, bytes) for value in state]
        if blobs == _BLOBS and state.row()[-1] == rows[0][-1]:
            return state
    raise damaged(folder, f"{CATALOGUE} fails its checksum")


def commit(folder: Path, state: State) -> None:
    with _connect(folder / CATALOGUE) as database:
        database.executescript(_SETTINGS)
        database.execute("BEGIN IMMEDIATE")
        database.execute(f"PRAGMA user_version = {state.version}")
        database.execute(_STORE, state.row())
        database.execute("COMMIT")


@contextmanager
def _connect(file: Path) -> Iterator[sqlite3.Connection]:
    folder, address = file.parent, f"{file.as_uri()}?mode=rw"  # never creates; may be read-only
    try:
        with (
            _connected,
            closing(
                sqlite3.connect(address, timeout=_WAIT, isolation_level=None, uri=True)
            ) as database,
        ):
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
        if code == sqlite3.SQLITE_READONLY_ROLLBACK:
            raise GalleryError(
                f"a write to {folder} was interrupted, and can't be undone while it is read-only: "
                "open it once where it can be written"
            ) from error
        if code & 0xFF in _DAMAGED:
            raise damaged(folder, f"{file.name}: {error}") from error
        raise GalleryError(f"can't use the gallery {folder}: {error}") from error
