"""Checks the photos and masks that callers pass."""

import os
from typing import Any, Literal

import cv2
import numpy as np

from facesig._arrays import Flags, Image
from facesig.media.decode import PhotoFile, decode
from facesig.media.depth import eight_bits, is_centred
from facesig.media.picture import Picture

Channels = Literal["rgb", "bgr"]


def picture_of(photo: Any, channels: Channels = "rgb") -> Picture:
    """Do as `rgb_pixels`, but decode no more of a file than is needed."""
    check_channels(channels)
    if isinstance(photo, Picture):
        return photo
    if isinstance(photo, str | bytes | os.PathLike | PhotoFile):
        return Picture.open(photo)
    return Picture.of(rgb_pixels(photo, channels))


def opened(photo: Any, channels: Channels = "rgb") -> tuple[PhotoFile | Picture, int]:
    """Give a photo and the count of its pixels, without decoding a file yet."""
    if isinstance(photo, str | bytes | os.PathLike):
        photo = PhotoFile(photo)
    if isinstance(photo, PhotoFile):
        return photo, photo.pixel_count
    picture = picture_of(photo, channels)
    return picture, picture.height * picture.width


def rgb_pixels(photo: Any, channels: Channels = "rgb") -> Image:
    """Give `(h, w, 3)` uint8 for a path, a file's bytes, a Pillow image or an array.

    `channels` is an array's order. The others state their own.
    """
    if isinstance(photo, str | bytes | os.PathLike):
        return decode(photo)
    if hasattr(photo, "getexif"):  # a Pillow image, whose array may be palette indices or CMYK
        from facesig.media.readers.pillow import upright

        photo, channels = upright(photo)[:, :], "rgb"
    array = np.asarray(photo)
    if array.dtype.kind not in "uif":
        raise TypeError(f"a photo must be a path or an RGB array, not {type(photo).__name__}")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise ValueError(f"a photo must have the shape (height, width, 3), not {array.shape}")
    array = array[..., :3]
    if array.dtype != np.uint8 and (np.isnan(array.min()) or is_centred(array)):
        raise ValueError(
            "a photo's values must run from black at 0, as in 0..255 or 0..1, "
            f"not {array.min():g}..{array.max():g}"
        )
    array = np.ascontiguousarray(eight_bits(array))
    if array.shape[2] == 1:
        return array.repeat(3, axis=2)
    return array if channels == "rgb" else np.asarray(cv2.cvtColor(array, cv2.COLOR_BGR2RGB))


def check_channels(channels: str) -> None:
    if channels not in ("rgb", "bgr"):
        raise ValueError(f'channels must be "rgb" or "bgr", not {channels!r}')


def hidden_pixels(mask: Any, image: Image | Picture) -> Flags | None:
    if mask is None:
        return None
    flags = np.asarray(mask)
    if flags.shape != image.shape[:2]:
        raise ValueError(f"mask must have the photo's shape {image.shape[:2]}, not {flags.shape}")
    return flags.astype(np.bool_)
