"""Finds, renames and forgets the people in a gallery, by their names as somebody types them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from facesig._arrays import Ids
from facesig.errors import FacesigError, GalleryError
from facesig.gallery import Entries, Gallery
from facesig.gallery.records import Label
from facesig.workflows.cache import SignatureCache, photo_digest


def entries_of(gallery: Gallery, names: Sequence[str]) -> Entries:
    """Give the entries of some people.

    Raises:
        FacesigError: one of the names is not in the gallery.
    """
    entries = gallery.entries(labels=[label for name in names for label in _labels(name)])
    found = set(entries.labels)
    for name in names:
        if found.isdisjoint(_labels(name)):
            known = {str(label).casefold(): str(label) for label in set(gallery.labels) - {None}}
            near = difflib.get_close_matches(name.casefold(), known, 1)
            hint = f": did you mean {known[near[0]]!r}?" if near else ""
            raise FacesigError(f"nobody in the gallery is called {name!r}{hint}")
    return entries


def rename(gallery: Gallery, old: str, new: str, *, merge: bool = False) -> int:
    """Give a person another name, and count their entries. Only `merge` may join two people."""
    with gallery.exclusive():
        ids = entries_of(gallery, [old]).ids
        if not merge and np.setdiff1d(gallery.entries(labels=_labels(new)).ids, ids).size:
            raise FacesigError(f"{new!r} is already in the gallery: if both are one, add --merge")
        gallery.relabel(ids, new)
        return len(ids)


def forget(
    gallery: Gallery, names: Sequence[str], ids: Iterable[int] = (), *, cache: SignatureCache
) -> tuple[int, int]:
    """Erase people and single entries. Give how many left the gallery, and how many the cache."""
    with gallery.exclusive():
        gallery.remove([])  # finishes an interrupted erasure, even if its name is gone by now
        named, single = entries_of(gallery, names), list(ids)
        if missing := set(single).difference(gallery.ids.tolist() if single else ()):
            raise FacesigError(f"id {min(missing)} is not in the gallery")
        digests = _digests(named)
        for id_ in single:
            with suppress(GalleryError):  # a damaged entry must still be able to go
                digests |= _digests(gallery.entries(ids=id_))
        # The cache first: if we are stopped, the entries still say what is left to purge.
        purged = cache.purge(digests)
        leaving: Ids = np.union1d(named.ids, np.array(single, np.int64))
        return gallery.remove(leaving), purged


def _digests(entries: Entries) -> set[str]:
    """Give the photos' digests as they were enrolled, and as the files are now."""
    digests = set(entries.digests) - {None}
    for source in set(entries.sources) - {None}:
        with suppress(OSError, ValueError):
            if Path(source).is_file():
                digests.add(photo_digest(source))
    return digests


def _labels(name: str) -> list[Label]:
    """Give the labels that are shown as this name: "7" may be the number."""
    text = unicodedata.normalize("NFC", name)
    return [text, int(text)] if re.fullmatch("0|-?[1-9][0-9]{0,99}", text) else [text]
