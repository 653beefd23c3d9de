"""Reads a photo's orientation, in EXIF's numbering from 1 to 8, and applies it."""

import struct
from typing import Any

import numpy as np

from facesig._arrays import Image
from facesig.errors import needs_extra

with needs_extra("faces"):
    import cv2

_ORIENTATION_TAG = 274
_TRANSPOSED = 5, 6, 7, 8
# After any transposing, these are mirrored left to right, and these top to bottom.
_MIRRORED, _FLIPPED = (2, 3, 6, 7), (3, 4, 7, 8)


class Upright:
    """RGB pixels that are rotated lazily, a slice at a time, since a face is a small part."""

    def __init__(self, stored: Image, orientation: int = 1) -> None:
        if stored.shape[2:] != (3,) or not stored.size:
            raise ValueError(f"its pixels have the shape {stored.shape}, against its header")
        self._stored, self._orientation = stored, orientation
        self.shape = (*upright_shape(stored.shape, orientation), 3)

    def __getitem__(self, window: tuple[slice, slice]) -> Image:
        if self._orientation == 1:
            return self._stored[window]
        mirrored, flipped = self._orientation in _MIRRORED, self._orientation in _FLIPPED
        rows = _stored_range(window[0], self.shape[0], flipped)
        columns = _stored_range(window[1], self.shape[1], mirrored)
        if self._orientation in _TRANSPOSED:
            pixels = np.asarray(cv2.transpose(self._stored[columns, rows]), np.uint8)
        else:
            pixels = self._stored[rows, columns].copy()
        if mirrored or flipped:
            cv2.flip(pixels, -1 if mirrored and flipped else int(mirrored), pixels)
        return pixels


def orientation_of(image: Any) -> int:
    """Give a Pillow image's orientation."""
    # ImageOps.exif_transpose also rewrites the metadata, and fails on the odd tags of some cameras.
    try:
        stated = image.getexif().get(_ORIENTATION_TAG, 1)
    except (SyntaxError, ValueError, struct.error):  # broken metadata must not cost the photo
        return 1
    return int(stated) if stated in range(1, 9) else 1


def stated_orientation(exif: bytes, xmp: bytes = b"") -> int:
    """Give the orientation in a file's EXIF block, or else in its XMP packet."""
    if not exif and not xmp:
        return 1
    with needs_extra("faces"):
        import PIL.Image
    carrier = PIL.Image.Image()
    carrier.info = {"exif": exif, "xmp": xmp}
    return orientation_of(carrier)


def upright_shape(stored: tuple[int, ...], orientation: int) -> tuple[int, int]:
    return (stored[1], stored[0]) if orientation in _TRANSPOSED else (stored[0], stored[1])


def _stored_range(part: slice, side: int, reverse: bool) -> slice:
    start, stop, _ = part.indices(side)
    return slice(side - stop, side - start) if reverse else slice(start, stop)
