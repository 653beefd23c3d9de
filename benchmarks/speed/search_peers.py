"""The same search in other libraries, from raw probes to sorted, labelled hits.

The gallery's side is prepared beforehand, as it is in a facesig gallery.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import faiss
import numpy as np
import torch
import usearch.index
from numpy.typing import NDArray

import facesig as fs

Array = NDArray[Any]
Top = tuple[Array, Array]  # scores and ids, best first
WEIGHT = np.float32(fs.Matcher().attribute_weight)

_BLOCK = 8192  # rows, whose scores stay in the cache


class Raw(NamedTuple):
    """Arrays as a caller has them. Plain embeddings are `(n, d)`, and have nothing else."""

    features: Array
    visible: Array | None = None
    attributes: Array | None = None

    def rows(self, index: Any) -> "Raw":
        return Raw(*(None if array is None else array[index] for array in self))

    def signatures(self) -> fs.Signatures:
        return fs.Signatures(self.features, visible=self.visible, attributes=self.attributes)


def unit(x: Array) -> Array:
    return x / np.sqrt(np.vecdot(x, x))[..., None]


@dataclass(slots=True)
class Prepared:
    """Unit patches with the hidden ones zeroed, flags as numbers, and unit attributes."""

    vectors: Array
    flags: Array | None = None
    attributes: Array | None = None

    @classmethod
    def of(cls, raw: Raw, weight: Any = 1) -> "Prepared":
        features, visible, attributes = raw
        if visible is None:
            return cls(unit(features))
        lengths = np.sqrt(np.vecdot(features, features)).clip(1e-30)
        return cls(
            (features * (visible / lengths)[..., None]).reshape(len(features), -1),
            visible.astype(np.float32),
            None if attributes is None else weight * unit(attributes),
        )

    def rows(self, index: Any) -> "Prepared":
        columns = self.vectors, self.flags, self.attributes
        return Prepared(*(None if array is None else array[index] for array in columns))


def scores_of(probes: Prepared, rows: Prepared, wrap: Any = np.asarray) -> Any:
    scores = wrap(probes.vectors) @ wrap(rows.vectors).T
    if rows.flags is not None:
        scores /= (wrap(probes.flags) @ wrap(rows.flags).T).clip(1)  # 0, where we give -inf
    if rows.attributes is not None:
        scores += wrap(probes.attributes) @ wrap(rows.attributes).T
    return scores


def _best(scores: Array, k: int) -> Top:
    if len(scores) == 1:  # plain indexing is faster
        own = scores[0]
        if k == 1:
            ids = own.argmax(keepdims=True)
        elif len(own) <= max(2 * k, 256):
            ids = own.argsort()[: -k - 1 : -1]
        else:
            ids = own.argpartition(-k)[-k:]
            ids = ids[own[ids].argsort()[::-1]]
        return own[ids][None], ids[None]
    rows = np.arange(len(scores))[:, None]
    if k == 1:
        ids = scores.argmax(axis=1, keepdims=True)
    elif scores.shape[1] <= 2 * k:
        ids = scores.argsort()[:, : -k - 1 : -1]
    else:
        ids = scores.argpartition(-k)[:, -k:]
        ids = ids[rows, scores[rows, ids].argsort()[:, ::-1]]
    return scores[rows, ids], ids


def with_numpy(probes: Raw, rows: Prepared, k: int) -> Top:
    """One product and a partial sort, for as many probes at once as 256 MB of scores allow."""
    ready, step = Prepared.of(probes, WEIGHT), (1 << 26) // len(rows.vectors)
    if len(ready.vectors) <= step:
        return _best(scores_of(ready, rows), k)
    parts = [ready.rows(slice(at, at + step)) for at in range(0, len(ready.vectors), step)]
    scores, ids = zip(*(_best(scores_of(part, rows), k) for part in parts), strict=True)
    return np.vstack(scores), np.vstack(ids)


def with_numpy_blocks(probes: Raw, rows: Prepared, k: int) -> Top:
    """One product a block. The k-th score of the first is a bar that spares the others a sort."""
    ready = Prepared.of(probes, WEIGHT)
    count = len(ready.vectors)
    step = max(_BLOCK, (1 << 20) // count)
    found, bar, size = [], None, len(rows.vectors)
    sample = max(_BLOCK, math.isqrt(8 * k * size))  # balances its sort with the last one
    for start, end in pairwise([0, *range(max(step, sample), size, step), size]):
        scores = scores_of(ready, rows.rows(slice(start, end)))
        if bar is None:
            bar = np.partition(scores[:, :sample], -k)[:, -k, None]
        at = np.flatnonzero(scores >= bar)
        found.append((at // scores.shape[1], at % scores.shape[1] + start, scores.ravel()[at]))
    owners, ids, values = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(8.0 * owners - values)
    best = order[np.searchsorted(owners[order], np.arange(count))[:, None] + np.arange(k)]
    return values[best], ids[best]


def with_torch(probes: Raw, rows: Prepared, k: int) -> Top:
    ready, step = Prepared.of(probes, WEIGHT), (1 << 26) // len(rows.vectors)
    parts = [ready.rows(slice(at, at + step)) for at in range(0, len(ready.vectors), step)]
    found = [scores_of(part, rows, torch.from_numpy).topk(k) for part in parts]
    scores, ids = found[0] if len(found) == 1 else map(torch.vstack, zip(*found, strict=True))
    return scores.numpy(), ids.numpy()


def with_faiss(probes: Raw, rows: Prepared, k: int) -> Top:
    """The scan that IndexFlatIP.search runs, without that index's copy of the rows."""
    return faiss.knn(unit(probes.features), rows.vectors, k, faiss.METRIC_INNER_PRODUCT)


def with_usearch(probes: Raw, rows: Prepared, k: int) -> Top:
    kind, threads = usearch.index.MetricKind.IP, fs.runtime().threads
    vectors = unit(probes.features)
    found = usearch.index.search(rows.vectors, vectors, k, kind, exact=True, threads=threads)
    return 1 - found.distances.reshape(-1, k), found.keys.reshape(-1, k).astype(np.int64)


def searches(rows: int, k: int, plain: bool) -> dict[str, Callable[[Raw, Prepared, int], Top]]:
    """Give the peers that can search so many rows, of plain embeddings or of patches."""
    peers = {"NumPy in blocks": with_numpy_blocks} if rows > _BLOCK and 8 * k <= _BLOCK else {}
    peers |= {"NumPy": with_numpy, "torch": with_torch}
    return peers | ({"FAISS": with_faiss, "USearch": with_usearch} if plain else {})


def same_hits(ours: tuple[Array, ...], theirs: tuple[Array, ...]) -> None:
    """Check the scores, and then the ids or labels."""
    ours, theirs = ([column[:64] for column in hits] for hits in (ours, theirs))
    np.testing.assert_allclose(ours[0], theirs[0], rtol=0, atol=1e-4)
    # Entries may differ only between scores that rounding can't tell apart.
    clear = np.abs(np.diff(ours[0])) > 2e-5
    settled = clear & np.c_[np.ones(len(clear), bool), clear][:, :-1]
    np.testing.assert_array_equal(ours[1][:, :-1][settled], theirs[1][:, :-1][settled])
