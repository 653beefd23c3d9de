"""Moves a whole gallery through a plain `.npz`, in pieces, with a CSV for people to read."""

import codecs
import csv
import json
import math
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from facesig import _formats, _outputs
from facesig._arrays import Flags, Ids
from facesig._blocks import slices
from facesig._files import StrPath
from facesig._npz import UNREADABLE, open_npz
from facesig._text import csv_cell
from facesig.calibration import Calibration
from facesig.errors import FormatError, GalleryError
from facesig.gallery.folder import is_gallery
from facesig.gallery.matrices import read_matrix
from facesig.gallery.records import MAX_ID, Entries, as_entries
from facesig.gallery.store import View
from facesig.signatures import Signatures

_NUMBERS_AT_ONCE = 1 << 22


def export(view: View, path: StrPath, force: bool) -> int:
    """Write `path`, and beside it a CSV of the same name. Give the number of entries."""
    target = Path(path)
    if target.suffix.lower() != ".npz":
        raise ValueError(f"an export's name must end in .npz, and {target.name!r} does not")
    if is_gallery(target.resolve().parent):
        raise ValueError(f"{target} is inside a gallery, where `forget` could not erase it")
    if view.space is None:
        raise GalleryError("nothing has been added to the gallery, so there is nothing to export")
    recipe, patches, numbers, attributes = view.space
    slots, step = view.slots(), _step(patches * numbers)
    count, entries = len(slots), view.entries(slots)
    pieces = [slots[block] for block in slices(count, step)]
    small = {
        "recipe": recipe,
        "calibration": view.calibration and view.calibration.to_json(),
        "ids": entries.ids,
        "last_id": view.last_id,
        # JSON, since an array of strings can't tell 7 from "7", or None from "".
        "records": np.frombuffer(json.dumps([c.tolist() for c in entries[1:]]).encode(), np.uint8),
    }
    with (
        _outputs.writing(target.with_suffix(".csv"), _outputs.EXPORT_LIST, force=force) as sheet,
        _outputs.writing(target, _outputs.SIGNATURES, force=force) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        _write_sheet(sheet, entries)
        for name, value in _formats.SIGNATURES.stamped(small).items():
            if value is not None:
                array = np.asarray(value)
                _write(archive, name, array.shape, array.dtype, [array])
        features = (view.signatures(some).features for some in pieces)
        _write(archive, "features", (count, patches, numbers), np.float32, features)
        _write(archive, "visible", (count, patches), np.bool_, map(view.visible, pieces))
        if attributes:
            logits = map(view.attributes, pieces)
            _write(archive, "attributes", (count, attributes), np.float32, logits)
    return count


def _write(
    archive: zipfile.ZipFile,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    pieces: Iterable[NDArray[Any]],
) -> None:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        npy.write_array_header_1_0(member, header)
        for piece in pieces:
            member.write(piece.tobytes())


def _write_sheet(file: IO[bytes], entries: Entries) -> None:
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))  # Excel needs the mark
    writer.writerow(("row", "id", "label", "source", "digest"))
    rows = enumerate(zip(*(column.tolist() for column in entries), strict=True))
    writer.writerows((number, *map(csv_cell, row)) for number, row in rows)
    file.flush()


class Archive:
    """An export, a file of signatures, a `.npy` matrix or a FAISS flat index, open for importing.

    Attributes:
        entries: its records. Without `has_ids`, their ids mean nothing.
        keys: the ids that the file gives its rows, even those that a gallery can't use; or None.
        is_export: whether `export` wrote it.
    """

    def __init__(self, path: StrPath) -> None:
        self.path, self._closing = Path(path), ExitStack()
        self.is_export, self.has_ids, self.last_id = False, False, -1
        self.keys: Ids | None = None
        self._whole: Signatures | None = None
        self._kept: Flags | None = None
        if (matrix := read_matrix(self.path)) is None:
            self._open_npz(self.path)
            return
        self._whole, self.keys = matrix.signatures, matrix.ids
        if matrix.ids is not None and matrix.mapped:  # FAISS lets ids repeat, or be negative
            self.has_ids = len(np.unique(matrix.ids[matrix.ids >= 0])) == len(matrix.ids)
        ids = matrix.ids if self.has_ids else None
        self.entries: Entries = as_entries(len(self._whole), ids, None, None, None)

    def _open_npz(self, path: Path) -> None:
        with ExitStack() as stack, self._reading():
            arrays, self._zip = stack.enter_context(open_npz(path))
            self._arrays = arrays
            _formats.SIGNATURES.read(arrays, path)
            self.is_export, self.has_ids = "records" in arrays.files, "ids" in arrays.files
            self.last_id = min(int(arrays.get("last_id", -1)), MAX_ID)
            self._whole = None if self.is_export else Signatures.load(path)
            if self._whole is None:
                ids, records = arrays["ids"], json.loads(arrays["records"].tobytes())
                self.entries = as_entries(len(ids), ids, *records)
            else:
                own, labels, paths = (arrays.get(name) for name in ("ids", "labels", "paths"))
                self.entries = as_entries(len(self._whole), own, labels, paths, None)
            self.keys = self.entries.ids if self.has_ids else None
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def keep(self, rows: Flags) -> None:
        """Leave all but some of the file's rows out of `entries` and `batches`. Call it once."""
        self._kept, self.entries = rows, self.entries.take(rows)

    def batches(self) -> Iterator[Signatures]:
        """Yield the signatures in order; at least one batch, even if it is empty."""
        start = 0
        for batch in self._all_batches():
            rows = slice(start, start := start + len(batch))
            yield batch if self._kept is None else batch[self._kept[rows]]

    def _all_batches(self) -> Iterator[Signatures]:
        if self._whole is not None:
            yield self._whole
            return
        arrays, count = self._arrays, len(self.entries.ids if self._kept is None else self._kept)
        with ExitStack() as stack, self._reading():
            recipe = str(arrays["recipe"]) if "recipe" in arrays.files else None
            text = arrays.get("calibration")
            calibration = None if text is None else Calibration.from_json(str(text))
            names = ["features", "visible"] + ["attributes"] * ("attributes" in arrays.files)
            members = {
                name: _Member(stack.enter_context(self._zip.open(f"{name}.npy")), count)
                for name in names
            }
            step = _step(math.prod(members["features"].row_shape))
            for block in slices(count, step) if count else [slice(0, 0)]:
                piece = {name: m.read(block.stop - block.start) for name, m in members.items()}
                yield Signatures(**piece, recipe=recipe, calibration=calibration)
            for member in members.values():
                member.finish()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UNREADABLE as error:
            raise FormatError(
                f"{self.path} is not a whole export, .npy matrix or FAISS index: {error}"
            ) from error


class _Member:
    """An array in a zip file, read by rows."""

    def __init__(self, file: IO[bytes], count: int) -> None:
        self._file = file
        npy.read_magic(file)
        shape, by_columns, self._dtype = npy.read_array_header_1_0(file)
        if by_columns or shape[:1] != (count,):
            raise ValueError(f"{file.name} should have {count} rows, in C order")
        self.row_shape = shape[1:]

    def read(self, rows: int) -> NDArray[Any]:
        data = self._file.read(rows * math.prod(self.row_shape) * self._dtype.itemsize)
        return np.frombuffer(data, self._dtype).reshape(rows, *self.row_shape)

    def finish(self) -> None:
        if self._file.read(1):  # reaching the end also verifies the zip's checksum
            raise ValueError(f"{self._file.name} is longer than its header says")


def _step(numbers: int) -> int:
    return max(1, _NUMBERS_AT_ONCE // max(numbers, 1))
