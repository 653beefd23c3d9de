import io
import os
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from child import run_code
from facesig.errors import PhotoError
from facesig.media.decode import decode
from facesig.media.pixels import rgb_pixels
from facesig.media.readers import MAX_PIXELS

pillow_heif.register_heif_opener()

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
    content = saved(Image.fromarray(stored), format, exif=exif.tobytes())
    assert_like(decode(content), CLEAN)
    assert_like(rgb_pixels(Image.open(io.BytesIO(content))), CLEAN)


def written(suffix, levels):
    plain = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tif" else []
    order = [2, 1, 0, 3][: levels.shape[2]] if levels.ndim == 3 else slice(None)
    return cv2.imencode(suffix, levels[..., order], plain)[1].tobytes()


@pytest.mark.parametrize("clean", [CLEAN, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(
    ("white", "stray", "dtype", "suffix"),
    [
        (1023, 65535, np.uint16, ".png"),
        (4095, 65535, np.uint16, ".tif"),
        (65535, 0, np.uint16, ".png"),
        (1, 30, np.float32, ".tif"),
        (1, -0.1, np.float64, ".tif"),
        (255, 300, np.float32, ".tif"),
    ],
)
def test_a_stray_pixel_does_not_set_the_scale(clean, white, stray, dtype, suffix):
    levels = (clean * (white / 255)).astype(dtype)
    levels[0, 0] = stray
    assert_like(decode(written(suffix, levels)), clean, tolerance=1)
    assert_like(rgb_pixels(levels), clean, tolerance=1)


def test_floats_on_a_scale_of_their_own_are_not_black():
    assert_like(rgb_pixels(GREY / 60), GREY * (255 / GREY.max()))


def test_a_networks_normalised_input_is_refused():
    with pytest.raises(ValueError, match="from black at 0"):
        rgb_pixels(CLEAN / 127.5 - 1)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def test_deep_colour_keeps_its_orientation_and_its_transparency():
    alpha = np.where(COLUMNS < 64, 65535, 0)
    png = written(".png", np.rot90(np.dstack([CLEAN * 16.06, alpha]).astype(np.uint16)))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pixels = decode(png[:33] + chunk(b"eXIf", exif.tobytes()[6:]) + png[33:])
    assert_like(pixels[:, :64], CLEAN[:, :64], tolerance=1)
    assert (pixels[:, 64:] == 255).all()


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_all_its_pixels_but_no_end_marker(rng, progressive):
    noise = Image.fromarray(rng.integers(256, size=CLEAN.shape, dtype=np.uint8))
    whole = saved(noise, "JPEG", progressive=progressive)
    np.testing.assert_array_equal(decode(whole[:-2]), decode(whole))
    for share in (0.3, 0.6, 0.99):
        with pytest.raises(PhotoError, match="damaged"):
            decode(whole[: int(share * len(whole))])


def test_a_png_with_long_or_broken_notes_is_read():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("History", "edited " * 400_000, zip=True)
    assert (decode(saved(Image.fromarray(CLEAN), "PNG", pnginfo=notes)) == CLEAN).all()
    png = saved(Image.fromarray(CLEAN), "PNG")
    wrong_checksum = chunk(b"tEXt", b"Title\0me")[:-4] + bytes(4)
    assert (decode(png[:33] + wrong_checksum + png[33:]) == CLEAN).all()


def test_a_raw_file_is_never_judged_by_its_thumbnail():
    thumbnail, tag = Image.fromarray(CLEAN), ExifTags.Base
    dng = saved(thumbnail, "TIFF", tiffinfo={tag.DNGVersion: b"\1\4\0\0"})
    nef = saved(thumbnail, "TIFF", tiffinfo={tag.NewSubfileType: 1, tag.SubIFDs: 8})
    for content in (dng, nef, b"\0\0\0\x18ftypcrx " + bytes(99), b"FUJIFILMCCD-RAW 0201"):
        with pytest.raises(PhotoError, match="RAW"):
            decode(content)


def test_without_the_heic_library_only_heic_is_refused(tmp_path):
    for name in ("a.heic", "a.jpg", "a.avif"):
        Image.fromarray(CLEAN).save(tmp_path / name)
    done = run_code(
        """
        import sys
        sys.modules.update(dict.fromkeys(["pillow_heif", "av", "typer", "rich", "jinja2"]))
        from facesig.errors import PhotoError
        from facesig.media.decode import decode
        for name in ("a.jpg", "a.avif", "a.heic"):
            try:
                print(decode(f"{sys.argv[1]}/{name}").shape)
            except PhotoError as error:
                print(error)
        """,
        str(tmp_path),
    )
    *shapes, refusal = done.stdout.splitlines()
    assert shapes == ["(96, 128, 3)"] * 2
    assert "HEIC" in refusal and "facesig[photos]" in refusal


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
        (b"\xff\x0a" + bytes(99), "JPEG XL"),
        (b"\0\0\0\x0cJXL \r\n\x87\n" + bytes(99), "JPEG XL"),
        (tmp_path / "gone.jpg", "No such file"),
        (tmp_path, "directory"),
    ]:
        with pytest.raises(PhotoError, match=cause):
            decode(source)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [int(MAX_PIXELS**0.5) + 1, 100_000])
def test_the_header_is_enough_to_refuse_a_huge_photo(side):
    small = saved(Image.new("L", (1, 1)), "PNG")
    header = chunk(b"IHDR", struct.pack(">II", side, side) + small[24:29])
    with pytest.raises(PhotoError, match="120 megapixels"):
        decode(small[:8] + header + small[33:])


def test_a_jpegs_limit_is_above_a_phones_photo():
    small = saved(Image.new("L", (1, 1)), "JPEG")
    size = small.index(b"\xff\xc0") + 5
    with pytest.raises(PhotoError, match="260 megapixels"):
        decode(small[:size] + struct.pack(">HH", 17_000, 17_000) + small[size + 4 :])


def test_fifty_megapixels():
    pixels = decode(saved(Image.new("RGB", (8160, 6144), (200, 100, 50)), "JPEG"))
    assert pixels.shape == (6144, 8160, 3)
    assert pixels[-1, -1] == pytest.approx((200, 100, 50), abs=2)
