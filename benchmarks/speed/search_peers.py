"""Top-k search in other libraries, with all that can be prepared beforehand prepared."""

from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
import torch
import usearch.index
from numpy.typing import NDArray

import facesig as fs

K = 10
Top = tuple[NDArray[Any], NDArray[Any]]  # scores and ids, best first


def unit(x: NDArray[Any]) -> NDArray[Any]:
    return x / np.sqrt(np.einsum("...d,...d->...", x, x))[..., None]


@dataclass(frozen=True)
class Prepared:
    """Unit patches with the hidden ones zeroed, flags as numbers, and unit attributes."""

    vectors: NDArray[np.float32]
    flags: NDArray[np.float32] | None
    attributes: NDArray[np.float32] | None

    @classmethod
    def of(cls, signatures: fs.Signatures, weight: float = 1) -> "Prepared":
        vectors = unit(signatures.features)
        vectors[~signatures.visible] = 0
        masked = signatures.visible.shape[1] > 1
        return cls(
            vectors.reshape(len(vectors), -1),
            signatures.visible.astype(np.float32) if masked else None,
            None if signatures.attributes is None else weight * unit(signatures.attributes),
        )


def _scores(probes: Prepared, rows: Prepared, part: slice, wrap: Any) -> Any:
    scores = wrap(probes.vectors) @ wrap(rows.vectors[part]).T
    if rows.flags is not None:
        scores /= wrap(probes.flags) @ wrap(rows.flags[part]).T  # 0 / 0 where none is shared
    if rows.attributes is not None:
        scores += wrap(probes.attributes) @ wrap(rows.attributes[part]).T
    return scores


def _search(probes: Prepared, rows: Prepared, wrap: Any) -> Top:
    """One product a block, small enough to stay in the cache, and a partial sort of the first.

    Its k-th score is a bar that spares the other blocks theirs, which is much faster than a partial
    sort of the whole matrix.
    """
    count = len(probes.vectors)
    step = len(rows.vectors) if count == 1 else 8192
    found, bar = [], None
    for start in range(0, len(rows.vectors), step):
        scores = np.asarray(_scores(probes, rows, slice(start, start + step), wrap))
        if bar is None:
            bar = -np.partition(-scores[:, :8192], K - 1)[:, K - 1 : K]  # NaN sorts last
        at = np.flatnonzero(scores >= bar)
        found.append((at // scores.shape[1], at % scores.shape[1] + start, scores.ravel()[at]))
    owners, ids, values = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((-values, owners))
    best = order[np.searchsorted(owners[order], np.arange(count))[:, None] + np.arange(K)]
    return values[best], ids[best]


def with_numpy(probes: Prepared, rows: Prepared) -> Top:
    with np.errstate(invalid="ignore"):
        return _search(probes, rows, np.asarray)


def with_torch(probes: Prepared, rows: Prepared) -> Top:
    return _search(probes, rows, torch.from_numpy)


def with_faiss(probes: Prepared, rows: Prepared) -> Top:
    """The scan that IndexFlatIP.search runs, without that index's copy of the rows."""
    return faiss.knn(probes.vectors, rows.vectors, K, faiss.METRIC_INNER_PRODUCT)


def with_usearch(probes: Prepared, rows: Prepared) -> Top:
    kind, threads = usearch.index.MetricKind.IP, fs.runtime().threads
    found = usearch.index.search(rows.vectors, probes.vectors, K, kind, exact=True, threads=threads)
    return 1 - found.distances.reshape(-1, K), found.keys.reshape(-1, K)


def same_hits(ours: Top, theirs: Top) -> None:
    np.testing.assert_allclose(ours[0], theirs[0], rtol=0, atol=1e-4)
    # Ids may differ only between scores that rounding can't tell apart.
    clear = np.abs(np.diff(ours[0])) > 2e-5
    settled = clear & np.c_[np.ones(len(clear), bool), clear[:, :-1]]
    np.testing.assert_array_equal(ours[1][:, :-1][settled], theirs[1][:, :-1][settled])
