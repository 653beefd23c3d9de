"""FAISS's flat index classes."""

import io
import operator
import os
import threading
from abc import ABC, abstractmethod
from typing import IO, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Ids
from facesig.compat.faiss._format import ID_MAP, ID_MAP2, Stored, read_stored, write_stored
from facesig.compat.faiss._rules import (
    METRIC_INNER_PRODUCT,
    METRIC_L2,
    as_vectors,
    filled,
    not_covered,
    require,
)
from facesig.compat.faiss._vectors import Vectors


class Contents:
    """What a flat index shares with the IndexIDMap round it."""

    def __init__(self, d: int, metric: int) -> None:
        self.vectors = Vectors.empty(d, metric)
        self.d, self.metric = int(d), int(metric)
        self._locks: dict[int, threading.Lock] = {}

    @property
    def lock(self) -> "threading.Lock":
        """Held to replace `vectors`. One a process: a fork may copy a lock that is held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())


class Index(ABC):
    """What all indexes have. One may be searched while another thread changes it."""

    __slots__ = ("__weakref__", "_contents", "verbose")
    is_trained = True
    metric_arg = 0.0
    _ID_MAP: bytes | None = None  # its mark in a file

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

    def train(self, x: Any) -> None:
        """Check the shape of `x`. A flat index has nothing to learn."""
        as_vectors(x, self.d)

    def add(self, x: Any) -> None:
        """Add `(n, d)` vectors, which are numbered from `ntotal`."""
        self._add(as_vectors(x, self.d), None)

    def add_with_ids(self, x: Any, ids: Any) -> None:
        """Add `(n, d)` vectors to an IndexIDMap, with `(n,)` ids that need not be distinct."""
        x = as_vectors(x, self.d)
        require(ids.shape == (len(x),), f"there are {len(x)} vectors, but ids of {ids.shape}")
        self._add(x, np.asarray(ids, np.int64))

    def reset(self) -> None:
        with self._contents.lock:
            self._contents.vectors = Vectors.empty(self.d, self.metric_type)

    def remove_ids(self, x: Any) -> int:
        """Remove the vectors with these ids, and give how many. A flat index then renumbers."""
        require(x.ndim == 1, f"ids must be a 1-D array, not {x.ndim}-D")
        with self._contents.lock:
            before = self._contents.vectors
            self._contents.vectors = before.without(self._matching(before, np.asarray(x, np.int64)))
            return len(before) - self.ntotal

    def search(
        self,
        x: Any,
        k: int,
        *,
        params: None = None,
        D: Floats | None = None,
        I: Ids | None = None,  # noqa: E741
    ) -> tuple[Floats, Ids]:
        """Give `(q, k)` distances and ids, best first, padded with -+3.4028235e38 and -1."""
        x, vectors = self._queries(x, params), self._contents.vectors
        require(k > 0, f"k must be at least 1, not {k}")
        distances, slots = vectors.nearest(x, operator.index(k))
        return filled(D, distances), filled(I, self._ids(vectors, slots))

    def search_and_reconstruct(
        self,
        x: Any,
        k: int,
        *,
        params: None = None,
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
        self, x: Any, thresh: float, *, params: None = None
    ) -> tuple[NDArray[np.uint64], Floats, Ids]:
        """Give `lims, D, I`: query `i` has those in `lims[i]:lims[i + 1]`, in the order added.

        They are the vectors strictly nearer than `thresh`, or with a strictly larger inner product.
        """
        x, vectors = self._queries(x, params), self._contents.vectors
        limits, distances, slots = vectors.within(x, float(thresh))
        return limits, distances, self._ids(vectors, slots)

    def reconstruct(self, key: int, x: Floats | None = None) -> Floats:
        return filled(x, self._reconstruct(np.array([operator.index(key)], np.int64))[0])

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
        return self.reconstruct_batch(np.arange(n0, n0 + count), x)

    def __getattr__(self, name: str) -> NoReturn:
        raise not_covered(f"{type(self).__name__}.{name}")

    def __getstate__(self) -> dict[str, bytes]:
        self._write(file := io.BytesIO())
        return {"this": file.getvalue()}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        index = index_from(io.BytesIO(state["this"]), "the data")
        read: Any = object.__getstate__(index)  # (dict, slots)
        for name, value in read[1].items():
            setattr(self, name, value)

    def _write(self, file: IO[bytes]) -> None:
        write_stored(Stored(self._ID_MAP, self.d, self.metric_type, self._contents.vectors), file)

    def _queries(self, x: Any, params: None) -> Floats:
        if params is not None:
            raise not_covered("params=")
        return as_vectors(x, self.d)

    @abstractmethod
    def _add(self, x: Floats, ids: Ids | None) -> None: ...

    @abstractmethod
    def _ids(self, vectors: Vectors, slots: Ids) -> Ids:
        """Give what callers know these slots by; -1 stays -1."""

    @abstractmethod
    def _matching(self, vectors: Vectors, ids: Ids) -> Ids:
        """Give the slots that have any of these ids."""

    @abstractmethod
    def _reconstruct(self, keys: Ids) -> Floats: ...


class IndexFlat(Index):
    """Vectors of `d` numbers, of any length, numbered from 0 and searched exactly."""

    __slots__ = ()

    def __init__(self, d: int, metric: int = METRIC_L2) -> None:
        super().__init__(Contents(d, metric))

    @property
    def code_size(self) -> int:
        return 4 * self.d

    def _add(self, x: Floats, ids: Ids | None) -> None:
        if ids is not None:
            raise RuntimeError("add_with_ids not implemented for a flat index: use an IndexIDMap")
        with self._contents.lock:
            self._contents.vectors = self._contents.vectors.appended(x, None)

    def _ids(self, vectors: Vectors, slots: Ids) -> Ids:
        return vectors.positions(slots)

    def _matching(self, vectors: Vectors, ids: Ids) -> Ids:
        return vectors.slots(ids[(ids >= 0) & (ids < len(vectors))])

    def _reconstruct(self, keys: Ids) -> Floats:
        vectors = self._contents.vectors
        if len(absent := keys[(keys < 0) | (keys >= len(vectors))]):
            raise RuntimeError(f"key {absent[0]} not found: the index has {len(vectors)} vectors")
        return vectors.take(vectors.slots(keys))


class IndexFlatIP(IndexFlat):
    """A flat index by inner product: the largest first."""

    __slots__ = ()

    def __init__(self, d: int) -> None:
        super().__init__(d, METRIC_INNER_PRODUCT)


class IndexFlatL2(IndexFlat):
    """A flat index by squared Euclidean distance: the smallest first."""

    __slots__ = ()

    def __init__(self, d: int) -> None:
        super().__init__(d, METRIC_L2)


class IndexIDMap(Index):
    """Gives an empty flat index the caller's own ids, which removal does not change."""

    __slots__ = ("_index", "own_fields")
    _ID_MAP = ID_MAP

    def __init__(self, index: IndexFlat) -> None:
        if isinstance(index, IndexIDMap):
            raise not_covered("an IndexIDMap inside another")
        if not isinstance(index, IndexFlat):
            raise TypeError(f"index must be an IndexFlat of this module, not {type(index)}")
        if index.ntotal:
            raise RuntimeError(f"index must be empty on input, but has {index.ntotal} vectors")
        super().__init__(index._contents)
        self._index = index
        self.own_fields = False

    @property
    def index(self) -> IndexFlat:
        return self._index

    @property
    def id_map(self) -> Ids:
        """Every id, in the order added, for `vector_to_array`."""
        vectors = self._contents.vectors
        return vectors.ids_by_slot()[vectors.live]

    def _add(self, x: Floats, ids: Ids | None) -> None:
        if ids is None:
            raise RuntimeError("add does not make sense with IndexIDMap: use add_with_ids")
        with self._contents.lock:
            self._contents.vectors.ids_by_slot()
            self._contents.vectors = self._contents.vectors.appended(x, ids)

    def _ids(self, vectors: Vectors, slots: Ids) -> Ids:
        return np.where(slots < 0, -1, vectors.ids_by_slot()[slots]) if len(vectors) else slots

    def _matching(self, vectors: Vectors, ids: Ids) -> Ids:
        return np.flatnonzero(np.isin(vectors.ids_by_slot(), ids))

    def _reconstruct(self, keys: Ids) -> Floats:
        raise RuntimeError("reconstruct not implemented for IndexIDMap: use IndexIDMap2")


class IndexIDMap2(IndexIDMap):
    """An IndexIDMap that can also `reconstruct` by id. Of equal ids, the last added counts."""

    __slots__ = ("_mapped", "_slot_of")
    _ID_MAP = ID_MAP2

    def __init__(self, index: IndexFlat) -> None:
        super().__init__(index)
        # Filled on demand. It holds the live slots below a count, until the next removal.
        self._slot_of: dict[int, int] = {}
        self._mapped = self._contents.vectors.removed, 0

    def _reconstruct(self, keys: Ids) -> Floats:
        with self._contents.lock:
            vectors, (removed, done) = self._contents.vectors, self._mapped
            if removed is not vectors.removed:
                self._slot_of, done = {}, 0
            if done < vectors.rows.slots:
                new = done + np.flatnonzero(vectors.live[done:])
                pairs = zip(vectors.ids_by_slot()[new].tolist(), new.tolist(), strict=True)
                self._slot_of.update(pairs)
            self._mapped = vectors.removed, vectors.rows.slots
            try:
                slots = np.array([self._slot_of[key] for key in keys.tolist()], np.int64)
            except KeyError as error:
                raise RuntimeError(f"key {error} not found") from None
        return vectors.take(slots)


def index_from(file: IO[bytes], name: str) -> Index:
    id_map, d, metric, vectors = read_stored(file, name)
    flat = (IndexFlatIP if metric == METRIC_INNER_PRODUCT else IndexFlatL2)(d)
    index = (IndexIDMap2 if id_map == ID_MAP2 else IndexIDMap)(flat) if id_map else flat
    flat._contents.vectors = vectors
    return index
