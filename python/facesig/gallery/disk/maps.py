"""Maps a gallery's data files into memory, and notices when any of them changes."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig.gallery.disk.catalogue import damaged

Bytes = NDArray[np.uint8]


class Map(NamedTuple):
    inode: int
    data: Bytes


def map_file(path: Path, size: int, *, scattered: bool = False) -> Bytes:
    """Map the first `size` bytes, read-only. If reads are `scattered`, none is read ahead."""
    if not size:
        return np.zeros(0, np.uint8)
    with path.open("rb", buffering=0) as file:
        return _core.map_file(file.fileno(), size, scattered)


class Watcher:
    """Remembers the inode, size and time that each file should have."""

    def __init__(self, catalogue: Path) -> None:
        self._stamps = {str(catalogue): _stamp(catalogue)}

    def map(self, path: Path, size: int, earlier: Map | None, *, scattered: bool = False) -> Map:
        """Watch a file and map its committed bytes, unless the `earlier` map is just those."""
        if not (size or path.exists()):  # the first change makes the files
            self._stamps[str(path)] = (-1, -1, -1)
            return Map(-1, map_file(path, 0))
        inode, found, modified = _stamp(path)
        if found < size:  # reading a map past its file's end would kill the process
            raise damaged(path.parent, f"{path.name} is truncated, to {found} of {size} bytes")
        self._stamps[str(path)] = inode, size, modified
        if earlier and (earlier.inode, len(earlier.data)) == (inode, size):
            return earlier
        return Map(inode, map_file(path, size, scattered=scattered))

    def unchanged(self) -> bool:
        """Tell whether every file is still whole, and nothing has been or is being changed.

        File times are too coarse to rely on, but every change begins by lengthening the text file.
        """
        try:
            return list(map(_stamp, self._stamps)) == list(self._stamps.values())
        except OSError:
            return False


def _stamp(path: str | Path) -> tuple[int, int, int]:
    facts = os.stat(path)  # noqa: PTH116 - every search does a dozen of these
    return facts.st_ino, facts.st_size, facts.st_mtime_ns
