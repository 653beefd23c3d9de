"""Tells from a video file's structure that it was cut off, where it states no duration.

FFmpeg notices many such cuts, but says so only in its log, which belongs to the whole process.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO

_TAIL = 1 << 16  # bytes; more than an Ogg page can hold
_OGG_HEADER, _LAST_PAGE = 27, 4  # its size in bytes, and the flag of a stream's last page
_ASF_HEADER = 24  # an object's GUID and its size


def is_cut_off(path: Path, container: str) -> bool:
    """Whether the file ends before its structure does. `container` is FFmpeg's name for it."""
    if container not in _CHECKS or not path.is_file():  # a pipe can't be read again
        return False
    with path.open("rb") as file:
        return _CHECKS[container](file, os.fstat(file.fileno()).st_size)


def _matroska(file: IO[bytes], size: int) -> bool:
    """Walk the elements by their sizes, and step into a live file's outer ones, which have none."""
    while file.tell() < size:
        for _ in ("id", "size"):  # the leading zeros of each say how many more bytes it has
            first = file.read(1)
            if first == b"\0":  # padding
                return False
            length = 9 - int.from_bytes(first).bit_length()
            number = first + file.read(length - 1)
            if len(number) < length:
                return True
        unknown = (1 << 7 * length) - 1
        if (stated := int.from_bytes(number) & unknown) != unknown:
            file.seek(min(stated, size), os.SEEK_CUR)
    return file.tell() > size


def _asf(file: IO[bytes], size: int) -> bool:
    end = 0
    for _ in ("header", "data"):
        file.seek(min(end, size))
        end += int.from_bytes(file.read(_ASF_HEADER)[16:], "little")
    return end > size


def _ogg(file: IO[bytes], size: int) -> bool:
    tail = _tail(file, size)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _OGG_HEADER or not page[5] & _LAST_PAGE:
        return True
    body = _OGG_HEADER + page[_OGG_HEADER - 1]  # after a table of its segments' sizes
    return len(page) < body + sum(page[_OGG_HEADER:body])


def _gif(file: IO[bytes], size: int) -> bool:
    return not _tail(file, size).rstrip(b"\0\r\n ").endswith(b";")


def _motion_jpeg(file: IO[bytes], size: int) -> bool:
    tail = _tail(file, size)
    return tail.rfind(b"\xff\xd9") <= tail.rfind(b"\xff\xd8")  # its last picture has no end


def _tail(file: IO[bytes], size: int) -> bytes:
    file.seek(max(0, size - _TAIL))
    return file.read()


_CHECKS: dict[str, Callable[[IO[bytes], int], bool]] = {
    "matroska": _matroska,
    "asf": _asf,
    "ogg": _ogg,
    "gif": _gif,
    **dict.fromkeys(("mjpeg", "mpjpeg", "jpeg_pipe"), _motion_jpeg),
}
