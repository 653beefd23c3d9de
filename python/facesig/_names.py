"""Handles a trained folder that is called like a built-in recipe or matcher. The built-in wins."""

import logging
import os
from collections.abc import Container
from functools import cache
from pathlib import Path

logger = logging.getLogger(__name__)


def as_folder(path: Path, names: Container[str]) -> str:
    """Spell a path so that it can't be mistaken for one of the built-in `names`."""
    return f"./{path}" if str(path).partition(":")[0] in names else str(path)


def warn_if_hiding(name: str, record: str) -> None:
    """Warn if a built-in name is also that of a folder here which holds `record`."""
    # Unlike Path.is_file, this is False in a folder that we may not read.
    if os.path.isfile(Path(name, record)):  # noqa: PTH113
        _warn(Path(name).absolute())


@cache  # a command may look a name up several times
def _warn(folder: Path) -> None:
    name = folder.name
    logger.warning(
        "%s is taken as the built-in name: for the trained folder, give ./%s", name, name
    )
