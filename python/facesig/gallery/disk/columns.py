"""How an entry's row lies in the data files: one file a column, and a record that ties them."""

import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig import _core, _formats
from facesig._arrays import Ids
from facesig.gallery.segments import Segment, new_segment, new_sketch
from facesig.signatures import Signatures, Space

Array = NDArray[Any]

SPAN = np.dtype([("start", "<i8"), ("size", "<u4"), ("checksum", "<u4")])  # of the text file
RECORD = np.dtype([("label", SPAN), ("origin", SPAN), ("checksum", "<u4"), ("codes", "<u4")])
CHECKSUMS = np.dtype([("id", "<u4"), ("sketch", "<u4")])


class Column(NamedTuple):
    """A file of shape `(groups, words, lanes)`, where a group interleaves `lanes` rows."""

    dtype: np.dtype[Any]
    words: int
    lanes: int = 1

    @property
    def row_bytes(self) -> int:
        return self.words * self.dtype.itemsize

    def shaped(self, buffer: Any, rows: int) -> Array:
        flat = np.frombuffer(buffer, self.dtype, rows * self.words)
        return flat.reshape(rows // self.lanes, self.words, self.lanes)

    def at(self, slots: Ids) -> tuple[Ids, slice, Ids]:
        """Give the index of `(len(slots), words)` rows in a shaped array."""
        return slots // self.lanes, slice(None), slots % self.lanes


def layout_of(space: Space | None) -> _core.Layout:
    return _core.Layout(*space[1:]) if space else _core.Layout(1, 1, 0)


def columns_of(space: Space | None, version: int = _formats.CATALOGUE.version) -> dict[str, Column]:
    layout, word, lanes = layout_of(space), np.dtype("<u4"), _core.GROUP_ROWS
    columns = {
        "vectors": Column(np.dtype("<f4"), layout.patches * layout.numbers),
        "attributes": Column(np.dtype("<f4"), layout.attributes),
        "masks": Column(np.dtype("<u8"), 1),
        "coarse": Column(word, layout.coarse_bytes // lanes // word.itemsize, lanes),
        "fine": Column(word, layout.fine_bytes // lanes // word.itemsize, lanes),
        "ids": Column(np.dtype("<i8"), 1),
        "live": Column(np.dtype(np.bool_), 1),
        "records": Column(RECORD, 1),
    }
    if version >= 2:
        columns["sketch"] = Column(word, layout.sketch_bytes // lanes // word.itemsize, lanes)
        columns["checksums"] = Column(CHECKSUMS, 1)
    return columns


def capacity_for(slots: int) -> int:
    """Round up by at most a sixteenth, to whole blocks: readers map a file anew when it grows."""
    step = max(_core.BLOCK_ROWS, 1 << slots.bit_length() >> 5)
    return -(-slots // step) * step


def encode(signatures: Signatures, ids: Ids, labels: Array, origins: Array) -> dict[str, Array]:
    """Give new entries' `(n, words)` rows in every column. `labels` and `origins` are spans."""
    layout, columns = layout_of(signatures.space), columns_of(signatures.space)
    segment, slots = new_segment(layout, len(ids)), np.arange(len(ids))
    batch = signatures.features, signatures.visible, signatures.attributes
    _core.encode(layout, batch, segment, 0)
    sketch = new_sketch(layout, segment)
    if sketch.size:
        _core.encode_sketch(layout, segment, sketch, 0, len(ids))
    rows = {"ids": ids[:, None], "live": np.ones((len(ids), 1), np.bool_)}
    for name, array in [*zip(Segment._fields, segment, strict=True), ("sketch", sketch)]:
        column = columns[name]
        shaped = column.shaped(array, len(segment.masks))
        rows[name] = shaped[column.at(slots)] if column.lanes > 1 else shaped[: len(ids), :, 0]
    records = np.zeros(len(ids), RECORD)
    records["label"], records["origin"] = labels, origins
    records["checksum"], records["codes"] = signature_checksums(rows), code_checksums(rows)
    checksums = np.zeros(len(ids), CHECKSUMS)
    checksums["id"], checksums["sketch"] = id_checksums(ids), sketch_checksums(rows)
    return {**rows, "records": records[:, None], "checksums": checksums[:, None]}


def id_checksums(ids: Ids) -> Array:
    """Let ids be verified without reading their vectors. A CRC of each would take far longer."""
    return ~(ids ^ ids >> 32).astype(np.uint32)


def signature_checksums(rows: Mapping[str, Array]) -> Array:
    return _checksums([rows[name] for name in ("ids", "masks", "vectors", "attributes")])


def code_checksums(rows: Mapping[str, Array]) -> Array:
    return _checksums([rows["coarse"], rows["fine"]])


def sketch_checksums(rows: Mapping[str, Array]) -> Array:
    return _checksums([rows["sketch"]])


def _checksums(parts: list[Array]) -> Array:
    joined = np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in parts])
    return np.fromiter(map(zlib.crc32, joined), np.uint32, len(joined))
