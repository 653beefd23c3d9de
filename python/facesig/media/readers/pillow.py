"""Reads the formats that Pillow needs no help with, and turns its images into arrays."""

import io

import numpy as np

from facesig import _arrays
from facesig._blocks import slices
from facesig.errors import needs_extra
from facesig.media.depth import eight_bits
from facesig.media.formats import format_of
from facesig.media.readers import MAX_PIXELS, Header, too_large
from facesig.media.upright import Upright, orientation_of

with needs_extra("faces"):
    from PIL import Image, JpegImagePlugin, UnidentifiedImageError

_STRIP = 1 << 18  # pixels copied out of Pillow at once: a whole photo would be copied three times


def read_header(content: bytes) -> Header:
    image = open_image(content)
    return Header((image.height, image.width), lambda _: upright(open_image(content)))


def open_image(content: bytes) -> Image.Image:
    # Pillow may try no other format: for some, such as EPS, it runs an outside program.
    try:
        return Image.open(io.BytesIO(content), formats=[str(format_of(content))])
    except Image.DecompressionBombError:
        raise too_large(MAX_PIXELS) from None
    except UnidentifiedImageError:
        raise ValueError("its header is cut off or broken") from None


def jpeg_pixels(content: bytes, reduction: int) -> _arrays.Image:
    # Not by Image.open, whose size limit is lower than ours and is shared by the whole process.
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    image.decodermaxblock = len(content)  # the arithmetic decoder can't wait for more bytes
    if reduction > 1:
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
    return rgb(image)


def upright(image: Image.Image) -> Upright:
    image.load()  # first, since it turns a TIFF and clears its orientation
    return Upright(rgb(image), orientation_of(image))


def rgb(image: Image.Image) -> _arrays.Image:
    """Give an image of any mode in 8-bit RGB, with white where it is transparent."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white
        image = Image.fromarray(eight_bits(np.asarray(image)))
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for rows in slices(image.height, max(1, _STRIP // max(image.width, 1))):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        if strip.has_transparency_data:
            white = Image.new("RGBA", strip.size, "white")
            strip = Image.alpha_composite(white, strip.convert("RGBA"))
        pixels[rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return pixels


def rgb_of_channels(channels: _arrays.Image, mode: str) -> _arrays.Image:
    """Do as `rgb`, for an array of shape `(height, width, channels)` in one of Pillow's modes."""
    channels = np.ascontiguousarray(channels)
    if mode == "RGB":
        return channels
    return rgb(Image.frombytes(mode, channels.shape[1::-1], channels.data))
