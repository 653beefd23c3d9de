"""Spells people's names as folders, and finds free names for folders and files."""

import hashlib
import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from facesig.datasets._lists import person_name
from facesig.decision.naming import NOBODY
from facesig.workflows.tags.keys import NOBODY_TYPED, typed_name

NUMBERED = re.compile(r"group-\d+", re.IGNORECASE)
# What some file system refuses or reads as a path, and a name that would be hidden or trimmed.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|%(?=[0-9A-Fa-f]{2})|^[. ]|[. ]$')
_RESERVED = re.compile(r"group-\d+|nobody|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST = 200  # bytes of a name; most file systems take 255


def folder_name(label: str) -> str:
    """Spell a name so that it is one plain folder on any system.

    >>> folder_name("Zoë"), folder_name("../AC/DC"), folder_name("group-1")
    ('Zoë', '%2E.%2FAC%2FDC', '%67roup-1')
    """

    def escaped(text: str) -> str:
        return "".join(f"%{byte:02X}" for byte in text.encode(errors="surrogatepass"))

    if label == NOBODY:
        return NOBODY_TYPED
    name = _UNSAFE.sub(lambda found: escaped(found[0]), label) or "%20"
    name = escaped(name[0]) + name[1:] if _RESERVED.fullmatch(name) else name
    if len(whole := name.encode()) <= _LONGEST:
        return name
    return f"{whole[:_LONGEST].decode(errors='ignore')}~{hashlib.sha256(whole).hexdigest()[:8]}"


def person_of(folder: str) -> str | None:
    """Give the name that a folder spells; None if it is only numbered."""
    if NUMBERED.fullmatch(folder):
        return None
    return NOBODY if typed_name(folder) == NOBODY else person_name(unquote(folder)) or None


def file_name(photo: Path) -> tuple[str, str]:
    """Give a stem that is neither hidden nor too long, and the suffix."""
    stem = os.fsdecode(os.fsencode(photo.stem.lstrip("."))[:_LONGEST])
    return stem or "photo", photo.suffix


def variants(stem: str, suffix: str = "") -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in count(2))


def take_free(names: Iterator[str], taken: set[str]) -> str:
    """Take the first name that is free even where case does not count."""
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
