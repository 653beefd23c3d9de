"""What a user says of their network, after its file's name or in its folder's `recipe.json`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from facesig.errors import FormatError
from facesig.recipes.arcface.pixel_range import Range
from facesig.recipes.recipe import ORDERS
from facesig.recipes.trained import read_record

_RANGE = re.compile(r"(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)")


class Options(NamedTuple):
    """A network's options. None means not given."""

    channels: str | None = None
    range: Range | None = None
    realign: bool | None = None

    @staticmethod
    def parse(words: Iterable[str]) -> "Options":
        options = Options()
        for word in words:
            if word in ORDERS:
                options |= Options(channels=word)
            elif word == "realign":
                options |= Options(realign=True)
            elif (ends := _RANGE.fullmatch(word)) and float(ends[1]) < float(ends[2]):
                options |= Options(range=(float(ends[1]), float(ends[2])))
            else:
                raise ValueError(
                    f"{word!r} is no option of a network: "
                    "give rgb or bgr, realign, or a range of pixels such as 0..255"
                )
        return options

    @staticmethod
    def read(path: Path) -> "Options":
        record = read_record(path)
        if (channels := record.get("channels")) not in (None, *ORDERS):
            raise FormatError(f'{path}: channels must be "rgb" or "bgr", not {channels!r}')
        if not isinstance(realign := record.get("realign"), bool | None):
            raise FormatError(f"{path}: realign must be true or false, not {realign!r}")
        if (span := record.get("range")) is not None and not _RANGE.fullmatch(str(span)):
            raise FormatError(f'{path}: range must be as in "0..255", not {span!r}')
        return Options(channels, Options.parse([span]).range if span else None, realign)

    def __or__(self, other: "Options") -> "Options":
        """Join two sets of options, which must not contradict each other."""
        for name, ours, theirs in zip(self._fields, self, other, strict=True):
            if None not in (ours, theirs) and ours != theirs:
                raise ValueError(f"the network is given two values for {name}: {ours} and {theirs}")
        return Options._make(b if a is None else a for a, b in zip(self, other, strict=True))

    def record(self) -> dict[str, Any]:
        values = self.channels, self.range and spelt(self.range), self.realign
        return {name: value for name, value in zip(self._fields, values, strict=True) if value}

    def words(self) -> list[str]:
        return [name if value is True else value for name, value in self.record().items()]


def spelt(span: Range) -> str:
    return f"{span[0]:g}..{span[1]:g}"
