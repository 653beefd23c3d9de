"""What a data set's layout is read into: its images, and which of them are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int32]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Sample:
    """One image of one person.

    Args:
        name: its path below the set's image folder, with forward slashes.
        source: its file, or the file's bytes. None if only its scores are known.
        box: `(x1, y1, x2, y2)` of the face, where the set says which one is meant.
        origin: the list and the line that name it.
    """

    name: str
    person: str
    source: Path | bytes | None = field(default=None, repr=False)
    box: tuple[float, float, float, float] | None = None
    origin: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.origin})" if self.origin else self.name


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Images under a protocol. `settings` are the arguments that it was read with.

    Tight crops get `margin` round them for the detector, unless a condition is given.
    """

    protocol: str
    name: str
    samples: tuple[Sample, ...] = field(repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict)
    margin: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs(Dataset):
    """Verification: is `samples[probe[i]]` the person in `samples[reference[i]]`?

    Without `fold`, the pairs are dealt into ten. `conditions` names each pair's kind.
    """

    probe: Rows
    reference: Rows
    same: Flags
    fold: Rows | None = None
    conditions: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Search(Dataset):
    """Identification: who in `gallery` is each of `probes`? Some may be strangers to it.

    `conditions` names each probe's kind, and `poses` gives such a name's tilt and pan in degrees.
    """

    gallery: Rows
    probes: Rows
    conditions: tuple[str, ...] | None = None
    poses: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Template:
    """Several images of one person. Each of `media` holds the rows of one photo or video."""

    name: str
    person: str
    media: tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Templates(Dataset):
    """Splits of `Pairs` and of `Search` whose rows count `templates`, not samples."""

    templates: tuple[Template, ...] = field(repr=False)
    splits: tuple[Pairs | Search, ...] = field(repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Attributes(Dataset):
    """Yes or no for each sample and each attribute in `names`."""

    names: tuple[str, ...]
    labels: Flags


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores(Pairs):
    """Pairs that another system has scored. NaN stands for a pair that it failed on."""

    scores: NDArray[np.float64]


@dataclass(frozen=True, eq=False, kw_only=True)
class Strangers(Dataset):
    """One photo each of many people. Each of `galleries` is enrolled in turn; the rest probe it.

    `groups` gives, for each way of grouping, the group of each sample.
    """

    galleries: tuple[Rows, ...] = field(repr=False)
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)


def items_of(dataset: Dataset) -> Sequence[Sample | Template]:
    """Give what a data set's rows count."""
    return dataset.templates if isinstance(dataset, Templates) else dataset.samples


def splits_of(dataset: Dataset) -> Sequence[Pairs | Search]:
    """Give a data set's comparisons."""
    if isinstance(dataset, Templates):
        return dataset.splits
    return [dataset] if isinstance(dataset, Pairs | Search) else []


def as_rows(values: Any) -> Rows:
    return np.asarray(values, np.int32)
