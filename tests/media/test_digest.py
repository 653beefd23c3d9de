"""The digest of a photo's picture data, which users keep in names files and sorted folders."""

import hashlib
import shutil
import subprocess

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from facesig.media.digest import picture_digest

SUFFIXES = ["jpg", "png", "webp", "tif", "heic", "avif", "jp2"]
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def save(path, pixels=PIXELS):
    image = Image.fromarray(pixels)
    (pillow_heif.from_pillow(image) if path.suffix == ".heic" else image).save(path)
    return path


def digests(paths):
    return [picture_digest(path.read_bytes()) for path in paths]


def exiftool(*words):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    subprocess.run(["exiftool", "-q", "-overwrite_original", *words], check=True)


def test_a_rating_or_a_caption_does_not_change_it(tmp_path):
    paths = [save(tmp_path / f"a.{suffix}") for suffix in SUFFIXES]
    contents, before = [path.read_bytes() for path in paths], digests(paths)
    exiftool("-XMP:Rating=5", "-EXIF:ImageDescription=Ada", *paths)
    assert all(path.read_bytes() != old for path, old in zip(paths, contents, strict=True))
    assert digests(paths) == before


def test_turning_the_photo_does_since_boxes_are_upright(tmp_path):
    paths = [save(tmp_path / f"a.{suffix}") for suffix in SUFFIXES[:4]]
    before = digests(paths)
    exiftool("-EXIF:Orientation#=3", *paths)
    assert set(before).isdisjoint(digests(paths))


@pytest.mark.parametrize("suffix", [*SUFFIXES, "bmp"])
def test_a_change_in_the_last_corner_does_and_damage_never_raises(tmp_path, suffix):
    other = PIXELS.copy()
    other[-8:, -8:] = 0
    first, second = save(tmp_path / f"a.{suffix}"), save(tmp_path / f"b.{suffix}", other)
    assert len(set(digests([first, second]))) == 2
    content = first.read_bytes()
    for at in range(0, 400, 3):
        for damaged in (content[:at], content[:at] + b"\xff" + content[at + 1 :]):
            assert len(picture_digest(damaged)) == 20


def test_a_jpegs_is_the_hash_of_its_tables_scans_and_orientation(tmp_path):
    content = save(tmp_path / "a.jpg").read_bytes()
    picture = content[content.index(b"\xff\xdb") : -2]
    assert picture_digest(content + b"a trailer") == hashlib.sha256(picture + b"1").hexdigest()[:20]
