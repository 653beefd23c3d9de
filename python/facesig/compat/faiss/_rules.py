"""FAISS's constants, and its checks of arguments with the exception types that it raises."""

import operator
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import MAX_NUMBERS, Floats, packed
from facesig.compat import NotCoveredError

METRIC_INNER_PRODUCT, METRIC_L2 = 0, 1
_METRICS = {METRIC_INNER_PRODUCT: _core.Metric.inner_product, METRIC_L2: _core.Metric.l2}


def not_covered(what: str) -> NotCoveredError:
    return NotCoveredError(
        f"{what} is not covered by facesig.compat.faiss, which has exact flat indexes by inner "
        "product and L2: use FAISS itself for it"
    )


class Partial:
    """A class that has only part of what FAISS's has."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise not_covered(f"{type(self).__name__}.{name}")


@lru_cache(64, typed=True)
def layout_for(d: int, metric: int) -> _core.Layout:
    if operator.index(metric) not in _METRICS:
        raise not_covered(f"metric {metric}")
    if not 1 <= operator.index(d) <= MAX_NUMBERS:
        raise ValueError(f"d must be from 1 to {MAX_NUMBERS:,}, not {d}")
    return _core.Layout(1, int(d), 0, _METRICS[metric])


def require(condition: bool, message: str) -> None:
    """Fail as FAISS's `assert`s do, but with a message, and under `python -O` too."""
    if not condition:
        raise AssertionError(message)


def as_vectors(x: Any, d: int) -> Floats:
    if len(shape := x.shape) != 2:
        raise ValueError(f"x must have shape (n, {d}), not {tuple(shape)}")
    if shape[1] != d:  # not `require`: writing its message is slow beside a small search
        raise AssertionError(f"x has {shape[1]} numbers a row, but the index has {d}")
    return packed(x, np.float32)


def filled(out: NDArray[Any] | None, result: NDArray[Any]) -> NDArray[Any]:
    """Give `result`, in the caller's array if they passed one."""
    if out is None:
        return result
    require(out.shape == result.shape, f"the output has shape {out.shape}, not {result.shape}")
    if out.dtype != result.dtype:
        raise TypeError(f"the output must be {result.dtype}, not {out.dtype}")
    out[...] = result
    return out
