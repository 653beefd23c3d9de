"""Moves an index to and from a file or bytes."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._files import StrPath, replacing
from facesig.compat.faiss._base import Index, require_index
from facesig.compat.faiss._indexes import index_from
from facesig.compat.faiss._streams import PyCallbackIOReader, PyCallbackIOWriter

# Accepted, but a file is always read whole: the codes that make a search fast are not in it.
IO_FLAG_READ_ONLY, IO_FLAG_MMAP, IO_FLAG_MMAP_IFC = 2, 0x646F0008, 512


def write_index(index: Index, fname: StrPath | PyCallbackIOWriter, io_flags: int = 0) -> None:
    """Write a file that FAISS can read. A failure leaves the old file whole."""
    require_index(index)
    if isinstance(fname, PyCallbackIOWriter):
        index._write(fname._write)
        return
    path = Path(fname)
    try:
        if not path.exists():
            path.touch()
        mode = path.stat().st_mode  # the old file's or the umask's, as FAISS would leave it
        with replacing(path) as file:
            index._write(file.write)
        if path.is_file():
            path.chmod(mode)
    except OSError as error:
        raise RuntimeError(f"could not open {fname} for writing: {error.strerror}") from error


def read_index(fname: StrPath | PyCallbackIOReader, io_flags: int = 0) -> Index:
    """Read a flat index that FAISS or `write_index` wrote. Any fault raises RuntimeError."""
    if isinstance(fname, PyCallbackIOReader):
        return index_from(fname._index(), "the data")
    try:
        with Path(fname).open("rb") as file:
            return index_from(file, os.fspath(fname))
    except OSError as error:
        reason = error.strerror or "it is not a plain file"
        raise RuntimeError(f"could not open {fname} for reading: {reason}") from error


def serialize_index(index: Index, io_flags: int = 0) -> NDArray[np.uint8]:
    """Give the bytes that `write_index` would write."""
    require_index(index)
    file = io.BytesIO()
    index._write(file.write)
    return np.frombuffer(file.getbuffer(), np.uint8)


def deserialize_index(data: Any, io_flags: int = 0) -> Index:
    return index_from(io.BytesIO(data), "the data")
