"""Reads the ids, labels and sources that callers give with their signatures."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Ids, as_array, packed

Label = str | int
Objects = NDArray[np.object_]

MAX_ID = 2**63 - 1


class Entries(NamedTuple):
    """What a gallery keeps beside the signatures: four arrays of one length."""

    ids: Ids
    labels: Objects
    sources: Objects
    digests: Objects

    def take(self, rows: Any) -> "Entries":
        return Entries(*(column[rows] for column in self))


class Problem(NamedTuple):
    """Damage found in a gallery: in the entry with this id, or if that is None in a file."""

    id: int | None
    text: str


def as_ids(values: Any) -> Ids:
    """Read one id, or any collection of them."""
    if not hasattr(values, "__array__") and isinstance(values, Iterable):
        values = list(values)
    array = np.ascontiguousarray(as_array(values))
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"ids must be integers that fit in int64, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"ids must be 1-D, not of shape {array.shape}")
    if array.dtype.kind == "u" and array.size and int(array.max()) > MAX_ID:
        raise ValueError(f"id {array.max()} does not fit in int64")
    return packed(array, np.int64)


def as_new_ids(values: Any, count: int) -> Ids:
    _require_order(values, "ids")
    ids = as_ids(values)
    if len(ids) != count:
        raise ValueError(f"there are {len(ids)} ids for {count} signatures")
    ordered = np.sort(ids)
    if count and ordered[0] < 0:
        raise ValueError(f"ids must not be negative, as {ordered[0]} is: -1 marks a missing hit")
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise ValueError(f"id {repeated[0]} is given twice")
    return ids


def fresh_ids(first: int, count: int) -> Ids:
    if first + count - 1 > MAX_ID:
        raise ValueError("the gallery has used the largest int64 id: pass ids= of your own")
    return np.arange(count, dtype=np.int64) + (first if count else 0)


def as_labels(values: Any, count: int | None = None) -> Objects:
    """Read one label for all `count` rows, or one for each. Strings are normalised to NFC."""
    return _column(values, count, "labels", _label)


def as_entries(count: int, ids: Any, labels: Any, sources: Any, digests: Any) -> Entries:
    """Read the records of `count` new entries. Without `ids`, the store fills them in."""
    return Entries(
        np.empty(count, np.int64) if ids is None else as_new_ids(ids, count).copy(),
        as_labels(labels, count),
        _column(sources, count, "sources", _source),
        _column(digests, count, "digests", _digest),
    )


def _label(value: Any) -> Label:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", str(value))
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise TypeError(f"a label must be a string, an integer or None, not {type(value).__name__}")


def _source(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"a source must be a string, a path or None, not {type(value).__name__}")
    return str(os.fspath(value))


def _digest(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"a digest must be a string or None, not {type(value).__name__}")
    return str(value)


def _column(values: Any, count: int | None, name: str, read: Callable[[Any], Any]) -> Objects:
    if count is not None:
        _require_order(values, name)
    if type(values) is not list:
        values = _plain(values, name)
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            return np.full(1 if count is None else count, _or_none(read, values), object)
        values = list(values)
    if not _are_plain(values, read):
        values = [_or_none(read, value) for value in values]
    column = np.fromiter(values, object, len(values))
    if count is not None and len(column) != count:
        raise ValueError(f"there are {len(column)} {name} for {count} entries")
    return column


def _are_plain(values: Sequence[Any], read: Callable[[Any], Any]) -> bool:
    """Tell whether `read` would change none of them, far faster than it would find that out."""
    kinds = set(map(type, values))
    if kinds == {str}:
        return read is not _label or all(map(str.isascii, values))
    return kinds == {int} and read is _label


def _plain(values: Any, name: str) -> Any:
    """Give an array or a column as Python's own values, with None for a missing one."""
    if len(shape := getattr(values, "shape", ())) > 1:  # a data frame iterates over its headings
        raise TypeError(f"{name} must be one column, not of shape {tuple(shape)}")
    if hasattr(values, "isna"):  # pandas
        return [None if gap else v for v, gap in zip(values.tolist(), values.isna(), strict=True)]
    for method in ("to_pylist", "as_py", "tolist"):  # Arrow's column and scalar; NumPy
        if hasattr(values, method):
            return getattr(values, method)()
    return values


def _require_order(values: Any, name: str) -> None:
    if isinstance(values, set | frozenset) and len(values) > 1:
        raise TypeError(f"{name} go with the entries by their order, and a set has none")


def _or_none(read: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else read(value)
