"""The core's kernels, with plain arrays in and out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import (
    Floats,
    as_attributes,
    as_number,
    as_patches,
    as_real,
    as_visible,
    as_weights,
    packed,
)

__all__ = ["attribute_cosine", "gram", "patch_cosine", "vlad"]

_LARGEST = float(np.finfo(np.float32).max)
_GRAM_KERNELS = _core.GramKernel.__members__


def patch_cosine(
    probes: Any, gallery: Any, probe_visible: Any = None, gallery_visible: Any = None
) -> Floats:
    """Give the mean cosine over the patches visible in both, or -inf where there is none.

    Args:
        probes: `(q, m, d)` or `(q, d)`.
        gallery: `(n, m, d)` or `(n, d)`.
        probe_visible: `(q, m)` flags; by default all True.
        gallery_visible: `(n, m)` flags; by default all True.

    Returns:
        `(q, n)` float32.

    >>> patch_cosine([[[1, 0], [0, 1]]], [[[2, 0], [1, 0]]])
    array([[0.5]], dtype=float32)
    """
    left, right = as_patches(probes, "probes"), as_patches(gallery, "gallery")
    if left.shape[1:] != right.shape[1:]:
        raise ValueError(
            "probes have {} patches of {} numbers, but the gallery has {} of {}".format(
                *left.shape[1:], *right.shape[1:]
            )
        )
    if probe_visible is not None:
        probe_visible = as_visible(probe_visible, left.shape[:2], "probe_visible")
    if gallery_visible is not None:
        gallery_visible = as_visible(gallery_visible, right.shape[:2], "gallery_visible")
    sides = (left, probe_visible, None), (right, gallery_visible, None)
    return _core.scores(_core.Layout(left.shape[1], left.shape[2], 0), *sides, 0, None, False)


def attribute_cosine(probes: Any, gallery: Any, weights: Any = None) -> Floats:
    """Give `sum(w a b) / sqrt(sum(w a a) sum(w b b))`, or 0 where either norm is 0.

    Args:
        probes: `(q, a)`.
        gallery: `(n, a)`.
        weights: `(a,)`, or `(q, a)` for a row a probe; not negative; by default equal.

    Returns:
        `(q, n)` float32.

    >>> attribute_cosine([[1, 1]], [[1, -1]], weights=[1, 0])
    array([[1.]], dtype=float32)
    """
    left, right = as_attributes(probes, "probes"), as_attributes(gallery, "gallery")
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"probes have {left.shape[1]} attributes, but the gallery has {right.shape[1]}"
        )
    if weights is not None:
        weights = as_weights(weights, "weights")
        if weights.shape not in (left.shape[1:], left.shape):
            raise ValueError(
                f"weights must have shape {left.shape[1:]} or {left.shape}, not {weights.shape}"
            )
    return _core.attribute_cosine(left, right, weights)


def vlad(descriptor_sets: Iterable[Any], codebook: Any, power: float = 0.5) -> NDArray[Any]:
    """Sum each set's residuals from their nearest words, then power- and L2-normalise them.

    Args:
        descriptor_sets: `n` arrays of shape `(t_i, d)`.
        codebook: `(K, d)` words. A descriptor equally near to two takes the first.
        power: each sum `v` becomes `sign(v) * abs(v) ** power`.

    Returns:
        `(n, K * d)` unit rows, with zeros for an empty set; float64 if any input is, else float32.

    >>> vlad([[[1.0, 0.0]]], [[0.0, 0.0], [5.0, 5.0]])
    array([[1., 0., 0., 0.]])
    """
    power = as_number(power, "power", 0, 64)
    if power == 0:
        raise ValueError("power must be above 0")
    words = _matrix(codebook, "codebook")
    if not len(words):
        raise ValueError("the codebook has no word")
    sets = [as_real(descriptors, "descriptors") for descriptors in descriptor_sets]
    for index, descriptors in enumerate(sets):
        if descriptors.shape[1:] != words.shape[1:] and descriptors.shape != (0,):
            raise ValueError(
                f"descriptor set {index} must have shape (t, {words.shape[1]}), like the "
                f"codebook's words, not {descriptors.shape}"
            )
    dtypes = {array.dtype for array in (words, *sets) if array.size}
    wide = any(dtype.kind == "f" and dtype.itemsize > 4 for dtype in dtypes)
    dtype = np.float64 if wide else np.float32
    return _core.vlad([packed(array, dtype) for array in sets], packed(words, dtype), power)


def gram(
    X: Any,
    Y: Any = None,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: float = 3,
    coef0: float = 1,
) -> NDArray[Any]:
    """Give the kernel of every row of `X` with every row of `Y`, as scikit-learn defines it.

    Args:
        X: `(n, d)`.
        Y: `(p, d)`; by default `X`, which halves the work.
        kernel: linear, poly, rbf, laplacian, sigmoid, chi2, additive_chi2 or cosine.
        gamma: by default `1 / d`, but 1 for chi2.
        degree: of poly.
        coef0: of poly and sigmoid.

    Returns:
        `(n, p)`; float32 if both inputs are, else float64.

    >>> gram([[1, 2], [3, 4]], kernel="linear")
    array([[ 5., 11.],
           [11., 25.]])
    """
    if kernel not in _GRAM_KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(_GRAM_KERNELS)}, not {kernel!r}")
    x = _matrix(X, "X")
    y = x if Y is None or Y is X else _matrix(Y, "Y")
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"X has {x.shape[1]} numbers a row, but Y has {y.shape[1]}")
    if gamma is None:
        gamma = 1 if kernel == "chi2" else 1 / x.shape[1]
    dtype = np.float32 if x.dtype.char == y.dtype.char == "f" else np.float64
    left = packed(x, dtype)
    return _core.gram(
        left,
        left if y is x else packed(y, dtype),
        _GRAM_KERNELS[kernel],
        as_number(gamma, "gamma", 0, _LARGEST),
        as_number(degree, "degree", 0, _LARGEST),
        as_number(coef0, "coef0", -_LARGEST, _LARGEST),
    )


def _matrix(values: Any, name: str) -> NDArray[Any]:
    array = as_real(values, name)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (n, d) with d >= 1, not {array.shape}")
    return array
