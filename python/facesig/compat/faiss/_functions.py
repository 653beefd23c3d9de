"""FAISS's functions on plain arrays, and its thread limit."""

import operator
from typing import Any

import numpy as np

from facesig import _core
from facesig._arrays import Floats, Ids, packed
from facesig.compat.faiss._rules import METRIC_L2, as_vectors, layout_for
from facesig.gallery.segments import Rows

# Below these sizes, quantising the rows for the fast first pass costs more than it saves.
_CODED_QUERIES, _CODED_PAIRS = 64, 1 << 18


def knn(
    xq: Any, xb: Any, k: int, metric: int = METRIC_L2, metric_arg: float = 0.0
) -> tuple[Floats, Ids]:
    """Give the `(q, k)` distances and row numbers of the rows of `xb` nearest each row of `xq`."""
    queries, rows, layout = _sides(xq, xb, metric)
    if operator.index(k) < 0:
        raise ValueError(f"k must not be negative, but is {k}")
    if len(queries) < _CODED_QUERIES or len(queries) * len(rows) < _CODED_PAIRS:
        return _core.nearest_rows(layout, queries, rows, k)
    table = Rows.empty(layout).appended((rows, None, None)).table()
    return _core.Scan(table, None).nearest(queries, k)


def pairwise_distances(xq: Any, xb: Any, metric: int = METRIC_L2, metric_arg: float = 0) -> Floats:
    """Give the `(q, n)` squared distances or inner products of the rows of `xq` and `xb`."""
    queries, rows, layout = _sides(xq, xb, metric)
    scores = _core.scores(layout, (queries, None, None), (rows, None, None), 0, None, False)
    return np.negative(scores, out=scores) if metric == METRIC_L2 else scores


def _sides(xq: Any, xb: Any, metric: int) -> tuple[Floats, Floats, _core.Layout]:
    rows = packed(xb, np.float32)
    if rows.ndim != 2:
        raise ValueError(f"xb must have shape (n, d), not {rows.shape}")
    d = rows.shape[1]
    return as_vectors(np.asarray(xq), d), rows, layout_for(d, metric)


def normalize_L2(x: Floats) -> None:
    """Scale the rows of a C-ordered float32 array to unit length, in place. Zeros stay zeros."""
    if not x.flags.c_contiguous:
        raise ValueError("x is not C-contiguous")
    if x.dtype != np.float32:
        raise TypeError(f"x must be float32, not {x.dtype}")
    if x.shape[1]:
        _core.normalise(x)


def omp_set_num_threads(num_threads: int) -> None:
    """Set OpenMP's limit for the calling thread."""
    _core.set_threads(operator.index(num_threads))


def omp_get_max_threads() -> int:
    """Give the threads that a search from the calling thread may use."""
    return _core.threads()


def get_num_gpus() -> int:
    return 0
