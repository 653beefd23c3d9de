"""FAISS's file format, for flat indexes. All numbers are little-endian.

    flat index   header | u64 count | that many float32
    id map       header | flat index | u64 count | that many int64
    header       4-byte kind | i32 d | i64 ntotal | 16 unused bytes | u8 is_trained | i32 metric

Every count is checked against the others, and the file's size, before any vector is read.
"""

import os
import struct
from typing import IO, NamedTuple

import numpy as np

from facesig._arrays import MAX_NUMBERS, packed
from facesig.compat.faiss._rules import METRIC_INNER_PRODUCT, METRIC_L2, not_covered
from facesig.compat.faiss._vectors import Vectors

_HEADER, _COUNT = struct.Struct("<4siqqqBi"), struct.Struct("<Q")
_UNUSED = 1 << 20
_FLAT_KINDS = {METRIC_INNER_PRODUCT: b"IxFI", METRIC_L2: b"IxF2"}
ID_MAP, ID_MAP2 = _MAPS = b"IxMp", b"IxM2"
_NUMBERS_AT_ONCE = 1 << 22


class _Header(NamedTuple):
    kind: bytes
    d: int
    ntotal: int
    metric: int


class Stored(NamedTuple):
    """What a file holds. `id_map` is the kind of map round the flat index, if there is one."""

    id_map: bytes | None
    d: int
    metric: int
    vectors: Vectors


def write_stored(stored: Stored, file: IO[bytes]) -> None:
    id_map, d, metric, vectors = stored
    shape = d, len(vectors), _UNUSED, _UNUSED, True, metric
    if id_map:
        file.write(_HEADER.pack(id_map, *shape))
    file.write(_HEADER.pack(_FLAT_KINDS[metric], *shape))
    file.write(_COUNT.pack(len(vectors) * d))
    for slots in vectors.batches():
        file.write(packed(vectors.take(slots), "<f4").data)
    if id_map:
        file.write(_COUNT.pack(len(vectors)))
        file.write(packed(vectors.ids_by_slot()[vectors.live], "<i8").data)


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

    def header(self, *kinds: bytes) -> _Header:
        kind, d, ntotal, _, _, trained, metric = _HEADER.unpack(self.take(_HEADER.size))
        if kind not in kinds:
            self.check(kind.startswith(b"I") and kind.isalnum(), f"it has the mark {kind!r}")
            raise not_covered(f"the kind of index in {self.name}, {kind.decode()},")
        self.check(1 <= d <= MAX_NUMBERS, f"d is {d}, but must be from 1 to {MAX_NUMBERS:,}")
        self.check(ntotal >= 0, f"it claims {ntotal} vectors")
        self.check(trained <= 1, f"is_trained is {trained}")
        if kind in _MAPS and metric not in _FLAT_KINDS:  # the header is then of another length
            raise not_covered(f"the metric in {self.name}, {metric},")
        return _Header(kind, d, ntotal, metric)

    def count(self, expected: int, what: str) -> None:
        (count,) = _COUNT.unpack(self.take(_COUNT.size))
        self.check(count == expected, f"it counts {count} {what}, but its header needs {expected}")


def read_stored(file: IO[bytes], name: str) -> Stored:
    reader = _Reader(file, name)
    outer = flat = reader.header(*_FLAT_KINDS.values(), *_MAPS)
    if mapped := outer.kind in _MAPS:
        flat = reader.header(*_FLAT_KINDS.values())
        reader.check(outer[1:] == flat[1:], "its id map and its vectors disagree")
    kind, d, ntotal, metric = flat
    reader.check(_FLAT_KINDS.get(metric) == kind, f"its metric, {metric}, is not its kind's")
    reader.count(ntotal * d, "numbers")
    start, size = file.tell(), file.seek(0, os.SEEK_END)
    end = start + 4 * ntotal * d
    needed = end + (_COUNT.size + 8 * ntotal if mapped else 0)
    reader.check(size == needed, f"it has {size:,} bytes, but its header needs {needed:,}")

    vectors = Vectors.empty(d, metric)
    if mapped:
        file.seek(end)
        reader.count(ntotal, "ids")
        ids = np.frombuffer(reader.take(8 * ntotal), "<i8")
    file.seek(start)
    step = _NUMBERS_AT_ONCE // d
    for first in range(0, ntotal, step):
        rows = np.frombuffer(reader.take(4 * d * min(step, ntotal - first)), "<f4").reshape(-1, d)
        own = ids[first : first + step] if mapped else None
        vectors = vectors.appended(packed(rows, np.float32), own)
    return Stored(outer.kind if mapped else None, d, metric, vectors)
