"""What stands in for the C++ pointers and vectors that FAISS's wrapper shows."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Ids
from facesig.compat.faiss._rules import Partial, require


class IdVector(Partial):
    """An IndexIDMap's ids in the order added. It follows the index, and can't be written."""

    __slots__ = ("_ids",)

    def __init__(self, ids: Callable[[], Ids]) -> None:
        self._ids = ids

    def size(self) -> int:
        return len(self._ids())

    def at(self, n: int) -> int:
        ids = self._ids()
        if operator.index(n) < 0:
            raise OverflowError(f"a position can't be negative, but is {n}")
        if n >= len(ids):
            raise RuntimeError(f"position {n} is out of range: the index has {len(ids)} vectors")
        return int(ids[n])


def vector_to_array(v: IdVector) -> Ids:
    """Copy an index's `id_map`."""
    require(isinstance(v, IdVector), f"expected an index's id_map, not {type(v).__name__}")
    return v._ids().copy()


def swig_ptr(a: Any) -> NDArray[Any]:
    """Give a flat view of an array, for the selectors that take a count and a pointer."""
    if not isinstance(a, np.ndarray):
        raise ValueError(f"a must be a NumPy array, not {type(a).__name__}")
    if not a.flags.c_contiguous:
        raise ValueError("the array is not C-contiguous")
    return a.reshape(-1)
