"""Reads results back from their JSON, trusting nothing in it."""

import base64
import json
import logging
import math
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig import _formats
from facesig._files import StrPath
from facesig.datasets._lists import open_text
from facesig.datasets.records import Flags
from facesig.errors import FormatError
from facesig.evaluation.metrics.trials import Curve
from facesig.evaluation.results.pairing import Pairing
from facesig.evaluation.results.result import Result

logger = logging.getLogger(__name__)

Figure = tuple[float, tuple[float, float] | None]


_HEADLINES = ("rank1", "accuracy", "eer")


class Outcomes(NamedTuple):
    wrong: Flags
    errors_by_person: NDArray[np.int64]


class Saved:
    """One result. Only its headline figure is required, so another system's can be typed in.

    Attributes:
        condition: what was done to the photos; None for a score file, which doesn't say.
        digest: of the trials in their order; None if the result was typed in.
        pairing: None if it was typed in, or saved in format 1.
    """

    def __init__(self, data: Any, source: str) -> None:
        self._data, self.source = data, source
        with self._reading():
            _formats.RESULT.read(data, source)
            self.headline = str(
                data.get("headline") or next(filter(data.__contains__, _HEADLINES), "")
            )
            if self.headline not in data:
                raise ValueError("it has no accuracy, rank1 or eer")
            self.method = str(data.get("method") or data.get("recipe") or Path(source).stem)
            self.set = _set_name(data)
            settings, outcomes = data.get("settings", {}), data.get("outcomes", {})
            condition = dict(settings.get("condition", {}))
            self.altered = bool(condition.get("occlude") or condition.get("side_light"))
            if not self.altered:
                condition.pop("seed", None)
            self.condition = None if "scores" in settings else condition
            self.embedded = "embeddings" in settings
            self.digest, self.size = outcomes.get("digest"), int(outcomes.get("trials", 0))
            self.pairing = Pairing.from_dict(data["pairing"]) if "pairing" in data else None
            self.typed = self.digest is None and self.pairing is None

    @property
    def nameless(self) -> bool:
        """Whether its trials name nobody, so that they were taken as independent."""
        return self.pairing is not None and not any(t.example for t in self.pairing.trials.values())

    def has(self, metric: str) -> bool:
        return self._data.get(metric) is not None

    def curves(self) -> dict[str, Curve]:
        with self._reading():
            found = {
                name: np.array(axes, float) for name, axes in self._data.get("curves", {}).items()
            }
            for name, axes in found.items():
                if (
                    axes.ndim != 2
                    or not axes.size
                    or not np.isfinite(axes).all()
                    or axes[0].min() <= 0
                ):
                    raise ValueError(f"its curve {name} is damaged")
            return {name: (x, y) for name, (x, y) in found.items()}

    def figures(self, name: str, by_condition: bool) -> dict[str, Figure]:
        """Give a metric of each part; or of the whole, under the name ""."""
        with self._reading():
            ways = self._data.get("by", {}).values() if by_condition else ()
            parts = {key: part for way in ways for key, part in way.items() if name in part}
            if not parts and not self.has(name):
                known = ", ".join(self._data.get("intervals", [self.headline]))
                raise FormatError(f"{self.source} has no metric {name!r}: it has {known}")
            if by_condition and not parts:
                logger.warning("%s has no %s by condition, only of all trials", self.source, name)
            return {key: _figure(part, name) for key, part in (parts or {"": self._data}).items()}

    def outcomes(self, metric: str) -> Outcomes | None:
        """Give the trials that went wrong, if this is the metric that counts them."""
        saved = self._data.get("outcomes")
        if saved is None or saved.get("metric", self.headline) != metric:
            return None
        with self._reading():
            count, packed = saved["trials"], base64.b64decode(saved["wrong"])
            bits = zlib.decompressobj().decompress(packed, count // 8 + 1)
            wrong = np.unpackbits(np.frombuffer(bits, np.uint8))[:count].astype(np.bool_)
            errors = np.array(saved["errors_by_person"], np.int64)
            if len(wrong) != count or errors.sum() != wrong.sum():
                raise ValueError("its outcomes do not add up")
            return Outcomes(wrong, errors)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
            raise FormatError(f"{self.source} is not a result of evaluate: {error}") from error


def load_results(results: Iterable[Result | Mapping[str, Any] | StrPath]) -> list[Saved]:
    """A file may hold one result, a list of them, or one a line."""
    found = []
    for number, result in enumerate(results, 1):
        if isinstance(result, str | os.PathLike):
            found += [Saved(data, os.fspath(result)) for data in _objects(Path(result))]
        else:
            data = result.to_dict() if isinstance(result, Result) else result
            found.append(Saved(data, f"result {number}"))
    if not found:
        raise ValueError("there are no results to compare")
    return found


def _objects(path: Path) -> Iterator[Any]:
    with open_text(path) as file:
        text = file.read()
    decoder, at = json.JSONDecoder(), 0
    if not text.strip():
        raise FormatError(f"{path} is empty")
    while (at := len(text) - len(text[at:].lstrip())) < len(text):
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise FormatError(
                f"{path}, line {error.lineno}: {error.msg}. Save results with evaluate's --out"
            ) from None
        yield from value if isinstance(value, list) else [value]


def _set_name(data: Mapping[str, Any]) -> str:
    protocol, name = str(data.get("protocol", "")), str(data.get("dataset", ""))
    name = protocol if protocol.startswith(name) else name
    if protocol.startswith("cfp") and name != protocol:
        name = f"{name} {protocol}"
    condition = data.get("condition", "clean")
    return (name or "set") + ("" if condition == "clean" else f", {condition}")


def _figure(part: Mapping[str, Any], name: str) -> Figure:
    if not math.isfinite(value := float(part[name])):
        raise ValueError(f"its {name} is {value}")
    interval = part.get("intervals", {}).get(name)
    if interval is None:
        return value, None
    low, high = interval
    return value, (float(low), float(high))
