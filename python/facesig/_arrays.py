"""Turns whatever array a caller has into one that the core can read."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Ids = NDArray[np.int64]
Image = NDArray[np.uint8]

MAX_PATCHES = 64
MAX_NUMBERS = 1 << 20


def as_array(values: Any) -> NDArray[Any]:
    """Do as `np.asarray`, but unbox the vectors or numbers that a pandas or Arrow column holds."""
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype.kind == "O" and array.size else array


def as_real(values: Any, name: str) -> NDArray[Any]:
    """View `values` as a NumPy array of real numbers, copying only where it must."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if hasattr(values, "detach"):  # a torch tensor, perhaps on a GPU or part of a graph
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # NumPy has no bfloat16
    elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_real(row, name) for row in values]
    try:
        array = as_array(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one length: {error}") from None
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # such as bfloat16
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def packed(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Give `array` the dtype, C order and alignment that the core expects."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def as_directions(array: NDArray[Any]) -> Floats:
    """Convert to float32, keeping the direction of each vector along the last axis.

    A vector beyond float32's range is scaled by a power of two, which changes no cosine.
    """
    if array.dtype == np.float32:
        return packed(array, np.float32)
    if array.dtype.kind == "f" and array.itemsize > 4 and array.size:
        peak = np.maximum(array.max(axis=-1), -array.min(axis=-1))
        exponent = np.frexp(np.where(np.isfinite(peak), peak, 1))[1]
        excess = exponent - exponent.clip(-80, 127)
        if excess.any():
            array = np.ldexp(array, -excess[..., None])
    with np.errstate(over="ignore", under="ignore"):  # hidden patches may hold anything
        return packed(array, np.float32)


def as_patches(values: Any, name: str) -> Floats:
    """Read `(n, m, d)` patch vectors, or `(n, d)` embeddings as one patch each."""
    array = as_real(values, name)
    if array.ndim not in (2, 3) or 0 in array.shape[1:]:
        hint = "; for one vector, pass [vector]" if array.ndim == 1 else ""
        raise ValueError(f"{name} must have shape (n, m, d) or (n, d), not {array.shape}{hint}")
    if array.ndim == 2:
        array = array[:, None]
    _, patches, numbers = array.shape
    if patches > MAX_PATCHES or patches * numbers > MAX_NUMBERS:
        raise ValueError(
            f"{name} have {patches} patches of {numbers} numbers, but the limits are "
            f"{MAX_PATCHES} patches and {MAX_NUMBERS:,} numbers a signature"
        )
    return as_directions(array)


def as_visible(values: Any, shape: tuple[int, ...], name: str) -> Flags:
    """Read one flag a patch. None means that all are visible."""
    if values is None:
        return np.ones(shape, np.bool_)
    array = as_real(values, name)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, one flag a patch, not {array.shape}")
    if array.dtype != np.bool_ and not ((array == 0) | (array == 1)).all():
        raise ValueError(f"{name} must hold only True and False, or 1 and 0")
    return packed(array, np.bool_)


def as_attributes(values: Any, name: str) -> Floats:
    """Read `(n, a)` attribute logits."""
    array = as_real(values, name)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (n, a), not {array.shape}")
    return as_directions(array)


def as_weights(values: Any, name: str) -> NDArray[np.float64]:
    """Read attribute weights, of any shape."""
    array = packed(as_real(values, name), np.float64)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative")
    return array


def as_number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Read one real number within `[low, high]`."""
    if type(value) not in (float, int) and (not isinstance(value, Real) or isinstance(value, bool)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not low <= float(value) <= high:
        limits = "a number" if math.isinf(low) else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {limits}, not {value}")
    return float(value)


def unit_rows(rows: NDArray[Any]) -> NDArray[Any]:
    """Scale to length 1 along the last axis. Zeros stay zeros."""
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))
