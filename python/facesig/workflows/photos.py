"""Finds the photos in files and folders."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from facesig._files import StrPath
from facesig.faces.decode import SUFFIXES

logger = logging.getLogger(__name__)

# Thumbnails and deleted files, which systems and file servers keep among people's photos.
_SYSTEM_NAMES = frozenset({"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "Thumbs.db"})


def find_photos(paths: Iterable[StrPath]) -> list[Path]:
    """List each named file, and the photos in and below each named folder, sorted by name.

    In a folder, a photo is known by its suffix, and hidden files and folders are passed over.

    Raises:
        OSError: a path does not exist, or is a folder that can't be listed.
    """
    found: list[Path] = []
    others: Counter[str] = Counter()
    for path in map(Path, paths):
        if path.is_dir():
            found += _walk(path, others, frozenset())
        elif os.path.lexists(path):
            found.append(path)
        else:
            raise FileNotFoundError(errno.ENOENT, "no such file or folder", os.fspath(path))
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(5))
        logger.info("passed over files that are not named as photos: %s", kinds)
    return found


def _walk(folder: Path, others: Counter[str], above: frozenset[Path]) -> Iterator[Path]:
    here = folder.resolve()
    if here in above:  # a link back up the tree
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _SYSTEM_NAMES:
            continue
        path = folder / entry.name
        try:
            if entry.is_dir():
                yield from _walk(path, others, above | {here})
            elif path.suffix.lower() not in SUFFIXES:
                others[path.suffix.lower() or "without a suffix"] += 1
            elif entry.is_file() or not path.exists():  # a dead link gets a row; a pipe would hang
                yield path
        except OSError as error:
            logger.warning("skipped %s: %s", path, error.strerror)
