"""Hashes a photo's picture data, so that it is known again after its metadata has been edited.

The orientation counts as part of the picture, since boxes are given in the upright photo. Nothing
is decoded. Users keep these digests in their files, so what is hashed here must never change.
"""

import hashlib
import io
import struct
from collections.abc import Callable, Iterator

import numpy as np

from facesig.media import containers
from facesig.media.formats import format_of
from facesig.media.upright import stated_orientation

DIGITS = 20

Parts = Iterator[bytes | memoryview]

_FIRST_APP = 0xE0  # JPEG's markers from here on hold metadata
_LONG_SCAN = 1 << 18  # bytes that are worth releasing the GIL for


def picture_digest(content: bytes) -> str:
    """Hash the picture in a file's bytes. A BMP, GIF, PNM or damaged file is hashed whole."""
    digest, split = hashlib.sha256(), _SPLITTERS.get(format_of(content) or "")
    try:
        parts = list(split(content)) if split else []
    except (ValueError, LookupError, TypeError, OSError, struct.error):
        parts = []
    for part in parts or [content]:
        digest.update(part)
    return digest.hexdigest()[:DIGITS]


def _jpeg(content: bytes) -> Parts:
    """Give the tables and the scans, but nothing that follows the end marker."""
    from facesig.media.readers.jpeg import layout_of

    for marker, start, end in containers.jpeg_segments(content):
        if marker == containers.JPEG_SCAN:
            yield memoryview(content)[start - 4 : _end_marker(content, start)]
        elif marker < _FIRST_APP:
            yield content[start - 4 : end]
    yield b"%d" % layout_of(content).orientation


def _end_marker(content: bytes, start: int) -> int:
    if len(content) < _LONG_SCAN:
        return at if (at := content.find(containers.JPEG_END, start)) > 0 else len(content)
    scan = np.frombuffer(content, np.uint8, offset=start)
    markers = np.flatnonzero(scan[:-1] == containers.JPEG_END[0])
    ends = markers[scan[markers + 1] == containers.JPEG_END[1]]
    return start + int(ends[0]) if len(ends) else len(content)


def _png(content: bytes) -> Parts:
    exif = text = b""
    for kind, start, end in containers.png_chunks(content):
        if kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT"):
            yield memoryview(content)[start:end]
        elif kind == b"eXIf":
            exif = content[start:end]
        elif kind == b"iTXt":
            text += content[start:end]
    yield b"%d" % stated_orientation(exif, text)


def _webp(content: bytes) -> Parts:
    chunks = list(containers.webp_chunks(content))
    if pictures := [body for kind, body in chunks if kind in (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")]:
        exif, xmp = (bytes(dict(chunks).get(kind, b"")) for kind in (b"EXIF", b"XMP "))
        yield from pictures
        yield b"%d" % stated_orientation(exif, xmp)


def _tiff(content: bytes) -> Parts:
    from facesig.media.readers.tiff import first_page, orientation_of

    page = first_page(io.BytesIO(content))
    for start, size in zip(page.dataoffsets, page.databytecounts, strict=True):
        yield memoryview(content)[start : start + size]
    yield b"%d %d" % (page.imagewidth, orientation_of(page))


def _heif(content: bytes) -> Parts:
    """Give the coded pictures, and the properties that turn, mirror and crop them."""
    heif = containers.Heif(content)
    if spans := heif.picture_spans():
        yield from (memoryview(content)[span] for span in spans)
        turns = b"irot", b"imir", b"clap"
        yield from (kind + body for kind, body in heif.properties if kind in turns)


def _jpeg_2000(content: bytes) -> Parts:
    yield dict(containers.boxes(content))[b"jp2c"]


_SPLITTERS: dict[str, Callable[[bytes], Parts]] = {
    "JPEG": _jpeg,
    "PNG": _png,
    "WEBP": _webp,
    "TIFF": _tiff,
    "HEIC": _heif,
    "AVIF": _heif,
    "JPEG2000": _jpeg_2000,
}
