"""Hashes a photo's picture data, so that it is known again after its metadata has been edited.

The orientation counts as part of the picture, since boxes are given in the upright photo. Nothing
is decoded. Users keep these digests in their files, so what is hashed here must never change.
"""

import hashlib
import io
import re
import struct
from collections.abc import Iterator
from typing import Any

from facesig.errors import needs_extra

with needs_extra("faces"):
    from PIL import ExifTags, TiffImagePlugin

DIGITS = 20

Parts = Iterator[bytes | memoryview]

_TAG = ExifTags.Base
_EXIF = b"Exif\0\0"
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')


def picture_digest(content: bytes) -> str:
    """Hash the picture in a file's bytes. A BMP, GIF, PNM or damaged file is hashed whole."""
    digest = hashlib.sha256()
    try:
        parts = list(_picture_parts(content))
    except (ValueError, LookupError, TypeError, SyntaxError, OSError, struct.error):
        parts = []
    for part in parts or [content]:
        digest.update(part)
    return digest.hexdigest()[:DIGITS]


def _picture_parts(content: bytes) -> Parts:
    if content.startswith(b"\xff\xd8"):
        return _jpeg(content)
    if content.startswith(b"\x89PNG"):
        return _png(content)
    if content.startswith(b"RIFF"):
        return _webp(content)
    if content.startswith((b"II", b"MM")):
        return _tiff(content)
    if content[4:8] == b"ftyp":
        return _heif(content)
    if content[4:8] == b"jP  ":
        return iter([dict(_boxes(memoryview(content)))[b"jp2c"]])
    return iter([])


def _jpeg(content: bytes) -> Parts:
    """Give the tables and the scans. APPn and COM segments, and any trailer, are metadata."""
    at, exif = 2, b""
    while (marker := content[at + 1]) != 0xDA:  # the first scan
        if content[at] != 0xFF or marker == 0xFF:  # padding between segments
            at += 1
            continue
        end = at + 2 + int.from_bytes(content[at + 2 : at + 4])
        if marker == 0xE1 and content.startswith(_EXIF, at + 4):
            exif = exif or content[at + 4 : end]
        elif marker < 0xE0:
            yield content[at:end]
        at = end
    end = content.find(b"\xff\xd9", at)
    yield memoryview(content)[at : end if end > 0 else None]
    yield _orientation(exif, content[:at])


def _png(content: bytes) -> Parts:
    view, at, exif, text = memoryview(content), 8, b"", b""
    while (kind := content[at + 4 : at + 8]) != b"IEND":
        end = at + 8 + int.from_bytes(view[at : at + 4])
        if end > len(content):
            raise ValueError("the file is cut off")
        if kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT"):
            yield view[at + 8 : end]
        elif kind == b"eXIf":
            exif = content[at + 8 : end]
        elif kind == b"iTXt":
            text += content[at + 8 : end]
        at = end + 4
    yield _orientation(exif, text)


def _webp(content: bytes) -> Parts:
    view, at, metadata = memoryview(content), 12, {b"EXIF": b"", b"XMP ": b""}
    pictures = []
    while kind := content[at : at + 4]:
        end = at + 8 + int.from_bytes(view[at + 4 : at + 8], "little")
        if kind in (b"VP8 ", b"VP8L", b"ALPH", b"ANMF"):
            pictures.append(view[at + 8 : end])
        elif kind in metadata:
            metadata[kind] = content[at + 8 : end]
        at = end + end % 2
    yield from pictures and [*pictures, _orientation(*metadata.values())]


def _tiff(content: bytes) -> Parts:
    tags, view = _tiff_tags(content), memoryview(content)
    starts = tags.get(_TAG.StripOffsets) or tags[_TAG.TileOffsets]
    sizes = tags.get(_TAG.StripByteCounts) or tags[_TAG.TileByteCounts]
    yield from (view[start : start + size] for start, size in zip(starts, sizes, strict=True))
    yield b"%d %d" % (tags[_TAG.ImageWidth], tags.get(_TAG.Orientation, 1))


def _heif(content: bytes) -> Parts:
    """Give the coded items of a HEIC or AVIF, and the properties that turn and mirror them."""
    view = memoryview(content)
    meta = dict(_boxes(dict(_boxes(view))[b"meta"][4:]))
    metadata = set()
    for _, item in _boxes(meta[b"iinf"][8 if meta[b"iinf"][0] else 6 :]):
        end = 6 if item[0] == 2 else 8  # of the item's id
        if item[end + 2 : end + 6] in (b"Exif", b"mime", b"uri "):
            metadata.add(int.from_bytes(item[4:end]))
    coded = [span for item, span in sorted(_extents(meta[b"iloc"])) if item not in metadata]
    properties = _boxes(dict(_boxes(meta[b"iprp"]))[b"ipco"])
    turns = [kind + body for kind, body in properties if kind in (b"irot", b"imir", b"clap")]
    yield from coded and [*(view[start:end] for start, end in coded), *turns]


def _extents(iloc: memoryview) -> Iterator[tuple[int, tuple[int, int]]]:
    """Yield each item's id with each span of the file that holds its data (ISO 14496-12)."""
    stream = io.BytesIO(iloc[6:])

    def number(size: int) -> int:
        if len(data := stream.read(size)) < size:
            raise ValueError("the box is cut off")
        return int.from_bytes(data)

    version, (offset, length), (base, index) = iloc[0], divmod(iloc[4], 16), divmod(iloc[5], 16)
    width = 4 if version == 2 else 2
    for _ in range(number(width) if length else 0):
        item, in_file = number(width), not (version and number(2) & 15)
        _, origin = number(2), number(base)
        for _ in range(number(2)):
            _, start, size = number(index if version else 0), number(offset), number(length)
            if in_file:
                yield item, (origin + start, origin + start + size if size else 1 << 62)


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        size, start = int.from_bytes(data[:4]), 8
        if size == 1:
            size, start = int.from_bytes(data[8:16]), 16
        end = max(size or len(data), start)
        yield bytes(data[4:8]), data[start:end]
        data = data[end:]


def _orientation(exif: bytes, xmp: bytes) -> bytes:
    """Give it as the decoder takes it: from EXIF, or else from XMP."""
    try:
        turn = _tiff_tags(exif.removeprefix(_EXIF)).get(_TAG.Orientation) if exif else None
    except (ValueError, SyntaxError, OSError, struct.error):
        turn = None
    if turn is None and (found := _XMP_ORIENTATION.search(xmp)):
        turn = int(found[1])
    return b"%d" % (turn if turn in range(1, 9) else 1)


def _tiff_tags(content: bytes) -> Any:
    if len(content) < 16:
        raise ValueError("the header is cut off")
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if b"+" in content[:4] else 8])
    file = io.BytesIO(content)
    file.seek(min(tags.next, len(content)))
    tags.load(file)
    return tags
