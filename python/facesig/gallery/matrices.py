"""Reads another system's embeddings: a `.npy` matrix, or a FAISS flat index."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from facesig._arrays import Ids
from facesig._npz import UNREADABLE
from facesig.errors import FormatError
from facesig.gallery import faiss_file
from facesig.signatures import Signatures


class Matrix(NamedTuple):
    """Embeddings, and the ids by which their system knew them. Those may repeat."""

    signatures: Signatures
    ids: Ids | None = None
    mapped: bool = False  # whether the ids were chosen, and not just counted up from 0


def read_matrix(path: Path) -> Matrix | None:
    """Read a file by its content, whatever its name. Give None if it is of neither kind."""
    with path.open("rb") as file:
        start = file.read(len(npy.MAGIC_PREFIX))
    try:
        if start == npy.MAGIC_PREFIX:
            return _from_npy(path)
        return _from_faiss(path) if faiss_file.is_index(start[:4]) else None
    except faiss_file.NotFlatError as error:
        raise FormatError(
            f"{error} is not a flat index by inner product or L2: save the vectors themselves "
            "as a .npy matrix, and import that"
        ) from None
    except UNREADABLE as error:
        raise FormatError(f"{path} holds no usable embeddings: {error}") from error


def _from_npy(path: Path) -> Matrix:
    vectors = npy.open_memmap(path, "r")  # which never runs a pickle, and checks the file's size
    if vectors.dtype.kind == "V" and not vectors.dtype.names:
        raise ValueError("a .npy can't say that it holds bfloat16: save .astype('float32')")
    return Matrix(Signatures(vectors))


def _from_faiss(path: Path) -> Matrix:
    with path.open("rb") as file:
        index = faiss_file.read_layout(file, str(path))
    vectors = np.memmap(path, "<f4", "r", index.start, (index.ntotal, index.d))
    ids = np.arange(index.ntotal) if index.ids is None else index.ids
    return Matrix(Signatures(vectors), ids, index.ids is not None)
