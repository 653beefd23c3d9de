"""Turns many photos into faces with signatures, through the cache. Every job does it here."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from facesig import __version__
from facesig._files import StrPath
from facesig.errors import PhotoError
from facesig.media.decode import decode
from facesig.media.picture import Picture
from facesig.recipes import Extractor, Photo, Recipe
from facesig.workflows.cache import SignatureCache, Stamp
from facesig.workflows.locating import Reader
from facesig.workflows.packing import pack, unpack
from facesig.workflows.progress import Progress

T = TypeVar("T")
Transform = Callable[[Path, NDArray[np.uint8]], NDArray[np.uint8]]

_BLOCK = 256  # photos looked up at once: enough to keep the extractor's workers busy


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
        timing: is added to.
    """
    if transform and not variant:
        raise ValueError("a transform needs a variant that names it, to key the cache")
    files = [path if callable(path) else Path(path) for path in paths]
    extract = partial(_extract, extractor, limit=limit, transform=transform, timing=timing)
    settings = (__version__, extractor.cache_key, limit, variant)

    def block_of(some: list[Path | Reader]) -> Iterator[Photo]:
        on_disk = [path for path in some if isinstance(path, Path)]
        if cache is None or not extractor.cache_key or len(on_disk) < len(some):
            return extract(some)
        methods = [_hashed(*settings, path.name if transform else "") for path in on_disk]
        return _through(cache, on_disk, methods, extract, extractor.recipe)

    photos = (photo for some in blocks(files, _BLOCK) for photo in block_of(some))
    return progress(photos, description, total=len(files)) if progress else photos


def blocks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Group items lazily, `size` at a time."""
    iterator = iter(items)
    while block := list(islice(iterator, size)):
        yield block


def _through(
    cache: SignatureCache,
    paths: Sequence[Path],
    methods: Sequence[str],
    extract: Callable[[Sequence[Path]], Iterator[Photo]],
    recipe: Recipe,
) -> Iterator[Photo]:
    found = cache.look_up(list(zip(paths, methods, strict=True)))
    missing = [path for path, hit in zip(paths, found, strict=True) if hit.faces is None]
    fresh = extract(missing)
    for path, method, lookup in zip(paths, methods, found, strict=True):
        if lookup.faces is not None:
            yield Photo(path, unpack(lookup.faces, recipe), None)
            continue
        photo = next(fresh)
        # A failure may pass, and a file rewritten meanwhile no longer has the digest we took.
        now = Stamp.of(path)
        if photo.error is None and now and lookup.stamp and now.key == lookup.stamp.key:
            cache.store(lookup, method, pack(photo.faces, recipe))
        yield photo


def _extract(
    extractor: Extractor,
    paths: Sequence[Path | Reader],
    *,
    limit: int | None,
    transform: Transform | None,
    timing: Timing | None,
) -> Iterator[Photo]:
    def read(path: Path | Reader) -> NDArray[np.uint8] | Picture:
        if callable(path):
            return path()
        return transform(path, decode(path)) if transform else Picture.open(path)

    # Unreadable files are never cached, and they alone should not cost the loading of the models.
    for start, path in enumerate(paths):
        try:
            sources = [read(path), *(partial(read, later) for later in paths[start + 1 :])]
        except PhotoError as error:
            yield Photo(path, [], str(error))
        else:
            photos = extractor.extract_many(sources, limit=limit)
            if timing:
                extractor.load()
                photos = _timed(photos, timing)
            for source, photo in zip(paths[start:], photos, strict=True):
                yield photo._replace(path=source)
            return


def _timed(photos: Iterator[Photo], timing: Timing) -> Iterator[Photo]:
    last = time.perf_counter()
    for photo in photos:
        now = time.perf_counter()
        timing.seconds, timing.photos, last = timing.seconds + now - last, timing.photos + 1, now
        yield photo


def _hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
