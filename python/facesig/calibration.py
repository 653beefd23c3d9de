"""The thresholds that decide whether a score is high enough to give a name."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_FORMAT = 1
_TAIL_OVER_MEDIAN = 1.3  # how much further one camera moves strangers' top scores than their median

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
        usual: for each matcher's key, a middling and a high score of two strangers.
    """

    sizes: tuple[int, ...]
    tables: Mapping[str, Table]
    views: tuple[str, ...] = ()
    view_tables: Mapping[str, Table] = field(default_factory=dict)
    usual: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.sizes or self.sizes[0] < 1 or (np.diff(self.sizes) <= 0).any():
            raise ValueError(f"sizes must rise from 1 or more, not {self.sizes}")
        if any(len(two) != 2 or not np.isfinite(two).all() for two in self.usual.values()):
            raise ValueError("each matcher needs two usual scores")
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

    def allowance(self, matcher: str, median: float, people: int) -> float:
        """Give what to add to every threshold, if a gallery's people score `median` as strangers.

        One camera, room or family makes people look alike, and the next stranger from there too.
        """
        if matcher not in self.usual:
            return 0.0
        middling, high = self.usual[matcher]
        pairs = people * (people - 1) / 2  # the median of a few is mostly chance
        rise = _TAIL_OVER_MEDIAN * (median - middling) * pairs / (pairs + 3)
        return max(0.0, min(rise, high - middling))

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
            usual = {key: tuple(map(float, two)) for key, two in data.get("usual", {}).items()}
            return cls(tuple(data["sizes"]), tables, tuple(data["views"]), by_view, usual)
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
