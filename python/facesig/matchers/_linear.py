"""The linear algebra that the fitted matchers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Ids


def directions(rows: Floats, count: int) -> tuple[Floats, NDArray[np.float64]]:
    """Give the first `count` principal axes of some rows, and the sum of squares along each.

    Past the rows' rank, both are zeros.
    """
    x, wide = rows.astype(np.float64), len(rows) < rows.shape[1]
    squares, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)  # many times faster than an SVD
    best = np.flatnonzero(squares > 1e-8)[::-1][:count]
    found = vectors[:, best].T
    if wide:
        found = found @ x / np.sqrt(squares[best, None])
    padding = (0, count - len(best))
    return np.pad(found, (padding, (0, 0))).astype(np.float32), np.pad(squares[best], padding)


def sums_by(rows: NDArray[Any], groups: Ids, count: int) -> NDArray[Any]:
    """Add up the rows of each of `count` groups."""
    sums = np.zeros((count, *rows.shape[1:]), rows.dtype)
    np.add.at(sums, groups, rows)
    return sums
