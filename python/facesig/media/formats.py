"""Reads what Pillow doesn't from a photo's bytes: its kind, and a TIFF's or a PNG's structure."""

import io
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from facesig.errors import needs_extra

with needs_extra("faces"):
    from PIL import ExifTags, Image, TiffImagePlugin

HEAD = 4096  # bytes that tell a file's kind
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".jp2", ".pgm", ".ppm", ".pnm"}
)
# Photo formats only: for some of its others, such as EPS, Pillow runs an outside program.
PILLOW = ("PNG", "PPM", "BMP", "GIF", "WEBP", "TIFF", "AVIF", "JPEG2000")
JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
JPEG_XL = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
TIFF = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"

_RAW = b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILMCCD-RAW", b"FOVb", b"\0MRM"
_HEIF_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"
_PICTURE_CHUNKS = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"eXIf", b"IEND"
_SENSOR_DATA = 32803, 34892  # TIFF's photometric interpretations: a colour filter array, linear RAW
_RGB = 2


class DeepColour(NamedTuple):
    """A file with over 8 bits a colour. `orientation` is what OpenCV's reader leaves to do."""

    pixels: int
    orientation: int = 1


def is_photo(head: bytes) -> bool:
    """Whether a file's first bytes are a photo's, even if of a kind that `decode` refuses."""
    if head.startswith((JPEG, PNG, *TIFF, *JPEG_XL)):
        return True
    Image.init()
    accepts = (Image.OPEN[name][1] for name in PILLOW if name in Image.OPEN)
    known = any(accept and accept(head) for accept in accepts)
    return known or is_heif(head) or is_raw(head)


def is_heif(content: bytes) -> bool:
    """Whether the file is HEIC or its kin. AVIF has the same container, but Pillow reads it."""
    brands = content[8 : int.from_bytes(content[:4])] if content[4:8] == b"ftyp" else b""
    return brands.startswith(_HEIF_BRANDS) and b"avif" not in brands


def is_raw(content: bytes) -> bool:
    """Whether a camera's RAW file. Many are TIFFs whose first picture is only a thumbnail."""
    if content.startswith(_RAW) or content[4:12] == b"ftypcrx ":
        return True
    tags, name = _tiff_tags(content), ExifTags.Base
    return bool(tags) and (
        content[8:11] == b"CR\x02"
        or name.DNGVersion in tags
        or tags.get(name.PhotometricInterpretation) in _SENSOR_DATA
        or (name.SubIFDs in tags and bool(tags.get(name.NewSubfileType, 0) & 1))
    )


def deep_colour(content: bytes) -> DeepColour | None:
    """Tell the files of which Pillow keeps only the top byte, or which it can't open."""
    name = ExifTags.Base
    if content.startswith(PNG) and content[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):
        width, height = struct.unpack_from(">II", content, 16)
        exif = next((chunk[8:-4] for kind, chunk in _chunks(content) if kind == b"eXIf"), b"")
        return DeepColour(width * height, _tiff_tags(exif).get(name.Orientation, 1))
    tags = _tiff_tags(content)
    bits = max(tags.get(name.BitsPerSample, (1,)))
    if bits > (8 if tags.get(name.PhotometricInterpretation) == _RGB else 32):
        return DeepColour(tags[name.ImageWidth] * tags[name.ImageLength])
    return None


def bare_png(content: bytes) -> bytes:
    """Give a PNG without the metadata that has no part in its picture."""
    return PNG + b"".join(chunk for kind, chunk in _chunks(content) if kind in _PICTURE_CHUNKS)


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = len(PNG)
    while (kind := png[start + 4 : start + 8]).isalpha():
        end = start + 12 + int.from_bytes(png[start : start + 4])
        yield kind, png[start:end]
        start = end


def _tiff_tags(content: bytes) -> Any:
    if not content.startswith(TIFF):
        return {}
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if b"+" in content[:4] else 8])
    file = io.BytesIO(content)
    file.seek(tags.next)
    tags.load(file)
    return tags
