"""Writes and reads a flat index's vectors, in the layout of `gallery.faiss_file`."""

from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from facesig._arrays import packed
from facesig._blocks import slices
from facesig.compat.faiss._rules import not_covered
from facesig.compat.faiss._vectors import Vectors
from facesig.gallery.faiss_file import (
    COUNT,
    FLAT_KINDS,
    HEADER,
    MAP_KINDS,
    NotFlatError,
    read_layout,
)

ID_MAP, ID_MAP2 = MAP_KINDS
_UNUSED = 1 << 20
_NUMBERS_AT_ONCE = 1 << 22


class Stored(NamedTuple):
    """What a file holds. `id_map` is the kind of map round the flat index, if there is one."""

    id_map: bytes | None
    d: int
    metric: int
    vectors: Vectors


def write_stored(stored: Stored, write: Callable[[Any], object]) -> None:
    id_map, d, metric, vectors = stored
    shape = d, len(vectors), _UNUSED, _UNUSED, True, metric
    if id_map:
        write(HEADER.pack(id_map, *shape))
    write(HEADER.pack(FLAT_KINDS[metric], *shape))
    write(COUNT.pack(len(vectors) * d))
    for rows in vectors.blocks(0, len(vectors)):
        write(packed(rows, "<f4").data)
    if id_map:
        write(COUNT.pack(len(vectors)))
        write(packed(vectors.live_ids, "<i8").data)


def read_stored(file: IO[bytes], name: str) -> Stored:
    try:
        kind, d, ntotal, metric, start, ids = read_layout(file, name)
    except NotFlatError as error:
        raise not_covered(str(error)) from None
    vectors = Vectors.empty(d, metric)
    file.seek(start)
    for block in slices(ntotal, _NUMBERS_AT_ONCE // d):
        rows = np.frombuffer(file.read(4 * d * (block.stop - block.start)), "<f4").reshape(-1, d)
        own = None if ids is None else ids[block]
        vectors = vectors.appended(packed(rows, np.float32), own)
    return Stored(None if ids is None else kind, d, metric, vectors)
