"""Turns a photo's file into upright RGB pixels."""

import io
import os
import struct
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from facesig._files import StrPath
from facesig.errors import PhotoError, needs_extra

with needs_extra("photos"):
    import pillow_heif
    from PIL import ExifTags, Image, UnidentifiedImageError

pillow_heif.register_heif_opener()

MAX_PIXELS = 120_000_000  # takes a 108-megapixel phone's photos, in about 1 GB
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".jp2", ".pgm", ".ppm", ".pnm"}
)

# Photo formats only: for some of its others, such as EPS, Pillow runs an outside program.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")
_TOO_LARGE = f"the photo is over the limit of {MAX_PIXELS // 10**6} megapixels: scale it down"

# ImageOps.exif_transpose also rewrites the metadata, and fails on the odd tags of some cameras.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(source: StrPath | bytes) -> NDArray[np.uint8]:
    """Read a photo, from its path or its file's bytes, as `(height, width, 3)` RGB.

    The photo is turned as its EXIF data says, transparency becomes white, and an animation gives
    its first frame.

    Raises:
        PhotoError: it is missing, empty, damaged, not a photo, or over `MAX_PIXELS`.
    """
    if isinstance(source, bytes):
        return _decode(io.BytesIO(source))
    try:
        with Path(source).open("rb") as file:
            return _decode(file if file.seekable() else io.BytesIO(file.read()))
    except OSError as error:
        raise PhotoError(f"the file can't be read: {error.strerror}") from error


def _decode(file: IO[bytes]) -> NDArray[np.uint8]:
    if file.seek(0, os.SEEK_END) == 0:
        raise PhotoError("the file is empty")
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            turn = _upright_turn(image)
            rgb = _to_rgb(image)
            return np.array(rgb if turn is None else rgb.transpose(turn))
    except Image.DecompressionBombError:
        raise PhotoError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise PhotoError("the file is damaged, or is not a photo") from None
    except Exception as error:  # each decoder has its own ways to say that a file is damaged
        raise PhotoError(f"the photo is damaged: {error}") from error


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):  # the pixels are whole, so use them
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion would clip to white."""
    levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    # Cameras put 8 to 16 bits in a 16-bit file, and floats run to 1: the peak tells which.
    peak = float(levels.max())
    white = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if peak <= top), peak)
    return Image.fromarray(np.rint(levels * (255 / white)).astype(np.uint8))
