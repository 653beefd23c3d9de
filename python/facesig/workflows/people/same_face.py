"""Finds a face in a gallery again: as the very same picture, or under another name."""

from collections.abc import Sequence

import numpy as np

from facesig._arrays import Flags
from facesig._blocks import slices
from facesig.decision.copies import SAME_PICTURE, SAME_PIXELS
from facesig.decision.naming import NOBODY
from facesig.gallery import Gallery
from facesig.gallery.records import Label
from facesig.matcher import PATCH_SCORE
from facesig.signatures import Signatures

_PAIRS_AT_ONCE = 256


def are_same_face(signatures: Signatures, digests: Sequence[str | None]) -> Flags:
    """Flag the `(n, n)` pairs that are one face of one photo."""
    files = np.unique([str(digest) for digest in digests], return_inverse=True)[1]
    needed = np.where(files[:, None] == files, SAME_PICTURE, SAME_PIXELS)
    return np.asarray(PATCH_SCORE.scores(signatures, signatures) >= needed)


def entries_holding(
    gallery: Gallery, signatures: Signatures, digests: Sequence[str | None]
) -> list[list[int]]:
    """Give, for each signature, the ids of the entries that are that face of that photo."""
    found = gallery.range_search(signatures, SAME_PICTURE, matcher=PATCH_SCORE)
    ids = np.concatenate([np.zeros(0, np.int64), *(hits.ids for hits in found)])
    if not ids.size:
        return [[] for _ in found]
    entries = gallery.entries(ids=ids)
    files = dict(zip(entries.ids.tolist(), entries.digests, strict=True))
    return [
        [
            id_
            for id_, score in zip(hits.ids.tolist(), hits.scores, strict=True)
            if score >= SAME_PIXELS or (digest is not None and files[id_] == digest)
        ]
        for hits, digest in zip(found, digests, strict=True)
    ]


def other_names(
    gallery: Gallery, signatures: Signatures, labels: Sequence[Label | None]
) -> list[Label | None]:
    """Give, for each signature, a name other than its own that it matches, or None."""
    hits = gallery.rank(signatures, k=2, matcher=PATCH_SCORE)
    at = np.arange(len(labels)), (hits.labels[:, 0] == np.array(labels, object)).astype(np.int64)
    others, ids = hits.labels[at], hits.ids[at]
    others[others == NOBODY] = None
    named = np.flatnonzero([other is not None for other in others])
    for block in slices(len(named), _PAIRS_AT_ONCE):
        rows = named[block]
        try:
            match = (
                gallery.margins(signatures[rows], ids[rows], matcher=PATCH_SCORE).diagonal() >= 0
            )
        except ValueError:  # there is no calibration to tell by
            match = hits.scores[at][rows] >= SAME_PIXELS
        others[rows[~match]] = None
    return list(others)
