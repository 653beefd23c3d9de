"""Writes files so that they last, and so that a failure leaves the old one whole."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from facesig.errors import needs_extra

StrPath = str | os.PathLike[str]

# What a mount answers when it has no full sync, as network shares and some USB drives do.
_UNSUPPORTED = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL}

_DRAFT = ".facesig-"
_DRAFT_NAME = re.compile(re.escape(_DRAFT) + "[a-z0-9_]{8}")
# A process lists a large folder only once, or saving many files there would take quadratic time.
_CROWD = 1000
_crowded: set[Path] = set()


def cache_folder() -> Path:
    """Give `FACESIG_CACHE`, or else this system's place for caches."""
    with needs_extra("faces"):
        from platformdirs import user_cache_dir
    folder = os.environ.get("FACESIG_CACHE") or user_cache_dir("facesig", appauthor=False)
    return Path(folder).expanduser()


def sync(descriptor: int, *, data_only: bool = False) -> None:
    """Wait until what was written to a file or a folder would outlast a power cut.

    Args:
        data_only: the file's times need not last, which saves a write on Linux.
    """
    if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    if sys.platform == "linux" and data_only:
        os.fdatasync(descriptor)
    else:
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder last."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a new file, readable by its owner alone, that takes `path`'s place on success.

    It replaces whatever is there: for a path that the user names, use `_outputs.writing`.
    A writer that is killed leaves its draft, so this first deletes those that nobody is writing.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as stream:
            yield stream
        return
    _delete_orphans(target.parent)
    with ExitStack() as stack:
        try:
            descriptor, draft = _new_draft(target.parent, stack)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        stack.callback(draft.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            sync(file.fileno())
        draft.replace(target)


def _new_draft(folder: Path, stack: ExitStack) -> tuple[int, Path]:
    """Make a draft that counts as being written until `stack` closes or the process ends."""
    import tempfile  # slow to import, and searching never needs it

    while True:
        descriptor, name = tempfile.mkstemp(dir=folder, prefix=_DRAFT)
        if sys.platform != "win32":  # there, being open is what keeps a file from deletion
            import fcntl

            stack.callback(os.close, holder := os.dup(descriptor))
            with suppress(OSError):  # where there are no locks, no draft is taken for an orphan
                fcntl.flock(holder, fcntl.LOCK_EX)
        if os.path.lexists(name):
            return descriptor, Path(name)
        os.close(descriptor)  # another writer deleted it before it was locked


def _delete_orphans(folder: Path) -> None:
    if folder in _crowded:
        return
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208 - only the names are wanted
        if len(names) > _CROWD:
            _crowded.add(folder)
        for name in filter(_DRAFT_NAME.fullmatch, names):
            with suppress(OSError):  # it is being written, or is another user's
                _delete_unless_locked(folder / name)


def _delete_unless_locked(draft: Path) -> None:
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(draft, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        draft.unlink()
