"""Finds the entries of a gallery on disk by id and by label, and reads their text."""

from pathlib import Path
from zlib import crc32

import numpy as np

from facesig import _core
from facesig._arrays import Flags, Ids
from facesig._blocks import slices
from facesig.gallery.disk import text
from facesig.gallery.disk.stored import StoredView
from facesig.gallery.label_index import People, Postings
from facesig.gallery.records import Objects

_TEXTS_AT_ONCE = 1 << 16
_FILTERS_BEFORE_INDEX = 3  # sorting the labels' checksums costs about as much as this many scans


class DiskView(StoredView):
    def __init__(self, folder: Path, earlier: StoredView | None) -> None:
        super().__init__(folder, earlier)
        self._people: People | None = None
        self._postings: Postings | None = None
        self._labels: tuple[Objects, Flags] | None = None  # by slot, and which have been read
        self._filtered = self._labels_read = 0

    def find(self, ids: Ids, end: int | None = None) -> Ids:
        """Give each id's slot, or -1; with `end`, among the slots below it."""
        if not len(ids):
            return ids
        self._verify_flags()
        index, seen = self._progress.index
        if seen < len(self.ids):
            index = index.extended(self.ids, seen)
            self._progress.index = index, len(self.ids)
        slots = index.find(self.ids, ids)
        # The index gives an id's last slot, which may be of a replacement that was never committed,
        # or of a removed entry whose id was damaged.
        end = len(self.ids) if end is None else end
        hidden = slots >= end if self.live is None else (slots >= end) | ~self.live[slots]
        if (rows := np.flatnonzero(hidden & (slots >= 0))).size:
            earlier = self._live_among(np.flatnonzero(np.isin(self.ids[:end], ids[rows])))
            by_id = dict(zip(self.ids[earlier].tolist(), earlier.tolist(), strict=True))
            slots[rows] = [by_id.get(id_, -1) for id_ in ids[rows].tolist()]
        if self._progress.ids == len(self.ids):
            return slots
        if (slots < 0).any() or len(slots) > len(self.ids) // 64:
            self._verify_all_ids()  # any damaged id may be the one that is missing
        else:
            self.ids_at(slots)
        return slots

    def with_labels(self, labels: Objects) -> Ids:
        self._verify_all_labels()  # any damaged label may be one of these
        wanted = set(labels)
        slots = self._with_checksums({crc32(text.label_bytes(label)) for label in wanted})
        slots = self._live_among(slots)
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
            self._verify_flags()
            self._verify_all_labels()
            spans = self.records["label"]
            self._people = _core.first_equal(self.text, spans, text.label_bytes(None))
        return self._people

    def labels(self, slots: Ids) -> Objects:
        self._labels_read += slots.size
        if self._labels_read < len(self.ids) // 64:  # too few to repay a cache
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

    def _values(self, name: str, slots: Ids) -> Objects:
        values = np.empty(len(slots), object)
        for block in slices(len(slots), _TEXTS_AT_ONCE):
            values[block] = text.objects(text.parse(self.pieces(name, slots[block])))
        return values
