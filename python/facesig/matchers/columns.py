"""Turns patches into the table that boosted trees read, with NaN for those that are hidden."""

import numpy as np

from facesig._arrays import Flags, Floats, Ids
from facesig.matchers._linear import directions
from facesig.matchers.folder import Arrays
from facesig.signatures import Signatures

MOST_COLUMNS = 256  # a larger signature is cut to each patch's principal components

_GRID = 4096  # features are rounded, so that float error can't move a face across a split


def fit(signatures: Signatures) -> Arrays:
    """Record which patches were ever visible, and fit a PCA if the signatures are too large."""
    features, visible = signatures.features, signatures.visible
    kept = max(1, MOST_COLUMNS // features.shape[1])
    arrays: Arrays = {"seen": np.asarray(visible.any(axis=0))}
    if kept < features.shape[2]:
        patches = (features[shown, patch] for patch, shown in enumerate(visible.T))
        centred = (x - x.sum(axis=0) / max(len(x), 1) for x in patches)
        arrays["axes"] = np.array([directions(x, kept)[0] for x in centred])
    return arrays


def table(arrays: Arrays, features: Floats, visible: Flags) -> Floats:
    """Give the `(q, columns)` table of `(q, m, d)` patches."""
    if "axes" in arrays:
        features = (features.swapaxes(0, 1) @ arrays["axes"].swapaxes(1, 2)).swapaxes(0, 1)
    columns = np.where((visible & arrays["seen"])[..., None], features, np.nan)
    return np.asarray(np.round(columns.reshape(len(features), -1) * _GRID) / _GRID, np.float32)


def with_random_occlusion(visible: Flags, seed: int) -> tuple[Ids, Flags]:
    """Give every row, then a copy of each with a random share of its patches hidden.

    A tree learns where to send a missing value only from rows that have one.
    """
    random = np.random.default_rng(seed)
    copied = np.flatnonzero(visible.sum(axis=1) > 1)
    draws = random.random(visible[copied].shape) * visible[copied]
    bar = random.random((len(copied), 1)) * draws.max(axis=1, keepdims=True)  # so one patch stays
    return np.r_[np.arange(len(visible)), copied], np.concatenate((visible, draws > bar))
