"""Opens `.npz` files so that damage is an error, never a missing or misshapen array.

A zip's checksums cover neither its list of members nor a member that is not read to its end.
"""

import io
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


# Signatures hardly compress: about 1.1 times, and 10 if most of them is zeros.
MOST_RATIO = 100
_ALWAYS_FINE = 1 << 24  # bytes


@contextmanager
def open_npz(source: StrPath | bytes) -> Iterator[tuple[NpzFile, zipfile.ZipFile]]:
    """Give a file's arrays, and the same as the members of a zip. No pickle is ever run."""
    with (
        io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file,
        zipfile.ZipFile(file) as members,
        NpzFile(file) as arrays,
    ):
        packed = file.seek(0, io.SEEK_END)
        unpacked = sum(entry.file_size for entry in members.infolist())
        if unpacked > max(MOST_RATIO * packed, _ALWAYS_FINE):
            raise ValueError(
                f"its {packed:,} bytes would unpack to {unpacked:,}, and the limit is {MOST_RATIO} "
                "times as many. If you trust it, save it again without compression"
            )
        for entry in members.infolist():
            _check(members, entry)
        yield arrays, members


def _check(members: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    # If an entry's length is damaged, the entries after it are read as its comment.
    if entry.comment or entry.header_offset < 0:
        raise ValueError("its list of arrays is damaged")
    # Python unpacks the other kinds, which NumPy never writes, without a bound on their size.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} is not compressed as NumPy does it")
    with members.open(entry) as member:  # which compares the name in the list with the member's
        if entry.filename.endswith(".npy"):
            old = npy.read_magic(member) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, _, dtype = read_header(member)
            size = member.tell() + math.prod(shape) * dtype.itemsize
            if size != entry.file_size and not dtype.hasobject:
                raise ValueError(f"{entry.filename} is not as long as its header says")
