"""File locks that work between threads and processes, and are released if their holder dies.

Each holder opens the lock's file anew, since flock belongs to the open file and not the process.
"""

import errno
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from threading import get_ident

from facesig.errors import GalleryError

logger = logging.getLogger(__name__)

_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
_POLL = 0.005  # seconds; flock itself has no time limit

_files: set[FileIO] = set()
_holders: dict[tuple[int, str], bool] = {}  # (thread, lock's path): whether it holds it alone


class Lock:
    """A lock for many readers or one writer, which a thread may take again while it holds it.

    flock lets new readers overtake a waiting writer for ever. So everybody first takes a gate, and
    keeps it until they have the lock: those who come later queue behind.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._path, self._gate = (str(folder / f"{name}.{kind}") for kind in ("lock", "gate"))

    @property
    def shared(self) -> bool:
        """Whether this thread holds it as a reader."""
        return _holders.get((get_ident(), self._path)) is False

    @contextmanager
    def hold(
        self, *, alone: bool, timeout: float | None = None, notice: str = ""
    ) -> Iterator[None]:
        """Hold the lock for a block. If that means waiting, log the `notice`."""
        key = get_ident(), self._path
        if key in _holders:
            if alone and not _holders[key]:
                raise GalleryError(f"{self._folder} can't be changed from within a search of it")
            yield
            return
        deadline = None if timeout is None else time.monotonic() + timeout
        gate = lock = None
        try:
            try:
                gate, lock = _open(self._gate), _open(self._path)
                waited = _take(gate, fcntl.LOCK_EX, deadline, notice)
                _take(
                    lock,
                    fcntl.LOCK_EX if alone else fcntl.LOCK_SH,
                    deadline,
                    "" if waited else notice,
                )
            except TimeoutError:
                raise GalleryError(
                    f"{self._folder} is busy with another writer or a search: "
                    f"gave up after {timeout:g} s, and changed nothing"
                ) from None
            except FileNotFoundError:
                raise GalleryError(f"there is no longer a gallery at {self._folder}") from None
            except OSError as error:
                raise GalleryError(f"can't lock {self._folder}: {error.strerror}") from error
            finally:
                _close(gate)
            _holders[key] = alone
            yield
        finally:
            _holders.pop(key, None)
            _close(lock)


def _open(path: str) -> FileIO | None:
    """Open a lock's file. Give None if it is missing on a read-only disk, where none can write."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        if error.errno not in _READ_ONLY:
            raise
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return None
    file = FileIO(descriptor)
    _files.add(file)
    return file


def _take(file: FileIO | None, mode: int, deadline: float | None, notice: str) -> bool:
    """Lock a file, and tell whether that took waiting."""
    waited = False
    while file is not None:
        try:
            fcntl.flock(file, mode if waited and deadline is None else mode | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if notice and not waited:
                logger.info("%s", notice)
            waited = True
        if deadline is not None:
            if time.monotonic() >= deadline:
                raise TimeoutError
            time.sleep(_POLL)
    return waited


def _close(file: FileIO | None) -> None:
    if file is not None and not file.closed:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a child has a copy
        _files.discard(file)
        file.close()


def _drop_inherited_locks() -> None:
    """A forked child must neither release its parent's locks, nor keep them if the parent dies."""
    for file in _files:
        file.close()
    _files.clear()
    _holders.clear()


os.register_at_fork(after_in_child=_drop_inherited_locks)
