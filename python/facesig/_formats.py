"""The version of each kind of saved file, and the one way to write it and to check it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from facesig.errors import FormatError, GalleryError


class Format(NamedTuple):
    """A kind of file. Every version up to `version` is read, and `version` is written."""

    version: int
    error: type[Exception] = FormatError

    def stamped(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Give a JSON record, or the arrays of a `.npz`, with the version."""
        return {"format": self.version, **record}

    def read(self, record: Mapping[str, Any], source: object) -> int:
        """Give a record's version; 1 if it was written by hand, with none.

        Raises:
            self.error: a newer facesig wrote it.
            ValueError: it is no version, which the caller reports as any other damage.
        """
        found = record.get("format", 1)
        if not str(found).isdecimal() or int(found) < 1:
            raise ValueError(f"its format is {str(found)!r}, not a whole number from 1")
        if int(found) > self.version:
            raise self.error(
                f"{source} has format version {found}, but this facesig reads up to "
                f"version {self.version}: upgrade facesig"
            )
        return int(found)


SIGNATURES = Format(1)  # and a gallery's export, which extends that file
CALIBRATION = Format(2, ValueError)  # it is kept inside other files, whose readers name them
CATALOGUE = Format(2, GalleryError)
MANIFEST = Format(1, GalleryError)
RECIPE_SOURCE = Format(1, GalleryError)
TRAINED = Format(1)
MATCHER = Format(1)
SHAPE_MODEL = Format(1)
RESULT = Format(2)
SORTED = Format(2)
TAG_HISTORY = Format(1, GalleryError)
