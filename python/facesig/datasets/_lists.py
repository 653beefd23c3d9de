"""Reads text lists as people and spreadsheets save them, and says where each line came from."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from facesig.errors import FormatError, needs_extra

_BYTES_AT_ONCE = 1 << 20
_HEADER_WITHIN = 20  # lines; a sheet may have a title above its header
_WORD = re.compile(r'[^\s,;"]+')


class Place(NamedTuple):
    """A line of a file."""

    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"

    def error(self, problem: str) -> FormatError:
        return FormatError(f"{self}: {problem}")

    def number(self, text: str, what: str) -> float:
        """Read a number whose decimal mark is a point or a comma."""
        try:
            return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise self.error(f"{what} must be a number, not {text[:40]!r}") from None

    def finite(self, text: str, what: str) -> float:
        if "," in text and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"{what} {text!r} may be in thousands: write it without the comma")
        if not math.isfinite(value := self.number(text, what)):
            raise self.error(f"{what} must be a finite number, not {text!r}")
        return value

    def integer(self, text: str, what: str) -> int:
        if not (value := self.finite(text, what)).is_integer():
            raise self.error(f"{what} must be a whole number, not {text[:40]!r}")
        return int(value)


def lines(path: Path) -> Iterator[tuple[Place, str]]:
    """Yield the lines that are neither empty nor comments."""
    for number, line in enumerate(_text(path), 1):
        if line.strip(' \t\r\n,;"\xa0\x1a') and not line.startswith(("#", "sep=")):
            yield Place(path, number), line.strip()


def words(path: Path) -> Iterator[tuple[Place, list[str]]]:
    """Yield each line's words, for lists without a header whose values hold no spaces."""
    return ((place, _WORD.findall(line)) for place, line in lines(path))


def table(
    path: Path, columns: Mapping[str, Sequence[str]], *, required: Sequence[str]
) -> Iterator[tuple[Place, dict[str, str]]]:
    """Yield a CSV file's rows by lower-case column name.

    Args:
        columns: the other names that each of our columns goes by.
        required: the columns that every row must fill; "a|b" asks for either.
    """
    header, _, rows = sheet(path, columns, required=required)
    for place, cells in rows:
        yield place, {name: cell for name, cell in zip(header, cells, strict=True) if name}


def sheet(
    path: Path, columns: Mapping[str, Sequence[str]], *, required: Sequence[str]
) -> tuple[list[str], list[str], Iterator[tuple[Place, list[str]]]]:
    """Do as `table`, but give the columns' names, their headings as written, and plain rows."""
    ours = {other: name for name, others in columns.items() for other in others}
    text = _text(path)
    start, delimiter, header, headings = _find_header(path, text, ours, required)
    filled = [next(name for name in either.split("|") if name in header) for either in required]
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[tuple[Place, list[str]]]:
        try:
            for cells in reader:
                place = Place(path, start + reader.line_num)
                cells = [cell.strip() for cell in cells]
                if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                    continue
                if any(cells[len(header) :]):
                    raise place.error(f"there are {len(cells)} values, but {len(header)} columns")
                cells = (cells + [""] * len(header))[: len(header)]
                for name in filled:
                    if not cells[header.index(name)]:
                        raise place.error(f"the {name} is missing")
                if _key(cells[header.index(filled[0])], ours) != filled[0]:  # or a repeated header
                    yield place, cells
        except csv.Error as error:
            raise Place(path, start + reader.line_num).error(f"this is not CSV: {error}") from None

    return header, headings, rows()


def normal(name: str) -> str:
    """Spell a name or a path one way, whichever system wrote it."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def person_name(text: str) -> str:
    """Normalise what is invisible in a name: the encoding of its accents, and its spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _find_header(
    path: Path, text: Iterator[str], ours: Mapping[str, str], required: Sequence[str]
) -> tuple[int, str, list[str], list[str]]:
    for number, line in enumerate(itertools.islice(text, _HEADER_WITHIN), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            keys = [_key(cell, {}) for cell in cells]
            # A column with our own name for it wins over one with another name.
            header = [key if ours.get(key) in keys else ours.get(key, key) for key in keys]
            if len(header) > 1 and all(set(either.split("|")) & set(header) for either in required):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise Place(path, number).error(f"two columns give the {twice[0]}")
                return number, delimiter, header, cells
    wanted = ", ".join(either.replace("|", " or ") for either in required)
    raise Place(path, 1).error(f"expected a CSV header that names the columns {wanted}")


def _key(cell: str, ours: Mapping[str, str]) -> str:
    key = re.sub(r"[\s_-]+", "_", cell.strip().lower())
    return ours.get(key, key)


def open_text(path: Path) -> IO[str]:
    """Give a file's whole text, for formats that are not read by the line."""
    return io.StringIO("".join(_text(path)))


def _text(path: Path) -> Iterator[str]:
    """Yield the lines of UTF-8, or of UTF-16 with a BOM. Any other encoding would be a guess."""
    with needs_extra("photos"):
        from webencodings import iter_decode
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    with path.open("rb") as file:
        try:
            pieces, _ = iter_decode(
                iter(partial(file.read, _BYTES_AT_ONCE), b""), "utf-8", "strict"
            )
            for piece in pieces:
                if "\0" in piece:
                    raise _wrong_encoding(path, "zero bytes")
                *whole, rest = (rest + newlines.decode(piece)).split("\n")
                yield from (line + "\n" for line in whole)
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 12, 0) : error.end + 12]
            raise _wrong_encoding(path, repr(near)[1:]) from None
    if rest := rest + newlines.decode("", final=True):
        yield rest


def _wrong_encoding(path: Path, found: str) -> FormatError:
    return FormatError(
        f"{path} is not text in the UTF-8 encoding, since it holds {found}: save it as CSV UTF-8, "
        "or as UTF-8 text if it is not a table"
    )
