"""Splits a photo's file into the parts of its container. Nothing is copied or decoded."""

import io
import re
from collections.abc import Iterator

JPEG_APP1, JPEG_SCAN, JPEG_END = 0xE1, 0xDA, b"\xff\xd9"
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_JPEG_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # the markers that a length follows

Parts = Iterator[tuple[bytes, memoryview]]  # each one's type and body


def jpeg_segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Give each segment's marker, and its body's start and end, up to the first scan's header."""
    end = 2
    while found := _JPEG_SEGMENT.search(content, end):
        at = found.end()
        marker, end = content[at - 1], at + int.from_bytes(content[at : at + 2])
        if end > len(content):
            break
        yield marker, at + 2, end
        if marker == JPEG_SCAN:
            return
    raise ValueError("its header is cut off")


def png_chunks(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Give each chunk's type, and its body's start and end. 8 bytes precede it, and 4 follow."""
    start = len(PNG_SIGNATURE) + 8
    while (kind := content[start - 4 : start]).isalpha():
        end = start + int.from_bytes(content[start - 8 : start - 4])
        yield kind, start, end
        if kind == b"IEND":
            return
        start = end + 12


def webp_chunks(content: bytes) -> Parts:
    view, start = memoryview(content), 20
    while start <= len(content):
        end = start + int.from_bytes(view[start - 4 : start], "little")
        yield content[start - 8 : start - 4], view[start:end]
        start = end + end % 2 + 8


def boxes(content: bytes | memoryview) -> Parts:
    """Give the boxes of HEIC, AVIF or JPEG 2000, or those inside a box (ISO/IEC 14496-12)."""
    rest = memoryview(content)
    while len(rest) >= 8:
        size, start = int.from_bytes(rest[:4]), 8
        if size == 1:
            size, start = int.from_bytes(rest[8:16]), 16
        end = max(size or len(rest), start)
        yield bytes(rest[4:8]), rest[start:end]
        rest = rest[end:]


class Heif:
    """The tables of a HEIC or AVIF file, which holds numbered items (ISO/IEC 23008-12)."""

    def __init__(self, content: bytes) -> None:
        self._meta = dict(boxes(dict(boxes(content))[b"meta"][4:]))
        self._property_boxes = dict(boxes(self._meta[b"iprp"]))
        self.properties = list(boxes(self._property_boxes[b"ipco"]))

    def primary_properties(self) -> list[tuple[bytes, memoryview]]:
        """Give the main picture's properties, in the order that they apply."""
        table, primary = _Fields(self._property_boxes[b"ipma"]), self._meta[b"pitm"][4:]
        id_size, index_size = 4 if table(1) else 2, 2 if table(3) & 1 else 1
        index_mask = (1 << 8 * index_size - 1) - 1  # the top bit says that a property is essential
        for _ in range(table(4)):
            item, indices = (
                table(id_size),
                [table(index_size) & index_mask for _ in range(table(1))],
            )
            if item == int.from_bytes(primary):
                return [self.properties[index - 1] for index in indices if index]
        return []

    def picture_spans(self) -> list[slice]:
        """Give the spans of the file that hold coded pictures, in the order of their items."""
        entries, metadata = self._meta[b"iinf"], set()
        for _, entry in boxes(entries[8 if entries[0] else 6 :]):
            end = 6 if entry[0] == 2 else 8  # of the item's id
            if bytes(entry[end + 2 : end + 6]) in (b"Exif", b"mime", b"uri "):
                metadata.add(int.from_bytes(entry[4:end]))
        spans = sorted(self._spans())
        return [
            slice(at, at + size if size else None) for i, at, size in spans if i not in metadata
        ]

    def _spans(self) -> Iterator[tuple[int, int, int]]:
        table = _Fields(self._meta[b"iloc"])
        version, _ = table(1), table(3)
        (offset, length), (base, index) = divmod(table(1), 16), divmod(table(1), 16)  # in bytes
        width = 4 if version == 2 else 2
        for _ in range(table(width) if length else 0):
            item, in_file = table(width), not (version and table(2) & 15)
            _, origin = table(2), table(base)
            for _ in range(table(2)):
                _, start, size = table(index if version else 0), table(offset), table(length)
                if in_file:
                    yield item, origin + start, size


class _Fields:
    """Each call reads the next big-endian number, of so many bytes."""

    def __init__(self, box: memoryview) -> None:
        self._stream = io.BytesIO(box)

    def __call__(self, size: int) -> int:
        if len(field := self._stream.read(size)) < size:
            raise ValueError("a table is cut off")
        return int.from_bytes(field)
