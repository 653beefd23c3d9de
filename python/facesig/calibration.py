"""The stored record of what decides whether a score is a match. `decision/` fits and applies it."""

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facesig import _formats

Table = tuple[tuple[float, ...], ...]

FEW_PEOPLE = 50  # of `Calibration.smallest`, so many are allowed for even with covered faces

_SHIPPED = Path(__file__).with_name("recipes") / "shipped"
_SHIPPED_NAMES = ("sface", "prfs", "components")
_ARRAYS = {"axes": "i1", "hidden": "<f4", "output": "<f4", "curve": "<f4"}


@dataclass(frozen=True, eq=False)
class OffsetModel:
    """A small network that says how much a face resembles everybody. It holds no signature.

    Attributes:
        axes: `(k, m, d)`, the directions in which a cohort varies most. The network's inputs are
            a face's patch scores against them, a flag for each hidden patch, and a 1.
        hidden: `(k + m + 1, h)`, before a ReLU.
        output: `(h,)`.
        curve: `(2, knots)`, from the network's output to the offset. It is flat past its ends.
        faces: the size of the cohort, or 0 if any later fit should replace the model.
    """

    axes: NDArray[np.int8]
    hidden: NDArray[np.float32]
    output: NDArray[np.float32]
    curve: NDArray[np.float32]
    faces: int

    def __post_init__(self) -> None:
        fitting = self.axes.ndim == 3 and self.output.ndim == 1 and self.curve.ndim == 2
        if not fitting or self.hidden.shape != (sum(self.axes.shape[:2]) + 1, len(self.output)):
            raise ValueError("the arrays of the offset model don't fit each other")
        if not all(np.isfinite(array).all() for array in (self.hidden, self.output, self.curve)):
            raise ValueError("the offset model holds NaN or infinity")
        if len(self.curve) != 2 or self.curve[1].min() < 0:
            raise ValueError("the offset model needs a curve that is never negative")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OffsetModel) and self.to_dict() == other.to_dict()

    def to_dict(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).astype(kind) for name, kind in _ARRAYS.items()}
        packed = {name: [a.shape, base64.b64encode(a.data).decode()] for name, a in arrays.items()}
        return {"faces": self.faces, **packed}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        arrays: dict[str, Any] = {
            name: np.frombuffer(base64.b64decode(data[name][1]), kind).reshape(data[name][0])
            for name, kind in _ARRAYS.items()
        }
        return cls(**arrays, faces=int(data["faces"]))


@dataclass(frozen=True, repr=False)
class Calibration:
    """Thresholds by matcher, by what a pair showed and by the gallery's size, and the offsets.

    Attributes:
        sizes: the rising gallery sizes that each row of a table has a threshold for. Others are
            interpolated on the logarithm of the size.
        tables: for each matcher's key, row `s - 1` is for pairs that shared `s` patches.
        views: common patterns of visible patches, such as "11000110" for a face in a mask.
        view_tables: row `i * len(views) + j` is for a probe in view `i` and an entry in view `j`,
            and takes the place of `tables`. Two masked faces need more than one masked face does,
            though both pairs share the same patches.
        usual: for each matcher's key, a middling and a high score of two strangers.
        offsets: what is added to the thresholds for faces that resemble everybody.
        one_camera: how many unrelated strangers are as likely to match as one whom the known
            photo's camera filmed. The default is about what a strong network needs.
        smallest: a gallery of fewer people gets this size's thresholds, since its strangers are
            mostly relatives and neighbours, who resemble its people.
        shipped: its name, if it came with facesig. It is then stored as that name alone, so that
            a gallery gets any later release's better thresholds.
    """

    sizes: tuple[int, ...]
    tables: Mapping[str, Table]
    views: tuple[str, ...] = ()
    view_tables: Mapping[str, Table] = field(default_factory=dict)
    usual: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    offsets: OffsetModel | None = None
    one_camera: float = 1000.0
    smallest: int = 1
    shipped: str | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        if not self.sizes or self.sizes[0] < 1 or (np.diff(self.sizes) <= 0).any():
            raise ValueError(f"sizes must rise from 1 or more, not {self.sizes}")
        if any(len(two) != 2 or not np.isfinite(two).all() for two in self.usual.values()):
            raise ValueError("each matcher needs two usual scores")
        if self.smallest < 1:
            raise ValueError(f"smallest must be 1 or more, not {self.smallest}")
        if not 1 <= self.one_camera < np.inf:
            raise ValueError(f"one_camera must be 1 or more, not {self.one_camera}")
        for key, table in self.tables.items():
            rows = self._rows[key]
            if not table or rows.shape[1:] != (len(self.sizes),) or not np.isfinite(rows).all():
                raise ValueError(f"each row of {key!r} needs a finite threshold for every size")
            if len(rows) != len(table) + len(self.views) ** 2:
                raise ValueError(f"{key!r} needs a row for every pair of views")
            if any(len(view) != len(table) for view in self.views):
                raise ValueError(f"each view needs a flag for each of {len(table)} patches")

    def __repr__(self) -> str:
        return f"<Calibration for {', '.join(self.tables)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Calibration.from_json, (self.to_json(),)

    def thresholds(
        self,
        matcher: str,
        probe_visible: NDArray[np.bool_],
        entry_visible: NDArray[np.bool_],
        size: ArrayLike,
    ) -> NDArray[np.float64]:
        """Give each pair's threshold, before any offset.

        The `(..., m)` flags and the sizes broadcast; the result is `(...)`.
        """
        rows, patches = self.rows(matcher), len(self.tables[matcher])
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
        place = np.interp(np.log(np.maximum(size, 1)), np.log(self.sizes), range(len(self.sizes)))
        below = np.asarray(place, np.intp)
        low, high = rows[row, below], rows[row, np.minimum(below + 1, len(self.sizes) - 1)]
        needed = np.maximum(low + (place - below) * (high - low), self._floors[matcher][row])
        return np.where(shared > 0, needed, np.inf)

    def lowest(self, matcher: str, size: ArrayLike) -> NDArray[np.float64]:
        """Give a bound that no pair's threshold is under, for each size."""
        least = self.rows(matcher).min(axis=0)
        return np.asarray(
            np.interp(np.log(np.maximum(size, self.smallest)), np.log(self.sizes), least)
        )

    def rows(self, matcher: str) -> NDArray[np.float64]:
        """Give a matcher's table, and under it its table by views."""
        if matcher not in self.tables:
            raise ValueError(
                f"the calibration covers {', '.join(self.tables)}, but not the matcher "
                f"{matcher!r}: pass threshold=, or calibrate for this matcher"
            )
        return self._rows[matcher]

    @cached_property
    def _rows(self) -> dict[str, NDArray[np.float64]]:
        return {
            key: np.array([*table, *self.view_tables.get(key, ())], np.float64)
            for key, table in self.tables.items()
        }

    @cached_property
    def _floors(self) -> dict[str, NDArray[np.float64]]:
        """Give each row's threshold in the smallest galleries.

        Covered faces already need more than bare ones, which keeps relatives out as well. So their
        rows rise only to the threshold of two bare faces.
        """
        sizes, floors = np.log([min(self.smallest, FEW_PEOPLE), self.smallest]), {}
        for key, rows in self._rows.items():
            few, many = np.transpose([np.interp(sizes, np.log(self.sizes), row) for row in rows])
            floors[key] = many[len(self.tables[key]) - 1].clip(few, many)
        return floors

    def with_rows(self, rows: Mapping[str, Any]) -> Self:
        """Give a calibration with other tables, each laid out as `rows` gives it."""
        by_view = len(self.views) ** 2
        tables = {key: _table(table[: len(table) - by_view]) for key, table in rows.items()}
        view_tables = {key: _table(table[-by_view:]) for key, table in rows.items() if by_view}
        return replace(self, tables=tables, view_tables=view_tables)

    def for_any_attributes(self, weight: float) -> Self:
        """Allow for the most that attributes can add, since another network's agree differently."""
        if "patches" not in self.tables:
            return self.with_rows({})
        plain = self.rows("patches")
        return self.with_rows(dict.fromkeys(self.tables, plain + weight) | {"patches": plain})

    def to_json(self) -> str:
        data: dict[str, Any] = {"shipped": self.shipped}
        if not self.shipped:
            names = "sizes", "tables", "views", "view_tables", "usual", "one_camera"
            data = {name: getattr(self, name) for name in names}
            data["least_size"] = self.smallest
            data["offsets"] = self.offsets and self.offsets.to_dict()
        return json.dumps(_formats.CALIBRATION.stamped(data), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Calibration":
        """Read what `to_json` gave, in any release. Raises ValueError for anything else."""
        try:
            data = json.loads(text)
            version = _formats.CALIBRATION.read(data, "it")
            if "shipped" in data:
                return shipped_calibration(data["shipped"])
            if version == 1 and (successor := _successor(data)):
                return successor
            tables, by_view = _tables(data["tables"]), _tables(data["view_tables"])
            usual = {key: tuple(map(float, two)) for key, two in data.get("usual", {}).items()}
            offsets = OffsetModel.from_dict(data["offsets"]) if data.get("offsets") else None
            camera = float(data.get("one_camera", cls.one_camera))
            views = tuple(data["views"])
            # Release 0.2 wrote "smallest", and had already raised its tables to that size.
            sizes, smallest = tuple(data["sizes"]), int(data.get("least_size", 1))
            return cls(sizes, tables, views, by_view, usual, offsets, camera, smallest)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"the calibration can't be read: {cause}") from error


@cache
def shipped_calibration(name: str) -> Calibration:
    if name not in _SHIPPED_NAMES:
        raise ValueError(f"this facesig ships no thresholds called {name!r}: upgrade it")
    calibration = Calibration.from_json((_SHIPPED / name / "calibration.json").read_bytes())
    object.__setattr__(calibration, "shipped", name)
    return calibration


def view_of(visible: NDArray[np.bool_], views: tuple[str, ...]) -> NDArray[np.int64]:
    """Give the view that each `(..., m)` row of flags is, or -1."""
    if not views:
        return np.full(visible.shape[:-1], -1, np.int64)
    same = (visible[..., None, :] == _flags(views)).all(axis=-1)
    return np.where(same.any(axis=-1), same.argmax(axis=-1), -1)


@cache
def _flags(views: tuple[str, ...]) -> NDArray[np.bool_]:
    return np.array([[flag == "1" for flag in view] for view in views])


def _successor(data: Mapping[str, Any]) -> Calibration | None:
    """Format 1 stored copies of the shipped thresholds. Recognise those by their checksum."""
    text = json.dumps(data, sort_keys=True).encode()
    match zlib.crc32(text), len(text):
        case (0x59654C3C, 5966):
            return shipped_calibration("sface")
        case (0x3DE12ED7, 7760):  # with `--attributes DIR`
            return shipped_calibration("sface").for_any_attributes(0.1)
        case (0xAD06DC3B, 5382) | (0x9D649BB8, 5369):  # in a gallery, and in their own file
            return shipped_calibration("prfs")
        case (0xDB01118F, 7484):
            return shipped_calibration("components")
    return None


def _table(rows: Any) -> Table:
    return tuple(tuple(map(float, row)) for row in rows)


def _tables(data: Any) -> dict[str, Table]:
    return {key: _table(table) for key, table in data.items()}
