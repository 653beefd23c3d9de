"""One committed state of a sharded gallery: asks the shards, and merges what they say."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Ids
from facesig._blocks import slices
from facesig.calibration import Calibration
from facesig.errors import GalleryError
from facesig.gallery.merging import TopK, merge_ranges
from facesig.gallery.records import Entries, Label, Objects
from facesig.gallery.sharded.manifest import Manifest
from facesig.gallery.sharded.workers import Job, ShardWorkers
from facesig.gallery.store import Found, Query, Ranges, View
from facesig.signatures import Signatures, trusted

Names = dict[int, Label | None]  # labels by serial


class ShardedView(View):
    """A slot is a serial number. The shards hold everything that grows with the gallery."""

    def __init__(self, folder: Path, manifest: Manifest, workers: ShardWorkers) -> None:
        try:
            text = manifest.calibration
            calibration = None if text is None else Calibration.from_json(text)
        except ValueError as error:
            raise GalleryError(f"can't read the gallery {folder}: {error}") from error
        super().__init__(manifest.space, calibration, sum(manifest.sizes), manifest.last_id)
        self.manifest, self._workers = manifest, workers
        # Until the first add is committed, the shards may be half made.
        self.places = manifest.places(folder) if manifest.space else []
        self._names: Names = {}  # the labels that came with the latest search
        self._people_count: int | None = None

    def slots(self) -> Ids:
        return _merged(self._ask("first", 0, self.size))

    def blocks(self, step: int, only: Ids | None) -> Iterator[Ids]:
        if only is not None:
            yield from super().blocks(step, only)
            return
        start = 0
        while (slots := _merged(self._ask("first", start, step))[:step]).size:
            yield slots
            start = int(slots[-1]) + 1

    def find(self, ids: Ids) -> Ids:
        return np.asarray(np.max([np.full(len(ids), -1), *self._ask("find", ids)], axis=0))

    def with_labels(self, labels: Objects) -> Ids:
        return _merged(self._ask("select", "with_labels", labels))

    def readable(self) -> Ids:
        return _merged(self._ask("select", "readable"))

    def damaged(self) -> Ids:
        return _merged(self._ask("select", "damaged"))

    def ids_at(self, slots: Ids) -> Ids:
        return self._gather(np.empty(len(slots), np.int64), slots, "column", "ids_at")

    def labels(self, slots: Ids) -> Objects:
        with suppress(KeyError):
            known = map(self._names.__getitem__, slots.ravel().tolist())
            return np.fromiter(known, object, slots.size).reshape(slots.shape)
        labels = self._gather(np.empty(slots.size, object), slots.ravel(), "column", "labels")
        return labels.reshape(slots.shape)

    def origins(self, slots: Ids) -> tuple[Objects, Objects]:
        return self.entries(slots)[2:]

    def entries(self, slots: Ids) -> Entries:
        entries = Entries(np.empty(len(slots), np.int64), *np.empty((3, len(slots)), object))
        for rows, some in self._each(slots, "column", "entries"):
            for column, values in zip(entries, some, strict=True):
                column[rows] = values
        return entries

    def visible(self, slots: Ids) -> Flags:
        flags = np.zeros((len(slots), self.fixed_space().patches), np.bool_)
        return self._gather(flags, slots, "column", "visible")

    def attributes(self, slots: Ids) -> Floats:
        logits = np.empty((len(slots), self.fixed_space().attributes), np.float32)
        return self._gather(logits, slots, "column", "attributes")

    def signatures(self, slots: Ids) -> Signatures:
        (recipe, patches, numbers, attributes), count = self.fixed_space(), len(slots)
        features = np.empty((count, patches, numbers), np.float32)
        visible = np.empty((count, patches), np.bool_)
        logits = np.empty((count, attributes), np.float32) if attributes else None
        for rows, some in self._each(slots, "column", "signatures"):
            features[rows], visible[rows] = some.features, some.visible
            if logits is not None:
                logits[rows] = some.attributes
        return trusted(features, visible, logits, recipe, self.calibration)

    def count_people(self, only: Ids | None) -> int:
        if only is None and self._people_count is not None:
            return self._people_count
        answers = self._workers.call("read", ("people",), self._jobs(only))
        hashes = np.sort(np.concatenate([np.zeros(0, np.uint64), *(some for some, _ in answers)]))
        repeats = int(np.count_nonzero(hashes[1:] == hashes[:-1]))
        count = len(hashes) - repeats + sum(unlabelled for _, unlabelled in answers)
        if only is None:
            self._people_count = count
        return count

    def top(
        self, query: Query, k: int, only: Ids | None, floors: Floats | None, by_person: bool
    ) -> Found:
        """Shards that share CPUs take turns, so that each can prune by what was found before it."""
        count, jobs = len(query[0][0]), self._jobs(only)
        call = self._workers.caller("read", ("top", query, k, by_person))
        merged, names = TopK(count, k, by_person=by_person), Names({-1: None})
        for turn in slices(len(jobs), self._workers.width(count)):
            cutoffs = np.maximum(merged.kth_scores, -np.inf if floors is None else floors)
            answers = call([(place, (cutoffs, *own)) for place, own in jobs[turn]])
            for found, labels in filter(None, answers):
                merged.add(found, labels)
                if labels is not None:
                    names.update(zip(found[2].ravel().tolist(), labels.flat, strict=True))
        self._names = names
        return merged.found

    def at_least(self, query: Query, floor: float, only: Ids | None) -> Ranges:
        answers = self._workers.call("read", ("at_least", query, floor), self._jobs(only))
        return merge_ranges(filter(None, answers), len(query[0][0]))

    def by_shard(self, slots: Ids) -> dict[int, Ids]:
        """Give, for each shard that has any of the slots, where they are among `slots`."""
        owners = np.where(slots < 0, -1, slots % len(self.manifest.sizes))
        order = owners.argsort(kind="stable")
        starts = owners[order].searchsorted(np.arange(len(self.manifest.sizes) + 1)).tolist()
        return {number: order[a:b] for number, (a, b) in enumerate(pairwise(starts)) if a < b}

    def _ask(self, question: str, *arguments: Any) -> list[Any]:
        return self._workers.call("read", (question, *arguments), self._jobs(None))

    def _jobs(self, only: Ids | None) -> list[Job]:
        if only is None:
            return [(place, ()) for place in self.places]
        return [
            (self.places[number], (only[rows],)) for number, rows in self.by_shard(only).items()
        ]

    def _each(self, slots: Ids, *question: Any) -> Iterator[tuple[Ids, Any]]:
        """Ask each shard about its own among some slots."""
        shares = self.by_shard(slots)
        jobs = [(self.places[number], (slots[rows],)) for number, rows in shares.items()]
        return zip(shares.values(), self._workers.call("read", question, jobs), strict=True)

    def _gather(self, out: NDArray[Any], slots: Ids, *question: Any) -> NDArray[Any]:
        for rows, values in self._each(slots, *question):
            out[rows] = values
        return out


def _merged(parts: list[Ids]) -> Ids:
    return np.sort(np.concatenate([np.zeros(0, np.int64), *parts]), kind="stable")
