"""Takes a photo's file through its reader, within limits, and explains each refusal."""

import logging
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from facesig._arrays import Image
from facesig._files import StrPath
from facesig.errors import FacesigError, PhotoError
from facesig.media.formats import HEAD, format_of
from facesig.media.readers import Header, too_large, unsupported

if TYPE_CHECKING:
    from facesig.media.upright import Upright

logger = logging.getLogger(__name__)

_READERS = {"JPEG": "jpeg", "PNG": "png", "TIFF": "tiff", "HEIC": "heic"}  # for the rest, Pillow
_REFUSED = {"JXL": "JPEG XL", "RAW": "a camera's RAW photo"}
_FIRST_READ = 1 << 16  # bytes: all of a small photo, and little of a large file that is none
_LACKS_FEATURE = re.compile("unsupported|not supported|no decoding plugin", re.IGNORECASE)


def decode(source: StrPath | bytes) -> Image:
    """Read a photo, from its path or its file's bytes, as `(height, width, 3)` RGB.

    The photo is turned as its EXIF data says, and transparency becomes white. An animation gives
    its first frame, and a file of several pages its first page, with a warning in the log.

    Raises:
        PhotoError: it is missing, empty, damaged, not a photo, of an unsupported kind or too large.
    """
    return PhotoFile(source).decode()[:, :]


class PhotoFile:
    """A photo's bytes, of which only the header has been read. It is cheap to make.

    Args:
        name: what a warning calls the file, if `source` is its bytes.

    Attributes:
        pixel_count: its height times its width.

    Raises:
        PhotoError: as `decode` does, but for damage past the header.
    """

    def __init__(self, source: StrPath | bytes, name: StrPath = "a file") -> None:
        self.content = read_photo(source)
        try:
            self.header = _reader(format_of(self.content))(self.content)
        except FacesigError:
            raise
        except Exception as error:
            raise _refusal(error) from error
        self.pixel_count = self.header.shape[0] * self.header.shape[1]
        if not self.pixel_count:
            raise PhotoError("the photo is damaged: its header gives it no pixels")
        if self.pixel_count > self.header.limit:
            raise too_large(self.header.limit)
        if self.header.more_pages:
            name = name if isinstance(source, bytes) else source
            logger.warning("%s has several pages, and only the first is read: split it", name)

    def decode(self, reduction: int = 1) -> "Upright":
        """Give the pixels. If the header is `scalable`, each side may be divided by 2, 4 or 8."""
        try:
            return self.header.decode(reduction)
        except FacesigError:
            raise
        except Exception as error:
            raise _refusal(error) from error


def read_photo(source: StrPath | bytes) -> bytes:
    """Give a file's bytes, unless the first of them show that it is no photo that we read."""
    if isinstance(source, bytes):
        _check_format(source)
        return source
    try:
        with open(source, "rb", buffering=HEAD) as file:  # noqa: PTH123 - a Path is slow to make
            _check_format(start := file.read(_FIRST_READ))
            # Unlike +, join releases the GIL while it copies a large file.
            return start if len(start) < _FIRST_READ else b"".join((start, file.read()))
    except OSError as error:
        raise PhotoError(f"the file can't be read: {error.strerror}") from error


def _check_format(start: bytes) -> None:
    if not start:
        raise PhotoError("the file is empty")
    name = format_of(start)
    if name is None:
        raise PhotoError("the file is not a photo, or its format is unsupported")
    if name in _REFUSED:
        raise unsupported(_REFUSED[name])


@cache
def _reader(name: str) -> Callable[[bytes], Header]:
    """Import a reader at its first use: most runs need only one, and each brings a library."""
    module = import_module(f"facesig.media.readers.{_READERS.get(name, 'pillow')}")
    read_header: Callable[[bytes], Header] = module.read_header
    return read_header


def _refusal(error: Exception) -> PhotoError:
    """Explain a decoder's error. Only its text tells an unsupported feature from damage."""
    if isinstance(error, MemoryError):
        return PhotoError("there is not enough memory to decode the photo")
    if isinstance(error, NotImplementedError) or _LACKS_FEATURE.search(str(error)):
        return PhotoError(f"the photo is of an unsupported kind: {error}")
    return PhotoError(f"the photo is damaged: {error}")
