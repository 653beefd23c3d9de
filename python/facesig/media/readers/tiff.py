"""Reads TIFF with tifffile. Pillow takes the shallow kinds that need a colour conversion."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import add
from typing import IO, Any

import numpy as np

from facesig.errors import needs_extra
from facesig.media.depth import eight_bits
from facesig.media.readers import Header, pillow, unsupported
from facesig.media.upright import Upright

with needs_extra("faces"):
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffFileError

# Without a handler, its remarks on odd tags would be printed, with no file's name.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}


def read_header(content: bytes) -> Header:
    page = first_page(io.BytesIO(content))
    if content[8:11] == b"CR\x02" or _is_raw(page.parent.pages.first):
        raise unsupported("a camera's RAW photo")
    # Some decompressors fill in a strip that is cut short. Plain strips often overstate their size.
    sizes = repeat(1) if page.compression == COMPRESSION.NONE else page.databytecounts
    if max(map(add, page.dataoffsets, sizes), default=math.inf) > len(content):
        raise ValueError("its pixels are cut off")
    decode = partial(_by_pillow, content, page.index)
    bits = int(np.max(page.bitspersample))
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if bits > 8 or (bits == 8 and page.photometric in _MODES and not is_jpeg):
        decode = partial(_by_tifffile, page)
    more_pages = any(other.index > page.index for other in _pages(page.parent))
    return Header((int(page.imagelength), int(page.imagewidth)), decode, more_pages=more_pages)


def first_page(stream: IO[bytes]) -> Any:
    """Give tifffile's record of the page that is read."""
    file = TiffFile(stream)
    if not file.pages:
        raise ValueError("its header is cut off or broken")
    return next(_pages(file), file.pages.first)


def orientation_of(page: Any) -> int:
    stated = page.tags.valueof("Orientation", 1)
    return int(stated) if stated in range(1, 9) else 1


def _pages(file: TiffFile) -> Iterator[Any]:
    """Give the pages, but for thumbnails, the levels of a pyramid and transparency masks."""
    with suppress(TiffFileError):  # a broken later page must not cost the first
        for index in range(len(file.pages)):
            page = file.pages[index].aspage()
            if not page.is_reduced and not page.is_mask:
                yield page


def _is_raw(page: Any) -> bool:
    """Many cameras' RAW files are TIFFs whose first page is only a thumbnail."""
    sensor_data = page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    return bool(sensor_data or page.is_dng or (page.is_reduced and "SubIFDs" in page.tags))


def _by_pillow(content: bytes, index: int, _: int) -> Upright:
    try:
        image = pillow.open_image(content)
    except ValueError:  # tifffile has found the header sound
        raise unsupported("a TIFF of a rare kind") from None
    image.seek(index)
    return pillow.upright(image)


def _by_tifffile(page: Any, _: int) -> Upright:
    if page.photometric not in _MODES:
        space = getattr(page.photometric, "name", "unknown")
        raise unsupported(f"a deep TIFF in {space} colour")
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", "unknown")
        raise unsupported(f"a TIFF with {name} compression")
    mode, count = _MODES[page.photometric], page.samplesperpixel
    if page.dtype is None or page.dtype.kind == "c" or page.imagedepth > 1 or count > len(mode) + 4:
        raise unsupported("a TIFF of measurements")

    # Its axes are plane, depth, row, column and sample. Either the first or the last has length 1.
    stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    levels = np.moveaxis(stored, 0, -1).reshape(page.imagelength, page.imagewidth, count)
    colours, extras = levels[..., : len(mode)], levels[..., len(mode) :]
    if page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
        # These count ink, so low values mean a bright photo, and not that fewer bits are in use.
        full = 2**page.bitspersample - 1 if levels.dtype.kind == "u" else None
        channels = eight_bits(colours, full) if mode == "CMYK" else ~eight_bits(colours, full)
    else:
        channels = eight_bits(colours)
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    if extras.size and extra != EXTRASAMPLE.UNSPECIFIED and mode != "CMYK":
        alpha = eight_bits(extras[..., :1])
        if extra == EXTRASAMPLE.ASSOCALPHA:  # the colours are already multiplied by it
            channels = np.minimum(channels, alpha) + ~alpha
        else:
            channels, mode = np.dstack([channels, alpha]), f"{mode}A"
    return Upright(pillow.rgb_of_channels(channels, mode), orientation_of(page))
