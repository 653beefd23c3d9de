"""Keeps what was extracted from each photo, by the photo's content, in one SQLite file."""

import hashlib
import logging
import math
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from facesig import runtime
from facesig._files import StrPath, cache_folder
from facesig._threads import ordered_map, raise_if_stopped
from facesig.errors import FacesigError, PhotoError
from facesig.workflows.cache.scrubbing import DamagedPageError, scrub

logger = logging.getLogger(__name__)

DEFAULT_MEGABYTES = 2000
_SETTLED_NS = 2 * 10**9  # FAT's timestamp resolution: a newer file could change unnoticed
_USE_STEP = 3600  # seconds; noting every use would make a warm run write as much as it reads
_WAIT = 60  # seconds, for another run's write
_ROWS_AT_ONCE = 256  # about a megabyte, which stays in the processor's cache
_MOST_HASHERS = 4  # threads; each holds one file, and together they outrun a disk
_MOST_PURGED = 30_000  # photos; deleting more takes so long that the whole file goes instead
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

# The default journal is deleted after each write; a write-ahead log would keep purged faces.
# Writes aren't synced, since a checksum guards each entry and a damaged file is replaced.
_SETTINGS = "PRAGMA secure_delete = ON; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY"
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    digest TEXT, method TEXT, used REAL, checksum INTEGER, faces BLOB, PRIMARY KEY (digest, method)
);
CREATE INDEX IF NOT EXISTS entries_by_use ON entries (used);
CREATE TABLE IF NOT EXISTS files (stamp BLOB PRIMARY KEY, digest TEXT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS files_by_digest ON files (digest);
CREATE TABLE IF NOT EXISTS pictures (digest TEXT PRIMARY KEY, picture TEXT) WITHOUT ROWID;
PRAGMA user_version = 2;
COMMIT;
"""
_DIGESTS = "SELECT digest, picture FROM files JOIN pictures USING (digest) WHERE stamp = ?"
_ENTRY = "SELECT used, checksum, faces FROM entries WHERE digest = ? AND method = ?"
_ANY_ENTRY = "SELECT 1 FROM entries WHERE digest = ?"
_BYTES = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""


class Stamp(NamedTuple):
    """A file's place, size and times, hashed. It changes whenever the content does."""

    key: bytes
    settled: bool

    @classmethod
    def of(cls, path: StrPath) -> "Stamp | None":
        """Give None for what can't be cached: a missing file, or a pipe that reads only once."""
        try:
            facts = os.stat(path)  # noqa: PTH116 - making 20,000 Paths costs as much as the calls
        except OSError:
            return None
        if not stat.S_ISREG(facts.st_mode):
            return None
        times = (facts.st_mtime_ns, facts.st_ctime_ns)
        text = ascii((os.fspath(path), facts.st_dev, facts.st_ino, facts.st_size, times))
        settled = all(abs(time.time_ns() - moment) > _SETTLED_NS for moment in times)
        # On Windows `st_ctime` is the time of creation, so an edit that keeps the size and puts
        # the time back would go unnoticed.
        return cls(hashlib.sha256(text.encode()).digest()[:16], settled and os.name != "nt")


class Lookup(NamedTuple):
    """What the cache knows of a file. A miss has no `faces`; an unreadable file has nothing."""

    stamp: Stamp | None = None
    digest: str | None = None
    faces: bytes | None = None
    picture: str | None = None


class Digests(NamedTuple):
    """A photo's two digests: the SHA-256 of its file, and that of its picture data alone."""

    file: str
    picture: str


def read_digests(path: StrPath) -> Digests:
    """Take both digests from one reading of a file."""
    from facesig.media.decode import read_photo  # it needs `photos`, and `forget` does not
    from facesig.media.digest import picture_digest

    try:
        content = read_photo(path)
    except PhotoError:  # it may be far too large to hold
        return Digests(digest := photo_digest(path), digest)
    return Digests(hashlib.sha256(content).hexdigest(), picture_digest(content))


def photo_digest(path: StrPath) -> str:
    """Give the SHA-256 of a file's content, which is its key in the cache."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class SignatureCache:
    """Extracted faces by photo content and method. It holds no names, paths or pixels.

    Threads and processes may share it. If it can't be used, it warns once and then misses.

    Args:
        folder: by default `signatures` in `cache_folder()`. Only its owner can read it.
        megabytes: beyond this, the least recently used entries go. By default `FACESIG_CACHE_MB`,
            or else 2,000.
    """

    def __init__(self, folder: StrPath | None = None, *, megabytes: float | None = None) -> None:
        self.folder = cache_folder() / "signatures" if folder is None else Path(folder)
        self.megabytes = _limit(megabytes)
        self._file = self.folder / "cache-1.sqlite"
        self._usable = True

    def __len__(self) -> int:
        count = 0
        if self._file.exists():
            with self._errors_as_misses(), self._connect() as database:
                (count,) = database.execute("SELECT count(*) FROM entries").fetchone()
        return count

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return self._file.stat().st_size if self._file.exists() else 0

    def digests(self, paths: Sequence[StrPath]) -> list[str | None]:
        """Give each `photo_digest` that it can, without reading a known and unchanged file."""
        return [found.digest for found in self.look_up([(path, "") for path in paths])]

    def pictures(self, paths: Sequence[StrPath]) -> list[Digests | None]:
        """Do as `digests`, but give each `read_digests`."""
        found = self.look_up([(path, "") for path in paths])
        return [Digests(f.digest, f.picture) if f.digest and f.picture else None for f in found]

    def look_up(self, wanted: Sequence[tuple[StrPath, str]]) -> list[Lookup]:
        """For each path and method, find what the method gave for that file's content."""
        if self._usable:
            with self._errors_as_misses(), self._connect() as database:
                return _look_up(database, wanted)
        return [Lookup()] * len(wanted)

    def store(self, results: Sequence[tuple[Lookup, str, bytes]]) -> None:
        """Keep the faces that a method gave for each miss, all in one write."""
        kept = [result for result in results if result[0].stamp and result[0].digest]
        if not (self._usable and kept):
            return
        now = time.time()
        rows = [
            (miss.digest, method, now, zlib.crc32(faces), faces) for miss, method, faces in kept
        ]
        with self._errors_as_misses(), self._connect() as database:
            database.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)
            _remember_files(database, [miss for miss, _, _ in kept])
            _trim(database, self.megabytes * 1e6)

    def scan(self) -> Iterator[list[tuple[str, bytes]]]:
        """Yield every entry's digest and faces, in blocks. A damaged entry's faces are empty."""
        with self._erasing(), self._connect() as database:
            database.execute(f"PRAGMA mmap_size = {self.size}")  # a third faster
            rows = database.execute("SELECT digest, checksum, CAST(faces AS BLOB) FROM entries")
            while block := rows.fetchmany(_ROWS_AT_ONCE):
                yield [
                    (digest, faces if faces and zlib.crc32(faces) == checksum else b"")
                    for digest, checksum, faces in block
                ]

    def purge(self, digests: Iterable[str]) -> int:
        """Erase from the disk all that came from photos with these digests; count the entries."""
        rows, count = [(digest,) for digest in digests], 0
        if not rows or not self._file.exists():
            return 0
        if len(rows) > _MOST_PURGED:
            count = len(self)
            self.clear()
            return count
        with self._erasing(), self._connect() as database:
            # The lock outlasts the commit, so that nobody reads a page before it is scrubbed.
            database.executescript("PRAGMA synchronous = FULL; PRAGMA locking_mode = EXCLUSIVE")
            database.execute("BEGIN EXCLUSIVE")
            database.executemany("DELETE FROM files WHERE digest = ?", rows)
            database.executemany("DELETE FROM pictures WHERE digest = ?", rows)
            count = database.executemany("DELETE FROM entries WHERE digest = ?", rows).rowcount
            database.commit()
            scrub(database, self._file)
        return count

    def clear(self) -> None:
        """Delete every entry."""
        for file in self.folder.glob("cache-*.sqlite*"):
            file.unlink(missing_ok=True)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Open the file for one call, so that no connection is shared by threads or forks."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if self.folder.stat().st_mode & 0o077:
            self.folder.chmod(0o700)
        with closing(
            sqlite3.connect(self._file, timeout=_WAIT, isolation_level="IMMEDIATE")
        ) as database:
            database.executescript(_SETTINGS)
            if database.execute("PRAGMA user_version").fetchone() < (2,):
                self._file.chmod(0o600)
                database.executescript(_SCHEMA)
            with database:
                yield database

    @contextmanager
    def _erasing(self) -> Iterator[None]:
        """Delete a damaged cache, in which no face can be found. Any other failure is an error."""
        try:
            yield
        except (sqlite3.Error, DamagedPageError) as error:
            if isinstance(error, sqlite3.Error) and not _is_damage(error):
                raise FacesigError(f"can't purge the cache in {self.folder}: {error}") from error
            self.clear()

    @contextmanager
    def _errors_as_misses(self) -> Iterator[None]:
        try:
            try:
                yield
            except sqlite3.Error as error:
                if not _is_damage(error):
                    raise
                logger.warning("the cache in %s was damaged, and starts again", self.folder)
                self.clear()
        except (sqlite3.Error, OSError) as error:
            logger.warning("going on without the cache in %s: %s", self.folder, error)
            self._usable = False


def _look_up(database: sqlite3.Connection, wanted: Sequence[tuple[StrPath, str]]) -> list[Lookup]:
    stamps = [Stamp.of(path) for path, _ in wanted]
    known = [stamp and database.execute(_DIGESTS, (stamp.key,)).fetchone() for stamp in stamps]
    unread = [wanted[at][0] for at, stamp in enumerate(stamps) if stamp and not known[at]]
    read = ordered_map(_digests_if_readable, unread, min(runtime().threads, _MOST_HASHERS))
    now, found, new_files, used = time.time(), [], [], []
    for (_, method), stamp, digests in zip(wanted, stamps, known, strict=True):
        raise_if_stopped()
        digest, picture = digests or (next(read) if stamp else (None, None))
        entry = database.execute(_ENTRY, (digest, method)).fetchone()
        sound = stamp and entry and isinstance(entry[2], bytes) and zlib.crc32(entry[2]) == entry[1]
        found.append(Lookup(stamp, digest, entry[2] if sound else None, picture))
        if not digests and digest and database.execute(_ANY_ENTRY, (digest,)).fetchone():
            new_files.append(found[-1])
        if sound and now - entry[0] > _USE_STEP:
            used.append((now, digest, method))
    if new_files:
        _remember_files(database, new_files)
    if used:
        database.executemany("UPDATE entries SET used = ? WHERE digest = ? AND method = ?", used)
    return found


def _digests_if_readable(path: StrPath) -> Digests | tuple[None, None]:
    try:
        return read_digests(path)
    except OSError:
        return None, None


def _remember_files(database: sqlite3.Connection, files: Sequence[Lookup]) -> None:
    """Note their digests, so that they need not be read again while they are unchanged."""
    settled = [(one.stamp.key, one.digest) for one in files if one.stamp and one.stamp.settled]
    database.executemany("REPLACE INTO files VALUES (?, ?)", settled)
    pictures = [(one.digest, one.picture) for one in files]
    database.executemany("REPLACE INTO pictures VALUES (?, ?)", pictures)


def _trim(database: sqlite3.Connection, limit: float) -> None:
    while database.execute(_BYTES).fetchone()[0] > limit:
        oldest = database.execute("SELECT rowid, digest FROM entries ORDER BY used").fetchone()
        if oldest is None:
            return
        database.execute("DELETE FROM entries WHERE rowid = ?", oldest[:1])
        database.execute("DELETE FROM files WHERE digest = ?", oldest[1:])
        database.execute("DELETE FROM pictures WHERE digest = ?", oldest[1:])


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED


def _limit(megabytes: float | None) -> float:
    given = (
        os.environ.get("FACESIG_CACHE_MB") or DEFAULT_MEGABYTES if megabytes is None else megabytes
    )
    try:
        limit = float(given)
    except ValueError:
        limit = math.nan
    if not limit >= 0:
        name = "FACESIG_CACHE_MB" if megabytes is None else "megabytes"
        raise ValueError(f"{name} must be a number of megabytes, 0 or more, not {given!r}")
    return limit
