"""Groups faces that nobody has labelled: searches, and hands the neighbours to `decision/`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from facesig._arrays import Floats, Ids, as_number
from facesig.decision.grouping import by_size, group, photo_keys
from facesig.decision.rule import SAMPLE, Rule, people_of
from facesig.gallery.gallery import Gallery
from facesig.matcher import PATCH_SCORE
from facesig.signatures import Signatures, require_signatures

_FACES_AT_ONCE = 4096


def cluster(signatures: Signatures, threshold: float | None = None, photos: Any = None) -> Ids:
    """Group faces by person. The result does not depend on their order.

    Args:
        signatures: `n` faces. One that shows no patch stays alone.
        threshold: the lowest patch score that is a match, which for plain embeddings is the
            cosine. By default the calibration gives one for each pair.
        photos: `(n,)` keys, such as paths. Faces with the same one are never in one group.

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
        rule = rule_among(signatures, rows, fixed)
        numbers, search = (
            people_of(keys[row] for row in rows),
            partial(neighbours, signatures, rows),
        )
        groups[rows] = by_size(group(signatures, rows, numbers, rule, search))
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


def rule_among(signatures: Signatures, rows: Ids, threshold: float | None) -> Rule:
    """Give the rule of a gallery that holds these shuffled rows, without labels."""
    rule = Rule.of(signatures.calibration, PATCH_SCORE, signatures, threshold)
    sample = signatures[rows[:SAMPLE]]
    return replace(rule, size=len(rows)).in_gallery(sample, [None] * len(sample), PATCH_SCORE)


def neighbours(
    signatures: Signatures, rows: Ids, entries: Ids, probes: Ids, k: int
) -> tuple[Floats, Ids]:
    """Search as `grouping.Neighbours` says. A face is known by its place in `rows`."""
    gallery, found = Gallery(), []
    for some in _blocks(entries):
        gallery.add(signatures[rows[some]], ids=some)
    for some in _blocks(probes):  # each is added just before its search, which halves the work
        gallery.add(faces := signatures[rows[some]], ids=some)
        found.append(gallery.search(faces, k=k, matcher=PATCH_SCORE))
    return np.vstack([hits.scores for hits in found]), np.vstack([hits.ids for hits in found])


def _blocks(faces: Ids) -> Iterator[Ids]:
    return (faces[at : at + _FACES_AT_ONCE] for at in range(0, len(faces), _FACES_AT_ONCE))
