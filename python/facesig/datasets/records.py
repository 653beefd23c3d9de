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


@dataclass(frozen=True, eq=False)
class Template:
    """Several images of one person. Each of `media` holds the rows of one photo or video."""

    name: str
    person: str
    media: tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Labelled images. A subclass says which of them are compared.

    Args:
        settings: the arguments that it was read with.
        margin: the padding that tight crops need for the detector, unless a condition is given.
        conditions: the kind of each pair or probe, for figures by kind.
        poses: the tilt and pan, in degrees, of each condition that is a pose.
        groups: for each way of grouping, such as age, the group of each sample.
    """

    protocol: str
    name: str
    samples: tuple[Sample, ...] = field(repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict)
    margin: float = 0.0
    conditions: tuple[str, ...] | None = field(default=None, repr=False)
    poses: Mapping[str, tuple[float, float]] = field(default_factory=dict, repr=False)
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)

    @property
    def items(self) -> Sequence[Sample | Template]:
        """What the rows in a subclass refer to."""
        return self.samples

    def sample_of(self, item: int) -> int:
        """Give the row of a sample that can stand for an item."""
        return item

    def roles(self) -> tuple[Rows, Rows]:
        """Give the rows of the samples that are probes, and of those that are references."""
        return as_rows(range(len(self.samples))), as_rows([])


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs(Dataset):
    """Verification: is `samples[probe[i]]` the person in `samples[reference[i]]`?

    Without `fold`, the pairs are dealt into ten.
    """

    probe: Rows
    reference: Rows
    same: Flags
    fold: Rows | None = None

    def roles(self) -> tuple[Rows, Rows]:
        return self.probe, self.reference


@dataclass(frozen=True, eq=False, kw_only=True)
class Search(Dataset):
    """Identification: who in `gallery` is each of `probes`? Some may be strangers to it."""

    gallery: Rows
    probes: Rows

    def roles(self) -> tuple[Rows, Rows]:
        return self.probes, self.gallery


@dataclass(frozen=True, eq=False, kw_only=True)
class Templates(Dataset):
    """Splits of `Pairs` and of `Search` whose rows refer to `templates`, not to samples."""

    templates: tuple[Template, ...] = field(repr=False)
    splits: tuple[Pairs | Search, ...] = field(repr=False)

    @property
    def items(self) -> Sequence[Template]:
        return self.templates

    def sample_of(self, item: int) -> int:
        return self.templates[item].media[0][0]

    def roles(self) -> tuple[Rows, Rows]:
        def samples(rows: Sequence[Rows]) -> Rows:
            used = (self.templates[row] for row in np.unique(np.concatenate(rows)))
            return as_rows([row for template in used for rows in template.media for row in rows])

        probes, references = zip(*(split.roles() for split in self.splits), strict=True)
        return samples(probes), samples(references)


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
    """One photo a person. Each of `galleries` is enrolled in turn, and the rest probe it."""

    galleries: tuple[Rows, ...] = field(repr=False)


def as_rows(values: Any) -> Rows:
    return np.asarray(values, np.int32)
