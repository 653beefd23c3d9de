"""Erases people from a gallery, and every photo that may show them from the signature cache."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from facesig._arrays import Flags, Ids
from facesig.decision import margins
from facesig.errors import FacesigError, GalleryError
from facesig.gallery import Entries, Gallery
from facesig.gallery.folder import TAG_HISTORY
from facesig.matcher import PATCH_SCORE
from facesig.signatures import Signatures, Space
from facesig.workflows.cache.database import SignatureCache, photo_digest
from facesig.workflows.people.names import entries_of
from facesig.workflows.people.same_face import other_names

logger = logging.getLogger(__name__)

# Also erase cached faces up to this far below the threshold: a mistake only costs an extraction.
SLACK = 0.12
# And any with this patch score, since the thresholds of infants and poor faces are far higher.
_ALIKE = 0.35


def forget(
    gallery: Gallery,
    names: Sequence[str],
    ids: Iterable[int] = (),
    *,
    damaged: bool = False,
    cache: SignatureCache,
) -> tuple[int, int]:
    """Erase people and single entries. Give how many left the gallery, and how many the cache.

    Args:
        damaged: also erase the entries that `check` lists. Whose they are can't be trusted, so
            nothing leaves the cache for them, unless a name is found in no other entry.
    """
    with gallery.exclusive():
        gallery.remove([])  # finishes an interrupted erasure, even if its name is gone by now
        readable, single = gallery.readable_entries(), list(ids)
        lost = len(gallery) - len(readable.ids)
        if names and lost and not damaged:
            raise GalleryError(
                f"the gallery is damaged: {lost} of its entries can't be read, and may be theirs. "
                "Nothing was erased: add --damaged to erase those too"
            )
        named = entries_of(readable, names, required=not lost)
        unseen = [name for name in names if not entries_of(named, [name], required=False).ids.size]
        known = gallery.ids.tolist() if single and not (damaged and lost) else single
        if missing := set(single).difference(known):
            raise FacesigError(f"id {min(missing)} is not in the gallery")
        leaving: Ids = np.union1d(named.ids, np.array(single, np.int64))
        entries = readable.take(np.isin(readable.ids, leaving))
        for name in unseen:
            logger.warning("only a damaged entry can be %r: no other has that name", name)
        # Without each person's signatures, any cached photo may show them.
        faces, purged = None if unseen else _sound_faces(gallery, entries.ids), 0
        if leaving.size or unseen:
            # The cache goes first, so that an interrupted run can be repeated.
            purged = cache.purge(_digests(entries) | _showing(cache, faces, gallery.space))
        removed = gallery.remove_damaged() if damaged else 0
        if damaged:  # an id that was read from a damaged entry may be that of a sound one
            left = entries_of(gallery.entries(), names, required=False).ids
            leaving = np.union1d(left, np.array(single, np.int64))
        removed += gallery.remove(leaving)
        if gallery.path and (gallery.path / TAG_HISTORY).exists():
            from facesig.workflows.tags.history import TagHistory  # it needs `photos`

            TagHistory(gallery.path).save(gallery)
        if names and faces is not None and faces.calibration is not None:
            _warn_of_other_names(gallery, faces)
        return removed, purged


def may_be_of(cached: Signatures, faces: Signatures | None) -> Flags:
    """Flag the cached faces that are not clearly of somebody else than `faces` show."""
    if faces is not None:
        with suppress(ValueError):  # without a calibration, none can be ruled out
            near = margins(cached, faces) >= -SLACK
            return np.asarray((near | (PATCH_SCORE.scores(cached, faces) >= _ALIKE)).any(axis=1))
    return np.ones(len(cached), np.bool_)


def _sound_faces(gallery: Gallery, ids: Ids) -> Signatures | None:
    """Give the entries' signatures; or None if any is damaged, which must still be able to go."""
    try:
        return gallery.get(ids) if ids.size else None
    except (GalleryError, ValueError):
        return None


def _digests(entries: Entries) -> set[str]:
    """Give the photos' digests as they were enrolled, and as the files are now."""
    digests = set(entries.digests) - {None}
    for source in set(entries.sources) - {None}:
        with suppress(OSError, ValueError):
            if Path(source).is_file():
                digests.add(photo_digest(source))
    return digests


def _showing(cache: SignatureCache, faces: Signatures | None, space: Space | None) -> set[str]:
    """Give the cached photos that match the faces, and those that can't be compared with them."""
    if space is None or space.recipe is None or not cache.size:  # no photo made these signatures
        return set()
    from facesig.workflows.cache.entries import NO_FACES, mark_of, patches_of  # it needs `photos`

    mark, showing, unsure, cleared = mark_of(space), set[str](), set[str](), set[str]()
    for block in cache.scan():
        ours = [(digest, entry) for digest, entry in block if entry.endswith(mark)]
        unsure.update(d for d, entry in block if entry != NO_FACES and not entry.endswith(mark))
        if not ours:
            continue
        digests, entries = zip(*ours, strict=True)
        cached, owners = patches_of(entries, space)
        showing.update(digests[owner] for owner in owners[may_be_of(cached, faces)])
        cleared.update(digests)
    return showing | (unsure - cleared)


def _warn_of_other_names(gallery: Gallery, faces: Signatures) -> None:
    with suppress(GalleryError):  # they are erased, whatever else is damaged
        if others := set(other_names(gallery, faces, [None] * len(faces))) - {None}:
            names = ", ".join(sorted(map(str, others)))
            logger.warning("their face also matches %s, who is still in the gallery", names)
