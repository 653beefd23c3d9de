"""Zeroes the copies of rows that SQLite leaves in the unused parts of its pages.

When it moves rows between pages, `secure_delete` misses what stays behind. `VACUUM` would remove
that, but writes the whole file twice. The layout is https://www.sqlite.org/fileformat2.html.
"""

import mmap
import sqlite3
import struct
from pathlib import Path

from facesig._files import sync

_HEADER = struct.Struct(">BHHH")  # of a page: its kind, first free block, cells, start of content
_FREE_BLOCK = struct.Struct(">HH")  # the next one, and its own size
_INTERIOR, _LEAF = (2, 5), (10, 13)


class DamagedPageError(Exception):
    """The file's pages are not as SQLite writes them."""


def scrub(database: sqlite3.Connection, file: Path) -> None:
    """Scrub the file of a connection that holds it with `locking_mode = EXCLUSIVE`.

    Close the connection afterwards: on POSIX, closing our own descriptor ends its lock.
    """
    (size,) = database.execute("PRAGMA page_size").fetchone()
    roots = database.execute("SELECT rootpage FROM sqlite_master WHERE rootpage > 1").fetchall()
    waiting, seen, zeros = [page for (page,) in roots], set(), bytes(size)
    with (
        file.open("r+b", buffering=0) as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        while waiting:
            start = (waiting.pop() - 1) * size
            if start in seen or not 0 < start <= len(data) - size:
                raise DamagedPageError("a page is linked wrongly")
            seen.add(start)
            children, unused = _parse(data[start : start + size])
            waiting += children
            for low, high in unused:
                if not zeros.startswith(data[start + low : start + high]):
                    stream.seek(start + low)
                    stream.write(zeros[low:high])
        sync(stream.fileno())


def _parse(page: bytes) -> tuple[list[int], list[tuple[int, int]]]:
    """Give the numbers of a page's children, and the starts and ends of its unused bytes."""
    kind, free, cells, content = _HEADER.unpack_from(page)
    first = 12 if kind in _INTERIOR else 8  # where the cells' offsets begin
    unused = [(first + 2 * cells, content or 1 << 16)]
    while unused[-1][1] <= free <= len(page) - _FREE_BLOCK.size:  # each leads to a later one
        following, size = _FREE_BLOCK.unpack_from(page, free)
        unused.append((free + _FREE_BLOCK.size, free + max(size, _FREE_BLOCK.size)))
        free = following
    if free or kind not in _INTERIOR + _LEAF or not all(a <= b <= len(page) for a, b in unused):
        raise DamagedPageError("a page has a damaged header")
    # Each cell of an interior page begins with a child, and the header has the last one.
    places = (8, *struct.unpack_from(f">{cells}H", page, first)) if kind in _INTERIOR else ()
    return [int.from_bytes(page[at : at + 4]) for at in places], unused
