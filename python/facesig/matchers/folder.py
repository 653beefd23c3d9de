"""The folder of a saved matcher: a record, its arrays, and any library's own model file."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig import _formats, _outputs
from facesig._files import replacing
from facesig._npz import open_npz
from facesig.errors import FormatError
from facesig.gallery.records import Label, as_labels
from facesig.signatures import Space

Arrays = dict[str, NDArray[Any]]

RECORD = "matcher.json"

_PART = re.compile(r"matcher-([0-9a-f]{16})\.(npz|ubj|txt)")


@dataclass(frozen=True, eq=False)
class State:
    """All that a fit found. It never changes, so threads may share it.

    Attributes:
        models: the libraries' own model files, by their suffix.
    """

    space: Space
    people: tuple[Label, ...]
    arrays: Arrays
    models: Mapping[str, bytes] = field(default_factory=dict)


def write(folder: Path, name: str, settings: Mapping[str, Any], state: State) -> None:
    """Save a matcher. Files are named by their hash, so a failed save spoils no older one."""
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **state.arrays)
    parts = {
        f"matcher-{_digest(content)}.{suffix}": content
        for suffix, content in {"npz": arrays.getvalue(), **state.models}.items()
    }
    record = {
        "matcher": name,
        "settings": settings,
        "space": state.space._asdict(),
        "people": state.people,
        "parts": list(parts),
    }
    record = _formats.MATCHER.stamped(record)
    _outputs.refuse_foreign(folder / RECORD, _outputs.RECORD)
    folder.mkdir(parents=True, exist_ok=True)
    for part, content in {**parts, RECORD: json.dumps(record, indent=2).encode() + b"\n"}.items():
        with replacing(folder / part) as file:
            file.write(content)
    for path in folder.iterdir():  # an older fit's files may describe people since forgotten
        if _PART.fullmatch(path.name) and path.name not in parts:
            path.unlink()


def read(folder: Path) -> tuple[str, dict[str, Any], State]:
    """Give a saved matcher's name, settings and state. No pickle is ever run."""
    if not (folder / RECORD).is_file():
        hint = ": it is a recipe, for --recipe" if (folder / "recipe.json").is_file() else ""
        raise FormatError(
            f"{folder} has no {RECORD}{hint or ': give the --out of `facesig train matcher`'}"
        )
    try:
        record = json.loads((folder / RECORD).read_bytes())
        _formats.MATCHER.read(record, folder)
        parts = dict(_part(folder, name) for name in record["parts"])
        with open_npz(parts.pop("npz")) as (arrays, _):
            people = tuple(as_labels(record["people"]))
            state = State(Space(**record["space"]), people, dict(arrays), parts)
        return str(record["matcher"]), dict(record["settings"]), state
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{folder / RECORD} is damaged: {cause}") from error


def _part(folder: Path, name: str) -> tuple[str, bytes]:
    """Check a file's hash first, since the libraries' parsers can crash on a damaged one."""
    if not (named := _PART.fullmatch(name)):
        raise ValueError(f"{name!r} is no part of a matcher")
    if not (folder / name).is_file():
        raise FormatError(f"{folder / name} is missing: copy the whole folder, or fit it again")
    content = (folder / name).read_bytes()
    if _digest(content) != named[1]:
        raise FormatError(f"{folder / name} is damaged: copy it again, or fit the matcher again")
    return named[2], content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
