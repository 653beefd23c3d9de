"""What every index has: FAISS's methods, over vectors that a subclass gives ids."""

import io
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Ids
from facesig._core import Scan
from facesig._threads import ForkSafeLock
from facesig.compat.faiss._format import Stored, read_stored, write_stored
from facesig.compat.faiss._rules import Partial, as_vectors, filled, not_covered, require
from facesig.compat.faiss._selectors import IDSelector, IDSelectorArray, SearchParameters
from facesig.compat.faiss._vectors import Vectors

Bytes = NDArray[np.uint8]

Float32, Float16, UInt8, Int8 = range(4)  # FAISS's `numeric_type`s


class Contents:
    """What a flat index shares with the IndexIDMap round it."""

    def __init__(self, d: int, metric: int) -> None:
        self.vectors = Vectors.empty(d, metric)
        self.d, self.metric = int(d), int(metric)
        self.lock = ForkSafeLock()  # held while `vectors` is replaced


class Index(Partial, ABC):
    """What all indexes have. One may be searched while another thread changes it."""

    __slots__ = ("__weakref__", "_contents", "verbose")
    is_trained = True
    metric_arg = 0.0
    _ID_MAP: bytes | None = None  # the four bytes that name an id map's class in a file
    _FIXED = ("d", "id_map", "index", "is_trained", "metric_arg", "metric_type", "ntotal")

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.verbose = False

    @property
    def d(self) -> int:
        return self._contents.d

    @property
    def metric_type(self) -> int:
        return self._contents.metric

    @property
    def ntotal(self) -> int:
        return len(self._contents.vectors)

    def train(self, x: Any, *, numeric_type: int = Float32, xq_train: Any = None) -> None:
        """Check the shape of `x`. A flat index has nothing to learn."""
        self._vectors(x, numeric_type)

    def add(self, x: Any, numeric_type: int = Float32) -> None:
        """Add `(n, d)` vectors, which are numbered from `ntotal`."""
        self._add(self._vectors(x, numeric_type), None)

    def add_with_ids(self, x: Any, ids: Any, numeric_type: int = Float32) -> None:
        """Add `(n, d)` vectors to an IndexIDMap, with `(n,)` ids that need not be distinct."""
        x = self._vectors(x, numeric_type)
        require(ids.shape == (len(x),), f"there are {len(x)} vectors, but ids of {ids.shape}")
        self._add(x, np.asarray(ids, np.int64))

    def merge_from(self, otherIndex: "Index", add_id: int = 0) -> None:
        """Move all of another index's vectors to the end of this one. `add_id` shifts their ids."""
        self.check_compatible_for_merge(otherIndex)
        ours, theirs = self._contents, otherIndex._contents
        if ours is theirs:
            raise RuntimeError("an index can't be merged with itself")
        first, second = sorted((ours, theirs), key=id)  # or two opposite merges would deadlock
        with first.lock, second.lock:
            ours.vectors = self._merged(ours.vectors, theirs.vectors, operator.index(add_id))
            theirs.vectors = Vectors.empty(theirs.d, theirs.metric)

    def reset(self) -> None:
        with self._contents.lock:
            self._contents.vectors = Vectors.empty(self.d, self.metric_type)

    def remove_ids(self, x: Any) -> int:
        """Remove the ids of an array or IDSelector, and count them. A flat index renumbers."""
        if not isinstance(x, IDSelector):
            require(x.ndim == 1, f"ids must be a 1-D array, not {x.ndim}-D")
            x = IDSelectorArray(x)
        with self._contents.lock:
            before = self._contents.vectors
            self._contents.vectors = before.without(self._selected(before, x))
            return len(before) - self.ntotal

    def search(
        self,
        x: Any,
        k: int,
        *,
        params: SearchParameters | None = None,
        D: Floats | None = None,
        I: Ids | None = None,  # noqa: E741
        numeric_type: int = Float32,
    ) -> tuple[Floats, Ids]:
        """Give `(q, k)` distances and ids, best first, padded with -+3.4028235e38 and -1."""
        x, vectors = self._vectors(x, numeric_type), self._contents.vectors
        if not k > 0:
            raise AssertionError(f"k must be at least 1, not {k}")
        scan = vectors.scan if params is None else self._scan(vectors, params)
        distances, slots = scan.nearest(x, operator.index(k))
        return filled(D, distances), filled(I, self._ids(vectors, slots))

    def search_and_reconstruct(
        self,
        x: Any,
        k: int,
        *,
        params: SearchParameters | None = None,
        D: Floats | None = None,
        I: Ids | None = None,  # noqa: E741
        R: Floats | None = None,
    ) -> tuple[Floats, Ids, Floats]:
        """Do as `search`, and give the `(q, k, d)` vectors too, padded with NaN."""
        distances, ids = self.search(x, k, params=params, D=D, I=I)
        found = np.full((*ids.shape, self.d), np.nan, np.float32)
        found[ids >= 0] = self._reconstruct(ids[ids >= 0])
        return distances, ids, filled(R, found)

    def assign(self, x: Any, k: int, labels: Ids | None = None) -> Ids:
        """Give the ids of `search` alone."""
        return self.search(x, k, I=labels)[1]

    def range_search(
        self, x: Any, thresh: float, *, params: SearchParameters | None = None
    ) -> tuple[NDArray[np.uint64], Floats, Ids]:
        """Give `lims, D, I`: query `i` has those in `lims[i]:lims[i + 1]`, in the order added.

        They are the vectors strictly nearer than `thresh`, or with a strictly larger inner product.
        """
        x, vectors = self._vectors(x), self._contents.vectors
        scan = vectors.scan if params is None else self._scan(vectors, params)
        limits, distances, slots = scan.within(x, float(thresh))
        return limits, distances, self._ids(vectors, slots)

    def reconstruct(self, key: int, x: Floats | None = None) -> Floats:
        return filled(x, self._reconstruct_one(operator.index(key)))

    def reconstruct_batch(self, key: Any, x: Floats | None = None) -> Floats:
        keys = np.ascontiguousarray(key, np.int64)
        if keys.ndim != 1:
            raise ValueError(f"keys must be a 1-D array, not {keys.ndim}-D")
        return filled(x, self._reconstruct(keys))

    def reconstruct_n(self, n0: int = 0, ni: int = -1, x: Floats | None = None) -> Floats:
        count = self.ntotal - operator.index(n0) if ni == -1 else operator.index(ni)
        if count < 0:
            raise ValueError(f"can't reconstruct {count} vectors")
        if count > self.ntotal:
            raise RuntimeError(f"can't reconstruct {count} vectors: the index has {self.ntotal}")
        return filled(x, self._reconstruct_run(operator.index(n0), count))

    def sa_code_size(self) -> int:
        """Give the bytes of a vector's code, which is its float32 numbers."""
        return 4 * self.d

    def sa_encode(self, x: Any, codes: Bytes | None = None) -> Bytes:
        return filled(codes, self._vectors(x).copy().view(np.uint8))

    def sa_decode(self, codes: Bytes, x: Floats | None = None) -> Floats:
        _, size = codes.shape
        require(size == self.sa_code_size(), f"a code has {self.sa_code_size()} bytes, not {size}")
        if codes.dtype != np.uint8:
            raise TypeError(f"codes must be uint8, not {codes.dtype}")
        return filled(x, np.array(codes, order="C").view(np.float32))

    def add_sa_codes(self, codes: Bytes, ids: Any = None) -> None:
        """Add encoded vectors. As in FAISS, a flat index ignores `ids`."""
        if ids is None or self._ID_MAP is None:
            self.add(self.sa_decode(codes))
        else:
            self.add_with_ids(self.sa_decode(codes), ids)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._FIXED:
            object.__setattr__(self, name, value)
        elif np.any(value != getattr(self, name)):  # FAISS lets anybody write these
            raise not_covered(f"changing {type(self).__name__}.{name}")

    def __getstate__(self) -> dict[str, bytes]:
        self._write((file := io.BytesIO()).write)
        return {"this": file.getvalue()}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        self._restore(read_stored(io.BytesIO(state["this"]), "the data"))

    def _clone(self) -> Self:
        vectors = Vectors.empty(self.d, self.metric_type).joined(self._contents.vectors)
        clone = object.__new__(type(self))
        clone._restore(Stored(self._ID_MAP, self.d, self.metric_type, vectors))
        return clone

    def _write(self, write: Callable[[Any], object]) -> None:
        write_stored(Stored(self._ID_MAP, self.d, self.metric_type, self._contents.vectors), write)

    def _vectors(self, x: Any, numeric_type: int = Float32) -> Floats:
        if numeric_type != Float32:
            raise not_covered("a numeric_type other than Float32")
        return as_vectors(x, self._contents.d)

    def _scan(self, vectors: Vectors, params: SearchParameters) -> Scan:
        """Give the rows that `params` selects. The last selection is cached for the next search."""
        if not isinstance(params, SearchParameters):
            raise TypeError(f"params must be SearchParameters of this module, not {type(params)}")
        if (sel := params.sel) is None:
            return vectors.scan
        key, known = (self._ID_MAP, sel._state()), vectors.selection[0]
        if known is None or known[0] != key:
            known = vectors.selection[0] = key, vectors.scan_of(self._selected(vectors, sel))
        return known[1]

    def _reconstruct_run(self, first: int, count: int) -> Floats:
        return self._reconstruct(np.arange(first, first + count))

    @abstractmethod
    def _reconstruct_one(self, key: int) -> Floats: ...

    @abstractmethod
    def check_compatible_for_merge(self, otherIndex: "Index") -> None:
        """Raise RuntimeError unless `merge_from` would take it."""

    @abstractmethod
    def _merged(self, vectors: Vectors, more: Vectors, add_id: int) -> Vectors: ...

    @abstractmethod
    def _restore(self, stored: Stored) -> None:
        """Initialise the index from stored contents."""

    @abstractmethod
    def _add(self, x: Floats, ids: Ids | None) -> None: ...

    @abstractmethod
    def _ids(self, vectors: Vectors, slots: Ids) -> Ids:
        """Give the ids that callers see for these slots; -1 stays -1."""

    @abstractmethod
    def _selected(self, vectors: Vectors, sel: IDSelector) -> Ids:
        """Give the live slots whose ids are in `sel`, ascending."""

    @abstractmethod
    def _reconstruct(self, keys: Ids) -> Floats: ...


def require_index(index: Any) -> Index:
    if not isinstance(index, Index):
        raise TypeError(f"expected an index of facesig.compat.faiss, not {type(index)}")
    return index
