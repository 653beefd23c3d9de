"""Maps one committed state of a gallery on disk, and verifies what an answer relies on, once."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import numpy as np

from facesig import _core
from facesig._arrays import Flags, Floats, Ids, packed
from facesig._blocks import slices
from facesig.calibration import Calibration
from facesig.errors import GalleryError
from facesig.gallery.disk import catalogue, text
from facesig.gallery.disk.catalogue import State, damaged
from facesig.gallery.disk.columns import (
    SPAN,
    Array,
    code_checksums,
    columns_of,
    id_checksums,
    layout_of,
    signature_checksums,
    sketch_checksums,
)
from facesig.gallery.disk.maps import Map, Watcher
from facesig.gallery.folder import CATALOGUE, part_name
from facesig.gallery.id_index import IdIndex
from facesig.gallery.segments import Rows, Segment, segment_rows, segment_shapes
from facesig.gallery.store import Found, Query, Ranges, RowsView
from facesig.signatures import Signatures, trusted

_Result = TypeVar("_Result")

# Format 1 stores no sketch. Making one pays after this many probes, where a call counts as ten.
_PROBES_BEFORE_SKETCH = 256


@dataclass
class _Progress:
    """How many slots have been indexed or verified. A later view goes on from there."""

    index: tuple[IdIndex, int] = field(default_factory=lambda: (IdIndex(), 0))
    ids: int = 0
    labels: int = 0


def file_sizes(state: State) -> dict[str, int]:
    columns = columns_of(state.space, state.version)
    sizes = {name: state.capacity * column.row_bytes for name, column in columns.items()}
    return {**sizes, "text": state.text_bytes}


def int64s(blob: bytes, width: int) -> Ids:
    return np.frombuffer(blob, "<i8").reshape(-1, width)


class StoredView(RowsView):
    """The state that is committed now. It reuses the maps and checks of an `earlier` view."""

    def __init__(self, folder: Path, earlier: "StoredView | None") -> None:
        self.folder = folder
        self.files = Watcher(folder / CATALOGUE)
        self.state: State = catalogue.read(folder)
        state = self.state
        sizes, before = file_sizes(state), earlier._maps if earlier else {}
        self._maps: dict[str, Map] = {
            part: self.files.map(self.path(part), size, before.get(part))
            for part, size in sizes.items()
        }
        # A search re-scores a few scattered rows, and reading ahead round each would push the codes
        # out of memory. Exports and checks do want it, so the search has a map of its own.
        self._maps["rescored"] = self.files.map(
            self.path("vectors"), sizes["vectors"], before.get("rescored"), scattered=True
        )
        self.text = self._maps["text"].data.data
        self.columns = columns_of(state.space, state.version)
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
        rows = self._rows("rescored")
        super().__init__(state.space, calibration, rows, ids, holes, state.size, state.last_id)

        self._probes = 0
        self._flags_verified = holes is None
        sums = self.arrays.get("checksums")
        self._checksums = None if sums is None else sums[: state.slots, 0, 0]
        earlier = earlier if earlier and self._continues(earlier) else None
        self._progress: _Progress = replace(earlier._progress) if earlier else _Progress()
        self.verifier = _core.Verifier(
            self.records["checksum"],
            self.records["codes"],
            None if self._checksums is None else self._checksums["sketch"],
            earlier.verifier if earlier else None,
        )
        # Verified rows are about to be read in full, so verification uses the map with read-ahead.
        self._verifying = self._rows("vectors").table(ids, holes, self.verifier)

    def path(self, part: str) -> Path:
        return self.folder / part_name(part, self.state.generation)

    def _continues(self, earlier: "StoredView") -> bool:
        """Tell whether only facesig's writers can have changed the files since that view."""
        ours, theirs = self.state, earlier.state
        if self._maps["ids"].inode != earlier._maps["ids"].inode:
            return False
        if ours == theirs:  # unless a change is under way, something else touched them
            return ours.text_bytes > 0 and self.path("text").stat().st_size > ours.text_bytes
        return ours.generation == theirs.generation and ours.slots >= theirs.slots

    def _overlay(self) -> None:
        """Show the change that a writer committed, but was killed before finishing."""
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

    def _rows(self, vectors: str) -> Rows:
        layout, capacity = layout_of(self.state.space), self.state.capacity
        if not capacity:
            return Rows.empty(layout)
        specs = zip((vectors, *Segment._fields[1:]), segment_shapes(layout, capacity), strict=True)
        arrays = (
            np.frombuffer(self._maps[n].data, kind).reshape(shape) for n, (shape, kind) in specs
        )
        return Rows(layout, capacity, (Segment(*arrays),), self.state.slots)

    def take(self, slots: Ids) -> dict[str, Array]:
        """Copy out the `(n, words)` rows of every column."""
        return {name: self.arrays[name][c.at(slots)] for name, c in self.columns.items()}

    def steps(self, slots: Ids) -> list[Ids]:
        """Split slots into runs that are small enough to copy at once."""
        return [slots[block] for block in slices(len(slots), segment_rows(self.rows.layout) // 8)]

    def flagged(self) -> Ids:
        """Do as `slots`, even if the flags are damaged."""
        return super().slots()

    def flags_are_sound(self) -> bool:
        flags = self.arrays["live"][: self.state.slots, 0, 0].view(np.uint8)
        return bool(np.count_nonzero(flags) == self.size and flags.max(initial=0) <= 1)

    def soundness(self, slots: Ids) -> dict[str, Flags]:
        """Flag, for each part of an entry, the slots in which it passes its checksum."""
        rows = self.take(slots)
        records = rows["records"][:, 0]
        signatures = signature_checksums(rows) == records["checksum"]
        codes = code_checksums(rows) == records["codes"]
        if self._checksums is not None:
            codes &= sketch_checksums(rows) == self._checksums["sketch"][slots]
            codes &= id_checksums(self.ids[slots]) == self._checksums["id"][slots]
        return {
            "signature": signatures,
            "code": codes | ~signatures,  # they matter only for a signature that can be kept
            "label": _core.sound_spans(self.text, records["label"]),
            "source": _core.sound_spans(self.text, records["origin"]),
        }

    def sound_signatures(self, slots: Ids) -> Flags:
        with suppress(GalleryError):  # far faster, but it stops at the first that is damaged
            self._verify_rows(slots)
            return np.ones(len(slots), np.bool_)
        return np.concatenate([self.soundness(some)["signature"] for some in self.steps(slots)])

    def damaged(self) -> Ids:
        slots = self.slots()
        return slots[~(self.sound_signatures(slots) & self._sound_texts(slots))]

    def readable(self) -> Ids:
        slots = self.flagged()
        sound, suspects = self._sound_texts(slots), self._suspect_ids(slots)
        sound[suspects] &= self.sound_signatures(slots[suspects])
        return slots[sound]

    def _sound_texts(self, slots: Ids) -> Flags:
        labels, origins = (self.records[name][slots] for name in ("label", "origin"))
        return _core.sound_spans(self.text, labels) & _core.sound_spans(self.text, origins)

    def _suspect_ids(self, slots: Ids) -> Flags:
        """Flag the ids that can be verified only by their whole signature's checksum."""
        if self._checksums is None:
            return np.ones(len(slots), np.bool_)
        return np.asarray(id_checksums(self.ids[slots]) != self._checksums["id"][slots])

    def _verify_rows(self, slots: Ids) -> None:
        self._in_core(self._verifying.verify, packed(slots, np.int64))

    def _verify_flags(self) -> None:
        if not (self._flags_verified or self.flags_are_sound()):
            name = self.path("live").name
            raise self._damage(f"{name} does not flag {self.size} entries")
        self._flags_verified = True

    def _verify_all_ids(self) -> None:
        if (start := self._progress.ids) < len(self.ids):
            self.ids_at(self._live_among(np.arange(start, len(self.ids))))
            self._progress.ids = len(self.ids)

    def _verify_all_labels(self) -> None:
        if (start := self._progress.labels) < len(self.ids):
            unsound = np.flatnonzero(~_core.sound_spans(self.text, self.records["label"][start:]))
            self.pieces("label", self._live_among(unsound + start)[:1])
            self._progress.labels = len(self.ids)

    def _live_among(self, slots: Ids) -> Ids:
        self._verify_flags()
        return slots if self.live is None else slots[self.live[slots]]

    def _in_core(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        try:
            return function(*arguments)
        except _core.DamagedRowError as error:
            raise self._damage(str(error)) from None

    def _damage(self, what: str) -> GalleryError:
        return damaged(self.folder, f"{what}: run `facesig check`")

    def top(
        self, query: Query, k: int, only: Ids | None, floors: Floats | None, by_person: bool
    ) -> Found:
        self._verify_flags()
        return self._in_core(super().top, query, k, only, floors, by_person)

    def at_least(self, query: Query, floor: float, only: Ids | None) -> Ranges:
        self._verify_flags()
        return self._in_core(super().at_least, query, floor, only)

    def _sketched(self, probes: int) -> Rows:
        if "sketch" in self._maps:
            return self.rows.sketched((self._maps["sketch"].data,))
        self._probes += probes + 10
        if self._probes >= _PROBES_BEFORE_SKETCH:
            self._probes = 0
            with suppress(GalleryError):  # damage fails only the searches that rely on it
                self._verify_rows(self.slots())
                return self.rows.sketched()
        return self.rows

    def slots(self) -> Ids:
        self._verify_flags()  # or an export or a compaction would quietly lose an entry
        return self.flagged()

    def ids_at(self, slots: Ids) -> Ids:
        if self._progress.ids < len(self.ids):
            self._verify_rows(slots[self._suspect_ids(slots)])
        return self.ids[slots]

    def pieces(self, name: str, slots: Ids) -> list[bytes]:
        """Give the stored bytes of each entry's "label" or "origin"."""
        pieces = text.pieces_at(self.text, self.records[name][slots])
        if not all(pieces):
            entry = self.ids[slots[pieces.index(b"")]]
            raise self._damage(f"the {name} of id {entry} fails its checksum")
        return pieces

    def visible(self, slots: Ids) -> Flags:
        self._verify_rows(slots)
        return self.rows.visible(slots)

    def attributes(self, slots: Ids) -> Floats:
        self._verify_rows(slots)
        return self.rows.attributes(slots)

    def signatures(self, slots: Ids) -> Signatures:
        recipe, patches, numbers, attributes = self.fixed_space()
        visible = self.visible(slots)
        features = self.arrays["vectors"][slots].reshape(-1, patches, numbers)
        logits = self.rows.attributes(slots) if attributes else None
        return trusted(features, visible, logits, recipe, self.calibration)


def _calibration(folder: Path, state: State) -> Calibration | None:
    try:
        return None if state.calibration is None else Calibration.from_json(state.calibration)
    except ValueError as error:
        raise GalleryError(f"can't read the gallery {folder}: {error}") from error
