"""Turns many photos into faces with signatures, through the cache. Every job does it here."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from facesig import __version__
from facesig._arrays import Image
from facesig._blocks import batches
from facesig._files import StrPath
from facesig._threads import ordered_map
from facesig.errors import PhotoError
from facesig.media.decode import PhotoFile
from facesig.media.picture import Picture
from facesig.media.pixels import picture_of
from facesig.recipes import Extractor, Photo
from facesig.workflows.cache.database import Lookup, SignatureCache, Stamp
from facesig.workflows.cache.entries import pack, unpack
from facesig.workflows.photos.locating import Reader
from facesig.workflows.progress import Progress

Transform = Callable[[Path, Image], Image]

_BLOCK = 64  # photos that are looked up, or saved, at once
_SAVE_EVERY = 1.0  # seconds at most, which is all that a killed run loses


@dataclass
class Timing:
    """What the photos that were not in the cache took. Loading the models is not counted."""

    seconds: float = 0.0
    photos: int = 0


def extract_cached(
    extractor: Extractor,
    paths: Iterable[StrPath | Reader],
    *,
    cache: SignatureCache | None,
    limit: int | None = None,
    transform: Transform | None = None,
    variant: str = "",
    progress: Progress | None = None,
    description: str = "Reading photos",
    timing: Timing | None = None,
) -> Iterator[Photo]:
    """Do as `extractor.extract_many`, but take from the cache what was extracted before.

    No model is loaded until a photo is missing from the cache.

    Args:
        paths: files, or functions that give pixels, which are neither transformed nor cached.
        limit: the most faces to take from a photo.
        transform: changes a photo's pixels first, given its path and the pixels.
        variant: names the transform and its settings. With the file's name, it joins the key.
        timing: accumulates what the uncached photos took.
    """
    if transform and not variant:
        raise ValueError("a transform needs a variant that names it, to key the cache")
    files = [path if callable(path) else Path(path) for path in paths]
    settings = (__version__, extractor.cache_key, limit, variant)
    run = _Run(extractor, cache if extractor.cache_key else None, transform, settings, files)
    photos = run.photos(limit, timing or Timing())
    return progress(photos, description, total=len(files)) if progress else photos


class _Run:
    """Feeds the extractor, in order, with what the cache has and with what it lacks."""

    def __init__(
        self,
        extractor: Extractor,
        cache: SignatureCache | None,
        transform: Transform | None,
        settings: tuple[object, ...],
        files: Sequence[Path | Reader],
    ) -> None:
        self._extractor, self._cache, self._transform = extractor, cache, transform
        self._settings, self._method, self._files = settings, _hashed(*settings, ""), files
        self._lookups = deque[Lookup]()  # of the photos that the extractor has drawn
        self._partly_read: set[Path] = set()  # not cached, so that every run warns of them
        self._started: float | None = None

    def __length_hint__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[Any]:
        looked_up = ordered_map(self._look_up, batches(self._files, _BLOCK), 1)
        for path, lookup in zip(self._files, chain.from_iterable(looked_up), strict=True):
            self._lookups.append(lookup)
            if lookup.faces is not None:
                yield Photo(path, unpack(lookup.faces, self._extractor.recipe))
            else:
                yield self._first(path) if self._started is None else partial(self._read, path)

    def photos(self, limit: int | None, timing: Timing) -> Iterator[Photo]:
        unsaved, saved_at = list[tuple[Lookup, str, bytes]](), time.perf_counter()
        extracted = self._extractor.extract_many(self, limit=limit)
        try:
            for done, (photo, path) in enumerate(zip(extracted, self._files, strict=True), 1):
                lookup, now = self._lookups.popleft(), time.perf_counter()
                if lookup.faces is None and self._started is not None:
                    timing.seconds, timing.photos = (
                        timing.seconds + now - self._started,
                        timing.photos + 1,
                    )
                    self._started = now
                    if isinstance(path, Path) and self._may_keep(path, lookup, photo):
                        packed = pack(photo.faces, self._extractor.recipe)
                        unsaved.append((lookup, self._method_for(path), packed))
                due = len(unsaved) >= _BLOCK or now - saved_at > _SAVE_EVERY
                if self._cache is not None and unsaved and (due or done == len(self._files)):
                    self._cache.store(unsaved)
                    unsaved, saved_at = [], now
                yield Photo(path, photo.faces, photo.error)
        finally:  # so a run that is stopped keeps what it has done
            if self._cache is not None:
                self._cache.store(unsaved)

    def _may_keep(self, path: Path, lookup: Lookup, photo: Photo) -> bool:
        """Don't cache a failure, which may be transient, or a file that changed since hashing."""
        if photo.error or not lookup.stamp or path in self._partly_read:
            return False
        return (now := Stamp.of(path)) is not None and now.key == lookup.stamp.key

    def _look_up(self, files: Sequence[Path | Reader]) -> list[Lookup]:
        wanted = [(path, self._method_for(path)) for path in files if isinstance(path, Path)]
        if self._cache is None or len(wanted) < len(files):
            return [Lookup()] * len(files)
        return self._cache.look_up(wanted)

    def _method_for(self, path: Path) -> str:
        return _hashed(*self._settings, path.name) if self._transform else self._method

    def _first(self, path: Path | Reader) -> Picture | Photo:
        """Load the models only once a photo has been decoded: a run may hold only damaged ones."""
        try:
            picture = picture_of(self._read(path))
        except PhotoError as error:
            return Photo(path, [], str(error))
        self._extractor.load()
        self._started = time.perf_counter()
        return picture

    def _read(self, path: Path | Reader) -> Image | PhotoFile:
        if callable(path):
            return path()
        file = PhotoFile(path)
        if file.header.more_pages:
            self._partly_read.add(path)
        return self._transform(path, file.decode()[:, :]) if self._transform else file


def _hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
