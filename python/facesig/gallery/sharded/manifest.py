"""Reads and commits the small files that say which shards, in which state, are the gallery."""

import json
import os
import zlib
from functools import lru_cache
from io import FileIO
from pathlib import Path
from typing import Any, Literal, NamedTuple

from facesig import _formats
from facesig._files import sync, sync_folder
from facesig.gallery.disk.catalogue import damaged
from facesig.gallery.folder import MANIFEST, shard_name
from facesig.gallery.records import Label
from facesig.signatures import Space


class Place(NamedTuple):
    """What a shard is told with every call: where it is, and what it must find there."""

    gallery: Path
    identity: str
    generation: int
    number: int
    shards: int
    size: int
    version: int
    serials: int
    change: int

    @property
    def folder(self) -> Path:
        return self.gallery / shard_name(self.generation, self.number)


class Manifest(NamedTuple):
    """The committed state of a sharded gallery."""

    identity: str  # random; tells its shards from another gallery's
    sizes: tuple[int, ...]  # by shard
    versions: tuple[int, ...]  # by shard: the last change that it took part in
    generation: int = 0  # in the names of the shards' folders
    space: Space | None = None
    calibration: str | None = None
    last_id: int = -1
    serials: int = 0  # those below this are committed, or used up
    change: int = 0  # counts every change that was begun
    # The change under way. An add or a reshard is not committed yet; the other two are.
    pending: Literal["add", "reshard", "remove", "relabel"] | None = None
    slots: tuple[int, ...] = ()  # to remove or relabel; for an add, its first and its end
    labels: tuple[Label | None, ...] = ()

    @property
    def editing(self) -> bool:
        """Whether the shards may disagree on entries that are committed."""
        return self.pending in ("remove", "relabel")

    def settled(self) -> "Manifest":
        return self._replace(pending=None, slots=(), labels=())

    def places(self, gallery: Path) -> list[Place]:
        whole = gallery, self.identity, self.generation
        return [
            Place(*whole, number, len(self.sizes), size, version, self.serials, self.change)
            for number, (size, version) in enumerate(zip(self.sizes, self.versions, strict=True))
        ]


def read(folder: Path) -> Manifest:
    return _parse(folder, read_small(f"{folder}/{MANIFEST}"))


def read_small(path: str) -> bytes:
    """Read a file with no Path and no buffer, which would slow every search."""
    with FileIO(path) as file:
        return file.readall()


def commit(folder: Path, manifest: Manifest) -> Manifest:
    state = manifest._asdict()
    record = {"checksum": _checksum(state), "state": state}
    write_json(folder / MANIFEST, _formats.MANIFEST.stamped(record))
    return manifest


def write_json(path: Path, value: Any) -> None:
    """Replace a file durably. The draft's name is fixed, so that a lost one can be found."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(json.dumps(value).encode())
        file.flush()
        sync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


@lru_cache(16)  # every search reads the file
def _parse(folder: Path, data: bytes) -> Manifest:
    try:
        stored = json.loads(data)
        _formats.MANIFEST.read(stored, f"the gallery {folder}")
        state = stored["state"]
        if stored["checksum"] != _checksum(state):
            raise damaged(folder, f"{MANIFEST} fails its checksum")
        fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in state.items()}
        return Manifest(**fields)._replace(space=state["space"] and Space(*state["space"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(folder, f"{MANIFEST} is cut short, or is not facesig's") from None


def _checksum(state: Any) -> int:
    return zlib.crc32(json.dumps(state).encode())
