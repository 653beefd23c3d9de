"""InsightFace's `.bin` pairs. The file is a pickle, and nothing in it is ever run."""

import pickle
from typing import Any

import numpy as np

from facesig._files import StrPath
from facesig.datasets._paths import existing
from facesig.datasets.records import Pairs, Sample, as_rows
from facesig.errors import FormatError, needs_extra

_FOLDS = 10


def read_bin(path: StrPath) -> Pairs:
    """Read `(encoded images, same flags)`, in ten consecutive folds as InsightFace does.

    The file names nobody. Images that same-person pairs link are taken as one person.
    """
    with needs_extra("evaluation"):
        from scipy.sparse import coo_array, csgraph
    path = existing(path)
    with path.open("rb") as file:
        try:
            listed, flags = _Unpickler(file, encoding="bytes").load()
            images = [_as_bytes(image) for image in listed]
            same = _as_flags(flags)
        except Exception as error:  # a damaged pickle can raise almost anything
            raise FormatError(f"{path} is not an InsightFace pairs file: {error}") from error
    if not len(same) or len(images) != 2 * len(same):
        raise FormatError(f"{path} has {len(images)} images for {len(same)} pairs")
    first: dict[bytes, int] = {}
    numbers = [first.setdefault(image, at) for at, image in enumerate(images)]
    sides = as_rows(np.unique(numbers, return_inverse=True)[1]).reshape(-1, 2)
    links = coo_array((np.ones(same.sum()), sides[same].T), shape=(len(first), len(first)))
    people = csgraph.connected_components(links, directed=False)[1]
    folds = np.array_split(same, min(_FOLDS, len(same)))
    return Pairs(
        protocol="bin",
        name=path.stem,
        samples=tuple(
            Sample(str(at), str(person), image, origin=f"{path}, pair {at // 2 + 1}")
            for (image, at), person in zip(first.items(), people, strict=True)
        ),
        reference=sides[:, 0],
        probe=sides[:, 1],
        same=same,
        fold=as_rows(np.repeat(range(len(folds)), [len(fold) for fold in folds])),
    )


class _Dtype:
    """Stands in for NumPy's dtype, which a hostile pickle could set to raw pointers."""

    def __init__(self, code: str | bytes, *_: Any) -> None:
        self.code = code.decode() if isinstance(code, bytes) else code
        if self.code not in ("b1", "u1", "i1", "i4", "i8"):
            raise ValueError(f"it holds an array of type {self.code!r}")

    def __setstate__(self, state: Any) -> None:
        pass


class _Array:
    """Stands in for NumPy's array, and keeps only its values."""

    def __init__(self, *_: Any) -> None:
        self.values: Any = b""

    def __setstate__(self, state: Any) -> None:
        self.values = _from_buffer(state[-1], state[2])


def _from_buffer(data: Any, dtype: _Dtype, *_: Any) -> Any:
    return np.frombuffer(_as_bytes(data), _Dtype(dtype.code).code)


def _as_bytes(value: Any = b"", encoding: str = "latin-1") -> bytes:
    if isinstance(value, str):  # how Python 3 writes bytes in the old protocols
        return value.encode("latin-1")
    return memoryview(value.values if isinstance(value, _Array) else value).tobytes()


def _as_flags(flags: Any) -> Any:
    values = flags.values if isinstance(flags, _Array) else flags
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if not all(isinstance(flag, int) and flag in (0, 1) for flag in values):
        raise ValueError("its second part must say True or False for each pair")
    return np.array(values, np.bool_)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = {
            ("numpy", "dtype"): _Dtype,
            ("numpy", "ndarray"): _Array,
            ("numpy", "_reconstruct"): _Array,
            ("numpy", "_frombuffer"): _from_buffer,
            ("numpy", "scalar"): lambda dtype, data: _from_buffer(data, dtype).item(),
            ("_codecs", "encode"): _as_bytes,
            ("builtins", "bytearray"): _as_bytes,
            ("__builtin__", "bytearray"): _as_bytes,
        }
        if (found := known.get((module.partition(".")[0], name))) is None:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return found
