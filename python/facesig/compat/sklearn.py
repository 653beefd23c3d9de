"""scikit-learn's pairwise kernels, fit for `SVC(kernel=...)`.

Dense arrays go to the core. Whatever it refuses goes to scikit-learn itself, so sparse matrices and
callable metrics work, and bad input gets scikit-learn's own error.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral
from typing import Any, NoReturn, ParamSpec

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import as_number, as_real
from facesig.compat import NotCoveredError
from facesig.kernels import gram

__all__ = [
    "KERNEL_PARAMS",
    "PAIRWISE_KERNEL_FUNCTIONS",
    "additive_chi2_kernel",
    "chi2_kernel",
    "cosine_similarity",
    "kernel_metrics",
    "laplacian_kernel",
    "linear_kernel",
    "pairwise_kernels",
    "polynomial_kernel",
    "rbf_kernel",
    "sigmoid_kernel",
]

_P = ParamSpec("_P")


def _or_original(ours: Callable[_P, Any]) -> Callable[_P, Any]:
    @wraps(ours)
    def kernel(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        try:
            return ours(*args, **kwargs)
        except (TypeError, ValueError):
            if find_spec("sklearn") is None:
                raise
        return getattr(import_module("sklearn.metrics.pairwise"), ours.__name__)(*args, **kwargs)

    return kernel


@_or_original
def linear_kernel(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """Give `x . y` for each row of `X`, `(n, d)`, and of `Y`, `(p, d)` or by default `X`.

    As for the other kernels, the result is `(n, p)`: float32 if both inputs are, else float64.
    """
    _check_flag(dense_output, "dense_output")
    return gram(*_dense(X, Y), "linear")


@_or_original
def polynomial_kernel(
    X: Any, Y: Any = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> Any:
    """Give `(gamma x . y + coef0) ** degree`; gamma is by default `1 / d`."""
    return gram(*_dense(X, Y), "poly", gamma, as_number(degree, "degree", 1), coef0)


@_or_original
def sigmoid_kernel(X: Any, Y: Any = None, gamma: float | None = None, coef0: float = 1) -> Any:
    """Give `tanh(gamma x . y + coef0)`; gamma is by default `1 / d`."""
    return gram(*_dense(X, Y), "sigmoid", gamma, coef0=coef0)


@_or_original
def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> Any:
    """Give `exp(-gamma |x - y| ** 2)`; gamma is by default `1 / d`.

    >>> rbf_kernel([[0, 0], [1, 1]]).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    return gram(*_dense(X, Y), "rbf", gamma)


@_or_original
def laplacian_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> Any:
    """Give `exp(-gamma sum(abs(x - y)))`, always in float64; gamma is by default `1 / d`."""
    x, y = _dense(X, Y)
    gamma = None if gamma is None else _positive(gamma)
    return gram(x.astype(np.float64, copy=False), None if y is x else y, "laplacian", gamma)


@_or_original
def additive_chi2_kernel(X: Any, Y: Any = None) -> Any:
    """Give `-sum((x - y) ** 2 / (x + y))`, of rows that are not negative."""
    return gram(*_dense(X, Y), "additive_chi2")


@_or_original
def chi2_kernel(X: Any, Y: Any = None, gamma: float = 1.0) -> Any:
    """Give `exp(gamma additive_chi2_kernel(X, Y))`."""
    return gram(*_dense(X, Y), "chi2", _positive(gamma))


@_or_original
def cosine_similarity(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """Give `x . y / (|x| |y|)`."""
    _check_flag(dense_output, "dense_output")
    x, y = _dense(X, Y)
    cosines = gram(x, y, "cosine")
    # scikit-learn leaves a row of next to no length as it is, rather than make it a unit vector.
    for rows, side in ((x, cosines), (y, cosines.T)):
        with np.errstate(over="ignore", under="ignore"):
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=cosines.dtype))
        short = np.flatnonzero(lengths < 10 * np.finfo(cosines.dtype).eps)
        side[short] *= lengths[short, None]
    return cosines


PAIRWISE_KERNEL_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "additive_chi2": additive_chi2_kernel,
    "chi2": chi2_kernel,
    "cosine": cosine_similarity,
    "laplacian": laplacian_kernel,
    "linear": linear_kernel,
    "poly": polynomial_kernel,
    "polynomial": polynomial_kernel,
    "rbf": rbf_kernel,
    "sigmoid": sigmoid_kernel,
}
KERNEL_PARAMS: dict[str, frozenset[str]] = {
    **dict.fromkeys(["additive_chi2", "cosine", "linear"], frozenset()),
    **dict.fromkeys(["chi2", "laplacian", "rbf"], frozenset({"gamma"})),
    **dict.fromkeys(["poly", "polynomial"], frozenset({"gamma", "degree", "coef0"})),
    "sigmoid": frozenset({"gamma", "coef0"}),
}


def kernel_metrics() -> dict[str, Callable[..., Any]]:
    """Give the kernels that `pairwise_kernels` knows by name."""
    return PAIRWISE_KERNEL_FUNCTIONS


@_or_original
def pairwise_kernels(
    X: Any,
    Y: Any = None,
    metric: Any = "linear",
    *,
    filter_params: bool = False,
    n_jobs: int | None = None,
    **kwds: Any,
) -> Any:
    """Give the kernel called `metric`. The core's threads follow OpenMP's limit, not `n_jobs`."""
    if metric not in PAIRWISE_KERNEL_FUNCTIONS:
        raise ValueError(
            f"metric must be one of {', '.join(PAIRWISE_KERNEL_FUNCTIONS)}, not {metric!r}; "
            "'precomputed' and callables need scikit-learn to be installed"
        )
    if n_jobs == 0 or not isinstance(n_jobs, Integral | None):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    _check_flag(filter_params, "filter_params")
    if filter_params:
        kwds = {name: value for name, value in kwds.items() if name in KERNEL_PARAMS[metric]}
    return PAIRWISE_KERNEL_FUNCTIONS[metric](X, Y, **kwds)


def _dense(X: Any, Y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    x = as_real(X, "X")
    y = x if Y is None or Y is X else as_real(Y, "Y")
    if not (x.size and y.size):
        raise ValueError(f"X and Y need a row and a column, but are {x.shape} and {y.shape}")
    return x, y


def _positive(gamma: Any) -> float:
    if as_number(gamma, "gamma") <= 0:
        raise ValueError(f"gamma must be above 0, not {gamma}")
    return float(gamma)


def _check_flag(value: Any, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def __getattr__(name: str) -> NoReturn:
    raise NotCoveredError(
        f"{name} is not covered by {__name__}, which has the kernels of "
        "sklearn.metrics.pairwise: import the rest from scikit-learn itself"
    )
