"""Says which files in a folder are photos, and whose. Every command reads folders through it."""

import errno
import logging
import os
import shlex
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from facesig._files import StrPath
from facesig.errors import FacesigError
from facesig.media.formats import SUFFIXES

logger = logging.getLogger(__name__)

ONLY_SORTED = ".facesig-only-sorted"  # marks a folder that `--sort-into` made or found empty
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".ogv"}
    | {".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".vob", ".mod", ".tod", ".m2v", ".mxf"}
    | {".wmv", ".asf", ".flv", ".f4v", ".dv", ".dav", ".rm", ".rmvb", ".wtv", ".y4m", ".ivf"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)

# The recycle bins, snapshots and thumbnail folders of file servers, in lower case. Hidden ones,
# such as .Trash-1000 and .zfs, are skipped anyway.
_SYSTEM_NAMES = frozenset(
    {"#recycle", "#snapshot", "@eadir", "@sharesnap", "@tmp"}  # Synology
    | {"@recycle", "@recently-snapshot", "@__thumb", "@transcode"}  # QNAP
    | {"~snapshot", "~snapshots", "@snapshots"}  # NetApp and Btrfs
    | {"$recycle.bin", "recycler", "recycled", "system volume information", "dfsrprivate"}
    | {"__macosx", "network trash folder", "temporary items"}
    | {"lost+found", "recycle bin", "thumbs.db"}
)


class LayoutError(FacesigError):
    """A folder's layout would give several people one name, or one person several."""


class NamedPhoto(NamedTuple):
    """A photo and its person. `root` is the folder whose layout gave the name, if one did."""

    label: str
    path: Path
    root: Path | None = None


def find_photos(
    paths: Iterable[StrPath], *, videos: bool = False, exclude: Sequence[str] = ()
) -> list[Path]:
    """List each named file, and the photos in and below each named folder, sorted by name.

    In a folder, a photo is known by its suffix. Hidden files, bins and snapshots are passed over.

    Args:
        videos: list those too.
        exclude: globs for files and folders to leave out: for a name, or for the end of a path.

    Raises:
        OSError: a path does not exist, or is a folder that can't be listed.
    """
    found: list[Path] = []
    others: Counter[str] = Counter()
    suffixes = SUFFIXES | VIDEO_SUFFIXES if videos else SUFFIXES
    for path in _without_system_folders(paths):
        if not os.path.lexists(path):
            raise FileNotFoundError(errno.ENOENT, "no such file or folder", os.fspath(path))
        if _is_excluded(path, exclude):
            continue
        found += _walk(path, suffixes, exclude, others) if path.is_dir() else [path]
    del others[".xmp"]  # sidecars belong to their photos
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(5))
        sought = "photos or videos" if videos else "photos"
        logger.info("passed over files that are not named as %s: %s", sought, kinds)
    return found


def named_photos(
    paths: Iterable[StrPath], name: str | None = None, *, exclude: Sequence[str] = ()
) -> list[NamedPhoto]:
    """Give each photo its person: `name`, or its top folder below the given one, or its stem.

    Raises:
        LayoutError: the paths look like people's own folders, with one photo each.
    """
    named, places = [], _without_system_folders(paths)
    for given in places:
        root = given if given.is_dir() else given.parent
        for path in find_photos([given], exclude=exclude):
            parts = path.parts[len(root.parts) :]
            label = name or (parts[0] if len(parts) > 1 else path.stem)
            # macOS spells accents apart from their letters, and other systems join them.
            label = unicodedata.normalize("NFC", label)
            named.append(NamedPhoto(label, path, None if name else root))
    # Catch `known/*` where each folder has one photo. No later check of the faces could.
    if len(places) > 1 and [photo.path.parent for photo in named if photo.root] == places:
        for label, path, _ in named:
            if label != unicodedata.normalize("NFC", path.parent.name):
                raise too_low(path.parent, path, label, "each of the folders holds a single photo")
    return named


def too_low(folder: Path, photo: Path, label: object, seen: str) -> LayoutError:
    """Say that one person's folder was given as a folder of people, and what to type."""
    whole = Path(os.path.abspath(folder))  # noqa: PTH100 - resolve() would follow a link away
    return LayoutError(
        f"{folder} looks like one person's folder, not a folder of people: {seen}, and {photo} "
        f"would be called {label!r}. Nothing was enrolled.\n"
        f"If its name is the person's, give the folder above it, {shlex.quote(str(whole.parent))}. "
        f"Or name the person: facesig enroll GALLERY {shlex.quote(str(folder))} --name NAME"
    )


def files_below(folder: Path, suffixes: Container[str] = SUFFIXES) -> list[Path]:
    """List files at any depth, except hidden ones, recycle bins and snapshots."""
    return list(_walk(folder, suffixes, (), Counter()))


def _without_system_folders(paths: Iterable[StrPath]) -> list[Path]:
    """Drop the recycle bins that a shell's `*` matched. One that is given alone is kept."""
    given = list(map(Path, paths))
    return [path for path in given if path.name.casefold() not in _SYSTEM_NAMES] or given


def _is_excluded(path: Path, globs: Sequence[str]) -> bool:
    for glob in globs:
        pattern = Path(unicodedata.normalize("NFC", glob)).as_posix().lstrip("/")
        text = unicodedata.normalize("NFC", path.as_posix() if "/" in pattern else path.name)
        if fnmatchcase(f"/{text}", f"*/{pattern}"):
            return True
    return False


def _walk(
    top: Path, suffixes: Container[str], exclude: Sequence[str], others: Counter[str]
) -> Iterator[Path]:
    """Walk depth first, without recursion, since folders may nest deeper than Python's limit."""
    stack = [(top, _identity(top), _listing(top))]
    above = {_identity(folder) for folder in (top, *top.resolve().parents)}
    while stack:
        folder, identity, entries = stack[-1]
        if (entry := next(entries, None)) is None:
            above.discard(identity)
            stack.pop()
            continue
        path = folder / entry.name
        passed_over = entry.name.startswith(".") or entry.name.casefold() in _SYSTEM_NAMES
        if passed_over or _is_excluded(path, exclude):
            continue
        try:
            if entry.is_dir():
                if os.path.lexists(path / ONLY_SORTED):
                    logger.info("passed over %s, into which photos were sorted", path)
                elif (inner := _identity(path)) not in above:  # or it is a link back up the tree
                    stack.append((path, inner, _listing(path)))
                    above.add(inner)
            elif path.suffix.lower() not in suffixes:
                others[path.suffix.lower() or "without a suffix"] += 1
            elif entry.is_file() or not path.exists():  # report dead links, but skip pipes
                yield path
        except OSError as error:
            logger.warning("skipped %s: %s", path, error.strerror)


def _listing(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        return iter(sorted(listing, key=lambda entry: entry.name))


def _identity(folder: Path) -> tuple[int, int]:
    facts = folder.stat()
    return facts.st_dev, facts.st_ino
