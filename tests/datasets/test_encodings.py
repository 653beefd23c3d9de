"""A list is read only where its bytes can mean one thing."""

import pytest

from facesig.datasets import _lists
from facesig.errors import FormatError

NAMES = ["Łukasz Wałęsa", "Иван", "王伟", "Zoë 😀"]


def names(path):
    return [row["name"] for _, row in _lists.table(path, {}, required=["name"])]


@pytest.mark.parametrize("piece", [1, 5, 1 << 20])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_unicode_is_read_wherever_a_piece_ends(tmp_path, monkeypatch, mark, encoding, end, piece):
    monkeypatch.setattr(_lists, "_BYTES_AT_ONCE", piece)
    lines = ["name,row", *(f"{name},0" for name in NAMES)]
    (path := tmp_path / "list.csv").write_bytes((mark + end.join(lines)).encode(encoding))
    assert names(path) == NAMES
    assert [(place.line, line) for place, line in _lists.lines(path)] == list(enumerate(lines, 1))
    assert _lists.open_text(path).read() == "\n".join(lines)


@pytest.mark.parametrize(
    "content",
    [
        "name,row\nWałęsa,0".encode("cp1250"),
        "name,row\nИван,0".encode("cp1251"),
        "name,row\nZoë,0".encode("cp1252"),
        "name,row\n王伟,0".encode("gbk"),
        "name,row\nZoë,0\n".encode() + "José,1".encode("cp1252"),
        "name,row\nAda,0".encode("utf-16-le"),
        "name,row\nAda,0".encode("utf-32"),
        "row,name\n0,Zoë".encode()[:-1],
    ],
)
def test_anything_else_is_refused(tmp_path, content):
    (path := tmp_path / "list.csv").write_bytes(content)
    for read in (names, _lists.open_text):
        with pytest.raises(FormatError, match=r"list\.csv .* encoding.*save it as CSV UTF-8"):
            read(path)
