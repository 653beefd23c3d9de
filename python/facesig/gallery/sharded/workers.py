"""Runs calls on shards in this process. `facesig.distributed` runs them on Ray's actors."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from facesig.errors import GalleryError
from facesig.gallery.sharded.manifest import Place
from facesig.gallery.sharded.shard import Shard

Job = tuple[Place, tuple[Any, ...]]  # a shard, and the arguments that it alone gets
Caller = Callable[[Sequence[Job]], list[Any]]

_MOST_OPEN = 1024  # a shard holds no descriptor but 13 maps, and Linux allows a process 65,530


class ShardAwayError(GalleryError):
    """A shard does not answer."""


class ShardWorkers(Protocol):
    def call(self, method: str, common: tuple[Any, ...], jobs: Sequence[Job]) -> list[Any]:
        """Give `Shard.method(place, *common, *own)` for every job, or raise if any fails."""

    def caller(self, method: str, common: tuple[Any, ...]) -> Caller:
        """Give `call` as a function of the jobs, which sends the common arguments only once."""

    def width(self, probes: int) -> int:
        """Give how many shards in a row are to search at once."""

    def close(self) -> None: ...


class LocalWorkers:
    """Takes the shards in turn, each with all of this process's threads."""

    def __init__(self) -> None:
        self._shards: dict[tuple[Path, int], tuple[int, Shard]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalWorkers, ()

    def call(self, method: str, common: tuple[Any, ...], jobs: Sequence[Job]) -> list[Any]:
        try:
            return [getattr(self._shard(at), method)(at, *common, *own) for at, own in jobs]
        except OSError as error:
            raise GalleryError(f"can't use a shard of {jobs[0][0].gallery}: {error}") from error

    def caller(self, method: str, common: tuple[Any, ...]) -> Caller:
        return partial(self.call, method, common)

    def width(self, probes: int) -> int:
        return 1

    def close(self) -> None:
        self._shards = {}

    def release(self, gallery: Path) -> None:
        """Close one gallery's files."""
        self._shards = {key: one for key, one in self._shards.copy().items() if key[0] != gallery}

    def _shard(self, place: Place) -> Shard:
        key, shards = (place.gallery, place.number), self._shards
        known = shards.get(key)
        if known is None or known[0] != place.generation:
            if known is None and len(shards) >= _MOST_OPEN:
                shards.popitem()  # the newest: calls go round, so the oldest is needed next
            known = shards[key] = place.generation, Shard(place.folder)
        return known[1]
