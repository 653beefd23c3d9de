"""Writes files so that a failure leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

StrPath = str | os.PathLike[str]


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
            os.fsync(file.fileno())
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
