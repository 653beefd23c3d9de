"""face_recognition's two comparisons, with the same results to the last bit."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig.compat import NotCoveredError

__all__ = ["compare_faces", "face_distance"]

# Exact types: a subclass, such as a masked array, has arithmetic of its own.
_PLAIN = (np.ndarray, list, tuple, np.memmap)
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def face_distance(face_encodings: Any, face_to_compare: Any) -> NDArray[Any]:
    """Give the Euclidean distance from each of `(n, d)` encodings to one of `(d,)`.

    >>> face_distance([np.array([3.0, 4.0])], np.zeros(2))
    array([5.])
    """
    if len(face_encodings) == 0:
        return np.empty(0)
    rows, one = face_encodings, face_to_compare
    if type(one) is np.ndarray and type(rows) in _PLAIN:
        rows = np.asarray(rows)
        if (
            rows.ndim == 2
            and rows.dtype in _FLOATS
            and rows.dtype == one.dtype
            and rows.shape[1:] == one.shape
            and one.size
            and rows.flags.c_contiguous
            and rows.flags.aligned
        ):
            return _core.distances(rows, one.copy())  # the copy is contiguous and aligned
    distances: NDArray[Any] = np.linalg.norm(rows - one, axis=1)
    return distances


def compare_faces(
    known_face_encodings: Any, face_encoding_to_check: Any, tolerance: float = 0.6
) -> list[np.bool_]:
    """Say, for each known encoding, whether its distance is at most `tolerance`."""
    return list(face_distance(known_face_encodings, face_encoding_to_check) <= tolerance)


def __getattr__(name: str) -> NoReturn:
    raise NotCoveredError(
        f"face_recognition.{name} is not covered by {__name__}, which has face_distance and "
        "compare_faces: import the rest from face_recognition itself"
    )
