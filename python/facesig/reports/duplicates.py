"""The page of `duplicates`: each face that has two names, as both people's photos show it."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from facesig._files import StrPath
from facesig.errors import PhotoError
from facesig.gallery import Entries, Gallery
from facesig.gallery.duplicates import Duplicate
from facesig.media.decode import decode
from facesig.recipes import Extractor
from facesig.reports.evidence import FaceCropper
from facesig.reports.page import image_uri, write_page
from facesig.workflows.cache import SignatureCache

MOST_CARDS = 500  # more would choke a browser


def write_duplicates(
    path: StrPath,
    gallery: Gallery,
    found: Sequence[Duplicate],
    extractor: Extractor | None,
    *,
    cache: SignatureCache | None = None,
) -> None:
    """Write the page. Without an extractor to find the faces again, it shows whole photos."""
    shown = [side.id for one in found[:MOST_CARDS] for side in (one.first, one.second)]
    entries = gallery.entries(ids=shown)  # another process may have removed some
    if extractor is None:
        pictures = _whole_photos(entries)
    else:
        signatures = {id_: gallery.get([id_]) for id_ in entries.ids.tolist()}
        pictures = FaceCropper(extractor).enrolled(gallery, signatures, cache)
    write_page(
        path,
        "duplicates.html",
        title="One face under two names",
        found=found,
        pictures=pictures,
        entries=len(gallery),
        most_cards=MOST_CARDS,
    )


def _whole_photos(entries: Entries) -> dict[int, str | None]:
    columns = entries.ids.tolist(), entries.sources, entries.digests
    return {id_: _photo(source, digest) for id_, source, digest in zip(*columns, strict=True)}


def _photo(source: str | None, digest: str | None) -> str | None:
    """Give a thumbnail of a whole photo, unless it has been deleted or changed."""
    if not source or not os.path.isfile(source):  # noqa: PTH113 - Path.is_file may raise
        return None
    try:
        with Path(source).open("rb") as file:
            changed = digest and hashlib.file_digest(file, "sha256").hexdigest() != digest
        return None if changed else image_uri(decode(Path(source)))
    except (OSError, PhotoError):
        return None
