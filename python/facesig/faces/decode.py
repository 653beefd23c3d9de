"""Turns a photo's file into upright RGB pixels."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._files import StrPath
from facesig.errors import MissingExtraError, PhotoError, needs_extra
from facesig.faces import formats
from facesig.faces.depth import eight_bits

with needs_extra("faces"):
    from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

MAX_PIXELS = 120_000_000  # in about 1 GB
MAX_PHONE_PIXELS = 260_000_000  # of a JPEG or a HEIC, which phones write with 200 million
HEAD = 4096  # bytes that tell a file's kind
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".jp2", ".pgm", ".ppm", ".pnm"}
)

Pixels = NDArray[np.uint8]

# Photo formats only: for some of its others, such as EPS, Pillow runs an outside program.
_FORMATS = ("PNG", "PPM", "BMP", "GIF", "WEBP", "TIFF", "AVIF", "JPEG2000")
_STRIP = 1 << 18  # pixels copied out of Pillow at once: a whole photo would be copied three times

# ImageOps.exif_transpose also rewrites the metadata, and fails on the odd tags of some cameras.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(source: StrPath | bytes) -> Pixels:
    """Read a photo, from its path or its file's bytes, as `(height, width, 3)` RGB.

    The photo is turned as its EXIF data says, transparency becomes white, and an animation gives
    its first frame.

    Raises:
        PhotoError: it is missing, empty, damaged, not a photo, RAW, JPEG XL or too large.
    """
    content = read_photo(source)
    if content.startswith(formats.JPEG):
        return decode_jpeg(content)
    with _refusals():
        if formats.is_raw(content):
            raise PhotoError("the file is a camera's RAW photo: export it as a JPEG or a TIFF")
        if formats.is_heif(content):
            return _heif(content)
        if content.startswith(formats.PNG):
            try:
                return _other(content)
            except (ValueError, SyntaxError, UnidentifiedImageError):  # perhaps only its metadata
                content = formats.bare_png(content)
        return _other(content)


def read_photo(source: StrPath | bytes) -> bytes:
    """Give a file's bytes, unless the first of them show that it is no photo that we read."""
    if isinstance(source, bytes):
        _check_kind(source[:HEAD])
        return source
    try:
        with Path(source).open("rb") as file:
            _check_kind(head := file.read(HEAD))
            return head + file.read()
    except OSError as error:
        raise PhotoError(f"the file can't be read: {error.strerror}") from error


def jpeg_shape(content: bytes) -> tuple[int, int]:
    """Give a JPEG's upright height and width, from its header."""
    with _refusals():
        image = _open_jpeg(content)
        return image.size if _orientation(image) > 4 else (image.height, image.width)


def decode_jpeg(content: bytes, reduction: int = 1) -> Pixels:
    """Decode a JPEG with 1, 2, 4 or 8 of its pixels to one, each way."""

    def pixels(ending: bytes = b"") -> Pixels:
        image = _open_jpeg(content + ending)
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
        return from_pillow(image)

    with _refusals():
        try:
            return pixels()
        except OSError:
            # Perhaps only the end marker is missing. If so, what we put in its place can't matter.
            marker = b"\xff\xd9" if _open_jpeg(content).info.get("progressive") else b""
            first, second = (pixels(filler * 16 + marker) for filler in (b"\x00", b"\xaa"))
            if not np.array_equal(first, second):
                raise
            return first


def from_pillow(image: Image.Image) -> Pixels:
    """Give a Pillow image's upright RGB pixels, whatever its mode."""
    image.load()  # first, since it turns a TIFF
    orientation = _orientation(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip deep grey to white
        image = Image.fromarray(eight_bits(np.asarray(image)))
    return _upright_rgb(image, orientation)


def is_photo(head: bytes) -> bool:
    """Whether a file's first bytes are a photo's, even if of a kind that `decode` refuses."""
    if head.startswith((formats.JPEG, formats.PNG, *formats.TIFF, *formats.JPEG_XL)):
        return True
    Image.init()
    accepts = (Image.OPEN[name][1] for name in _FORMATS if name in Image.OPEN)
    known = any(accept and accept(head) for accept in accepts)
    return known or formats.is_heif(head) or formats.is_raw(head)


def _check_kind(head: bytes) -> None:
    if not head:
        raise PhotoError("the file is empty")
    if head.startswith(formats.JPEG_XL):
        raise PhotoError("the file is JPEG XL, which facesig can't read: convert it to a JPEG")
    if not is_photo(head):
        raise PhotoError("the file is damaged, or is not a photo")


def _check_size(pixels: int, limit: int = MAX_PIXELS) -> None:
    if pixels > limit:
        raise _too_large(limit)


def _too_large(limit: int) -> PhotoError:
    return PhotoError(f"the photo is over the limit of {limit // 10**6} megapixels: scale it down")


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except PhotoError:
        raise
    except MissingExtraError as error:  # one photo of a folder must not stop the rest
        raise PhotoError(f"the photo is HEIC, and {error}") from error
    except MemoryError:
        raise PhotoError("there is not enough memory to decode the photo") from None
    except Image.DecompressionBombError:
        raise _too_large(MAX_PIXELS) from None
    except UnidentifiedImageError:
        raise PhotoError("the file is damaged, or is not a photo") from None
    except Exception as error:  # each decoder has its own ways to say that a file is damaged
        raise PhotoError(f"the photo is damaged: {error}") from error


def _open_jpeg(content: bytes) -> Image.Image:
    # Not by Image.open, whose limit is lower than ours and is the whole process's to set.
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    _check_size(image.width * image.height, MAX_PHONE_PIXELS)
    return image


def _heif(content: bytes) -> Pixels:
    with needs_extra("photos"):
        import pillow_heif

    file = pillow_heif.open_heif(content)
    _check_size(file.size[0] * file.size[1], MAX_PHONE_PIXELS)
    pixels = np.asarray(file)  # upright already, and in the decoder's own memory
    return pixels if file.mode == "RGB" else _upright_rgb(Image.fromarray(eight_bits(pixels)), 1)


def _other(content: bytes) -> Pixels:
    if deep := formats.deep_colour(content):
        _check_size(deep.pixels)
        return _upright_rgb(_deep_colour(content), deep.orientation)
    with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        _check_size(image.width * image.height)
        return from_pillow(image)


def _deep_colour(content: bytes) -> Image.Image:
    import cv2

    levels: Any = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if levels is None:
        raise UnidentifiedImageError
    if levels.ndim == 2:
        return Image.fromarray(eight_bits(levels))
    # Opaque is the type's top value even where the colours use fewer bits, so each has its scale.
    parts = levels[..., 2::-1], levels[..., 3:]
    return Image.fromarray(np.dstack([eight_bits(part) for part in parts if part.size]))


def _orientation(image: Image.Image) -> int:
    try:
        stated = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # the pixels are whole, so use them
        return 1
    return stated if stated in _UPRIGHT else 1


def _upright_rgb(image: Image.Image, orientation: int) -> Pixels:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    rows = max(1, _STRIP // max(image.width, 1))
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = np.asarray(
            strip if strip.mode == "RGB" else strip.convert("RGB")
        )
    return pixels
