"""Reads PNG: with Pillow, but for 16-bit colour, of which it would keep only the top byte."""

import struct
from functools import partial
from typing import Any

import numpy as np

from facesig.errors import needs_extra
from facesig.media.containers import PNG_SIGNATURE, png_chunks
from facesig.media.depth import eight_bits
from facesig.media.readers import Header, pillow
from facesig.media.upright import Upright, stated_orientation

with needs_extra("faces"):
    import cv2

_PICTURE_CHUNKS = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"eXIf", b"IEND"
_WITH_CHANNELS = 2, 4, 6  # the colour types RGB, grey with alpha, and RGBA


def read_header(content: bytes) -> Header:
    first_chunk, width, height, bits, colour = struct.unpack_from(">4sIIBB", content, 12)
    if first_chunk != b"IHDR":
        raise ValueError("its header is broken")
    deep = bits == 16 and colour in _WITH_CHANNELS
    return Header((height, width), partial(_by_opencv if deep else _by_pillow, content))


def _by_pillow(content: bytes, _: int) -> Upright:
    try:
        return pillow.upright(pillow.open_image(content))
    except (ValueError, SyntaxError):  # perhaps only its metadata is broken, or too long
        return pillow.upright(pillow.open_image(_without_metadata(content)))


def _by_opencv(content: bytes, _: int) -> Upright:
    bare = np.frombuffer(_without_metadata(content), np.uint8)
    levels: Any = cv2.imdecode(bare, cv2.IMREAD_UNCHANGED)
    if levels is None:
        raise ValueError("its pixels are cut off or broken")
    # Opaque is 65,535 even where the colours use fewer bits, so the two are scaled apart.
    parts = [eight_bits(part) for part in (levels[..., 2::-1], levels[..., 3:]) if part.size]
    pixels = pillow.rgb_of_channels(np.dstack(parts), "RGBA"[: levels.shape[2]])
    exif = b"".join(content[a:b] for kind, a, b in png_chunks(content) if kind == b"eXIf")
    return Upright(pixels, stated_orientation(exif))


def _without_metadata(content: bytes) -> bytes:
    kept = (content[a - 8 : b + 4] for kind, a, b in png_chunks(content) if kind in _PICTURE_CHUNKS)
    return b"".join([PNG_SIGNATURE, *kept])
