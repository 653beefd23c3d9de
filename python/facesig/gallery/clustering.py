"""Groups faces that nobody has labelled: searches, and hands the neighbours to `decision/`."""

from functools import partial
from typing import Any

import numpy as np

from facesig._arrays import Floats, Ids, as_number
from facesig._blocks import slices
from facesig.decision.copies import SAME_PICTURE, are_copies
from facesig.decision.grouping import by_size, group, photo_keys
from facesig.decision.rule import Rule, people_of
from facesig.gallery.gallery import Gallery
from facesig.matcher import PATCH_SCORE
from facesig.signatures import Signatures, require_signatures

_FACES_AT_ONCE = 4096
_COPIES_AT_ONCE = 256


def cluster(signatures: Signatures, threshold: float | None = None, photos: Any = None) -> Ids:
    """Group faces by person. Neither their order nor copies of a picture change the result.

    Args:
        signatures: `n` faces. One that shows no patch stays alone.
        threshold: the lowest patch score that is a match, which for plain embeddings is the
            cosine. By default the calibration gives one for each pair.
        photos: `(n,)` keys, such as paths. Faces with the same one are never in one group. Where a
            collage shows a person twice, one of the two is left alone.

    Returns:
        `(n,)` int64: the groups from 0, the largest first, and -1 for a face that is alone.

    Raises:
        ValueError: there is neither a calibration nor a threshold.

    >>> cluster(Signatures([[0, 1], [9, 1], [1, 0], [-1, 0]]), threshold=0.5)
    array([-1,  0,  0, -1])
    """
    groups = np.full(len(require_signatures(signatures, "signatures")), -1, np.int64)
    fixed = None if threshold is None else as_number(threshold, "threshold")
    keys = photo_keys(photos, len(signatures))
    rows = by_content(signatures, keys)
    if len(rows) > 1:
        rule = Rule.of(signatures.calibration, PATCH_SCORE, signatures, fixed)
        search = partial(_neighbours, signatures, rows)
        copies = partial(_originals, signatures, rows, threshold=fixed)
        numbers = people_of(keys[row] for row in rows)
        groups[rows] = by_size(group(signatures, rows, numbers, rule, search, copies))
    return groups


def by_content(signatures: Signatures, keys: list[Any] | None = None) -> Ids:
    """Give the rows that show something, shuffled in a way that their order has no part in."""
    from hashlib import blake2b  # slow to import

    def lot(row: int) -> tuple[bytes, str]:
        shown = signatures.features[row, signatures.visible[row]]
        digest = blake2b(shown.tobytes() + signatures.visible[row].tobytes(), digest_size=8)
        return digest.digest(), repr(keys[row]) if keys else ""

    showing = np.flatnonzero(signatures.visible.any(axis=1)).tolist()
    return np.array(sorted(showing, key=lot), np.int64)


def _originals(signatures: Signatures, rows: Ids, faces: Ids, threshold: float | None) -> Ids:
    """Give, for each face, an earlier one that it is a copy of and that is no copy, or else itself.

    A face is known by its place in `rows`. Copies are never chained, or a whole video would be one.
    """
    gallery, found = Gallery(), faces.copy()
    for block in slices(len(faces), _COPIES_AT_ONCE):
        some, own = signatures[rows[faces[block]]], found[block]
        held = gallery.identify(some, threshold=SAME_PICTURE, matcher=PATCH_SCORE)
        known = np.array([-1 if face is None else face for face in held])
        firsts = np.unique(known[known >= 0])
        candidates = np.r_[firsts, own]
        copies = are_copies(some, signatures[rows[candidates]], threshold)
        is_original = np.arange(len(candidates)) < len(firsts)
        for row, matches in enumerate(copies):
            if (earlier := matches & is_original).any():
                own[row] = candidates[earlier.argmax()]
            else:
                is_original[len(firsts) + row] = True
        new = is_original[len(firsts) :]
        gallery.add(some[new], labels=own[new])
    return found


def _neighbours(
    signatures: Signatures, rows: Ids, entries: Ids, probes: Ids, k: int
) -> tuple[Floats, Ids]:
    """Search as `grouping.Neighbours` says. A face is known by its place in `rows`."""
    gallery, found = Gallery(), []
    for block in slices(len(entries), _FACES_AT_ONCE):
        gallery.add(signatures[rows[entries[block]]], ids=entries[block])
    # Each probe is added just before its search, which halves the work.
    for block in slices(len(probes), _FACES_AT_ONCE):
        gallery.add(faces := signatures[rows[probes[block]]], ids=probes[block])
        found.append(gallery.search(faces, k=k, matcher=PATCH_SCORE))
    return np.vstack([hits.scores for hits in found]), np.vstack([hits.ids for hits in found])
