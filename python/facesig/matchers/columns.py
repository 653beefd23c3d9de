"""Turns signatures into the table that boosted trees read, with NaN for what is hidden.

A tree splits on one column at a time, but a face's identity is spread thinly over all of its
numbers. So beside each patch's own numbers, the table can have one discriminant a person: the
cosine to their mean, once the ways in which one person's photos differ are damped.
"""

from collections.abc import Iterator

import numpy as np

from facesig._arrays import Flags, Floats, Ids
from facesig.matchers.folder import Arrays
from facesig.signatures import Signatures

MOST_NUMBERS = 256  # of a face, as columns; more are cut to each patch's principal components
MOST_DAMPED = 64  # directions in a patch
SHRINKAGE = 1.0  # times the mean variance; a direction that varies less is left as it is
FEWEST_ROWS = 16  # a person
WEAKEST = 0.5
_GRID = 4096  # columns are rounded, lest a last bit decide which side of a split a face falls on
_ROWS_AT_ONCE = 512


def fit(signatures: Signatures, people: Ids, discriminants: bool) -> Arrays:
    """Find each patch's axes, and each person's discriminant."""
    _, patches, numbers = signatures.features.shape
    kept = max(1, MOST_NUMBERS // patches)
    arrays: Arrays = {"seen": signatures.visible.any(axis=0)}
    if kept < numbers:
        axes = [
            _directions(x - x.mean(axis=0), kept)[0] if len(x) else np.zeros((kept, numbers))
            for x, _ in _by_patch(signatures, people)
        ]
        arrays["axes"] = np.array(axes, np.float32)
    if discriminants:
        damped = min(MOST_DAMPED, numbers)
        damping = [_damping(x, own, damped) for x, own in _by_patch(signatures, people)]
        arrays["damping"] = np.array(damping, np.float32)
        sums = np.zeros((people.max() + 1, patches, numbers), np.float32)
        np.add.at(sums, people, _damped(arrays, signatures.features))
        arrays["sums"] = sums
    return arrays


def table(arrays: Arrays, probes: Signatures) -> Floats:
    """Give the `(q, columns)` table of some probes."""
    return _table(arrays, probes.features, probes.visible, None)


def training_table(
    arrays: Arrays, signatures: Signatures, people: Ids, seed: int
) -> tuple[Floats, Ids]:
    """Give a table to fit trees to, and each row's person.

    Besides the signatures, it has copies with patches hidden at random, from which the trees
    learn what to do about a missing value, and copies that are blurred towards other faces.
    """
    random, patches = np.random.default_rng(seed), signatures.space.patches
    counts, everyone = np.bincount(people), np.arange(len(people))
    wanted = counts * (patches > 1)
    if "sums" in arrays:
        wanted = np.maximum(wanted, FEWEST_ROWS - counts)
    order = np.argsort(people, kind="stable")
    own = np.split(order, np.cumsum(counts)[:-1])
    copied = np.concatenate(
        [np.resize(random.permutation(r), n) for r, n in zip(own, wanted, strict=True)]
    )
    parts = []
    for rows, copies in ((everyone, False), (copied, True)):
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            features, visible = signatures.features[some], signatures.visible[some]
            if copies:
                visible = _covered(visible, random)
            left_out = (people[some], features, counts[people[some]] > 1)
            if copies and "sums" in arrays:
                features = _blurred(features, random, counts[people[some]])
            parts.append(_table(arrays, features, visible, left_out))
    return np.concatenate(parts), people[np.r_[everyone, copied]]


def _table(arrays, features, visible, left_out):
    visible = visible & arrays["seen"]
    numbers = features
    if "axes" in arrays:
        numbers = (features.swapaxes(0, 1) @ arrays["axes"].swapaxes(1, 2)).swapaxes(0, 1)
    columns = np.where(visible[..., None], numbers, np.nan).reshape(len(features), -1)
    if "sums" in arrays:
        damped, sums = _damped(arrays, features) * visible[..., None], arrays["sums"]
        means = _unit(sums)
        total = damped.reshape(len(damped), -1) @ means.reshape(len(means), -1).T
        shared = visible.astype(np.float32) @ means.any(axis=2).T
        if left_out is not None:
            people, originals, several = left_out
            rows = np.flatnonzero(several)
            others = sums[people[rows]] - _damped(arrays, originals[rows])
            others *= np.linalg.norm(others, axis=2, keepdims=True) > 1e-4
            total[rows, people[rows]] = (damped[rows] * _unit(others)).sum(axis=(1, 2))
            shared[rows, people[rows]] = (visible[rows] & others.any(axis=2)).sum(axis=1)
        cos = total / np.where(shared > 0, shared, np.nan)
        import os

        if os.environ.get("REL", "1") == "1":
            filled = np.nan_to_num(cos, nan=-1)
            second, first = np.partition(filled, -2, axis=1)[:, -2:].T[..., None]
            cos = cos - np.where(filled == first, second, first)
        columns = np.hstack((cos, columns))
    return np.asarray(np.round(columns * _GRID) / _GRID, np.float32)


def _by_patch(signatures: Signatures, people: Ids) -> Iterator[tuple[Floats, Ids]]:
    for patch, shown in enumerate(signatures.visible.T):
        yield signatures.features[shown, patch], people[shown]


def _directions(x: Floats, count: int):
    """Give the `count` strongest directions of some rows, and the sum of squares along each."""
    wide = len(x) < x.shape[1]
    x64 = x.astype(np.float64)
    squares, vectors = np.linalg.eigh(x64 @ x64.T if wide else x64.T @ x64)
    best = np.flatnonzero(squares > 1e-8)[::-1][:count]
    found = vectors[:, best].T
    if wide:
        found = found @ x64 / np.sqrt(squares[best, None])
    padding = count - len(best)
    return np.pad(found, ((0, padding), (0, 0))), np.pad(squares[best], (0, padding))


def _damping(x: Floats, people: Ids, count: int):
    """Give `D` such that `x - x D' D` shrinks what varies among one person's photos."""
    if not len(x):
        return np.zeros((count, x.shape[1]))
    sums = np.zeros((people.max() + 1, x.shape[1]), np.float32)
    np.add.at(sums, people, x)
    spread = x - sums[people] / np.bincount(people)[people, None].astype(np.float32)
    directions, squares = _directions(spread, count)
    freedom = min(x.shape[1], max(1, len(x) - len(np.unique(people))))
    floor = SHRINKAGE * np.square(spread).sum() / freedom + 1e-8
    return directions * np.sqrt(1 - np.sqrt(floor / np.maximum(squares, floor)))[:, None]


def _damped(arrays: Arrays, features: Floats) -> Floats:
    x, damping = features.swapaxes(0, 1), arrays["damping"]
    return _unit((x - x @ damping.swapaxes(1, 2) @ damping).swapaxes(0, 1))


def _unit(x: Floats) -> Floats:
    lengths = np.linalg.norm(x, axis=-1, keepdims=True)
    return np.asarray(x / np.where(lengths > 0, lengths, 1))


def _covered(visible: Flags, random: np.random.Generator) -> Flags:
    """Hide a random share of each row's patches, but never all."""
    draws = random.random(visible.shape) * visible
    return np.asarray(
        visible & (draws >= random.random((len(draws), 1)) * draws.max(axis=1, keepdims=True))
    )


def _blurred(features, random, counts):
    noise = random.standard_normal(features.shape, np.float32) / np.float32(
        features.shape[2] ** 0.5
    )
    keep = random.uniform(WEAKEST, 1, (len(features), 1, 1)).astype(np.float32)
    return _unit(keep * features + np.sqrt(1 - keep**2) * noise)
