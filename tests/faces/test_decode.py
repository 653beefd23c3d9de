import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile

from facesig.errors import PhotoError
from facesig.faces.decode import MAX_PIXELS, decode

ROWS, COLUMNS = np.mgrid[:96, :128]
# Smooth enough for lossy formats, and unlike each of its turns and channel orders.
CLEAN = np.dstack([ROWS * 2.5, COLUMNS * 1.9, 200 - ROWS - COLUMNS / 2]).astype(np.uint8)
GREY = CLEAN[..., 1]


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def assert_like(pixels, expected, tolerance=4):
    assert pixels.dtype == np.uint8
    assert pixels.shape == (*expected.shape[:2], 3)
    assert np.abs(pixels.astype(int) - np.atleast_3d(expected)).mean() <= tolerance


@pytest.mark.parametrize(
    "format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000"]
)
def test_each_format_gives_the_clean_pixels(format):
    assert_like(decode(saved(Image.fromarray(CLEAN), format)), CLEAN)


@pytest.mark.parametrize(
    ("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("RGBA", "WEBP")]
)
def test_each_colour_mode_gives_the_clean_pixels(mode, format):
    assert_like(decode(saved(Image.fromarray(CLEAN).convert(mode), format)), CLEAN)


def test_a_palette_gives_its_colours():
    assert_like(decode(saved(Image.fromarray(CLEAN).quantize(), "PNG")), CLEAN)


@pytest.mark.parametrize(
    ("levels", "format"),
    [
        (GREY, "PPM"),
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 257, "PPM"),
        (GREY.astype(np.uint16) * 257, "TIFF"),
        (GREY.astype(np.uint16) * 16, "PNG"),
        (GREY.astype(np.uint16), "PNG"),
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_grey_of_any_depth_keeps_its_levels(levels, format):
    assert_like(decode(saved(Image.fromarray(levels), format)), GREY, tolerance=1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (1, CLEAN),
        (2, CLEAN[:, ::-1]),
        (3, CLEAN[::-1, ::-1]),
        (4, CLEAN[::-1]),
        (5, CLEAN.swapaxes(0, 1)),
        (6, np.rot90(CLEAN)),
        (7, CLEAN[::-1, ::-1].swapaxes(0, 1)),
        (8, np.rot90(CLEAN, -1)),
    ],
    ids=range(1, 9),
)
def test_photos_come_out_upright(orientation, stored, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert_like(decode(saved(Image.fromarray(stored), format, exif=exif.tobytes())), CLEAN)


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_broken_metadata_does_not_lose_the_photo(format):
    assert_like(decode(saved(Image.fromarray(CLEAN), format, exif=b"Exif\0\0nonsense")), CLEAN)


def test_what_is_transparent_is_not_seen():
    alpha = np.where(COLUMNS < 64, 255, 0).astype(np.uint8)
    pixels = decode(saved(Image.fromarray(np.dstack([CLEAN, alpha])), "PNG"))
    assert (pixels[:, :64] == CLEAN[:, :64]).all()
    assert (pixels[:, 64:] == 255).all()


@pytest.mark.parametrize("name", ["Zoë 李.JPG", "really a png.jpg", "bare", os.fsdecode(b"\xff")])
def test_the_name_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(saved(Image.fromarray(CLEAN), "PNG"))
    assert (decode(tmp_path / name) == CLEAN).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "PPM"])
def test_half_a_file_is_refused(format):
    whole = saved(Image.fromarray(CLEAN), format)
    with pytest.raises(PhotoError, match="damaged"):
        decode(whole[: len(whole) // 2])
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


def test_each_refusal_names_its_cause(tmp_path):
    for source, cause in [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a photo"),
        (tmp_path / "gone.jpg", "No such file"),
        (tmp_path, "directory"),
    ]:
        with pytest.raises(PhotoError, match=cause):
            decode(source)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [int(MAX_PIXELS**0.5) + 1, 100_000])
def test_the_header_is_enough_to_refuse_a_huge_photo(side):
    small = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(PhotoError, match="120 megapixels"):
        decode(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


def test_fifty_megapixels():
    pixels = decode(saved(Image.new("RGB", (8160, 6144), (200, 100, 50)), "JPEG"))
    assert pixels.shape == (6144, 8160, 3)
    assert pixels[-1, -1] == pytest.approx((200, 100, 50), abs=2)
