"""K-means by Lloyd's method. It draws no random number, unlike OpenCV's and scikit-learn's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import unit_rows
from facesig._blocks import slices

_SCORES_AT_ONCE = 1 << 20

_Rows = NDArray[np.floating[Any]]


class Clusters(NamedTuple):
    labels: NDArray[np.intp]
    centres: _Rows


def k_means(points: _Rows, centres: _Rows, rounds: int, *, spherical: bool = False) -> Clusters:
    """Cluster `(n, d)` points from `(k, d)` first centres.

    An empty cluster starts again at the origin. With `spherical`, points are grouped by direction
    and centres have unit length; the origin has no direction, so an empty cluster stays put.
    """
    centres = unit_rows(centres) if spherical else centres
    for _ in range(rounds):
        bias = 0 if spherical else np.square(centres).sum(axis=1) / 2
        blocks = _blocks(len(points), len(centres))
        labels = np.concatenate([(points[at] @ centres.T - bias).argmax(axis=1) for at in blocks])
        means = _means(points, labels, len(centres))
        found = means.any(axis=1, keepdims=True)
        centres = np.where(found, unit_rows(means), centres) if spherical else means
    return Clusters(labels, centres)


def cluster_labels(points: _Rows, count: int, rounds: int = 4) -> NDArray[np.intp]:
    """Label points by k-means, starting from equal slices of their principal axis."""
    points = points - points.mean(axis=0)
    along = points @ np.linalg.eigh(points.T @ points)[1][:, -1]
    first = np.searchsorted(np.sort(along)[np.arange(1, count) * len(along) // count], along)
    return k_means(points, _means(points, first, count), rounds).labels


def _means(points: _Rows, labels: NDArray[np.intp], count: int) -> _Rows:
    sums = np.zeros((count, points.shape[1]), points.dtype)
    for at in _blocks(len(points), count):
        sums += (labels[at, None] == np.arange(count)).astype(points.dtype).T @ points[at]
    return np.asarray(sums / np.bincount(labels, minlength=count).clip(1)[:, None], points.dtype)


def _blocks(rows: int, count: int) -> Iterator[slice]:
    return slices(rows, max(1, _SCORES_AT_ONCE // count))
