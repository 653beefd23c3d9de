"""Reads JPEG. OpenCV decodes the ordinary ones, in one call that releases the GIL.

Pillow takes the rest: CMYK, rare codings, and each file that OpenCV fails on. It is slower, but it
says what is wrong with a file.
"""

import struct
from dataclasses import dataclass
from functools import partial

import numpy as np

from facesig._arrays import Image
from facesig.errors import needs_extra
from facesig.media.containers import JPEG_APP1, JPEG_END, JPEG_SCAN, jpeg_segments
from facesig.media.readers import MAX_PHONE_PIXELS, MAX_PIXELS, Header, unsupported
from facesig.media.upright import Upright, stated_orientation, upright_shape

with needs_extra("faces"):
    import cv2

# A frame header's marker says how the pixels are coded.
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS, _ARITHMETIC = (0xC0, 0xC1), 0xC2, 0xC3, (0xC9, 0xCA)
_UNSUPPORTED = {
    **dict.fromkeys((0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF), "a hierarchical JPEG"),
    0xCB: "a lossless JPEG with arithmetic coding",
    0xF7: "JPEG-LS",
}
_FRAMES = frozenset({*_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS, *_ARITHMETIC, *_UNSUPPORTED})
_EXIF, _XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_ALL_COEFFICIENTS = b"\0\x3f\0"  # how a sequential file's scan header must end
_PADDING = 16  # bytes; a decoder reads ahead by fewer
_LONG_COPY = 1 << 18  # bytes that are worth releasing the GIL for
# OpenCV's flags for a grey image hold the reduction alone.
_REDUCED = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_RGB = getattr(cv2, "IMREAD_COLOR_RGB", None)  # a user's own OpenCV may be older than 4.11


@dataclass
class Layout:
    """What a JPEG's header says."""

    coding: int = 0
    bits: int = 0
    height: int = 0
    width: int = 0
    channels: int = 0
    scan: int = 0  # where the coded pixels start
    stray_bytes: bool = False  # between segments
    orientation: int = 1
    xmp: bytes = b""


def read_header(content: bytes) -> Header:
    layout = layout_of(content)
    if layout.coding in _UNSUPPORTED:
        raise unsupported(_UNSUPPORTED[layout.coding])
    if layout.bits != 8:
        raise unsupported(f"a {layout.bits}-bit JPEG")
    if layout.channels not in (1, 3, 4):
        raise unsupported(f"a JPEG with {layout.channels} channels")
    if not layout.height:
        raise unsupported("a JPEG that states its height after its pixels")
    scalable = layout.coding != _LOSSLESS
    return Header(
        upright_shape((layout.height, layout.width), layout.orientation),
        partial(_decode, content, layout),
        scalable,
        MAX_PHONE_PIXELS if scalable else MAX_PIXELS,
    )


def layout_of(content: bytes) -> Layout:
    layout, previous, exif = Layout(), 2, b""
    for marker, start, end in jpeg_segments(content):
        layout.stray_bytes |= start != previous + 4
        previous = end
        if marker in _FRAMES:
            layout.coding = marker
            frame = struct.unpack_from(">BHHB", content, start)
            layout.bits, layout.height, layout.width, layout.channels = frame
        elif marker == JPEG_APP1 and content.startswith(_EXIF, start):
            exif += content[start + len(_EXIF) : end]
        elif marker == JPEG_APP1 and content.startswith(_XMP, start):
            layout.xmp = content[start + len(_XMP) : end]
        elif marker == JPEG_SCAN and layout.width and 2 <= layout.bits <= 16:
            layout.scan, layout.orientation = end, stated_orientation(exif, layout.xmp)
            return layout
    raise ValueError("its header is broken")


def _decode(content: bytes, layout: Layout, reduction: int) -> Upright:
    pixels = _by_opencv(content, layout, reduction)
    if pixels is None:
        pixels = _by_pillow(content, layout, reduction)
    return Upright(pixels, layout.orientation)


def _by_opencv(content: bytes, layout: Layout, reduction: int) -> Image | None:
    if (
        _RGB is None
        or layout.coding not in (*_SEQUENTIAL, _PROGRESSIVE)
        or layout.channels == 4
        or layout.stray_bytes
        or content.rfind(JPEG_END, layout.scan) < 0  # some versions would fill in a cut file
    ):
        return None
    flags = _RGB | _REDUCED[reduction] | cv2.IMREAD_IGNORE_ORIENTATION
    pixels: Image | None = cv2.imdecode(_without_quirks(content, layout), flags)  # type: ignore[assignment]
    return pixels


def _without_quirks(content: bytes, layout: Layout) -> Image:
    """Remove two harmless habits of cameras, for which OpenCV would print "Corrupt JPEG data".

    Some phones write zeros in the scan header, and webcams leave spare bytes before the end marker.
    """
    if layout.coding == _PROGRESSIVE:
        return np.frombuffer(content, np.uint8)
    view, end = memoryview(content), -len(JPEG_END) if content.endswith(JPEG_END) else None
    parts = view[: layout.scan - 3], _ALL_COEFFICIENTS, view[layout.scan : end], bytes(_PADDING)
    if len(content) < _LONG_COPY:
        return np.frombuffer(b"".join(parts), np.uint8)
    return np.concatenate([np.frombuffer(part, np.uint8) for part in parts])


def _by_pillow(content: bytes, layout: Layout, reduction: int) -> Image:
    from facesig.media.readers import pillow

    try:
        return pillow.jpeg_pixels(content, reduction)
    except OSError:
        if layout.coding in (_LOSSLESS, *_ARITHMETIC) and content.endswith(JPEG_END):
            raise unsupported("a lossless or arithmetic-coded JPEG of a rare kind") from None
        # If only the end marker is missing, the bytes that we put in its place change no pixel.
        marker = JPEG_END if layout.coding == _PROGRESSIVE else b""
        first, second = (
            pillow.jpeg_pixels(content + filler * _PADDING + marker, reduction)
            for filler in (b"\x00", b"\xaa")
        )
        if not np.array_equal(first, second):
            raise
        return first
