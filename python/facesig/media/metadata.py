"""Reads a photo's stored size, its orientation and its XMP metadata, and decodes no pixels."""

import io
import os
import zlib
from pathlib import Path
from typing import IO, NamedTuple

from facesig.errors import PhotoError, needs_extra
from facesig.media import containers, formats
from facesig.media.readers import jpeg
from facesig.media.upright import orientation_of

with needs_extra("faces"):
    from PIL import Image

_JPEG_START = 1 << 17  # bytes, which hold nearly every JPEG's header
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_EXTENDED_DATA = len(_EXTENDED_XMP) + 40  # after a checksum, the whole length and an offset
_NO_PIXELS = b"\0\0\0\0IDAT" + zlib.crc32(b"IDAT").to_bytes(4)
# The EXIF orientation that follows each of 1 to 8 when a HEIC's picture is turned or mirrored.
_ANTICLOCKWISE = 8, 5, 6, 7, 4, 1, 2, 3
_TOP_TO_BOTTOM = 4, 3, 2, 1, 8, 7, 6, 5
_LEFT_TO_RIGHT = 2, 1, 4, 3, 6, 5, 8, 7


class Metadata(NamedTuple):
    """`orientation` is the one by which `decode` sets the photo upright, in EXIF's numbering."""

    width: int
    height: int
    orientation: int
    xmp: tuple[bytes, ...]  # a JPEG keeps in a second packet what does not fit in 64 kB


def read_metadata(path: Path) -> Metadata:
    """Raises PhotoError if the file is no photo, and OSError if it can't be opened."""
    with path.open("rb") as file:
        kind = formats.format_of(file.read(formats.HEAD))
        file.seek(0)
        try:
            if kind == "JPEG":
                return _of_jpeg(file)
            if kind == "TIFF":
                return _of_tiff(file)
            if kind == "HEIC":
                return _of_heif(file.read())
            if kind is None:
                raise ValueError("the file is not a photo")
            bare = _without_pixels(file) if kind == "PNG" else file
            return _of_image(Image.open(bare, formats=[kind]))
        except Exception as error:  # each library has its own errors
            raise PhotoError(f"the photo's metadata can't be read: {error}") from error


def _of_jpeg(file: IO[bytes]) -> Metadata:
    start = file.read(_JPEG_START)
    try:
        layout = jpeg.layout_of(start)
    except ValueError:
        layout = jpeg.layout_of(start := start + file.read())
    bodies = sorted(start[a:b] for _, a, b in containers.jpeg_segments(start))
    extended = b"".join(body[_EXTENDED_DATA:] for body in bodies if body.startswith(_EXTENDED_XMP))
    return Metadata(layout.width, layout.height, layout.orientation, _packets(layout.xmp, extended))


def _of_tiff(file: IO[bytes]) -> Metadata:
    from facesig.media.readers import tiff

    page = tiff.first_page(file)
    packets = _packets(page.tags.valueof("XMP"))
    return Metadata(page.imagewidth, page.imagelength, tiff.orientation_of(page), packets)


def _of_image(image: Image.Image) -> Metadata:
    if image.format == "PNG":
        image.info.setdefault("exif", b"")  # or Pillow would decode the pixels to look behind them
    return Metadata(*image.size, orientation_of(image), _packets(image.info.get("xmp")))


def _packets(*found: bytes | str | None) -> tuple[bytes, ...]:
    return tuple(x.encode() if isinstance(x, str) else bytes(x) for x in found if x)


def _without_pixels(png: IO[bytes]) -> IO[bytes]:
    """Give a PNG's other chunks, so that Pillow also sees the metadata that follows the pixels."""
    chunks = [png.read(8)]
    while (head := png.read(8))[4:] not in (b"IEND", b""):
        size = int.from_bytes(head[:4]) + 4  # with its checksum
        if head[4:] in (b"IDAT", b"fdAT", b"fcTL", b"acTL"):
            png.seek(size, os.SEEK_CUR)
        else:
            chunks += head, png.read(size)
    return io.BytesIO(b"".join([*chunks, _NO_PIXELS]))


def _of_heif(content: bytes) -> Metadata:
    """A HEIC is turned by properties of its own. Its EXIF orientation counts for nothing."""
    with needs_extra("photos"):
        import pillow_heif

    orientation = 1
    for kind, value in containers.Heif(content).primary_properties():
        if kind == b"irot":
            for _ in range(value[0] & 3):
                orientation = _ANTICLOCKWISE[orientation - 1]
        elif kind == b"imir":
            orientation = (_LEFT_TO_RIGHT if value[0] & 1 else _TOP_TO_BOTTOM)[orientation - 1]
    image = pillow_heif.open_heif(content)
    width, height = image.size[::-1] if orientation > 4 else image.size
    return Metadata(width, height, orientation, _packets(image.info.get("xmp")))
