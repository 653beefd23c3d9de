"""FAISS's file format, for flat indexes. All numbers are little-endian.

    flat index   header | u64 count | that many float32
    id map       header | flat index | u64 count | that many int64
    header       4-byte kind | i32 d | i64 ntotal | 16 unused bytes | u8 is_trained | i32 metric

Every count is checked against the others, and the file's size, before any vector is read.
"""

import io
import os
import struct
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import MAX_NUMBERS, packed
from facesig._files import StrPath, replacing
from facesig.compat.faiss._indexes import (
    Index,
    IndexFlatIP,
    IndexFlatL2,
    IndexIDMap,
    IndexIDMap2,
    ids_by_slot,
)
from facesig.compat.faiss._rules import METRIC_INNER_PRODUCT, METRIC_L2, not_covered

IO_FLAG_READ_ONLY, IO_FLAG_MMAP = 2, 0x646F0008  # accepted; as in FAISS, flat indexes ignore them

_HEADER, _COUNT = struct.Struct("<4siqqqBi"), struct.Struct("<Q")
_UNUSED = 1 << 20
_FLAT_KINDS = {METRIC_INNER_PRODUCT: b"IxFI", METRIC_L2: b"IxF2"}
_MAPS = {b"IxMp": IndexIDMap, b"IxM2": IndexIDMap2}
_NUMBERS_AT_ONCE = 1 << 22


class _Header(NamedTuple):
    kind: bytes
    d: int
    ntotal: int
    metric: int


def write_index(index: Index, fname: StrPath, io_flags: int = 0) -> None:
    """Write a file that FAISS can read. A failure leaves the old file whole."""
    _check_ours(index)
    path = Path(fname)
    try:
        if not path.exists():
            path.touch()
        mode = path.stat().st_mode  # the old file's or the umask's, as FAISS would leave it
        with replacing(path) as file:
            _write(index, file)
        if path.is_file():
            path.chmod(mode)
    except OSError as error:
        raise RuntimeError(f"could not open {fname} for writing: {error.strerror}") from error


def read_index(fname: StrPath, io_flags: int = 0) -> Index:
    """Read a flat index that FAISS or `write_index` wrote. Any fault raises RuntimeError."""
    try:
        with Path(fname).open("rb") as file:
            return _read(file, os.fspath(fname))
    except OSError as error:
        reason = error.strerror or "it is not a plain file"
        raise RuntimeError(f"could not open {fname} for reading: {reason}") from error


def serialize_index(index: Index, io_flags: int = 0) -> NDArray[np.uint8]:
    """Give the bytes that `write_index` would write."""
    _check_ours(index)
    file = io.BytesIO()
    _write(index, file)
    return np.frombuffer(file.getbuffer(), np.uint8)


def deserialize_index(data: Any, io_flags: int = 0) -> Index:
    return _read(io.BytesIO(data), "the data")


def _check_ours(index: Any) -> None:
    if not isinstance(index, Index):
        raise TypeError(f"index must be an index of facesig.compat.faiss, not {type(index)}")


def _write(index: Index, file: IO[bytes]) -> None:
    vectors = index._contents.vectors
    shape = index.d, len(vectors), _UNUSED, _UNUSED, True, index.metric_type
    if isinstance(index, IndexIDMap):
        file.write(_HEADER.pack(b"IxM2" if isinstance(index, IndexIDMap2) else b"IxMp", *shape))
    file.write(_HEADER.pack(_FLAT_KINDS[index.metric_type], *shape))
    file.write(_COUNT.pack(len(vectors) * index.d))
    for slots in vectors.batches():
        file.write(packed(vectors.take(slots), "<f4").data)
    if isinstance(index, IndexIDMap):
        file.write(_COUNT.pack(len(vectors)))
        file.write(packed(ids_by_slot(vectors)[vectors.live], "<i8").data)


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


def _read(file: IO[bytes], name: str) -> Index:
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

    inner = (IndexFlatIP if metric == METRIC_INNER_PRODUCT else IndexFlatL2)(d)
    index = _MAPS[outer.kind](inner) if mapped else inner
    if mapped:
        file.seek(end)
        reader.count(ntotal, "ids")
        ids = np.frombuffer(reader.take(8 * ntotal), "<i8")
    file.seek(start)
    step = _NUMBERS_AT_ONCE // d
    for first in range(0, ntotal, step):
        rows = np.frombuffer(reader.take(4 * d * min(step, ntotal - first)), "<f4").reshape(-1, d)
        if mapped:
            index.add_with_ids(rows, ids[first : first + step])
        else:
            index.add(rows)
    return index
