"""The one rule for a file in a place that the user names: only facesig's own is ever replaced.

A file is known as ours by its content. An empty one holds nothing to lose, and is replaced too.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from facesig._files import StrPath, replacing

_HEAD = 4096  # bytes in which a file's mark must be


class Kind(NamedTuple):
    """A kind of file that facesig writes, in this release or an earlier one."""

    name: str
    recognises: Callable[[Path], object]


def refuse_foreign(path: StrPath, kind: Kind) -> None:
    """Raise FileExistsError if writing a file of this kind would replace any other file."""
    file = Path(path)
    if file.is_file() and file.stat().st_size and not kind.recognises(file):
        raise FileExistsError(
            f"{file} exists, and is not {kind.name} that facesig wrote: use another name"
        )


@contextmanager
def writing(path: StrPath, kind: Kind, *, force: bool = False) -> Iterator[IO[bytes]]:
    """Do as `replacing`, but without `force` only over an earlier file of this kind."""
    if not force:
        refuse_foreign(path, kind)
    with replacing(path) as file:
        yield file


def _starts(pattern: str) -> Callable[[Path], object]:
    def recognises(path: Path) -> object:
        with path.open("rb") as file:
            return re.match(pattern.encode(), file.read(_HEAD), re.DOTALL)

    return recognises


def _has_arrays(*names: str) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        import zipfile  # slow to import

        try:
            with zipfile.ZipFile(path) as archive:
                return {f"{name}.npy" for name in names} <= set(archive.namelist())
        except zipfile.BadZipFile:
            return False

    return recognises


def _is_plot(path: Path) -> bool:
    """Ours are Matplotlib's, but without the creator and the date that it usually adds."""
    content = path.read_bytes()
    return b"(Matplotlib pdf backend" in content and not re.search(rb"/Creat(or|ionDate)", content)


_STAMPED = r'\{\s*"format":\s*\d+,\s*'

PAGE = Kind("a page", _starts(r".*· facesig</title>"))
PLOT = Kind("a plot", _is_plot)
SIGNATURES = Kind("a file of signatures", _has_arrays("format", "features", "visible"))
EXPORT_LIST = Kind("a list of entries", _starts("\N{BOM}row,id,label,source,digest\r?\n"))
SHAPE_MODEL = Kind("a shape model", _has_arrays("format", "modes", "to_points"))
RESULT = Kind("a result", _starts(r'\{("format": \d+, )?"protocol": "[^"]*", "dataset": '))
SCORES = Kind("a score file", _starts(r"bio_ref_subject_id|(\S+ ){4}-?(\d+[.e]\S+|nan|inf)\r?\n"))
RECORD = Kind("a record", _starts(_STAMPED + '"(recipe|matcher)"'))
CALIBRATION = Kind("a calibration", _starts(_STAMPED + '"(shipped|sizes)"'))
