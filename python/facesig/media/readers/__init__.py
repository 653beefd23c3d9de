"""A module for each family of formats. Its `read_header(content)` decodes no pixels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from facesig.errors import PhotoError

if TYPE_CHECKING:
    from facesig.media.upright import Upright

MAX_PIXELS = 120_000_000  # decoding them takes about 1 GB
MAX_PHONE_PIXELS = 260_000_000  # of a JPEG or a HEIC, which phones write with 200 million


class Header(NamedTuple):
    """What is known of a photo before it is decoded.

    Attributes:
        shape: the height and width. Those of a JPEG or a HEIC are upright; others may be swapped.
        decode: gives the pixels, with each side divided by its argument if `scalable`.
        scalable: whether the decoder can reduce by 2, 4 or 8 as it goes.
        limit: the most pixels that a photo of this kind may have.
        more_pages: whether the file holds further pictures, which `decode` leaves out.
    """

    shape: tuple[int, int]
    decode: "Callable[[int], Upright]"
    scalable: bool = False
    limit: int = MAX_PIXELS
    more_pages: bool = False


def unsupported(kind: str) -> PhotoError:
    """Give the error for a sound file that we can't read."""
    return PhotoError(f"the file is {kind}, which is unsupported: export it as an ordinary JPEG")


def too_large(limit: int) -> PhotoError:
    return PhotoError(f"the photo is over the limit of {limit // 10**6} megapixels: scale it down")
