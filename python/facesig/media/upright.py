"""Shows a Pillow image as an array: upright, in 8-bit RGB, and copied only where it is sliced."""

import struct

import numpy as np

from facesig import _arrays
from facesig.errors import needs_extra
from facesig.media.depth import eight_bits

with needs_extra("faces"):
    from PIL import ExifTags, Image

_STRIP = 1 << 18  # pixels copied out of Pillow at once: a whole photo would be copied three times

# ImageOps.exif_transpose also rewrites the metadata, and fails on the odd tags of some cameras.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Upright:
    """Transparency becomes white. `orientation` is EXIF's, and by default the image's own."""

    def __init__(self, image: Image.Image, orientation: int | None = None) -> None:
        image.load()  # first, since it turns a TIFF
        self._orientation = orientation or orientation_of(image)
        if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white
            image = Image.fromarray(eight_bits(np.asarray(image)))
        self._image = image
        self.shape = (*upright_shape(image, self._orientation), 3)

    def __getitem__(self, window: tuple[slice, slice]) -> _arrays.Image:
        rows, columns = (range(side)[part] for side, part in zip(self.shape, window, strict=False))
        pixels = np.empty((len(rows), len(columns), 3), np.uint8)
        step = max(1, _STRIP // max(len(columns), 1))
        for top in range(0, len(rows), step):
            pixels[top : top + step] = np.asarray(self._strip(rows[top : top + step], columns))
        return pixels

    def _strip(self, rows: range, columns: range) -> Image.Image:
        top, bottom, left, right = rows.start, rows.stop, columns.start, columns.stop
        if self._orientation in (2, 3, 6, 7):
            left, right = self.shape[1] - right, self.shape[1] - left
        if self._orientation in (3, 4, 7, 8):
            top, bottom = self.shape[0] - bottom, self.shape[0] - top
        stored = (top, left, bottom, right) if self._orientation > 4 else (left, top, right, bottom)
        strip = self._image.crop(stored)
        if strip.has_transparency_data:
            white = Image.new("RGBA", strip.size, "white")
            strip = Image.alpha_composite(white, strip.convert("RGBA"))
        if self._orientation in _TURNS:
            strip = strip.transpose(_TURNS[self._orientation])
        return strip if strip.mode == "RGB" else strip.convert("RGB")


def orientation_of(image: Image.Image) -> int:
    try:
        stated = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # the pixels are whole, so use them
        return 1
    return stated if stated in _TURNS else 1


def upright_shape(image: Image.Image, orientation: int) -> tuple[int, int]:
    return (image.width, image.height) if orientation > 4 else (image.height, image.width)
