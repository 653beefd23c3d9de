"""Tells a video from a photo, by its content where its name leaves doubt."""

from pathlib import Path

from facesig.errors import needs_extra
from facesig.media.formats import HEAD, SUFFIXES, is_photo

with needs_extra("photos"):
    from PIL import Image


def is_video(path: Path) -> bool:
    """Say whether a file is to be read as a video. An animated GIF is one."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES and suffix != ".gif":
        return False
    # A pipe can be read only once, and Motion JPEG begins as a photo does.
    return suffix in (".mjpeg", ".mjpg") or not path.is_file() or not _is_still(path)


def _is_still(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if not is_photo(file.read(HEAD)):
                return False
    except OSError:
        return False
    try:
        with Image.open(path, formats=["GIF"]) as image:
            return not getattr(image, "is_animated", False)
    except OSError:  # a photo of another kind
        return True
