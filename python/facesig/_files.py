"""Writes files so that they last, and so that a failure leaves the old one whole."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

StrPath = str | os.PathLike[str]

# What a mount answers when it has no full sync, as network shares and some USB drives do.
_UNSUPPORTED = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL}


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
    """Open a new file, readable by its owner alone, that takes `path`'s place on success."""
    import tempfile  # slow to import, and searching never needs it

    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as stream:
            yield stream
        return
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".facesig-")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            sync(file.fileno())
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
