"""Puts many sidecars on the disk quickly, so that a crash loses none that was there."""

import logging
import os
import stat
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from facesig._files import sync

logger = logging.getLogger(__name__)

_AT_ONCE = 1000  # files; flushing each on its own would take longer than all else together
_SYNC_WAITS = sys.platform == "linux"  # elsewhere `os.sync` may return before the data is safe


def create_sidecar(photo: Path, content: bytes) -> None:
    """Write `IMG.JPG.xmp`, as private as its photo. A killed run leaves it whole or empty."""
    _create(f"{photo}.xmp", content, stat.S_IMODE(photo.stat().st_mode) & 0o666 | 0o600)


class Drafts:
    """Replaces files in batches: each is written beside its file, and renamed once it is safe.

    A second thread waits for the disk. A draft is named after its file, so the run after a killed
    one replaces it.
    """

    def __init__(self) -> None:
        self._files: dict[str, str] = {}  # by draft
        self._disk, self._commits = ThreadPoolExecutor(1), list[Future[int]]()
        self.failures = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hand_over()
        self._disk.shutdown()
        self.failures = sum(commit.result() for commit in self._commits)

    def add(self, path: Path, content: bytes) -> None:
        """Draft a file's new content, with its owner and permissions."""
        if stat.S_ISLNK((old := path.lstat()).st_mode):
            path, old = path.resolve(), path.stat()
        folder, name = os.path.split(path)
        draft = os.path.join(folder, f".{name}.facesig")  # noqa: PTH118 - a Path is far slower
        with suppress(FileNotFoundError):
            os.unlink(draft)  # noqa: PTH108
        _create(draft, content, 0o600, like=old)
        self._files[draft] = os.fspath(path)
        if len(self._files) >= _AT_ONCE:
            self._hand_over()

    def _hand_over(self) -> None:
        files, self._files = self._files, {}
        self._commits.append(self._disk.submit(_commit, files))


def _commit(files: dict[str, str]) -> int:
    """Rename drafts over their files, and count those that fail."""
    failures = 0
    if files and _SYNC_WAITS:
        os.sync()
    for draft, path in files.items():
        try:
            os.replace(draft, path)  # noqa: PTH105
        except OSError as error:
            logger.warning("could not replace %s: %s", path, error.strerror)
            Path(draft).unlink(missing_ok=True)
            failures += 1
    return failures


def _create(path: str, content: bytes, mode: int, like: os.stat_result | None = None) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
        if like:
            with suppress(OSError):  # FAT has neither, and only root may give a file away
                os.fchmod(descriptor, stat.S_IMODE(like.st_mode))
                os.fchown(descriptor, like.st_uid, like.st_gid)
            if not _SYNC_WAITS:
                sync(descriptor)
    except BaseException:
        os.unlink(path)  # noqa: PTH108
        raise
    finally:
        os.close(descriptor)
