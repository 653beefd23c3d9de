"""The operations of one shard. Each is idempotent, so a failed call can be repeated."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from facesig._arrays import Ids
from facesig._blocks import slices
from facesig.errors import GalleryError
from facesig.gallery.disk.columns import layout_of
from facesig.gallery.folder import CATALOGUE, MANIFEST
from facesig.gallery.records import MAX_ID, Entries, Objects, Problem
from facesig.gallery.segments import segment_rows
from facesig.gallery.sharded import manifest
from facesig.gallery.sharded.manifest import Manifest, Place
from facesig.gallery.sharded.part import Part
from facesig.gallery.sharded.serials import SerialStore
from facesig.signatures import Signatures

_STAMP = "shard.json"
_WAIT = 60  # seconds; a shard is only held for long by the late call of a dead writer


def create(place: Place) -> None:
    SerialStore.open(place.folder, True, _WAIT)
    _stamp(place)


class Shard:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._store = SerialStore(folder, _WAIT)
        self._part: Part | None = None
        self._stamp_file, self._catalogue_file = str(folder / _STAMP), str(folder / CATALOGUE)

    def verify(self, place: Place) -> None:
        with self._reading(place):
            pass

    def read(self, place: Place, question: str, *arguments: Any) -> Any:
        """Give the answer of one of `Part`'s methods."""
        with self._reading(place) as part:
            if not part.is_ordered(place):  # a serial could then lead to another's entry
                raise _shard_error(place, f"has a damaged {part.view.path('serials').name}")
            return getattr(part, question)(*arguments)

    def check(self, place: Place) -> list[Problem]:
        with self._reading(place) as part:
            ordered, file = part.is_ordered(place), part.view.path("serials").name
        problems = self._store.check()
        if not ordered:
            problems.append(Problem(None, f"{file} is out of order"))
        return [
            p if p.id is not None else Problem(None, f"{self.folder.name}/{p.text}")
            for p in problems
        ]

    def add(self, place: Place, signatures: Signatures, entries: Entries, serials: Ids) -> None:
        with self._changing(place):
            self._store.append(signatures, entries, serials)

    def drop(self, place: Place) -> None:
        """Erase what an add that was never committed left here."""
        with self._changing(place):
            self._store.erase(lambda view: Part(view, MAX_ID).rows_between(place.serials, MAX_ID))

    def remove(self, place: Place, serials: Ids) -> None:
        with self._changing(place):
            self._store.erase(lambda view: Part(view, place.serials).rows_left(serials))

    def relabel(self, place: Place, serials: Ids, labels: Objects) -> None:
        with self._changing(place):
            self._store.rename(lambda view: Part(view, place.serials).require(serials), labels)

    def compact(self, place: Place) -> None:
        self._check_identity(place)
        self._store.compact()

    def repair(self, place: Place) -> None:
        self._check_identity(place)
        self._store.repair()
        self._store.compact()

    def fill(self, place: Place, old: Manifest) -> int:
        """Copy this new shard's share straight from the old shards' files, and give its size."""
        step = segment_rows(layout_of(old.space)) * place.shards
        for block in slices(old.serials, step):
            signatures, entries, serials = [], [], []
            for source in old.places(place.gallery):
                with Shard(source.folder)._reading(source) as part:
                    rows = part.rows_between(block.start, block.stop)
                    if (rows := rows[part.serials[rows] % place.shards == place.number]).size:
                        signatures.append(part.view.signatures(rows))
                        entries.append(part.view.entries(rows))
                        serials.append(part.serials[rows])
            if serials:
                order = np.argsort(joined := np.concatenate(serials))
                records = Entries(*map(np.concatenate, zip(*entries, strict=True))).take(order)
                self.add(place, Signatures.concat(signatures)[order], records, joined[order])
        with self._store.read() as view:
            return view.size

    @contextmanager
    def _reading(self, place: Place) -> Iterator[Part]:
        self._check_identity(place)
        with self._store.read() as view:
            part = self._part
            if part is None or part.view is not view or part.end != place.serials:
                part = self._part = Part(view, place.serials)
            if part.size != place.size:
                raise _shard_error(place, f"has {part.size} entries, but should have {place.size}")
            yield part

    @contextmanager
    def _changing(self, place: Place) -> Iterator[None]:
        self._check_identity(place)
        with self._store.exclusive():
            # A call may arrive after its writer has died. Recovery begins a new change, and then
            # takes this lock. So a late call either runs first and is undone, or is refused here.
            now = manifest.read(place.gallery)
            if now.change != place.change or now.pending is None:
                raise GalleryError(f"another writer of {place.gallery} has taken this change over")
            yield
            _stamp(place)

    def _check_identity(self, place: Place) -> None:
        try:
            name, version = _parse_stamp(manifest.read_small(self._stamp_file))
            os.stat(self._catalogue_file)  # noqa: PTH116 - a Path is slow, and every search does it
        except (FileNotFoundError, NotADirectoryError):
            state = "has lost its files" if self.folder.exists() else "is missing"
            raise _shard_error(place, state) from None
        except (ValueError, KeyError, TypeError):
            raise _shard_error(place, f"has a damaged {_STAMP}") from None
        if name != _name(place):
            raise _shard_error(place, "is another shard, or another gallery's")
        if version < place.version:
            raise _shard_error(place, "is an old copy, without the latest changes")
        if version > place.change and version > manifest.read(place.gallery).change:
            raise _shard_error(place, f"has changes that {MANIFEST} lacks, so that is an old copy")


@lru_cache(1024)
def _parse_stamp(data: bytes) -> tuple[object, int]:
    stamp = json.loads(data)
    return stamp["shard"], int(stamp["version"])


def _name(place: Place) -> list[object]:
    return [place.identity, place.generation, place.number]


def _stamp(place: Place) -> None:
    manifest.write_json(place.folder / _STAMP, {"shard": _name(place), "version": place.change})


def _shard_error(place: Place, what: str) -> GalleryError:
    return GalleryError(
        f"the gallery {place.gallery} is not whole: its shard {place.folder.name} {what}"
    )
