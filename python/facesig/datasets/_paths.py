"""Finds a data set's parts on disk, and its images in other people's lists of paths."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from facesig._files import StrPath
from facesig.datasets._lists import normal
from facesig.errors import FormatError


def existing(root: StrPath) -> Path:
    path = Path(root)
    path.stat()  # raises an error that names it
    return path


def set_name(root: Path) -> str:
    return root.resolve().name if root.is_dir() else root.stem


def find(root: Path, *places: str) -> Path:
    """Give the first of the places that exists below `root`."""
    for place in places:
        if (root / place).exists():
            return root / place
    raise FormatError(f"{root} has no {places[0]}: give the data set's folder, as downloaded")


class PathIndex:
    """Looks up an image among paths that may start elsewhere, or end in another extension.

    >>> PathIndex(["C:\\\\crops\\\\Ann\\\\1.png", "Bob/1.png"]).find("Ann/1.jpg")
    [0]
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = [PurePosixPath(normal(path)) for path in paths]
        self._whole: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._endings: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, path in enumerate(self._paths):
            parts = _parts(path)
            self._whole[parts].append(row)
            for start in range(len(parts)):
                self._endings[parts[start:]].append(row)

    def find(self, name: str) -> list[int]:
        """Give the rows that fit best: several if the paths can't be told apart."""
        path = PurePosixPath(normal(name))
        parts = _parts(path)
        rows = self._whole.get(parts) or self._endings.get(parts, [])
        for start in range(1, len(parts)):
            rows = rows or self._whole.get(parts[start:], [])
        return [row for row in rows if self._paths[row].suffix == path.suffix] or rows


def stem_of(name: str) -> str:
    """Give a photo's name without its folders and its extension."""
    return _parts(PurePosixPath(normal(name)))[-1]


def _parts(path: PurePosixPath) -> tuple[str, ...]:
    # "J.R._Smith_0001", listed without an extension, must keep all of its name.
    bare = len(path.suffix) > 5 or not path.suffix[1:2].isalpha()
    return (*path.parent.parts, path.name if bare else path.stem)
