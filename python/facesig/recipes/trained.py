"""The record that says what a trained folder holds."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from facesig import _formats, _outputs
from facesig._files import replacing
from facesig.calibration import Calibration
from facesig.errors import FormatError

RECORD = "recipe.json"
CALIBRATION = "calibration.json"


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(_formats.TRAINED.stamped(record), indent=2).encode() + b"\n")


def read_record(path: Path, **kinds: type) -> dict[str, Any]:
    """Read a record that must have these keys, with values of these types."""
    try:
        record = json.loads(path.read_bytes())
        if not isinstance(record, dict):
            raise FormatError(f"{path} must hold a JSON object")
        _formats.TRAINED.read(record, path)
    except (FileNotFoundError, NotADirectoryError):
        raise FormatError(
            f"{path.parent} has no {path.name}: give the --out folder of a finished `facesig train`"
        ) from None
    except ValueError as error:
        raise FormatError(f"{path} is damaged: {error}") from error
    for key, kind in kinds.items():
        if not isinstance(record.get(key), kind):
            raise FormatError(f"{path} is damaged: {key!r} must be of type {kind.__name__}")
    return record


def calibration_in(folder: Path) -> Calibration | None:
    if not (path := folder / CALIBRATION).is_file():
        return None
    try:
        return Calibration.from_json(path.read_bytes())
    except ValueError as error:
        raise FormatError(f"{path}: {error}") from error


def write_calibration(folder: Path, calibration: Calibration) -> None:
    with _outputs.writing(folder / CALIBRATION, _outputs.CALIBRATION) as file:
        file.write(calibration.to_json().encode() + b"\n")


def digest(path: Path) -> str:
    """Name a file's content, briefly enough for a recipe's string."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
