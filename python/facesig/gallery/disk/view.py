"""One committed state of a gallery on disk, read through memory maps."""

import mmap
import os
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from facesig import _core
from facesig._arrays import Flags, Ids
from facesig.calibration import Calibration
from facesig.errors import GalleryError
from facesig.gallery.disk import catalogue, text
from facesig.gallery.disk.catalogue import State, damaged
from facesig.gallery.disk.columns import (
    SPAN,
    Array,
    code_checksums,
    columns_of,
    layout_of,
    signature_checksums,
)
from facesig.gallery.folder import CATALOGUE, part_name
from facesig.gallery.id_index import IdIndex
from facesig.gallery.label_index import People, Postings
from facesig.gallery.records import Objects
from facesig.gallery.segments import Rows, Segment, segment_rows, segment_shapes
from facesig.gallery.store import RowsView
from facesig.signatures import Signatures, trusted

_TEXTS_AT_ONCE = 1 << 16
_FILTERS_BEFORE_INDEX = 3  # sorting the labels costs about as much as scanning them so often


class _Map(NamedTuple):
    inode: int
    data: mmap.mmap | bytes


def file_sizes(state: State) -> dict[str, int]:
    sizes = {name: state.capacity * c.row_bytes for name, c in columns_of(state.space).items()}
    return {**sizes, "text": state.text_bytes}


def int64s(blob: bytes, width: int) -> Ids:
    return np.frombuffer(blob, "<i8").reshape(-1, width)


class DiskView(RowsView):
    """The state that is committed now. It takes over what it can from an `earlier` view."""

    def __init__(self, folder: Path, earlier: "DiskView | None") -> None:
        self.folder = folder
        self._stamps = {str(folder / CATALOGUE): _stamp(folder / CATALOGUE)}
        self.state: State = catalogue.read(folder)
        state = self.state
        sizes, before = file_sizes(state), earlier._maps if earlier else {}
        self._maps: dict[str, _Map] = {
            part: self._map(part, size, before.get(part)) for part, size in sizes.items()
        }
        # A search re-scores a few scattered rows, and reading ahead round each would push the codes
        # out of memory. Exports and checks do want it, so the search has a map of its own.
        self._maps["rescored"] = self._map("vectors", sizes["vectors"], before.get("rescored"))
        if isinstance(rescored := self._maps["rescored"].data, mmap.mmap):
            rescored.madvise(mmap.MADV_RANDOM)
        self.text = self._maps["text"].data
        self.columns = columns_of(state.space)
        self.arrays = {
            name: column.shaped(self._maps[name].data, state.capacity)
            for name, column in self.columns.items()
        }
        if state.pending:
            self._overlay()
        ids, live, self.records = (
            self.arrays[name][: state.slots, 0, 0] for name in ("ids", "live", "records")
        )
        same = earlier and earlier.state.calibration == state.calibration
        calibration = earlier.calibration if earlier and same else _calibration(folder, state)
        holes = live if state.size < state.slots else None
        rows = self._rows()
        super().__init__(state.space, calibration, rows, ids, holes, state.size, state.last_id)

        self._people: People | None = None
        self._postings: Postings | None = None
        self._filtered = self._labels_read = 0
        self._labels: tuple[Objects, Flags] | None = None  # by slot, and which are known
        self._index: tuple[IdIndex, int] = IdIndex(), 0  # and the slots that it has seen
        if earlier and earlier._maps["ids"].inode == self._maps["ids"].inode:
            index = earlier._index
            if earlier.state.generation == state.generation and index[1] <= state.slots:
                self._index = index

    def path(self, part: str) -> Path:
        return self.folder / part_name(part, self.state.generation)

    def is_current(self) -> bool:
        """Tell whether every file is still whole, and nothing has been or is being changed.

        File times are too coarse to rely on, but every change begins by lengthening the text file.
        """
        try:
            return all(_stamp(path) == stamp for path, stamp in self._stamps.items())
        except OSError:
            return False

    def _map(self, part: str, size: int, earlier: _Map | None) -> _Map:
        path = self.path(part)
        if not (size or path.exists()):  # the first change makes the files
            self._stamps[str(path)] = (-1, -1, -1)
            return _Map(-1, b"")
        inode, found, modified = _stamp(path)
        if found < size:  # reading a map past its file's end would kill the process
            raise damaged(self.folder, f"{path.name} is truncated, to {found} of {size} bytes")
        self._stamps[str(path)] = inode, size, modified
        if earlier and (earlier.inode, len(earlier.data)) == (inode, size):
            return earlier
        if not size:
            return _Map(inode, b"")
        with path.open("rb", buffering=0) as file:
            return _Map(inode, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ))

    def _overlay(self) -> None:
        """Show the change that a writer committed, but did not live to finish."""
        live = self.arrays["live"] = self.arrays["live"].copy()
        live[int64s(self.state.removed, 1)[:, 0]] = False
        if self.state.relabelled:
            records = self.arrays["records"] = self.arrays["records"].copy()
            slots, spans = self.new_labels(self.state)
            records["label"][slots, 0, 0] = spans

    def new_labels(self, state: State) -> tuple[Ids, Array]:
        """Give the slots and spans of the labels that `state` has yet to set."""
        changes = int64s(state.relabelled, 3)
        spans = [(at, size, crc32(self.text[at : at + size])) for _, at, size in changes.tolist()]
        return changes[:, 0], np.array(spans, SPAN)

    def _rows(self) -> Rows:
        layout, capacity = layout_of(self.state.space), self.state.capacity
        if not capacity:
            return Rows.empty(layout)
        specs = zip(
            ("rescored", *Segment._fields[1:]), segment_shapes(layout, capacity), strict=True
        )
        arrays = (
            np.frombuffer(self._maps[n].data, kind).reshape(shape) for n, (shape, kind) in specs
        )
        return Rows(layout, capacity, (Segment(*arrays),), self.state.slots)

    def take(self, slots: Ids) -> dict[str, Array]:
        """Copy out the `(n, words)` rows of every column."""
        return {name: self.arrays[name][c.at(slots)] for name, c in self.columns.items()}

    def slots(self) -> Ids:
        slots = super().slots()
        if len(slots) != self.size:  # or an export or a compaction would quietly lose an entry
            raise self._bad_flags()
        return slots

    def steps(self, slots: Ids) -> list[Ids]:
        """Split slots into runs that are small enough to copy at once."""
        step = segment_rows(layout_of(self.space)) // 8
        return [slots[start : start + step] for start in range(0, len(slots), step)]

    def soundness(self, slots: Ids) -> dict[str, Flags]:
        """Flag, for each part of an entry, the slots in which it passes its checksum."""
        rows = self.take(slots)
        records = rows["records"][:, 0]
        return {
            "signature": signature_checksums(rows) == records["checksum"],
            "int8 copy": code_checksums(rows) == records["codes"],
            "label": text.sound(self.text, records["label"]),
            "source": text.sound(self.text, records["origin"]),
        }

    def damaged(self) -> Ids:
        steps = self.steps(self.slots())
        found = (some[~np.all([*self.soundness(some).values()], axis=0)] for some in steps)
        return np.concatenate([np.zeros(0, np.int64), *found])

    def readable(self) -> Ids:
        slots = super().slots()  # even if a flag is lost
        labels, origins = (self.records[field][slots] for field in ("label", "origin"))
        return slots[text.sound(self.text, labels) & text.sound(self.text, origins)]

    def holders(self, ids: Ids) -> Ids:
        if self.live is not None and np.count_nonzero(self.live) != self.size:
            raise self._bad_flags()  # or an entry whose flag is lost would outlive its removal
        return super().holders(ids)

    def find(self, ids: Ids, end: int | None = None) -> Ids:
        """Give each id's slot, or -1; with `end`, among the slots below it."""
        index, seen = self._index
        if seen < len(self.ids):
            index = index.extended(self.ids, seen)
            self._index = index, len(self.ids)
        slots = index.find(self.ids, ids)
        # The index gives an id's last slot, which may be of a replacement that was never committed,
        # or of a removed entry whose id was damaged.
        end = len(self.ids) if end is None else end
        hidden = slots >= end if self.live is None else (slots >= end) | ~self.live[slots]
        if (rows := np.flatnonzero(hidden & (slots >= 0))).size:
            earlier = super().holders(ids[rows])
            by_id = {int(self.ids[slot]): slot for slot in earlier[earlier < end]}
            slots[rows] = [by_id.get(id_, -1) for id_ in ids[rows].tolist()]
        return slots

    def with_labels(self, labels: Objects) -> Ids:
        wanted = set(labels)
        slots = self._with_checksums({crc32(text.label_bytes(label)) for label in wanted})
        if self.live is not None:
            slots = slots[self.live[slots]]
        return slots[np.fromiter(map(wanted.__contains__, self.labels(slots).tolist()), np.bool_)]

    def _with_checksums(self, wanted: set[int]) -> Ids:
        self._filtered += 1
        if self._postings is None:
            checksums = self.records["label"]["checksum"]
            if self._filtered < _FILTERS_BEFORE_INDEX:
                return np.flatnonzero(np.isin(checksums, np.array(list(wanted), np.uint32)))
            self._postings = Postings(checksums)
        return self._postings.slots(wanted)

    def people(self) -> People:
        if self._people is None:
            spans = self.records["label"]
            self._people = _core.first_equal(self.text, spans, text.label_bytes(None))
        return self._people

    def labels(self, slots: Ids) -> Objects:
        self._labels_read += slots.size
        if self._labels_read < len(self.ids) // 64:  # keeping them costs a little for every entry
            labels, found = np.empty(slots.shape, object), slots >= 0
            labels[found] = self._values("label", slots[found])
            return labels
        if self._labels is None:
            size = len(self.ids)
            self._labels = np.empty(size + 1, object), np.arange(size + 1) == size  # for slot -1
        labels, known = self._labels
        if (new := slots[~known.take(slots)]).size:
            new = np.unique(new)
            labels[new] = self._values("label", new)
            known[new] = True
        return _core.take_objects(labels, np.ascontiguousarray(slots))

    def origins(self, slots: Ids) -> tuple[Objects, Objects]:
        pairs = self._values("origin", slots)
        return text.objects(pair[0] for pair in pairs), text.objects(pair[1] for pair in pairs)

    def _values(self, field: str, slots: Ids) -> Objects:
        values = np.empty(len(slots), object)
        for start in range(0, len(slots), _TEXTS_AT_ONCE):
            some = slice(start, start + _TEXTS_AT_ONCE)
            values[some] = text.objects(text.parse(self.pieces(field, slots[some])))
        return values

    def pieces(self, field: str, slots: Ids) -> list[bytes]:
        """Give the stored bytes of each entry's "label" or "origin"."""
        pieces = text.pieces_at(self.text, self.records[field][slots])
        if not all(pieces):
            raise self._bad_entry(slots[pieces.index(b"")], field)
        return pieces

    def signatures(self, slots: Ids) -> Signatures:
        recipe, patches, numbers, attributes = self.fixed_space()
        features = self.arrays["vectors"][slots].reshape(-1, patches, numbers)
        logits = self.rows.attributes(slots) if attributes else None
        return trusted(features, self.rows.visible(slots), logits, recipe, self.calibration)

    def verified(self, slots: Ids) -> Signatures:
        signatures = self.signatures(slots)
        rows = {name: self.arrays[name][slots, :, 0] for name in ("ids", "masks", "attributes")}
        rows["vectors"] = signatures.features.reshape(len(slots), self.columns["vectors"].words)
        if (bad := slots[signature_checksums(rows) != self.records["checksum"][slots]]).size:
            raise self._bad_entry(bad[0], "signature")
        self.pieces("label", slots)
        return signatures

    def _bad_flags(self) -> Exception:
        return damaged(self.folder, f"{self.path('live').name} does not flag {self.size} entries")

    def _bad_entry(self, slot: int, what: str) -> Exception:
        return damaged(
            self.folder,
            f"the {what} of id {self.ids[slot]} fails its checksum: run `facesig check`",
        )


def _stamp(path: str | Path) -> tuple[int, int, int]:
    facts = os.stat(path)  # noqa: PTH116 - every search does ten of these
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


def _calibration(folder: Path, state: State) -> Calibration | None:
    try:
        return None if state.calibration is None else Calibration.from_json(state.calibration)
    except ValueError as error:
        raise GalleryError(f"can't read the gallery {folder}: {error}") from error
