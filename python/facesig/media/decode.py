"""Turns a photo's file into upright RGB pixels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._files import StrPath
from facesig.errors import MissingExtraError, PhotoError, needs_extra
from facesig.media import formats
from facesig.media.depth import eight_bits
from facesig.media.upright import Upright, orientation_of, upright_shape

with needs_extra("faces"):
    from PIL import Image, JpegImagePlugin, UnidentifiedImageError

MAX_PIXELS = 120_000_000  # in about 1 GB
MAX_PHONE_PIXELS = 260_000_000  # of a JPEG or a HEIC, which phones write with 200 million

Pixels = NDArray[np.uint8]


def decode(source: StrPath | bytes) -> Pixels:
    """Read a photo, from its path or its file's bytes, as `(height, width, 3)` RGB.

    The photo is turned as its EXIF data says, transparency becomes white, and an animation gives
    its first frame.

    Raises:
        PhotoError: it is missing, empty, damaged, not a photo, RAW, JPEG XL or too large.
    """
    content = read_photo(source)
    if content.startswith(formats.JPEG):
        return decode_jpeg(content)[:, :]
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
        _check_kind(source[: formats.HEAD])
        return source
    try:
        with Path(source).open("rb") as file:
            _check_kind(head := file.read(formats.HEAD))
            return head + file.read()
    except OSError as error:
        raise PhotoError(f"the file can't be read: {error.strerror}") from error


def jpeg_shape(content: bytes) -> tuple[int, int]:
    """Give a JPEG's upright height and width, from its header."""
    with _refusals():
        image = _open_jpeg(content)
        return upright_shape(image, orientation_of(image))


def decode_jpeg(content: bytes, reduction: int = 1) -> Upright:
    """Decode a JPEG with 1, 2, 4 or 8 of its pixels to one, each way."""

    def read(ending: bytes = b"") -> Upright:
        image = _open_jpeg(content + ending)
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
        return Upright(image)

    with _refusals():
        try:
            return read()
        except OSError:
            # Perhaps only the end marker is missing. If so, what we put in its place can't matter.
            marker = b"\xff\xd9" if _open_jpeg(content).info.get("progressive") else b""
            first, second = (read(filler * 16 + marker) for filler in (b"\x00", b"\xaa"))
            if not np.array_equal(first[:, :], second[:, :]):
                raise
            return first


def _check_kind(head: bytes) -> None:
    if not head:
        raise PhotoError("the file is empty")
    if head.startswith(formats.JPEG_XL):
        raise PhotoError("the file is JPEG XL, which facesig can't read: convert it to a JPEG")
    if not formats.is_photo(head):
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
    if file.data.obj is None:  # before pillow-heif 1.6, nothing keeps that memory alive
        pixels = pixels.copy()
    return pixels if file.mode == "RGB" else Upright(Image.fromarray(eight_bits(pixels)))[:, :]


def _other(content: bytes) -> Pixels:
    if deep := formats.deep_colour(content):
        _check_size(deep.pixels)
        return Upright(_deep_colour(content), deep.orientation)[:, :]
    with Image.open(io.BytesIO(content), formats=formats.PILLOW) as image:
        _check_size(image.width * image.height)
        return Upright(image)[:, :]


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
