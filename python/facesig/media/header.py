"""Reads a photo's stored size, its orientation and its XMP metadata, and decodes no pixels."""

import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from facesig.errors import PhotoError, needs_extra
from facesig.media import formats
from facesig.media.readers.pillow import orientation_of

with needs_extra("faces"):
    from PIL import ExifTags, Image, JpegImagePlugin, TiffImagePlugin

_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_EXTENDED_DATA = len(_EXTENDED_XMP) + 40  # after a checksum, the whole length and an offset
_NO_PIXELS = b"\0\0\0\0IDAT" + zlib.crc32(b"IDAT").to_bytes(4)
# The EXIF orientation that follows each of 1 to 8 when a HEIC's picture is turned or mirrored.
_ANTICLOCKWISE = 8, 5, 6, 7, 4, 1, 2, 3
_TOP_TO_BOTTOM = 4, 3, 2, 1, 8, 7, 6, 5
_LEFT_TO_RIGHT = 2, 1, 4, 3, 6, 5, 8, 7


class Header(NamedTuple):
    """`orientation` is the one by which `decode` sets the photo upright, in EXIF's numbering."""

    width: int
    height: int
    orientation: int
    xmp: tuple[bytes, ...]  # a JPEG keeps in a second packet what does not fit in 64 kB


def read_header(path: Path) -> Header:
    """Raises PhotoError if the file is no photo, and OSError if it can't be opened."""
    with path.open("rb") as file:
        kind = formats.format_of(file.read(formats.HEAD))
        file.seek(0)
        try:
            if kind == "JPEG":  # Image.open has a lower limit on pixels than ours
                return _of_image(JpegImagePlugin.JpegImageFile(file))
            if kind == "HEIC":
                return _of_heif(file.read())
            if kind is None:
                raise ValueError("the file is damaged, or is not a photo")
            bare = _without_pixels(file) if kind == "PNG" else file
            return _of_image(Image.open(bare, formats=[kind]))
        except Exception as error:  # each of Pillow's readers has its own errors
            raise PhotoError(f"the photo's metadata can't be read: {error}") from error


def _of_image(image: Image.Image) -> Header:
    width, height = image.size
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # its `size` is the upright one
        width, height = (
            image.tag_v2[ExifTags.Base.ImageWidth],
            image.tag_v2[ExifTags.Base.ImageLength],
        )
    if image.format == "PNG":
        image.info.setdefault("exif", b"")  # or Pillow would decode the pixels to look behind them
    segments = (data for _, data in getattr(image, "applist", ()))
    extended = b"".join(s[_EXTENDED_DATA:] for s in sorted(segments) if s.startswith(_EXTENDED_XMP))
    packets = filter(None, (image.info.get("xmp"), extended))
    return Header(width, height, orientation_of(image), tuple(map(bytes, packets)))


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


def _of_heif(content: bytes) -> Header:
    """A HEIC is turned by properties of its own. Its EXIF orientation counts for nothing."""
    with needs_extra("photos"):
        import pillow_heif

    orientation = 1
    for kind, value in _heif_properties(memoryview(content)):
        if kind == b"irot":
            for _ in range(value[0] & 3):
                orientation = _ANTICLOCKWISE[orientation - 1]
        elif kind == b"imir":
            orientation = (_LEFT_TO_RIGHT if value[0] & 1 else _TOP_TO_BOTTOM)[orientation - 1]
    image = pillow_heif.open_heif(content)
    width, height = image.size[::-1] if orientation > 4 else image.size
    return Header(width, height, orientation, tuple(filter(None, [image.info.get("xmp")])))


def _heif_properties(content: memoryview) -> list[tuple[bytes, memoryview]]:
    """Give the primary picture's properties in order, as ISO/IEC 23008-12 lays them out."""
    meta = dict(_boxes(dict(_boxes(content))[b"meta"][4:]))
    primary, boxes = int.from_bytes(meta[b"pitm"][4:]), dict(_boxes(meta[b"iprp"]))
    properties, table = list(_boxes(boxes[b"ipco"])), io.BytesIO(boxes[b"ipma"])

    def number(size: int) -> int:
        return int.from_bytes(table.read(size))

    id_size, index_size = 4 if number(1) else 2, 2 if number(3) & 1 else 1
    index_mask = (1 << 8 * index_size - 1) - 1  # the top bit says that a property is essential
    for _ in range(min(number(4), len(boxes[b"ipma"]))):
        item, indices = number(id_size), [number(index_size) & index_mask for _ in range(number(1))]
        if item == primary:
            return [properties[index - 1] for index in indices if index]
    return []


def _boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(content) >= 8:
        size, start = int.from_bytes(content[:4]) or len(content), 8
        if size == 1:
            size, start = int.from_bytes(content[8:16]), 16
        yield bytes(content[4:8]), content[start:size]
        content = content[max(size, start) :]
