"""The linear classifier that boosting starts from.

A tree splits on one number at a time, but identity is spread thinly over all of a face's numbers,
and a person has few photos. So the trees don't start from nothing: they correct the cosine to each
person's mean, taken after partly whitening the within-person variation ("damping").
"""

import numpy as np

from facesig._arrays import Flags, Floats, Ids, unit_rows
from facesig.matchers._linear import directions, sums_by
from facesig.matchers.folder import Arrays
from facesig.signatures import Signatures

_MOST_DAMPED = 32  # directions in a patch
_SHRINKAGE = 0.3  # times the mean variance; a direction that varies less is left as it is
_SHARPNESS = 15  # logits for a cosine of 1


def fit(signatures: Signatures, people: Ids) -> Arrays:
    """Find each patch's damping, and the sum of each person's damped patches."""
    features, count = signatures.features, int(people.max()) + 1
    damping = [
        _damping(features[shown, patch], people[shown], count)
        for patch, shown in enumerate(signatures.visible.T)
    ]
    arrays = {"damping": np.array(damping, np.float32)}
    return arrays | {"sums": sums_by(_damped(arrays, features), people, count)}


def logits(arrays: Arrays, features: Floats, visible: Flags, people: Ids | None = None) -> Floats:
    """Give `(q, people)` logits, from the patches that both the face and the person show.

    For training faces, give their `people`. Each face is then left out of its own person's mean, so
    that the trees see the errors that a new photo would cause.
    """
    damped, sums = _damped(arrays, features) * visible[..., None], arrays["sums"]
    lengths = np.linalg.norm(sums, axis=2)
    dots = damped.swapaxes(0, 1) @ sums.transpose(1, 2, 0)
    total = np.einsum("mqp,pm->qp", dots, 1 / np.where(lengths > 0, lengths, np.inf))
    shared = visible.astype(np.float32) @ (lengths > 0).T
    if people is not None:
        others = sums[people] - damped
        theirs = visible & (np.linalg.norm(others, axis=2) > 1e-3)
        rows = np.flatnonzero(theirs.any(axis=1))  # a person's only photo can't be left out
        cosines = (damped * unit_rows(others)).sum(axis=2) * theirs
        total[rows, people[rows]] = cosines[rows].sum(axis=1)
        shared[rows, people[rows]] = theirs[rows].sum(axis=1)
    return np.asarray(_SHARPNESS * np.where(shared > 0, total / shared.clip(1), -1), np.float32)


def _damping(x: Floats, people: Ids, count: int) -> Floats:
    """Give `D` such that `x - x D' D` whitens the strongest differences within one person."""
    photos = np.bincount(people, minlength=count)
    spread = np.asarray(x - sums_by(x, people, count)[people] / photos[people, None], np.float32)
    axes, squares = directions(spread, min(_MOST_DAMPED, x.shape[1]))
    freedom = np.clip(len(x) - np.count_nonzero(photos), 1, x.shape[1])
    floor = _SHRINKAGE * np.square(spread).sum() / freedom + 1e-8
    return np.asarray(axes * np.sqrt(1 - np.sqrt(floor / np.maximum(squares, floor)))[:, None])


def _damped(arrays: Arrays, features: Floats) -> Floats:
    x, damping = features.swapaxes(0, 1), arrays["damping"]
    return unit_rows((x - x @ damping.swapaxes(1, 2) @ damping).swapaxes(0, 1))
