"""Extracts the faces of many photos, through the cache."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from facesig import __version__
from facesig._files import StrPath
from facesig.errors import PhotoError
from facesig.faces.decode import decode
from facesig.faces.picture import Picture
from facesig.recipes import Extractor, Photo
from facesig.workflows.cache import SignatureCache, Stamp
from facesig.workflows.packing import pack, unpack
from facesig.workflows.progress import Progress

T = TypeVar("T")
Transform = Callable[[Path, NDArray[np.uint8]], NDArray[np.uint8]]

_BLOCK = 256  # photos looked up at once: enough to keep the extractor's workers busy


def extract_cached(
    extractor: Extractor,
    paths: Iterable[StrPath],
    *,
    cache: SignatureCache | None,
    limit: int | None = None,
    transform: Transform | None = None,
    variant: str = "",
    progress: Progress | None = None,
    description: str = "Reading photos",
) -> Iterator[Photo]:
    """Do as `extractor.extract_many`, but take from the cache what was extracted before.

    No model is loaded until a photo is missing from the cache.

    Args:
        limit: the most faces to take from a photo.
        transform: changes a photo's pixels first, given its path and the pixels.
        variant: names the transform and its settings. With the file's name, it joins the key.
    """
    if transform and not variant:
        raise ValueError("a transform needs a variant that names it, to key the cache")
    files = [Path(path) for path in paths]
    usable = cache if extractor.cache_key else None
    photos = (
        photo
        for block in blocks(files, _BLOCK)
        for photo in _extract_block(extractor, block, usable, limit, transform, variant)
    )
    return progress(photos, description, total=len(files)) if progress else photos


def blocks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Group items lazily, `size` at a time."""
    iterator = iter(items)
    while block := list(islice(iterator, size)):
        yield block


def _extract_block(
    extractor: Extractor,
    paths: Sequence[Path],
    cache: SignatureCache | None,
    limit: int | None,
    transform: Transform | None,
    variant: str,
) -> Iterator[Photo]:
    if cache is None:
        yield from _extract(extractor, paths, limit, transform)
        return
    settings = (__version__, extractor.cache_key, limit, variant)
    methods = [_hashed(*settings, path.name if transform else "") for path in paths]
    found = cache.look_up(list(zip(paths, methods, strict=True)))
    missing = [path for path, hit in zip(paths, found, strict=True) if hit.faces is None]
    fresh = _extract(extractor, missing, limit, transform)
    for path, method, lookup in zip(paths, methods, found, strict=True):
        if lookup.faces is not None:
            yield Photo(path, unpack(lookup.faces, extractor.recipe), None)
            continue
        photo = next(fresh)
        # A failure may pass, and a file rewritten meanwhile no longer has the digest we took.
        now = Stamp.of(path)
        if photo.error is None and now and lookup.stamp and now.key == lookup.stamp.key:
            cache.store(lookup, method, pack(photo.faces, extractor.recipe))
        yield photo


def _extract(
    extractor: Extractor, paths: Sequence[Path], limit: int | None, transform: Transform | None
) -> Iterator[Photo]:
    def read(path: Path) -> NDArray[np.uint8] | Picture:
        return transform(path, decode(path)) if transform else Picture.open(path)

    # Unreadable files are never cached, and they alone should not cost the loading of the models.
    for start, path in enumerate(paths):
        try:
            sources = [read(path), *(partial(read, later) for later in paths[start + 1 :])]
        except PhotoError as error:
            yield Photo(path, [], str(error))
        else:
            photos = extractor.extract_many(sources, limit=limit)
            for source, photo in zip(paths[start:], photos, strict=True):
                yield photo._replace(path=source)
            return


def _hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
