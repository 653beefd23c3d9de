"""FAISS's sets of ids, which limit a search or say what to remove."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Ids
from facesig.compat.faiss._rules import Partial, require
from facesig.compat.faiss._swig import swig_ptr

_FEW = 512  # up to this many ids are looked up directly, with no filter on their low bits


class IDSelector(Partial, ABC):
    """A set of ids: positions for a flat index, and the caller's own for an IndexIDMap."""

    __slots__ = ("__weakref__",)

    def is_member(self, id: int) -> bool:
        return bool(self._has(np.array([operator.index(id)], np.int64))[0])

    @abstractmethod
    def _has(self, ids: Ids) -> Flags: ...

    @abstractmethod
    def _state(self) -> object:
        """Give a value that is equal to an earlier one only if the set is the same."""

    def _below(self, count: int) -> Ids:
        """Give the members from 0 up to `count`, ascending."""
        return np.flatnonzero(self._has(np.arange(count)))


class IDSelectorAll(IDSelector):
    __slots__ = ()

    def _has(self, ids: Ids) -> Flags:
        return np.ones(len(ids), np.bool_)

    def _state(self) -> object:
        return "all"


class IDSelectorRange(IDSelector):
    """The ids from `imin`, and below `imax`."""

    __slots__ = ("assume_sorted", "imax", "imin")

    def __init__(self, imin: int, imax: int, assume_sorted: bool = False) -> None:
        self.imin, self.imax = operator.index(imin), operator.index(imax)
        self.assume_sorted = assume_sorted

    def _has(self, ids: Ids) -> Flags:
        return (ids >= self.imin) & (ids < self.imax)

    def _state(self) -> object:
        return "range", self.imin, self.imax

    def _below(self, count: int) -> Ids:
        return np.arange(min(max(self.imin, 0), count), max(min(self.imax, count), 0))


class _Listed(IDSelector):
    __slots__ = ("_ids",)

    def __init__(self, ids: Any, pointer: Any = None, /) -> None:
        if pointer is None:
            self._ids: Ids = swig_ptr(np.ascontiguousarray(ids, np.int64))
            return
        self._ids = _pointed(pointer, np.int64, ids)
        if len(self._ids) < ids:
            raise ValueError(f"the count is {ids}, but the array has {len(self._ids)} ids")

    def _has(self, ids: Ids) -> Flags:
        members = np.sort(self._ids)
        if not len(members):
            return np.zeros(len(ids), np.bool_)
        if len(ids) <= _FEW:
            return _among(members, ids)
        # np.isin sorts all of `ids` when they are far apart. Their low bits rule out most at once.
        low = (32 << min(len(members), len(ids)).bit_length()) - 1
        marks = np.zeros(low + 1, np.bool_)
        marks[members & low] = True
        flags = marks.take(ids & low)
        likely = np.flatnonzero(flags)
        flags[likely] = _among(members, ids[likely])
        return flags

    def _below(self, count: int) -> Ids:
        ids = np.sort(self._ids)
        ids = ids[ids.searchsorted(0) : ids.searchsorted(count)]
        repeats = ids[1:] == ids[:-1]
        return np.delete(ids, np.flatnonzero(repeats)) if repeats.any() else ids


class IDSelectorArray(_Listed):
    """The ids in an array, or `(n, swig_ptr(array))`. Later changes to an int64 array count."""

    __slots__ = ()

    @property
    def n(self) -> int:
        return len(self._ids)

    def _state(self) -> object:
        return "array", self._ids.tobytes()


class IDSelectorBatch(_Listed):
    """As IDSelectorArray, but it keeps a copy."""

    __slots__ = ("_mark",)

    def __init__(self, ids: Any, pointer: Any = None, /) -> None:
        super().__init__(ids, pointer)
        self._ids, self._mark = self._ids.copy(), object()

    def _state(self) -> object:
        return self._mark


class IDSelectorBitmap(IDSelector):
    """Id `i` is in it if bit `i % 8` of byte `i // 8` is set. Later changes to the bytes count."""

    __slots__ = ("_bytes",)

    def __init__(self, bitmap: Any, pointer: Any = None, /) -> None:
        if pointer is None:
            pointer = swig_ptr(bitmap)
            bitmap = len(pointer)
        self._bytes = _pointed(pointer, np.uint8, bitmap)

    @property
    def n(self) -> int:
        return len(self._bytes)

    def _has(self, ids: Ids) -> Flags:
        bits = 8 * len(self._bytes)
        flags = np.zeros(len(ids), np.bool_)
        inside = np.flatnonzero((ids >= 0) & (ids < bits))
        ids = ids[inside]
        flags[inside] = self._bytes[ids >> 3] >> (ids & 7).astype(np.uint8) & 1
        return flags

    def _state(self) -> object:
        return "bitmap", self._bytes.tobytes()

    def _below(self, count: int) -> Ids:
        bits = np.unpackbits(self._bytes[: count // 8 + 1], bitorder="little")
        return np.flatnonzero(bits[:count].view(np.bool_))


class PyCallbackIDSelector(IDSelector):
    """The ids for which a function is true. It is called once an id, for all the queries."""

    __slots__ = ("_callback",)

    def __init__(self, callback: Callable[[int], object]) -> None:
        self._callback = callback

    def _has(self, ids: Ids) -> Flags:
        return np.fromiter(map(bool, map(self._callback, ids.tolist())), np.bool_, len(ids))

    def _state(self) -> object:
        return object()


class IDSelectorNot(IDSelector):
    __slots__ = ("sel",)

    def __init__(self, sel: IDSelector) -> None:
        self.sel = _selector(sel)

    def _has(self, ids: Ids) -> Flags:
        return ~self.sel._has(ids)

    def _state(self) -> object:
        return "not", self.sel._state()


class _Joined(IDSelector):
    __slots__ = ("lhs", "rhs")
    _JOIN: ClassVar[np.ufunc]

    def __init__(self, lhs: IDSelector, rhs: IDSelector) -> None:
        self.lhs, self.rhs = _selector(lhs), _selector(rhs)

    def _has(self, ids: Ids) -> Flags:
        flags: Flags = self._JOIN(self.lhs._has(ids), self.rhs._has(ids))
        return flags

    def _state(self) -> object:
        return self._JOIN, self.lhs._state(), self.rhs._state()


class IDSelectorAnd(_Joined):
    __slots__ = ()
    _JOIN = np.logical_and


class IDSelectorOr(_Joined):
    __slots__ = ()
    _JOIN = np.logical_or


class IDSelectorXOr(_Joined):
    __slots__ = ()
    _JOIN = np.logical_xor


class SearchParameters(Partial):
    """Limits a search to the ids of `sel`, unless that is None."""

    __slots__ = ("__weakref__", "_sel")

    def __init__(self, *, sel: IDSelector | None = None, **others: Any) -> None:
        require(not others, f"SearchParameters takes only sel, not {', '.join(others)}")
        self.sel = sel

    @property
    def sel(self) -> IDSelector | None:
        return self._sel

    @sel.setter
    def sel(self, sel: IDSelector | None) -> None:
        self._sel = None if sel is None else _selector(sel)


def _selector(sel: Any) -> IDSelector:
    if not isinstance(sel, IDSelector):
        raise TypeError(f"expected an IDSelector of facesig.compat.faiss, not {type(sel)}")
    return sel


def _pointed(pointer: Any, dtype: type[np.integer], count: int) -> NDArray[Any]:
    if not isinstance(pointer, np.ndarray) or pointer.dtype != dtype:
        given = getattr(pointer, "dtype", type(pointer).__name__)
        raise TypeError(f"expected an array of {dtype.__name__}, not {given}")
    if operator.index(count) < 0:
        raise OverflowError(f"the count can't be negative, but is {count}")
    return swig_ptr(pointer)[:count]


def _among(members: Ids, ids: Ids) -> Flags:
    return np.asarray(members.take(members.searchsorted(ids), mode="clip") == ids)
