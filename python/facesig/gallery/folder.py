"""Names the files in a gallery's folder, and tells such a folder from any other."""

import os
import re

from facesig._files import StrPath

CATALOGUE = "gallery.sqlite"
PARTS = ("vectors", "attributes", "masks", "coarse", "fine", "ids", "live", "records", "text")


def part_name(part: str, generation: int) -> str:
    return f"{part}.{generation}.bin"


def generation_of(name: str) -> int | None:
    """Give the generation in a data file's name, or None for any other name."""
    found = re.fullmatch(r"([a-z]+)\.([0-9]+)\.bin", name)
    return int(found[2]) if found and found[1] in PARTS else None


def is_gallery(path: StrPath) -> bool:
    """Tell whether a path is a gallery's folder, even a damaged one or one of a newer format."""
    try:
        names = os.listdir(path)  # noqa: PTH208 - only the names are wanted
    except OSError:
        return False
    return any(name == CATALOGUE or generation_of(name) is not None for name in names)
