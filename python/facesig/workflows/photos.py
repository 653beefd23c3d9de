"""Finds the photos, and the videos, in files and folders."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from facesig._files import StrPath
from facesig.errors import PhotoError, needs_extra
from facesig.faces.decode import SUFFIXES, decode

with needs_extra("photos"):
    from PIL import Image

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".ogv"}
    | {".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".vob", ".mod", ".tod", ".m2v", ".mxf"}
    | {".wmv", ".asf", ".flv", ".f4v", ".dv", ".dav", ".rm", ".rmvb", ".wtv", ".y4m", ".ivf"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)

# Thumbnails and deleted files, which systems and file servers keep among people's photos.
_SYSTEM_NAMES = frozenset({"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "Thumbs.db"})


def find_photos(paths: Iterable[StrPath], *, videos: bool = False) -> list[Path]:
    """List each named file, and the photos in and below each named folder, sorted by name.

    In a folder, a photo is known by its suffix, and hidden files and folders are passed over.
    With `videos`, those are listed too.

    Raises:
        OSError: a path does not exist, or is a folder that can't be listed.
    """
    found: list[Path] = []
    others: Counter[str] = Counter()
    suffixes = SUFFIXES | VIDEO_SUFFIXES if videos else SUFFIXES
    for path in map(Path, paths):
        if path.is_dir():
            found += _walk(path, suffixes, others, frozenset())
        elif os.path.lexists(path):
            found.append(path)
        else:
            raise FileNotFoundError(errno.ENOENT, "no such file or folder", os.fspath(path))
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(5))
        sought = "photos or videos" if videos else "photos"
        logger.info("passed over files that are not named as %s: %s", sought, kinds)
    return found


def is_video(path: Path) -> bool:
    """Say whether a file is to be read as a video. An animated GIF is one."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES and suffix != ".gif":
        return False
    # A pipe can be read only once, and Motion JPEG begins as a photo does.
    return suffix in (".mjpeg", ".mjpg") or not path.is_file() or not _is_still(path)


def _is_still(path: Path) -> bool:
    try:
        decode(path)
    except PhotoError:
        return False
    try:
        with Image.open(path, formats=["GIF"]) as image:
            return not getattr(image, "is_animated", False)
    except OSError:  # a photo of another kind
        return True


def _walk(
    folder: Path, suffixes: frozenset[str], others: Counter[str], above: frozenset[Path]
) -> Iterator[Path]:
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
                yield from _walk(path, suffixes, others, above | {here})
            elif path.suffix.lower() not in suffixes:
                others[path.suffix.lower() or "without a suffix"] += 1
            elif entry.is_file() or not path.exists():  # a dead link gets a row; a pipe would hang
                yield path
        except OSError as error:
            logger.warning("skipped %s: %s", path, error.strerror)
