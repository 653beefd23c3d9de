"""One committed state of a sharded gallery: asks the shards, and merges what they say."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Ids
from facesig.calibration import Calibration
from facesig.errors import GalleryError
from facesig.gallery.records import Entries, Objects
from facesig.gallery.sharded.manifest import Manifest
from facesig.gallery.sharded.part import Names
from facesig.gallery.sharded.workers import Job, ShardWorkers
from facesig.gallery.store import Found, Query, Ranges, View
from facesig.signatures import Signatures, trusted

_CUTS = 32  # places at which one round of `slots_at` splits each interval


class ShardedView(View):
    """A slot is a serial number. Nothing here grows with the gallery, but for what is asked for."""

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
        self._names: Names = {}  # those that came with the latest search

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

    def slots_at(self, places: Ids) -> Ids:
        # The slot at a place is the last one that has no more than that many entries before it.
        low, high = places, places + (self.manifest.serials - self.size)
        while (low < high).any():
            cuts = low[:, None] - (low - high)[:, None] * np.arange(_CUTS + 1) // _CUTS
            passed = sum(self._ask("below", cuts)) <= places[:, None]
            low = np.where(passed, cuts, -1).max(axis=1)
            high = np.where(passed, high[:, None], cuts - 1).min(axis=1)
        return low

    def find(self, ids: Ids) -> Ids:
        return np.asarray(np.max([np.full(len(ids), -1), *self._ask("find", ids)], axis=0))

    def with_labels(self, labels: Objects) -> Ids:
        return _merged(self._ask("select", "with_labels", labels))

    def holders(self, ids: Ids) -> Ids:
        return _merged(self._ask("select", "holders", ids))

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
        patches = self.fixed_space().patches
        return self._gather(np.zeros((len(slots), patches), np.bool_), slots, "visible", patches)

    def attributes(self, slots: Ids) -> Floats:
        logits = np.empty((len(slots), self.fixed_space().attributes), np.float32)
        return self._gather(logits, slots, "column", "attributes")

    def signatures(self, slots: Ids) -> Signatures:
        return self._signatures(slots, "signatures")

    def verified(self, slots: Ids) -> Signatures:
        return self._signatures(slots, "verified")

    def top(self, query: Query, k: int, only: Ids | None, floors: Floats | None = None) -> Found:
        """Shards that share CPUs take turns, so that each can prune by what was found before it."""
        shape, jobs = (len(query[0][0]), k), self._jobs(only)
        call, width = self._workers.caller("read", ("top", query, k)), self._workers.width(shape[0])
        found: Found = np.full(shape, -np.inf, np.float32), np.full(shape, -1), np.full(shape, -1)
        names: Names = {}
        for start in range(0, len(jobs), width):
            bars, parts = (
                np.maximum(found[0][:, -1], -np.inf if floors is None else floors),
                [found],
            )
            answers = call([(place, (bars, *own)) for place, own in jobs[start : start + width]])
            for part, some in filter(None, answers):
                parts.append(part)
                names |= some
            scores, ids, slots = map(np.hstack, zip(*parts, strict=True))
            best = np.arange(shape[0])[:, None], np.lexsort((ids, -scores))[:, :k]
            found = scores[best], ids[best], slots[best]
        self._names = names
        return found

    def at_least(self, query: Query, floor: float, only: Ids | None) -> Ranges:
        probes, none = np.arange(len(query[0][0]) + 1), np.zeros(0, np.int64)
        parts = [(none, none.astype(np.float32), none, none)]
        answers = self._workers.call("read", ("at_least", query, floor), self._jobs(only))
        for ends, scores, ids, slots in filter(None, answers):
            parts.append((probes[:-1].repeat(np.diff(ends)), scores, ids, slots))
        owners, scores, ids, slots = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((ids, -scores, owners))
        return np.searchsorted(owners[order], probes), scores[order], ids[order], slots[order]

    def shares(self, slots: Ids) -> dict[int, Ids]:
        """Give, for each shard that has any of the slots, where they are among `slots`."""
        owners = np.where(slots < 0, -1, slots % len(self.manifest.sizes))
        order = np.argsort(owners, kind="stable")
        shares = np.split(order, np.searchsorted(owners[order], range(len(self.manifest.sizes))))
        return {number: rows for number, rows in enumerate(shares[1:]) if rows.size}

    def _ask(self, question: str, *arguments: Any) -> list[Any]:
        return self._workers.call("read", (question, *arguments), self._jobs(None))

    def _jobs(self, only: Ids | None) -> list[Job]:
        if only is None:
            return [(place, ()) for place in self.places]
        return [(self.places[number], (only[rows],)) for number, rows in self.shares(only).items()]

    def _each(self, slots: Ids, *question: Any) -> Iterator[tuple[Ids, Any]]:
        """Ask each shard about its own among some slots."""
        shares = self.shares(slots)
        jobs = [(self.places[number], (slots[rows],)) for number, rows in shares.items()]
        return zip(shares.values(), self._workers.call("read", question, jobs), strict=True)

    def _gather(self, out: NDArray[Any], slots: Ids, *question: Any) -> NDArray[Any]:
        for rows, values in self._each(slots, *question):
            out[rows] = values
        return out

    def _signatures(self, slots: Ids, name: str) -> Signatures:
        (recipe, patches, numbers, attributes), count = self.fixed_space(), len(slots)
        features = np.empty((count, patches, numbers), np.float32)
        visible = np.empty((count, patches), np.bool_)
        logits = np.empty((count, attributes), np.float32) if attributes else None
        for rows, some in self._each(slots, "column", name):
            features[rows], visible[rows] = some.features, some.visible
            if logits is not None:
                logits[rows] = some.attributes
        return trusted(features, visible, logits, recipe, self.calibration)


def _merged(parts: list[Ids]) -> Ids:
    return np.sort(np.concatenate([np.zeros(0, np.int64), *parts]), kind="stable")
