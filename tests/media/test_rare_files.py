"""Sound files of rare kinds are read rightly, or are called unsupported."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from child import run_code
from facesig.errors import PhotoError
from facesig.media.decode import PhotoFile, decode
from facesig.media.picture import LARGE_PHOTO, Picture

CLEAN = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
DEEP = CLEAN.astype(np.uint16) * 257
GREY = CLEAN[..., :1].repeat(3, axis=2)
LEFT_HALF = np.broadcast_to(np.arange(64)[:, None] < 32, (48, 64, 1))
OPAQUE_LEFT = (LEFT_HALF * 65535).astype(np.uint16)


def tiff(*pages, **options):
    file = io.BytesIO()
    layout = {name: options.pop(name) for name in ("bigtiff", "byteorder") if name in options}
    with tifffile.TiffWriter(file, **layout) as writer:
        for page in pages:
            writer.write(page, **{"photometric": "rgb", **options})
    return file.getvalue()


def saved(pixels, format="JPEG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(
        file, format, **options
    )
    return file.getvalue()


@pytest.mark.parametrize("levels", [CLEAN, DEEP, np.float32(CLEAN / 255)], ids=lambda x: x.dtype)
@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd"},
        {"compression": "lzw", "predictor": True},
        {"compression": "zlib", "tile": (16, 16)},
        {"bigtiff": True, "byteorder": ">"},
        {"planarconfig": "separate"},
    ],
    ids=str,
)
def test_a_tiff_of_any_layout_gives_its_pixels(levels, options):
    stored = levels.transpose(2, 0, 1) if "planarconfig" in options else levels
    content = tiff(stored, **options)
    np.testing.assert_array_equal(decode(content), CLEAN)
    for share in (0.01, 0.5, 0.97):
        with pytest.raises(PhotoError, match="damaged"):
            decode(content[: int(share * len(content))])


@pytest.mark.parametrize(
    ("stored", "options", "right"),
    [
        (~DEEP[..., 0], {"photometric": "miniswhite"}, GREY),
        (~CLEAN[..., 0], {"photometric": "miniswhite"}, GREY),
        (np.full((8, 8), 257 * 10, np.uint16), {"photometric": "miniswhite"}, 245),
        (np.dstack([~DEEP, 0 * OPAQUE_LEFT]), {"photometric": "separated"}, CLEAN),
        (np.rot90(DEEP), {"extratags": [(274, "H", 1, 6)]}, CLEAN),
        (np.dstack([DEEP, OPAQUE_LEFT]), {"extrasamples": ["unspecified"]}, CLEAN),
        (
            np.dstack([DEEP, OPAQUE_LEFT]),
            {"extrasamples": ["unassalpha"]},
            np.where(LEFT_HALF, CLEAN, 255),
        ),
        (
            np.dstack([DEEP[..., :1] * LEFT_HALF, OPAQUE_LEFT]),
            {"photometric": "minisblack", "extrasamples": ["assocalpha"]},
            np.where(LEFT_HALF, GREY, 255),
        ),
    ],
)
def test_a_tiffs_tags_say_what_its_values_mean(stored, options, right):
    np.testing.assert_array_equal(decode(tiff(stored, **options)), right)


@pytest.mark.parametrize(("mode", "compression"), [("1", "group4"), ("P", "raw"), ("RGB", "jpeg")])
def test_a_shallow_tiff_is_as_pillow_shows_it(mode, compression):
    content = saved(Image.fromarray(CLEAN).convert(mode), "TIFF", compression=compression)
    np.testing.assert_array_equal(decode(content), Image.open(io.BytesIO(content)).convert("RGB"))


def test_a_tiff_with_fewer_channels_than_its_tags_call_for_is_damaged():
    grey, tag = tiff(CLEAN[..., 0], photometric="minisblack"), struct.Struct("<HHIH")
    with pytest.raises(PhotoError, match="damaged"):
        decode(grey.replace(tag.pack(262, 3, 1, 1), tag.pack(262, 3, 1, 2)))


def test_pages_that_are_left_out_are_reported(tmp_path, caplog):
    (tmp_path / "album.tif").write_bytes(tiff(CLEAN, GREY))
    np.testing.assert_array_equal(decode(tmp_path / "album.tif"), CLEAN)
    assert "album.tif has several pages, and only the first is read" in caplog.text


@pytest.mark.parametrize("thumbnail_first", [False, True])
def test_a_tiffs_thumbnail_is_no_page(caplog, thumbnail_first):
    file, pages = io.BytesIO(), [(CLEAN, 0), (CLEAN[::4, ::4], 1)]
    with tifffile.TiffWriter(file) as writer:
        for pixels, kind in reversed(pages) if thumbnail_first else pages:
            writer.write(pixels, subfiletype=kind)
    np.testing.assert_array_equal(decode(file.getvalue()), CLEAN)
    assert not caplog.text


def test_a_large_lossless_jpeg_is_decoded_at_its_full_size():
    wide = np.resize(CLEAN[..., 0], (16, LARGE_PHOTO + 100))
    picture = Picture.open(bytes(imagecodecs.jpeg8_encode(wide, lossless=True)))
    np.testing.assert_array_equal(picture.pixels[..., 1], wide)
    assert picture.whole(0.5)[0].shape == (8, wide.shape[1] // 2, 3)


def test_a_sound_file_that_we_cannot_read_is_unsupported_and_not_damaged():
    jpeg, bmp = saved(CLEAN), saved(CLEAN, "BMP")
    for content in (
        bytes(imagecodecs.jpeg8_encode(DEEP >> 4, bitspersample=12)),
        bytes(imagecodecs.jpeg8_encode(DEEP[..., 0].copy(), lossless=True, bitspersample=16)),
        bytes(imagecodecs.jpegls_encode(CLEAN & 0x80)),
        bytes(imagecodecs.jpegxl_encode(CLEAN)),
        jpeg.replace(b"\xff\xc0", b"\xff\xc5", 1),
        tiff(DEEP, photometric="cielab"),
        tiff(np.complex64(CLEAN[..., 0]), photometric="minisblack"),
        bmp[:30] + struct.pack("<I", 4) + bmp[34:],  # says that it wraps a JPEG
        saved(CLEAN, "ICO"),
    ):
        with pytest.raises(PhotoError, match="unsupported") as refusal:
            decode(content)
        assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("size", [(48, 64), (600, 800)])
def test_the_quirks_of_cameras_change_no_pixel_and_print_nothing(capfd, size):
    jpeg = saved(np.resize(CLEAN, (*size, 3)), quality=95)
    right, tables = Image.open(io.BytesIO(jpeg)), jpeg.index(b"\xff\xdb")
    scan_end = jpeg.index(b"\xff\xda") + 14
    for content in (
        jpeg,
        jpeg[:-2] + b"spare bytes of a webcam" + jpeg[-2:],
        jpeg[: scan_end - 3] + bytes(3) + jpeg[scan_end:],
        jpeg[:tables] + b"stray" + jpeg[tables:],
        jpeg + b"the video of a motion photo",
    ):
        np.testing.assert_array_equal(decode(content), right)
    assert capfd.readouterr().err == ""


def test_a_jpeg_is_turned_by_its_xmp_if_its_exif_is_silent():
    jpeg = saved(CLEAN, xmp=b'<rdf:Description tiff:Orientation="6"/>')
    np.testing.assert_array_equal(decode(jpeg), np.rot90(decode(saved(CLEAN)), -1))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
def test_the_header_gives_the_pixel_count(format):
    assert PhotoFile(saved(CLEAN, format)).pixel_count == 48 * 64


def test_an_ordinary_jpeg_loads_no_library_but_opencv(tmp_path):
    (tmp_path / "a.jpg").write_bytes(saved(CLEAN))
    done = run_code(
        """
        import sys
        from facesig.media.pixels import picture_of
        picture_of(sys.argv[1])
        print({"PIL", "tifffile", "pillow_heif", "av"} & set(sys.modules))
        """,
        str(tmp_path / "a.jpg"),
    )
    assert done.stdout.strip() == "set()"
