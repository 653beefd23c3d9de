"""The errors that facesig raises for anything but a bad argument."""

from collections.abc import Iterator
from contextlib import contextmanager


class FacesigError(Exception):
    """The base of facesig's own errors. Bad arguments raise ValueError or TypeError instead."""


class MissingExtraError(FacesigError, ImportError):
    """A feature needs packages that come with an extra."""


class FormatError(FacesigError):
    """A file is damaged, or is not what it was given as."""


class PhotoError(FacesigError):
    """A photo can't be read."""


class VideoError(FacesigError):
    """A video can't be read."""


class ModelError(FacesigError):
    """A model can't be fetched, loaded or run."""


class GalleryError(FacesigError):
    """A gallery on disk can't be opened, read or changed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name == "cv2":  # the extra `faces` leaves the choice of an OpenCV to the user
            raise MissingExtraError(
                'this needs OpenCV (cv2), which is not installed: pip install "facesig[photos]", '
                "or else any one of opencv-python, opencv-python-headless or their contrib builds"
            ) from error
        raise MissingExtraError(
            f'this needs {error.name!r}, which is not installed: pip install "facesig[{extra}]"'
        ) from error
