"""XMP face regions, checked in both directions against exiftool."""

import errno
import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from facesig.errors import FacesigError
from facesig.media.decode import decode
from facesig.recipes import Photo
from facesig.workflows.tags import NOBODY
from facesig.workflows.xmp import files, reading, write_sidecars

# A photo is stored as 200 x 120 pixels, with a red and a green square for its two faces.
RED, GREEN = (0.2, 0.25, 0.2, 1 / 3), (0.7, 0.5, 0.1, 1 / 6)  # centre, width and height
KINDS = [("jpg", range(1, 9)), ("heic", range(1, 9)), *((k, [7]) for k in ("png", "tif", "webp"))]


@pytest.fixture(scope="module")
def exiftool():
    """One process for all the tests, since it takes long to start."""
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    command = ["exiftool", "-stay_open", "True", "-@", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:

        def call(*words):
            print(*words, "-execute", sep="\n", file=process.stdin, flush=True)
            said = "".join(iter(process.stdout.readline, "{ready}\n"))
            assert "weren't updated" not in said and "Warning" not in said, said
            return said

        yield call
        process.stdin.write("-stay_open\nFalse\n")


@pytest.fixture
def metadata(exiftool):
    return lambda path: json.loads(exiftool("-j", "-n", "-struct", "-XMP:all", "-Warning", path))[0]


@pytest.fixture
def names(metadata):
    def listed(photo):
        regions = metadata(sidecar(photo)).get("RegionInfo", {"RegionList": []})["RegionList"]
        return sorted(region.get("Name", "") for region in regions)

    return listed


@pytest.fixture
def tag(exiftool):
    """Writes regions as another program would, in place of any that the file has."""

    def write(path, regions, *more, size=(200, 120)):
        items = [
            f"{{Name={name},Type=Face,Area={{X={x},Y={y},W={w},H={h},Unit=normalized}}}}"
            for name, (x, y, w, h) in regions.items()
        ]
        size = f"AppliedToDimensions={{W={size[0]},H={size[1]},Unit=pixel}}"
        info = f"-RegionInfo={{{size},RegionList=[{','.join(items)}]}}"
        exiftool("-overwrite_original", info, *more, path)

    return write


@pytest.fixture(autouse=True)
def squares_are_faces(monkeypatch):
    def extract(_, paths, **options):
        return [Photo(p, [SimpleNamespace(box=b, blank=False) for b in boxes(p)]) for p in paths]

    monkeypatch.setattr(reading, "extract_cached", extract)


@pytest.fixture
def photo(tmp_path):
    return draw(tmp_path / "IMG_1.JPG")


def draw(path, orientation=1):
    pixels, exif = np.zeros((120, 200, 3), np.uint8), Image.Exif()
    pixels[10:50, 20:60, 0] = pixels[50:70, 130:150, 1] = 255
    exif[274] = orientation
    image = Image.fromarray(pixels)
    (pillow_heif.from_pillow(image) if path.suffix == ".heic" else image).save(
        path, exif=exif.tobytes()
    )
    return path


def boxes(photo):
    """Find the red and the green square in the upright photo."""
    pixels = decode(photo)
    places = (np.nonzero(pixels[..., channel] > 128) for channel in (0, 1))
    return [(int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1) for y, x in places]


def sidecar(photo):
    return Path(f"{photo}.xmp")


def write(photo, red=None, green=None):
    faces = zip(boxes(photo), (red, green), strict=True)
    named = [(photo, SimpleNamespace(box=box), name) for box, name in faces if name]
    return dict(write_sidecars([photo], named))


def read(photo):
    """Give the names of the red and the green square."""
    found = {face.box: name for _, face, name in reading.named_faces([photo], None)}
    return [found.get(box) for box in boxes(photo)]


@pytest.mark.parametrize(("kind", "orientation"), [(k, o) for k, turns in KINDS for o in turns])
def test_regions_refer_to_the_stored_pixels(tmp_path, metadata, tag, kind, orientation):
    photo = draw(tmp_path / f"a.{kind}", orientation)
    before = photo.read_bytes()
    assert write(photo, "Ada", "Bo") == {"written": 1}
    info = metadata(sidecar(photo))["RegionInfo"]
    assert info["AppliedToDimensions"] == {"W": 200, "H": 120, "Unit": "pixel"}
    for region, name, area in zip(info["RegionList"], ("Ada", "Bo"), (RED, GREEN), strict=True):
        assert (region["Name"], region["Type"]) == (name, "Face")
        assert [region["Area"][key] for key in "XYWH"] == pytest.approx(area, abs=0.02)
    assert photo.read_bytes() == before

    sidecar(photo).unlink()
    tag(photo, {"Cy": RED})
    assert read(photo) == ["Cy", None]
    tag(sidecar(photo), {"Di": GREEN})
    assert read(photo) == [None, "Di"]


def test_a_heic_is_not_turned_by_its_exif(tmp_path, exiftool, tag):
    photo = draw(tmp_path / "a.heic")
    exiftool("-overwrite_original", "-IFD0:Orientation#=6", photo)
    tag(photo, {"Ada": RED})
    assert read(photo) == ["Ada", None]


def test_a_second_run_changes_nothing_and_a_correction_mends(photo, names):
    assert write(photo) == {}
    assert not sidecar(photo).exists()
    write(photo, "Ada", "Bo")
    before = sidecar(photo).stat()
    assert write(photo, "Ada", "Bo") == {"unchanged": 1}
    assert sidecar(photo).stat().st_mtime_ns == before.st_mtime_ns
    assert write(photo, "Cy") == {"written": 1}
    assert names(photo) == ["Cy"]
    assert b"Ada" not in sidecar(photo).read_bytes()
    assert write(photo) == {"removed": 1}
    assert list(photo.parent.iterdir()) == [photo]


def test_all_else_in_a_sidecar_stays(photo, tag, metadata, names):
    tag(sidecar(photo), {"Ada": RED}, "-Rating=4", "-Subject=sea", "-Title-fr=Été")
    sidecar(photo).chmod(0o664)
    before = metadata(sidecar(photo))
    assert write(photo, "Wrong", "Ada") == {"unchanged": 1}  # their word on the face and the name
    assert write(photo, "Wrong", "Bo") == {"written": 1}
    assert names(photo) == ["Ada", "Bo"]
    assert read(photo) == ["Ada", None]
    assert sidecar(photo).stat().st_mode & 0o777 == 0o664
    assert write(photo) == {"written": 1}
    assert metadata(sidecar(photo)) == before


ATTRIBUTES = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><!-- a note -->
<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Description r:about="uuid:1"
 xmlns:m="http://www.metadataworkinggroup.com/schemas/regions/"
 xmlns:a="http://ns.adobe.com/xmp/sType/Area#">
<m:Regions><r:Description><m:RegionList><r:Seq>
 <r:li><r:Description m:Name="Zoë" m:Type="Face"><m:Area a:x=".2" a:y=".25" a:w=".3" a:h=".5"/>
 </r:Description></r:li>
 <r:li><r:Description m:Name="Rex" m:Type="Pet"><m:Area a:x=".7" a:y=".5" a:w=".1" a:h=".2"/>
 </r:Description></r:li>
 <r:li><r:Description m:Name="No box" m:Type="Face"><m:Area a:x="nan"/></r:Description></r:li>
</r:Seq></m:RegionList></r:Description></m:Regions></r:Description></r:RDF></x:xmpmeta>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_spellings_of_xmp_are_read_and_kept(photo, metadata, names, encoding):
    sidecar(photo).write_text(ATTRIBUTES, encoding)
    assert read(photo) == ["Zoë", None]
    write(photo, green="Bo")
    assert names(photo) == ["Bo", "No box", "Rex", "Zoë"]
    assert metadata(sidecar(photo))["RegionInfo"]["AppliedToDimensions"]["W"] == 200
    assert "<!-- a note -->" in sidecar(photo).read_text("utf-8")


def test_a_sidecar_does_not_hide_the_photos_own_regions(photo, tag, names):
    tag(photo, {"Ada": RED})
    assert write(photo, "Wrong") == {}
    write(photo, "Wrong", "Bo")
    assert names(photo) == ["Ada", "Bo"]
    assert write(photo, "Wrong", "Bo") == {"unchanged": 1}
    tag(photo, {"Ida": RED})
    assert read(photo) == ["Ida", None]
    write(photo, green="Bo")
    assert names(photo) == ["Bo", "Ida"]
    assert write(photo) == {"removed": 1}


def test_regions_in_a_jpegs_extended_xmp(photo, tag):
    tag(photo, {"Ada": RED} | {f"{n:0900}": (0.9, 0.9, 0.01, 0.01) for n in range(80)})
    assert b"xmp/extension" in photo.read_bytes()
    assert read(photo) == ["Ada", None]


def test_a_sidecar_without_the_photos_suffix(photo, tag, metadata, names):
    tag(shared := photo.with_suffix(".xmp"), {"Ada": RED}, "-Rating=5")
    before = shared.read_bytes()
    assert read(photo) == ["Ada", None]
    write(photo, green="Bo")
    assert (names(photo), metadata(sidecar(photo))["Rating"]) == (["Ada", "Bo"], 5)
    assert shared.read_bytes() == before
    with pytest.raises(FacesigError, match="no face regions"):  # it could be either photo's
        read(draw(photo.with_suffix(".png")))


def test_its_own_guesses_are_not_read_back(photo, tag, exiftool, names):
    write(photo, "Ada", "Bo")
    with pytest.raises(FacesigError, match="own guesses"):
        read(photo)
    exiftool("-overwrite_original", "-tagsFromFile", sidecar(photo), "-RegionInfo", photo)
    tag(sidecar(photo), {"Ada": RED, "Cy": GREEN})  # as digiKam does, when Bo is renamed
    assert read(photo) == [None, "Cy"]
    write(photo, green="Bo")
    assert names(photo) == ["Cy"]
    sidecar(photo).unlink()
    with pytest.raises(FacesigError):  # nor from the copy in the photo
        read(photo)


def test_a_region_that_the_user_deleted_stays_so(photo, tag, names):
    write(photo, "Ada", "Bo")
    tag(sidecar(photo), {"Ada": RED})
    assert write(photo, "Ada", "Bo") == {"unchanged": 1}
    write(photo, "Ada", "Cy")
    assert names(photo) == ["Ada", "Cy"]


def test_a_name_stays_text_and_a_sidecar_is_as_private_as_its_photo(photo, names):
    photo.chmod(0o600)
    write(photo, '<b>李 & "Zoë"]]>', "a\0b")
    assert names(photo) == ['<b>李 & "Zoë"]]>', "a\\x00b"]
    assert sidecar(photo).stat().st_mode & 0o777 == 0o600
    assert write(photo, '<b>李 & "Zoë"]]>', "a\0b") == {"unchanged": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ATTRIBUTES[:-20], "not valid XML"),
        ("<html/>", "not XMP"),
        ('<!DOCTYPE x [<!ENTITY e "Ada">]>' + ATTRIBUTES.replace("Zoë", "&e;"), "DOCTYPE"),
        (ATTRIBUTES + " " * files.MOST_BYTES, "over the limit"),
        (None, "not a file"),
    ],
    ids=["cut short", "other XML", "entities", "oversized", "pipe"],
)
def test_a_bad_sidecar_is_reported_and_left_alone(photo, caplog, content, cause):
    os.mkfifo(sidecar(photo)) if content is None else sidecar(photo).write_text(content, "utf-8")
    assert write(photo, "Ada") == {"skipped": 1}
    with pytest.raises(FacesigError):
        read(photo)
    assert [cause in line and "IMG_1.JPG.xmp" in line for line in caplog.messages] == [True] * 2
    assert content is None or sidecar(photo).read_text("utf-8") == content


@pytest.mark.parametrize("call", ["write", "replace"])
def test_a_full_disk_leaves_the_old_sidecar_and_no_draft(photo, monkeypatch, call):
    write(photo, "Ada")
    before = sidecar(photo).read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, call, Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        assert write(photo, "Bo") == {"skipped": 1}
    assert sorted(photo.parent.iterdir()) == [photo, sidecar(photo)]
    assert sidecar(photo).read_bytes() == before


def test_a_region_called_nobody_is_that_tag_and_no_person(photo, tag):
    tag(photo, {"Nobody": RED, "Ada": GREEN})
    assert read(photo) == [NOBODY, "Ada"]


def test_a_region_in_doubt_names_nobody(tmp_path, photo, tag, caplog):
    tag(photo, {"Ada": RED, "Bo": RED, "Unknown": GREEN, "Sky": (0.5, 0.9, 0.1, 0.1)})
    assert read(photo) == [None, None]
    assert "called Ada and Bo" in caplog.text and "Sky" in caplog.text
    tag(photo, {"Ada": RED}, size=(300, 120))
    with pytest.raises(FacesigError):
        read(photo)
    assert "cropped or turned" in caplog.text

    turned = draw(tmp_path / "turned.jpg", 6)
    for area in (RED, (0.75, 0.2, 1 / 3, 0.2)):  # on the stored photo, and on the upright one
        tag(turned, {"Ada": area}, size=(120, 200))
        assert read(turned) == ["Ada", None]
    tag(sidecar(photo), {"Bo": GREEN}, "-XMP-tiff:Orientation#=6", size=(120, 200))
    assert read(photo) == [None, "Bo"]
