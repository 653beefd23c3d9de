"""FAISS's flat index classes. Pickles name this module, so they stay in it."""

from typing import IO, Self

import numpy as np

from facesig._arrays import Floats, Ids
from facesig.compat.faiss._base import Contents, Index, require_index
from facesig.compat.faiss._format import ID_MAP, ID_MAP2, Stored, read_stored
from facesig.compat.faiss._rules import METRIC_INNER_PRODUCT, METRIC_L2, not_covered
from facesig.compat.faiss._selectors import IDSelector
from facesig.compat.faiss._swig import IdVector
from facesig.compat.faiss._vectors import Vectors


class IndexFlat(Index):
    """Vectors of `d` numbers, of any length, numbered from 0 and searched exactly."""

    __slots__ = ()

    def __init__(self, d: int | None = None, metric: int = METRIC_L2) -> None:
        if d is None:
            raise not_covered("an index without a d")
        super().__init__(Contents(d, metric))

    @property
    def code_size(self) -> int:
        return self.sa_code_size()

    def check_compatible_for_merge(self, otherIndex: Index) -> None:
        if (type(require_index(otherIndex)), otherIndex.d) != (type(self), self.d):
            raise RuntimeError(
                f"can only merge indexes of the same class and d, not {type(self).__name__}"
                f"({self.d}) and {type(otherIndex).__name__}({otherIndex.d})"
            )

    def _merged(self, vectors: Vectors, more: Vectors, add_id: int) -> Vectors:
        if add_id:
            raise RuntimeError("cannot set ids in a flat index: add_id is for an IndexIDMap")
        return vectors.joined(more)

    def _restore(self, stored: Stored) -> None:
        IndexFlat.__init__(self, stored.d, stored.metric)
        self._contents.vectors = stored.vectors

    def _add(self, x: Floats, ids: Ids | None) -> None:
        if ids is not None:
            raise RuntimeError("add_with_ids not implemented for a flat index: use an IndexIDMap")
        with self._contents.lock:
            self._contents.vectors = self._contents.vectors.appended(x, None)

    def _ids(self, vectors: Vectors, slots: Ids) -> Ids:
        return vectors.positions(slots)

    def _selected(self, vectors: Vectors, sel: IDSelector) -> Ids:
        return vectors.slots(sel._below(len(vectors)))

    def _reconstruct(self, keys: Ids) -> Floats:
        vectors = self._contents.vectors
        if len(absent := keys[(keys < 0) | (keys >= len(vectors))]):
            raise _absent(absent[0], vectors)
        return vectors.take(vectors.slots(keys))

    def _reconstruct_one(self, key: int) -> Floats:
        vectors = self._contents.vectors
        if not 0 <= key < len(vectors):
            raise _absent(key, vectors)
        return vectors.row(vectors.slot(key))

    def _reconstruct_run(self, first: int, count: int) -> Floats:
        vectors = self._contents.vectors
        if not (count and 0 <= first <= len(vectors) - count):
            return super()._reconstruct_run(first, count)
        return np.concatenate(list(vectors.blocks(first, first + count)))


class IndexFlatIP(IndexFlat):
    """A flat index by inner product: the largest first."""

    __slots__ = ()

    def __init__(self, d: int | None = None) -> None:
        super().__init__(d, METRIC_INNER_PRODUCT)


class IndexFlatL2(IndexFlat):
    """A flat index by squared Euclidean distance: the smallest first."""

    __slots__ = ()

    def __init__(self, d: int | None = None) -> None:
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
        self._wrap(index)

    @property
    def index(self) -> IndexFlat:
        return self._index

    @property
    def id_map(self) -> IdVector:
        """Every id, in the order added."""
        return IdVector(lambda: self._contents.vectors.live_ids)

    def check_compatible_for_merge(self, otherIndex: Index) -> None:
        if not isinstance(other := require_index(otherIndex), IndexIDMap):
            raise RuntimeError(f"an IndexIDMap can only merge another, not {type(other).__name__}")
        self._index.check_compatible_for_merge(other._index)

    def _merged(self, vectors: Vectors, more: Vectors, add_id: int) -> Vectors:
        vectors.ids_by_slot(), more.ids_by_slot()  # each raises if a vector has no id
        return vectors.joined(more, add_id)

    def _restore(self, stored: Stored) -> None:
        self._wrap(_flat_for(stored))
        self._contents.vectors, self.own_fields = stored.vectors, True

    def _clone(self) -> Self:
        clone = object.__new__(type(self))
        clone._wrap(self._index._clone())
        clone.own_fields = True
        return clone

    def _wrap(self, index: IndexFlat) -> None:
        Index.__init__(self, index._contents)
        self._index, self.own_fields = index, False

    def _add(self, x: Floats, ids: Ids | None) -> None:
        if ids is None:
            raise RuntimeError("add does not make sense with IndexIDMap: use add_with_ids")
        with self._contents.lock:
            self._contents.vectors.ids_by_slot()
            self._contents.vectors = self._contents.vectors.appended(x, ids)

    def _ids(self, vectors: Vectors, slots: Ids) -> Ids:
        return vectors.ids_by_slot()[slots]

    def _selected(self, vectors: Vectors, sel: IDSelector) -> Ids:
        return vectors.slots(np.flatnonzero(sel._has(vectors.live_ids)))

    def _reconstruct(self, keys: Ids) -> Floats:
        vectors, slots = self._find(keys.tolist())
        return vectors.take(np.array(slots, np.int64))

    def _reconstruct_one(self, key: int) -> Floats:
        vectors, (slot,) = self._find([key])
        return vectors.row(slot)

    def _find(self, keys: list[int]) -> tuple[Vectors, list[int]]:
        raise RuntimeError("reconstruct not implemented for IndexIDMap: use IndexIDMap2")


class IndexIDMap2(IndexIDMap):
    """An IndexIDMap that can also `reconstruct` by id. Of equal ids, the last added counts."""

    __slots__ = ("_mapped", "_slot_of")
    _ID_MAP = ID_MAP2

    def _wrap(self, index: IndexFlat) -> None:
        super()._wrap(index)
        # Filled on demand. `_mapped` says after which removal, and up to which slot.
        self._slot_of: dict[int, int] = {}
        self._mapped = self._contents.vectors.removed, 0

    def _find(self, keys: list[int]) -> tuple[Vectors, list[int]]:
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
                return vectors, [self._slot_of[key] for key in keys]
            except KeyError as error:
                raise RuntimeError(f"key {error} not found") from None


def index_from(file: IO[bytes], name: str) -> Index:
    stored = read_stored(file, name)
    index: Index = _flat_for(stored)
    if stored.id_map:
        index = object.__new__(IndexIDMap2 if stored.id_map == ID_MAP2 else IndexIDMap)
    index._restore(stored)
    return index


def _absent(key: int, vectors: Vectors) -> RuntimeError:
    return RuntimeError(f"key {key} not found: the index has {len(vectors)} vectors")


def _flat_for(stored: Stored) -> IndexFlat:
    return (IndexFlatIP if stored.metric == METRIC_INNER_PRODUCT else IndexFlatL2)(stored.d)
