"""The thresholds that decide whether a score is high enough to give a name."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Calibration:
    """Thresholds by matcher, by the patches that a pair shared, and by the gallery's size.

    `tables[key][s - 1][i]` is the threshold of the matcher with that key for a pair that shared
    `s` patches, in a gallery of `sizes[i]` entries.
    """

    sizes: tuple[int, ...]
    tables: Mapping[str, tuple[tuple[float, ...], ...]]

    def thresholds(
        self,
        matcher: str,
        probe_visible: NDArray[np.bool_],
        entry_visible: NDArray[np.bool_],
        size: int,
    ) -> NDArray[np.float64]:
        """Give each pair's threshold. The `(..., m)` flags broadcast; the result is `(...)`."""
        shared = (probe_visible & entry_visible).sum(axis=-1)
        return np.asarray(np.r_[np.inf, self._column(matcher, size)][shared])

    def lowest(self, matcher: str, size: int) -> float:
        """Give the lowest threshold that any pair can have."""
        return float(self._column(matcher, size).min())

    def _column(self, matcher: str, size: int) -> NDArray[np.float64]:
        if matcher not in self.tables:
            raise ValueError(
                f"the calibration covers {', '.join(self.tables)}, but not the matcher "
                f"{matcher!r}: pass threshold=, or calibrate for this matcher"
            )
        at = np.log(max(size, 1))
        return np.array([np.interp(at, np.log(self.sizes), row) for row in self.tables[matcher]])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        tables = {key: tuple(map(tuple, table)) for key, table in data["tables"].items()}
        return cls(tuple(data["sizes"]), tables)
