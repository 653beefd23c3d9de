"""Opens `.npz` files so that damage is an error, never a missing or misshapen array.

A zip's checksums cover neither its list of members nor a member that is not read to its end.
"""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from facesig._files import StrPath

# All that zipfile and NumPy raise for bad bytes.
UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


@contextmanager
def open_npz(path: StrPath) -> Iterator[tuple[NpzFile, zipfile.ZipFile]]:
    """Give a file's arrays, and the same as the members of a zip. No pickle is ever run."""
    with Path(path).open("rb") as file, zipfile.ZipFile(file) as members, NpzFile(file) as arrays:
        for entry in members.infolist():
            _check(members, entry)
        yield arrays, members


def _check(members: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    # A comment is what the entries after this one become, when its length is damaged.
    if entry.comment or entry.header_offset < 0:
        raise ValueError("its list of arrays is damaged")
    with members.open(entry) as member:  # which compares the name in the list with the member's
        if entry.filename.endswith(".npy") and npy.read_magic(member) == (1, 0):
            shape, _, dtype = npy.read_array_header_1_0(member)
            size = member.tell() + math.prod(shape) * dtype.itemsize
            if size != entry.file_size and not dtype.hasobject:
                raise ValueError(f"{entry.filename} is not as long as its header says")
