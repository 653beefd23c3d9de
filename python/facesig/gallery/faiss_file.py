"""Reads the layout of a FAISS flat index's file. All numbers are little-endian.

    flat index   header | u64 count | that many float32
    id map       header | flat index | u64 count | that many int64
    header       4-byte kind | i32 d | i64 ntotal | 16 unused bytes | u8 is_trained | i32 metric

Every count is checked against the others, and the file's size, before any vector is read.
"""

import os
import struct
from typing import IO, NamedTuple

import numpy as np

from facesig._arrays import MAX_NUMBERS, Ids

HEADER, COUNT = struct.Struct("<4siqqqBi"), struct.Struct("<Q")
FLAT_KINDS = {0: b"IxFI", 1: b"IxF2"}  # by metric: inner product, L2
MAP_KINDS = (b"IxMp", b"IxM2")


class NotFlatError(RuntimeError):
    """The file holds another kind of index. The message is a phrase that names it."""


class FlatIndex(NamedTuple):
    """`ntotal` rows of `d` float32 lie at byte `start`. Only an id map has `ids`."""

    kind: bytes
    d: int
    ntotal: int
    metric: int
    start: int = 0
    ids: Ids | None = None


def is_index(mark: bytes) -> bool:
    """Tell whether a file's first four bytes are like those of a FAISS index."""
    return mark.startswith(b"I") and mark.isalnum()


def read_layout(file: IO[bytes], name: str) -> FlatIndex:
    """Read all but the vectors. Any fault raises RuntimeError, as in FAISS."""
    reader = _Reader(file, name)
    outer = flat = reader.header(*FLAT_KINDS.values(), *MAP_KINDS)
    if mapped := outer.kind in MAP_KINDS:
        flat = reader.header(*FLAT_KINDS.values())
        reader.check(outer[1:4] == flat[1:4], "its id map and its vectors disagree")
    kind, d, ntotal, metric = flat[:4]
    reader.check(FLAT_KINDS.get(metric) == kind, f"its metric, {metric}, is not its kind's")
    reader.count(ntotal * d, "numbers")
    start, size = file.tell(), file.seek(0, os.SEEK_END)
    end = start + 4 * ntotal * d
    needed = end + (COUNT.size + 8 * ntotal if mapped else 0)
    reader.check(size == needed, f"it has {size:,} bytes, but its header needs {needed:,}")
    if not mapped:
        return outer._replace(start=start)
    file.seek(end)
    reader.count(ntotal, "ids")
    return outer._replace(start=start, ids=np.frombuffer(reader.take(8 * ntotal), "<i8"))


class _Reader:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self.file, self.name = file, name

    def check(self, sound: bool, fault: str) -> None:
        if not sound:
            raise RuntimeError(f"{self.name} is damaged, or is not a FAISS index: {fault}")

    def take(self, size: int) -> bytes:
        data = self.file.read(size)
        self.check(len(data) == size, "it ends too soon")
        return data

    def header(self, *kinds: bytes) -> FlatIndex:
        kind, d, ntotal, _, _, trained, metric = HEADER.unpack(self.take(HEADER.size))
        if kind not in kinds:
            self.check(is_index(kind), f"it has the mark {kind!r}")
            raise NotFlatError(f"the kind of index in {self.name}, {kind.decode()},")
        self.check(1 <= d <= MAX_NUMBERS, f"d is {d}, but must be from 1 to {MAX_NUMBERS:,}")
        self.check(ntotal >= 0, f"it claims {ntotal} vectors")
        self.check(trained <= 1, f"is_trained is {trained}")
        if kind in MAP_KINDS and metric not in FLAT_KINDS:  # the header is then of another length
            raise NotFlatError(f"the metric in {self.name}, {metric},")
        return FlatIndex(kind, d, ntotal, metric)

    def count(self, expected: int, what: str) -> None:
        (count,) = COUNT.unpack(self.take(COUNT.size))
        self.check(count == expected, f"it counts {count} {what}, but its header needs {expected}")
