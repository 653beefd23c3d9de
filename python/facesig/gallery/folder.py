"""Names the files in a gallery's folder, and tells such a folder from any other."""

import os
import re
from pathlib import Path

from facesig._files import StrPath

CATALOGUE = "gallery.sqlite"
MANIFEST = "shards.json"
RECIPE_SOURCE = "recipe-source.json"
TAG_HISTORY = "tagged.json"
PARTS = (
    *("vectors", "attributes", "masks", "coarse", "fine", "ids", "live", "records", "text"),
    *("sketch", "checksums"),  # from format 2 on
)


def part_name(part: str, generation: int) -> str:
    return f"{part}.{generation}.bin"


def generation_of(name: str) -> int | None:
    """Give the generation in a data file's name, or None for any other name."""
    found = re.fullmatch(r"([a-z]+)\.([0-9]+)\.bin", name)
    return int(found[2]) if found and found[1] in PARTS else None


def shard_name(generation: int, index: int) -> str:
    return f"shard-{index}.{generation}"


def shard_generation(name: str) -> int | None:
    """Give the generation in the name of a shard's folder, or None for any other name."""
    found = re.fullmatch(r"shard-[0-9]+\.([0-9]+)", name)
    return int(found[1]) if found else None


def is_gallery(path: StrPath) -> bool:
    """Tell whether a path is a gallery's folder, even a damaged one or one of a newer format."""
    plain = any(name == CATALOGUE or generation_of(name) is not None for name in _names(path))
    return plain or is_sharded(path)


def is_sharded(path: StrPath) -> bool:
    """Tell whether a path is a sharded gallery's folder, even a damaged one."""
    names = _names(path)
    return MANIFEST in names or any(
        shard_generation(name) is not None and CATALOGUE in _names(Path(path, name))
        for name in names
    )


def is_shard(folder: Path) -> bool:
    """Tell whether a folder is one shard of the gallery above it. A copy elsewhere is not."""
    return shard_generation(folder.name) is not None and MANIFEST in _names(folder.parent)


def _names(path: StrPath) -> list[str]:
    try:
        return os.listdir(path)  # noqa: PTH208 - only the names are wanted
    except OSError:
        return []
