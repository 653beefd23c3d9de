"""The C++ core. It takes C-ordered arrays of exactly these dtypes, and converts nothing."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Ints: TypeAlias = NDArray[np.int64]
_Bytes: TypeAlias = NDArray[np.uint8]
_Weights: TypeAlias = NDArray[np.float64] | None
# features, visible, attributes
_Batch: TypeAlias = tuple[_Floats, NDArray[np.bool_] | None, _Floats | None]
# vectors, attributes, masks, coarse codes, fine codes: see cpp/search/layout.h
_Segment: TypeAlias = tuple[_Floats, _Floats, NDArray[np.uint64], _Bytes, _Bytes]
_Checksums: TypeAlias = NDArray[np.uint32]  # by slot, with any stride

BLOCK_ROWS: int
GROUP_ROWS: int

def simd() -> str: ...
def simd_levels() -> list[str]: ...
def use_level(name: str | None) -> None: ...
def threads() -> int: ...
def set_threads(threads: int) -> None: ...

class Metric:
    cosine: ClassVar[Metric]
    inner_product: ClassVar[Metric]
    l2: ClassVar[Metric]  # scores are minus the squared distance

class GramKernel:
    __members__: ClassVar[dict[str, GramKernel]]

class Layout:
    def __init__(
        self, patches: int, numbers: int, attributes: int, metric: Metric = ...
    ) -> None: ...
    def uses_sketch(self, probes: int, floor: float) -> bool: ...
    @property
    def sketch_bytes(self) -> int: ...  # of a group; 0 if such rows have no sketch
    @property
    def patches(self) -> int: ...
    @property
    def numbers(self) -> int: ...
    @property
    def attributes(self) -> int: ...
    @property
    def metric(self) -> Metric: ...
    @property
    def coarse_bytes(self) -> int: ...
    @property
    def fine_bytes(self) -> int: ...

def encode(layout: Layout, rows: _Batch, segment: _Segment, at: int) -> None: ...
def encode_sketch(layout: Layout, segment: _Segment, sketch: _Bytes, at: int, end: int) -> None: ...

# A read-only float32 copy with this many axes, which adds axes of 1 after the first. None unless
# `source` is a C-ordered array of ordinary, finite floats.
def finite_copy(source: object, axes: int) -> _Floats | None: ...
def take_objects(objects: NDArray[np.object_], places: _Ints, /) -> NDArray[np.object_]: ...

# Those that are not negative, each once, ascending.
def distinct(slots: _Ints, /) -> _Ints: ...

# The ascending slots of some different keys, in a sorted array of `key << 31 | slot`.
def postings(packed: _Ints, keys: Sequence[int], /) -> _Ints: ...

# The last slot of each wanted id among `ids[:covered]`, which `order` sorts if need be; or -1.
def find_ids(ids: _Ints, covered: int, order: _Ints | None, wanted: _Ints, /) -> _Ints: ...

# For each span of the text, the first with the same bytes; -1 if those are `nobody`.
def first_equal(text: Any, spans: NDArray[Any], nobody: bytes) -> NDArray[np.int32]: ...

# For each span of the text, whether it passes its checksum; and a hash of its bytes.
def sound_spans(text: Any, spans: NDArray[Any]) -> NDArray[np.bool_]: ...
def span_hashes(text: Any, spans: NDArray[Any]) -> NDArray[np.uint64]: ...

# A read-only map that keeps no descriptor open. Not on Windows.
def map_file(descriptor: int, size: int, scattered: bool) -> _Bytes: ...

class DamagedRowError(Exception): ...

# See cpp/search/verifier.h.
class Verifier:
    def __init__(
        self,
        rows: _Checksums,
        codes: _Checksums,
        sketch: _Checksums | None,
        earlier: Verifier | None,
    ) -> None: ...

class Table:
    def __init__(
        self,
        layout: Layout,
        segment_rows: int,
        segments: Sequence[_Segment],
        slots: int,
        ids: _Ints | None,
        live: NDArray[np.bool_] | None,
        sketches: Sequence[_Bytes],
        verifier: Verifier | None,
    ) -> None: ...
    def verify(self, slots: _Ints) -> None: ...
    # scores, ids, slots, and the number of pairs scored in float32
    def top(
        self,
        probes: _Batch,
        k: int,
        attribute_weight: float = 0,
        weights: _Weights = None,
        screen: bool = True,
        floors: _Floats | None = None,  # for each probe, the lowest score that is wanted
        only: _Ints | None = None,  # ascending slots, in place of the live ones
        people: NDArray[np.int32] | None = None,  # by slot; each gives one hit, but for -1
    ) -> tuple[_Floats, _Ints, _Ints, int]: ...
    # where each probe's hits start and end, then as `top`
    def at_least(
        self,
        probes: _Batch,
        floor: float,
        attribute_weight: float = 0,
        weights: _Weights = None,
        screen: bool = True,
        only: _Ints | None = None,
    ) -> tuple[_Ints, _Floats, _Ints, _Ints, int]: ...

# A table's live rows, or `only` some, searched by FAISS's conventions.
class Scan:
    def __init__(self, table: Table, only: _Ints | None, /) -> None: ...
    # (q, k) distances and slots, padded with -+3.4028235e38 and -1
    def nearest(self, queries: _Floats, k: int, /) -> tuple[_Floats, _Ints]: ...
    # where each query's hits start and end, then those strictly inside `radius`, in order of slot
    def within(
        self, queries: _Floats, radius: float, /
    ) -> tuple[NDArray[np.uint64], _Floats, _Ints]: ...

# As `Scan.nearest`, in a plain (n, d) matrix.
def nearest_rows(
    layout: Layout, queries: _Floats, rows: _Floats, k: int, /
) -> tuple[_Floats, _Ints]: ...
def scores(
    layout: Layout,
    probes: _Batch,
    rows: _Batch,
    attribute_weight: float,
    weights: _Weights,
    paired: bool,
) -> _Floats: ...
def normalise(rows: _Floats) -> None: ...
def attribute_cosine(probes: _Floats, rows: _Floats, weights: _Weights) -> _Floats: ...
def distances(rows: NDArray[Any], one: NDArray[Any]) -> NDArray[Any]: ...
def gram(
    x: NDArray[Any], y: NDArray[Any], kernel: GramKernel, gamma: float, degree: float, coef0: float
) -> NDArray[Any]: ...
def vlad(sets: Sequence[NDArray[Any]], codebook: NDArray[Any], power: float) -> NDArray[Any]: ...

# (n, 3, height, width), from RGB images and the (n, 2, 3) matrices that lead back into them
def cut_windows(
    images: list[NDArray[np.uint8]],
    back: _Floats,
    samples: list[int],
    height: int,
    width: int,
    replicate: bool,
) -> _Floats: ...

_Layer = tuple[_Floats, _Floats, _Floats]  # a convolution's weights and bias, and PReLU's slopes

class SeparableNetwork:
    # `image` is its height, width and channels, and a block is depthwise, its stride, and pointwise
    def __init__(
        self,
        image: tuple[int, int, int],
        scaling: tuple[float, float],  # a gain and an offset for the pixels
        stem: _Layer,
        blocks: Sequence[tuple[_Layer, int, _Layer]],
    ) -> None: ...
    # a last layer, with (outputs, channels) weights for each cell of the last block's map
    def add_cells(self, weights: list[_Floats]) -> None: ...
    # from (channels, height, width), each layer's (1, height, width, channels) map; the stem is 0
    def run(self, image: _Floats, layers: Sequence[int]) -> list[_Floats]: ...
