"""Scores a set of faces by the principal angles between its kernel subspace and each person's."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig import kernels
from facesig._arrays import Floats, Ids, as_number
from facesig.errors import needs_extra
from facesig.matchers.base import as_count, checked
from facesig.matchers.folder import Arrays, State
from facesig.matchers.people import PersonMatcher
from facesig.signatures import Signatures, require_signatures

Matrix = NDArray[np.float64]

_KERNELS = ("rbf", "linear", "poly")  # those whose Gram matrix is an inner product on any input


class SubspaceMatcher(PersonMatcher):
    """Gives each person a subspace for each patch, from the photos that show that patch.

    A patch scores the root mean square of the cosines of the principal angles, and a person the
    mean over the patches that both sides show. One probe is a set of one, with one angle.

    Args:
        kernel: "rbf", "linear" or "poly", as in `kernels.gram`, on patches of length 1.
        gamma: the kernel's.
        rank: the most dimensions that a subspace keeps, the strongest first.

    >>> known = Signatures([[1, 0, 0], [0, 1, 0], [0, 0, 1]])
    >>> matcher = SubspaceMatcher(kernel="linear").fit(known, ["Ada", "Ada", "Bo"])
    >>> matcher.person_scores(Signatures([[3, 4, 0]]))
    array([[1., 0.]], dtype=float32)
    """

    name = "subspace"

    def __init__(self, *, kernel: str = "rbf", gamma: float = 0.5, rank: int = 16) -> None:
        super().__init__()
        if kernel not in _KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(_KERNELS)}, not {kernel!r}")
        self._kernel, self._gamma = kernel, as_number(gamma, "gamma", 1e-3, 1e3)
        self._rank = as_count(rank, "rank")

    def settings(self) -> dict[str, Any]:
        return {"kernel": self._kernel, "gamma": self._gamma, "rank": self._rank}

    def set_scores(self, sets: Iterable[Signatures]) -> Floats:
        """Score sets of one person's faces each, such as a video's frames: `(sets, people)`."""
        state = self._state()
        if isinstance(sets, Signatures):
            raise TypeError("give a list of sets: for one, set_scores([signatures])")
        scores = [self._set_score(state, checked(one, state.space, "probes")) for one in sets]
        return np.array(scores, np.float32).reshape(-1, len(state.people))

    def angles(self, a: Signatures, b: Signatures) -> list[Matrix]:
        """Give each patch's rising principal angles between two sets, in radians. No fit is needed.

        A patch that one of the sets never shows has none.
        """
        space = require_signatures(a, "a").space
        space.check(require_signatures(b, "b").space, "b", "a", attributes=False)
        a, b, found = checked(a, space, "a"), checked(b, space, "b"), []
        for patch in range(space.patches):
            x, y = _shown(a, patch), _shown(b, patch)
            overlap = self._basis(x).T @ self._gram(x, y) @ self._basis(y)
            found.append(np.arccos(np.linalg.svd(overlap, compute_uv=False).clip(0, 1)))
        return found

    def _fit(self, signatures: Signatures, people: Ids) -> Arrays:
        order, counts = np.argsort(people, kind="stable"), np.bincount(people)
        ordered, starts = signatures[order], np.cumsum(counts) - counts
        patches = signatures.space.patches
        # A row's weights in its own person's basis vectors: 0 where it is hidden, or past the rank.
        weights = np.zeros((patches, min(self._rank, counts.max()), len(ordered)))
        ranks = np.zeros((patches, len(counts)), np.int64)
        for person, (start, count) in enumerate(zip(starts, counts, strict=True)):
            own = ordered[start : start + count]
            for patch in range(patches):
                basis = self._basis(_shown(own, patch))
                ranks[patch, person] = rank = basis.shape[1]
                weights[patch][:rank, start + np.flatnonzero(own.visible[:, patch])] = basis.T
        return {"features": ordered.features, "weights": weights, "ranks": ranks, "starts": starts}

    def _person_scores(self, state: State, probes: Signatures) -> Matrix:
        ranks = state.arrays["ranks"]
        total = np.zeros((len(probes), len(state.people)))
        for patch in np.flatnonzero(probes.visible.any(axis=0)):
            x = _shown(probes, patch)
            own = self._gram(x, x).diagonal()[:, None]
            inside = np.square(self._coordinates(state, patch, x)).sum(axis=0)
            total[probes.visible[:, patch]] += np.sqrt(inside / np.where(own > 0, own, np.inf))
        return _mean(total, probes.visible.astype(np.int64) @ (ranks > 0))

    def _set_score(self, state: State, probes: Signatures) -> Matrix:
        ranks, shown = state.arrays["ranks"], probes.visible.any(axis=0)
        total = np.zeros(len(state.people))
        for patch in np.flatnonzero(shown):
            basis = self._basis(x := _shown(probes, patch))
            # The cosines are this matrix's singular values, so their squares sum as its own do.
            inside = np.square(basis.T @ self._coordinates(state, patch, x)).sum(axis=(0, 1))
            total += np.sqrt(inside / np.minimum(ranks[patch], basis.shape[1]).clip(1))
        return _mean(total, shown.astype(np.int64) @ (ranks > 0))

    def _coordinates(self, state: State, patch: Any, x: Matrix) -> Matrix:
        """Give the `(rank, q, people)` coordinates of samples in each person's basis."""
        gram, starts = self._gram(x, state.arrays["features"][:, patch]), state.arrays["starts"]
        weights = state.arrays["weights"][patch]
        return np.array([np.add.reduceat(gram * one, starts, axis=1) for one in weights])

    def _basis(self, x: Matrix) -> Matrix:
        with needs_extra("boosting"):
            from facesig.kernel_svd import orthonormal_basis

        return orthonormal_basis(self._gram(x, x), self._rank)[0] if len(x) else np.zeros((0, 0))

    def _gram(self, x: Matrix, y: NDArray[Any]) -> Matrix:
        if not len(x) or not len(y):
            return np.zeros((len(x), len(y)))
        gram = kernels.gram(x, y.astype(np.float64, copy=False), self._kernel, self._gamma)
        return np.asarray(gram, np.float64)


def _shown(signatures: Signatures, patch: Any) -> Matrix:
    return signatures.features[signatures.visible[:, patch], patch].astype(np.float64)


def _mean(total: Matrix, shared: Ids) -> Matrix:
    return np.where(shared > 0, (total / shared.clip(1)).clip(0, 1), -np.inf)
