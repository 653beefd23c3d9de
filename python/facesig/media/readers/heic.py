"""Reads HEIC, whose decoder applies the orientation itself."""

from functools import partial

import numpy as np

from facesig.errors import MissingExtraError, PhotoError, needs_extra
from facesig.media.depth import eight_bits
from facesig.media.readers import MAX_PHONE_PIXELS, Header, pillow
from facesig.media.upright import Upright


def read_header(content: bytes) -> Header:
    try:
        with needs_extra("photos"):
            from pillow_heif import open_heif
    except MissingExtraError as error:  # one photo of a folder must not stop the rest
        raise PhotoError(f"the photo is HEIC, and {error}") from error
    file = open_heif(content)
    decode = partial(_decode, content)
    return Header(file.size[::-1], decode, limit=MAX_PHONE_PIXELS, more_pages=len(file) > 1)


def _decode(content: bytes, _: int) -> Upright:
    from pillow_heif import open_heif

    file = open_heif(content)  # anew, or the header would keep the pixels in memory
    pixels = np.asarray(file)
    if file.data.obj is None:  # before pillow-heif 1.6, nothing keeps the decoder's memory alive
        pixels = pixels.copy()
    mode = "L" if pixels.ndim == 2 else file.mode
    return Upright(pillow.rgb_of_channels(eight_bits(pixels), mode))
