"""Rows in fixed-size segments, laid out for the C++ scan (cpp/search/layout.h)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Flags, Floats, Ids

Batch = tuple[Floats, Flags | None, Floats | None]  # features, visible, attributes

_SEGMENT_NUMBERS = 1 << 24  # 64 MB of vectors
_CACHE_LINE, _HUGE_PAGE = 64, 1 << 21
_SKETCH_ROWS = 1024  # with fewer, a sketch saves less than coding the probes for it costs
_POOLED_SHARE = 0.7  # of the patches' energy, which their mean must keep for pooled codes to prune


class Segment(NamedTuple):
    vectors: Floats  # (rows, m, d): unit patches, and zeros for hidden ones
    attributes: Floats  # (rows, a)
    masks: NDArray[np.uint64]  # (rows,): bit j is patch j's flag
    coarse: NDArray[np.uint8]  # (rows / 16, bytes): the screen's codes, 16 rows interleaved
    fine: NDArray[np.uint8]


def segment_rows(layout: _core.Layout) -> int:
    """Give the rows of a full segment: a power of two."""
    rows = _SEGMENT_NUMBERS // (layout.patches * layout.numbers + layout.attributes)
    return 1 << min(max(rows, _core.BLOCK_ROWS), 1 << 16).bit_length() - 1


def segment_shapes(layout: _core.Layout, rows: int) -> list[tuple[tuple[int, ...], Any]]:
    """Give the shape and dtype of each array of a segment with room for `rows`."""
    groups = rows // _core.GROUP_ROWS
    return [
        ((rows, layout.patches, layout.numbers), np.float32),
        ((rows, layout.attributes), np.float32),
        ((rows,), np.uint64),
        ((groups, layout.coarse_bytes), np.uint8),
        ((groups, layout.fine_bytes), np.uint8),
    ]


def new_segment(layout: _core.Layout, rows: int) -> Segment:
    """Allocate zeros for at least `rows`, in whole blocks."""
    rows = -(-rows // _core.BLOCK_ROWS) * _core.BLOCK_ROWS
    return Segment(*_zeros(segment_shapes(layout, rows)))


def new_sketch(layout: _core.Layout, segment: Segment) -> NDArray[np.uint8]:
    return _zeros([((len(segment.coarse), layout.sketch_bytes), np.uint8)])[0]


def _zeros(specs: list[tuple[tuple[int, ...], Any]]) -> list[NDArray[Any]]:
    sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in specs]
    # One allocation, so that huge pages cover the codes: they are scanned a tenth faster.
    step = _HUGE_PAGE if sum(sizes) >= 16 * _HUGE_PAGE else _CACHE_LINE
    raw = np.zeros(-(-sum(sizes) // step) * step + step, np.uint8)
    start = -raw.__array_interface__["data"][0] % step
    arrays = []
    for (shape, dtype), size in zip(specs, sizes, strict=True):  # each is whole cache lines
        arrays.append(raw[start : start + size].view(dtype).reshape(shape))
        start += size
    return arrays


def slice_batch(batch: Batch, rows: slice) -> Batch:
    features, visible, attributes = batch
    return (
        features[rows],
        None if visible is None else visible[rows],
        None if attributes is None else attributes[rows],
    )


@dataclass(frozen=True)
class Rows:
    """The first `slots` rows of some segments. Slot `s` is in segment `s // per_segment`."""

    layout: _core.Layout
    per_segment: int
    segments: tuple[Segment, ...] = ()
    slots: int = 0
    sketches: tuple[NDArray[np.uint8], ...] = ()  # for each segment, or for none
    sketch_from: int = _SKETCH_ROWS  # the number of slots from which one is worth a try

    @classmethod
    def empty(cls, layout: _core.Layout) -> "Rows":
        return cls(layout, segment_rows(layout))

    def appended(self, batch: Batch) -> "Rows":
        """Give these rows and the batch's. It shares memory, so only the newest may be appended to.

        Searches of older `Rows` are not disturbed, and neither is `self` if this fails.
        """
        segments, done, count = self.segments, 0, len(batch[0])
        while done < count:
            index, at = divmod(self.slots + done, self.per_segment)
            end = min(at + count - done, self.per_segment)
            if index == len(segments):
                segments = (*segments, new_segment(self.layout, end))
            elif end > len(segments[index].masks):
                segments = (*segments[:index], self._grown(segments[index], end))
            part = slice_batch(batch, slice(done, done + end - at))
            _core.encode(self.layout, part, segments[index], at)
            done += end - at
        slots = self.slots + count
        rows = Rows(self.layout, self.per_segment, segments, slots, self.sketches, self.sketch_from)
        return rows._sketched_from(self.slots) if self.sketches else rows

    @property
    def lacks_sketch(self) -> bool:
        return self.slots >= self.sketch_from and not self.sketches and self.layout.sketch_bytes > 0

    def sketched(self, stored: tuple[NDArray[np.uint8], ...] = ()) -> "Rows":
        """Give these rows with a sketch, `stored` or new, unless their patches differ too much."""
        patches = self._gather("vectors", np.linspace(0, self.slots - 1, 32).astype(np.int64))
        with np.errstate(all="ignore"):  # the sample is not verified, since it only affects speed
            kept = self.layout.patches * np.square(patches.mean(axis=1)).sum()
            if kept < _POOLED_SHARE * np.square(patches).sum():
                return replace(self, sketch_from=2 * self.slots)
        return replace(self, sketches=stored) if stored else self._sketched_from(0)

    def _sketched_from(self, first: int) -> "Rows":
        sketches = list(self.sketches)
        for index in range(first // self.per_segment, len(self.segments)):
            segment, start = self.segments[index], index * self.per_segment
            at = max(first - start, 0)
            if index == len(sketches) or len(sketches[index]) < len(segment.coarse):
                sketches[index:], at = [new_sketch(self.layout, segment)], 0
            end = min(self.slots - start, self.per_segment)
            _core.encode_sketch(self.layout, segment, sketches[index], at, end)
        return replace(self, sketches=tuple(sketches))

    def _grown(self, old: Segment, rows: int) -> Segment:
        # Geometric, so that single adds take constant time; spare pages are never touched.
        new = new_segment(self.layout, min(max(rows, len(old.masks) * 3 // 2), self.per_segment))
        pairs: Iterable[tuple[Any, Any]] = zip(old, new, strict=True)
        for source, target in pairs:
            target[: len(source)] = source
        return new

    def table(
        self,
        ids: Ids | None = None,
        live: Flags | None = None,
        verifier: _core.Verifier | None = None,
    ) -> _core.Table:
        """Give the searchable form. `ids` break ties, and `live` leaves rows out."""
        return _core.Table(
            self.layout,
            self.per_segment,
            self.segments,
            self.slots,
            ids,
            live,
            self.sketches,
            verifier,
        )

    def take(self, slots: Ids) -> tuple[Floats, Flags, Floats | None]:
        """Copy out the features, flags and attributes at some slots."""
        attributes = self.attributes(slots) if self.layout.attributes else None
        return self._gather("vectors", slots), self.visible(slots), attributes

    def attributes(self, slots: Ids) -> Floats:
        return self._gather("attributes", slots)

    def visible(self, slots: Ids) -> Flags:
        bits = np.arange(self.layout.patches, dtype=np.uint64)
        return np.asarray(self._gather("masks", slots)[:, None] >> bits & np.uint64(1), np.bool_)

    def _gather(self, column: str, slots: Ids) -> NDArray[Any]:
        which = Segment._fields.index(column)
        shape, dtype = segment_shapes(self.layout, len(slots))[which]
        out = np.empty(shape, dtype)
        indexes, rows = np.divmod(slots, self.per_segment)
        for index in np.flatnonzero(np.bincount(indexes)):
            here = indexes == index
            out[here] = self.segments[index][which][rows[here]]
        return out
