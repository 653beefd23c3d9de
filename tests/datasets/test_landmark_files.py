"""Each format of landmark file gives the same points, however it was saved."""

import numpy as np
import pytest

from facesig.datasets.landmarks import read_landmarks
from facesig.errors import FormatError

POINTS = [[10.5, 20], [30, 20], [20, 35.25], [20, 50]]
PTS = "version: 1\nn_points:  4\n{\n11.5 21\n31 21\n21 36.25\n21 51\n}\n"
TXT = "10.5,20\n30,20\n20,35.25\n20,50\n"
ROWS = "".join(f"0 \t4 \t{x / 100} \t{y / 200} \t0 \t0 \t1\n" for x, y in POINTS)
ASF = f"# number of model points\n4\n\n{ROWS}\n# host image\nZoë.bmp\n"
PARTS = "".join(
    f"<part name='{name}' x='{x}' y='{y}'/>"
    for name, (x, y) in reversed(list(zip((0, 1, 2, 10), POINTS, strict=True)))
)
XML = (
    "<?xml version='1.0' encoding='ISO-8859-1'?><dataset><images><image file='Zoë.JPG'>"
    f"<box>{PARTS}</box><box/><box ignore='1'><part name='0' x='1' y='1'/></box>"
    "</image></images></dataset>"
)


def folder_with(root, suffix, text, encoding="utf-8"):
    (root / "Zoë.JPG").touch()
    (root / "README.txt").write_text("These are faces.")
    (root / f"Zoë{suffix}").write_text(text, encoding=encoding, newline="")
    return root


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".pts", PTS),
        (".PTS", PTS.replace("\n", "\r\n").replace(".", ",")),
        (".asf", ASF),
        (".xml", XML),
        (".txt", TXT),
        (".txt", "X, Y\n" + TXT.replace(",", ", ")),
        (".txt", TXT.replace(",", ";").replace(".", ",")),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, suffix, text, encoding):
    (face,) = read_landmarks(folder_with(tmp_path, suffix, text, encoding))
    assert face.photo == tmp_path / "Zoë.JPG"
    np.testing.assert_allclose(face.in_pixels(100, 200), POINTS, rtol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".pts", PTS.replace("31 21\n", ""), "has 4 points, but has 3"),
        (".pts", PTS.replace("31 21", "31 nan"), "line 5: .* no place"),
        (".txt", TXT.replace("30,20", "30,20,1"), "line 2: expected x and y"),
        (".txt", "1,2\n", "1 points, under 4"),
        (".asf", "", "is empty"),
        (".asf", ASF.replace("0.105", "105"), "shares of the photo"),
        (".xml", XML[:-9], "not well-formed"),
        (".xml", XML.replace("x='30'", ""), "needs numbers"),
        (".xml", XML.replace("Zoë", "gone"), "there is no .*gone.JPG"),
        (" 2.pts", PTS, "has no photo"),
    ],
)
def test_a_bad_file_is_named(tmp_path, suffix, text, message):
    with pytest.raises(FormatError, match=f"Zoë.*{message}"):
        read_landmarks(folder_with(tmp_path, suffix, text))


def test_the_file_with_other_points_than_the_rest_is_named(tmp_path):
    for name, text in {"a": TXT + "5,5\n", "b": TXT, "c": TXT}.items():
        (tmp_path / f"{name}.png").touch()
        (tmp_path / f"{name}.txt").write_text(text)
    with pytest.raises(FormatError, match=r"a\.txt .* 5 points, but most have 4"):
        read_landmarks(tmp_path)


def test_linked_folders_are_read_and_hidden_ones_are_not(tmp_path):
    for name in ("elsewhere/a.heic", "set/b.png", "set/.ipynb_checkpoints/b-checkpoint.pts"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for name in ("elsewhere/a.txt", "set/b.png.txt"):
        (tmp_path / name).write_text(TXT)
    (tmp_path / "set/linked").symlink_to(tmp_path / "elsewhere")
    assert [face.photo.name for face in read_landmarks(tmp_path / "set")] == ["b.png", "a.heic"]


def test_public_layouts(data):
    cfp = read_landmarks(data / "cfp/Data/Fiducials/001")
    assert [face.photo for face in cfp] == sorted(
        (data / "cfp/Data/Images/001/frontal").resolve().iterdir()
    )
    assert cfp[0].points.shape == (30, 2)
    assert [face.points.shape for face in read_landmarks(data / "group_photos")] == [(68, 2)] * 43
