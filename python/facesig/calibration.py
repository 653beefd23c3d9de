"""The thresholds that decide whether a score is high enough to give a name."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_FORMAT = 1

Table = tuple[tuple[float, ...], ...]


@dataclass(frozen=True, repr=False)
class Calibration:
    """Thresholds by matcher, by what a pair showed, and by the gallery's size.

    Attributes:
        sizes: the rising gallery sizes that each row of a table has a threshold for. Others are
            interpolated on the logarithm of the size.
        tables: for each matcher's key, row `s - 1` is for pairs that shared `s` patches.
        views: common patterns of visible patches, such as "11000110" for a face in a mask.
        view_tables: row `i * len(views) + j` is for a probe in view `i` and an entry in view `j`,
            and takes the place of `tables`. Two masked faces need more than one masked face does,
            though both pairs share the same patches.
    """

    sizes: tuple[int, ...]
    tables: Mapping[str, Table]
    views: tuple[str, ...] = ()
    view_tables: Mapping[str, Table] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.sizes or self.sizes[0] < 1 or (np.diff(self.sizes) <= 0).any():
            raise ValueError(f"sizes must rise from 1 or more, not {self.sizes}")
        for key, table in self.tables.items():
            by_view = self.view_tables.get(key, ())
            rows = np.array([*table, *by_view], np.float64)
            if not table or rows.shape[1:] != (len(self.sizes),) or not np.isfinite(rows).all():
                raise ValueError(f"each row of {key!r} needs a finite threshold for every size")
            if len(by_view) != len(self.views) ** 2:
                raise ValueError(f"{key!r} needs a row for every pair of views")
            if any(len(view) != len(table) for view in self.views):
                raise ValueError(f"each view needs a flag for each of {len(table)} patches")

    def __repr__(self) -> str:
        return f"<Calibration for {', '.join(self.tables)}>"

    def thresholds(
        self,
        matcher: str,
        probe_visible: NDArray[np.bool_],
        entry_visible: NDArray[np.bool_],
        size: int,
    ) -> NDArray[np.float64]:
        """Give each pair's threshold. The `(..., m)` flags broadcast; the result is `(...)`."""
        column, patches = self._column(matcher, size), len(self.tables[matcher])
        if probe_visible.shape[-1] > patches:
            raise ValueError(
                f"the calibration is for {patches} patches, not {probe_visible.shape[-1]}"
            )
        shared = (probe_visible & entry_visible).sum(axis=-1)
        row = shared - 1
        if self.views:
            probe, entry = view_of(probe_visible, self.views), view_of(entry_visible, self.views)
            by_view = patches + probe * len(self.views) + entry
            row = np.where((probe >= 0) & (entry >= 0), by_view, row)
        return np.where(shared > 0, column[row], np.inf)

    def lowest(self, matcher: str, size: int) -> float:
        """Give the lowest threshold that any pair can have."""
        return float(self._column(matcher, size).min())

    def _column(self, matcher: str, size: int) -> NDArray[np.float64]:
        if matcher not in self.tables:
            raise ValueError(
                f"the calibration covers {', '.join(self.tables)}, but not the matcher "
                f"{matcher!r}: pass threshold=, or calibrate for this matcher"
            )
        rows = np.array([*self.tables[matcher], *self.view_tables.get(matcher, ())], np.float64)
        at, steps = np.log(max(size, 1)), np.log(self.sizes)
        return np.asarray(rows @ [np.interp(at, steps, one) for one in np.eye(len(steps))])

    def to_json(self) -> str:
        return json.dumps({"format": _FORMAT, **asdict(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` gave. Raises ValueError for anything else."""
        try:
            data = json.loads(text)
            if data["format"] > _FORMAT:
                raise ValueError(f"it has format {data['format']}: upgrade facesig to read it")
            tables, by_view = _tables(data["tables"]), _tables(data["view_tables"])
            return cls(tuple(data["sizes"]), tables, tuple(data["views"]), by_view)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"the calibration can't be read: {cause}") from error


def view_of(visible: NDArray[np.bool_], views: tuple[str, ...]) -> NDArray[np.int64]:
    """Give the view that each `(..., m)` row of flags is, or -1."""
    found = np.full(visible.shape[:-1], -1, np.int64)
    for index, view in enumerate(views):
        found[(visible == [flag == "1" for flag in view]).all(axis=-1)] = index
    return found


def _tables(data: Any) -> dict[str, Table]:
    return {key: tuple(tuple(map(float, row)) for row in table) for key, table in data.items()}
