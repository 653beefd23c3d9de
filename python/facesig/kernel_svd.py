"""The SVD of samples in a kernel's feature space: projection, pre-images and principal angles.

With `A = [phi(x_1) ... phi(x_n)]` and the Gram matrix `M = A'A = Q delta Q'`, the left singular
vectors are `U = A Q delta^(-1/2) = A alpha`. Nothing is centred, which sets it apart from kernel
PCA. The equations are numbered as in Vinay et al., "Facial Analysis using Jacobians and Gradient
Boosting".
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from facesig import kernels
from facesig._blocks import slices
from facesig.errors import needs_extra

with needs_extra("boosting"):
    from scipy.linalg import eigh
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["KernelSVD", "orthonormal_basis", "principal_angles"]

Matrix = NDArray[np.float64]

_NUMBERS_AT_ONCE = 1 << 21  # in a batch of samples, and in its kernel values
_ROWS_AT_ONCE = 512  # small samples then stay in the cache between the steps
_STEPS = 10  # of the pre-image's iteration, which mostly settles sooner
_SETTLED = 1e-5  # a last step's squared length, in units of 1 / gamma


def orthonormal_basis(gram: Any, rank: int | None = None) -> tuple[Matrix, Matrix]:
    """Give `alpha`, `(n, r)`, and the singular values, from a Gram matrix (equations 1 and 2).

    `r` is at most `rank`. Directions that are only rounding error are left out.
    """
    matrix = np.asarray(gram)
    top = (len(matrix) - rank, len(matrix) - 1) if rank and rank < len(matrix) / 8 else None
    values, vectors = eigh(
        matrix.astype(np.float64, copy=False), subset_by_index=top, driver="evr" if top else "evd"
    )
    precision = np.finfo(matrix.dtype if matrix.dtype.kind == "f" else np.float64).eps
    noise = max(values[-1], 0) * precision * max(np.sqrt(len(matrix)), 10)
    kept = np.flatnonzero(values > noise)[::-1][:rank]
    singular = np.sqrt(values[kept])
    return vectors[:, kept] / singular, singular


def principal_angles(
    A: Any,
    B: Any,
    n_components: int | None = None,
    *,
    kernel: str = "linear",
    gamma: float | None = None,
    degree: float = 3,
    coef0: float = 1,
) -> Matrix:
    """Give the rising angles, in radians, between the subspaces of two sets of rows.

    >>> np.degrees(principal_angles([[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 1, 1]])).round()
    array([ 0., 45.])
    """
    model = KernelSVD(n_components, kernel=kernel, gamma=gamma, degree=degree, coef0=coef0)
    return model.fit(A).principal_angles(B)


class KernelSVD(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A truncated SVD in a kernel's feature space. Each row is a sample, such as a flat image.

    Up to `max_basis` samples it is exact. Beyond that it is the SVD of all the samples, projected
    on the span of `max_basis` random ones. They are read in batches, in any dtype and from a
    memory map too, so the memory needed does not grow with their number.

    Args:
        n_components: the rank `r`; by default all that the samples have.
        kernel, degree, coef0: as in `kernels.gram`.
        gamma: by default from the samples' spread, so that their units don't matter.
        random_state: picks the `max_basis` samples.

    Attributes:
        basis_: `(m, d)`, the samples that the singular vectors are made of.
        coefficients_: `(m, r)`, the `alpha` of `U = A alpha`.
        singular_values_: `(r,)`, falling.
        inverse_map_: `(r, d)`, the linear map from coordinates that best gives back the samples.

    >>> model = KernelSVD(1, kernel="linear").fit([[1, 1], [2, 2], [3, 3]])
    >>> model.denoise([[1, 3]]).round(6)
    array([[2., 2.]])
    """

    basis_: Matrix
    coefficients_: Matrix
    singular_values_: Matrix
    inverse_map_: Matrix
    gamma_: float

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        max_basis: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.max_basis = max_basis
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the singular vectors of the `(n, d)` samples."""
        rank, most = self.n_components, self.max_basis
        if not isinstance(most, Integral) or most < 1:
            raise ValueError(f"max_basis must be a whole number from 1, not {most!r}")
        if rank is not None and not (isinstance(rank, Integral) and 1 <= rank <= most):
            raise ValueError(
                f"n_components must be None, or from 1 to max_basis ({most}), not {rank!r}"
            )
        if self.kernel == "additive_chi2":
            raise ValueError("additive_chi2 is no inner product, so it has no SVD: use chi2")
        X = validate_data(self, X)
        exact = len(X) <= most
        rows = np.arange(len(X))
        if not exact:
            rows = np.sort(check_random_state(self.random_state).choice(rows, most, replace=False))
        self.basis_ = X[rows].astype(np.float64, copy=False)
        self.gamma_ = _gamma_for(self.kernel, self.basis_) if self.gamma is None else self.gamma
        alpha, singular = orthonormal_basis(self._gram(self.basis_), rank if exact else None)
        if not exact and alpha.size:
            scatter = np.zeros((alpha.shape[1],) * 2)
            for batch in self._batches(X):
                coordinates = self._gram(batch) @ alpha
                scatter += coordinates.T @ coordinates
            turn, singular = orthonormal_basis(scatter, rank)
            alpha = alpha @ (turn * singular)
        # An eigenvector's sign is arbitrary: fix it, so that refitting gives the same coordinates.
        largest = alpha[np.abs(alpha).argmax(axis=0), np.arange(alpha.shape[1])]
        self.coefficients_, self.singular_values_ = alpha * np.sign(largest), singular
        # Least squares needs no solver here, since the coordinates' columns are orthogonal.
        self.inverse_map_ = np.zeros((len(singular), X.shape[1]))
        for batch in self._batches(X):
            self.inverse_map_ += (self._gram(batch) @ self.coefficients_ / singular**2).T @ batch
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self.singular_values_)

    def transform(self, X: Any) -> Matrix:
        """Give each sample's coordinates `U' phi(x)`: `(n, r)`."""
        return np.concatenate([self._project(batch) for batch in self._checked_batches(X)])

    def inverse_transform(self, X: Any) -> Matrix:
        """Give the pre-image of each row of coordinates: the sample that maps nearest to it.

        It is exact for the linear kernel. The rbf kernel's is the fixed point of Mika et al.
        (1999). The others' is by `inverse_map_`.
        """
        check_is_fitted(self)
        X = check_array(X, ensure_min_features=0)
        if X.shape[1] != self._n_features_out:
            raise ValueError(f"X must have {self._n_features_out} components, not {X.shape[1]}")
        return np.concatenate([self._preimage(z, z @ self.inverse_map_) for z in self._batches(X)])

    def denoise(self, X: Any) -> Matrix:
        """Project each sample, and give the projection's pre-image: `(n, d)`."""
        return np.concatenate(
            [self._preimage(self._project(batch), batch) for batch in self._checked_batches(X)]
        )

    def principal_angles(self, other: Any) -> Matrix:
        """Give the rising angles, in radians, between this subspace and another (equations 3, 4).

        `other` is a fitted `KernelSVD` with the same kernel, or `(n, d)` samples to fit one to.
        """
        check_is_fitted(self)
        if not isinstance(other, KernelSVD):
            other = KernelSVD(**self.get_params() | {"gamma": self.gamma_}).fit(other)
        check_is_fitted(other)
        if other._kernel() != self._kernel():
            raise ValueError(
                f"subspaces of the kernels {self._kernel()} and {other._kernel()} can't be "
                "compared: fit both with the same kernel and gamma"
            )
        overlap = other.coefficients_.T @ self._project(other.basis_)
        return np.asarray(np.arccos(np.linalg.svd(overlap, compute_uv=False).clip(0, 1)))

    def _kernel(self) -> tuple[str, float, float, float]:
        return self.kernel, self.gamma_, self.degree, self.coef0

    def _gram(self, samples: Matrix) -> Matrix:
        return kernels.gram(samples, self.basis_, *self._kernel())

    def _project(self, samples: Matrix) -> Matrix:
        return self._gram(samples) @ self.coefficients_

    def _preimage(self, coordinates: Matrix, start: Matrix) -> Matrix:
        if self.kernel != "rbf":
            return coordinates @ self.inverse_map_
        expansion, points = coordinates @ self.coefficients_.T, start.copy()
        moving = np.arange(len(points))
        for _ in range(_STEPS):
            weights = self._gram(now := points[moving])
            weights *= expansion[moving]
            total = weights.sum(axis=1, keepdims=True)
            # Far from every sample the weights vanish or cancel, so use the linear map there.
            lost = total[:, 0] <= 1e-6 * np.abs(weights).sum(axis=1)
            total[lost] = np.inf
            moved = weights @ self.basis_ / total
            moved[lost] = coordinates[moving[lost]] @ self.inverse_map_
            now -= moved
            steps = self.gamma_ * np.einsum("nd,nd->n", now, now)
            points[moving] = moved
            if not len(moving := moving[steps > _SETTLED]):
                break
        return points

    def _checked_batches(self, X: Any) -> Iterator[Matrix]:
        check_is_fitted(self)
        return self._batches(validate_data(self, X, reset=False))

    def _batches(self, X: NDArray[Any]) -> Iterator[Matrix]:
        step = int(np.clip(_NUMBERS_AT_ONCE // max(self.basis_.shape), 1, _ROWS_AT_ONCE))
        return (X[block].astype(np.float64) for block in slices(len(X), step))


def _gamma_for(kernel: str, samples: Matrix) -> float:
    """Give the inverse of the kernel's distance, or product, for two typical samples."""
    if kernel in ("linear", "cosine"):
        return 1.0
    if kernel == "rbf":
        typical = 2 * samples.var(axis=0).sum()
    elif kernel == "laplacian":
        typical = np.abs(samples - samples.mean(axis=0)).sum(axis=1).mean()
    elif kernel == "chi2":
        typical = -kernels.gram(samples[:200], kernel="additive_chi2").mean()
    else:
        typical = np.square(samples).sum(axis=1).mean()
    return float(1 / typical) if typical > 0 else 1.0
