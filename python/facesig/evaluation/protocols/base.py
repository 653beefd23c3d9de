"""What a kind of benchmark must provide, and the behaviour that most kinds share."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import Dataset, Flags, Pairs, Rows, Sample, Template, as_rows
from facesig.evaluation.inputs.conflicts import conflicts
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.breakdown import Breakdown, parts_of
from facesig.evaluation.metrics.resampling import Resampler
from facesig.evaluation.metrics.trials import Measured, Trials
from facesig.matcher import BaseMatcher

_Set = TypeVar("_Set", bound=Dataset)
_MOST_A_SIDE = 1000  # of a group's photos, when they are paired for `verify`


class Protocol(ABC, Generic[_Set]):
    """Runs the trials of one data set.

    Attributes:
        names: the people, sorted.
        people: each item's person, as an index of `names`.
    """

    uses_matcher = True
    can_sweep = True  # whether the attribute weight can be tuned on its trials

    def __init__(self, dataset: _Set, names: Sequence[str], people: Rows) -> None:
        self.dataset, self.names, self.people = dataset, names, people

    @abstractmethod
    def run(
        self, extracted: ItemSignatures, matcher: BaseMatcher, threshold: float | None
    ) -> list[Trials]:
        """Score the trials of each split."""

    def check(self) -> None:
        """Raise ValueError if the data set's trials can't be measured."""

    def check_fitting(self, matcher: BaseMatcher) -> None:
        """Raise ValueError unless there is a gallery to which this matcher can be fitted."""

    def item_signatures(self, of_samples: ItemSignatures) -> ItemSignatures:
        return of_samples

    def conflicts(self, extracted: ItemSignatures) -> list[list[Sample]]:
        """Give the copies of each photo that is listed under more than one person."""
        return conflicts(self.dataset.samples, extracted)

    def breakdown(
        self, trials: Sequence[Trials], splits: Sequence[Measured], resampler: Resampler
    ) -> Breakdown:
        """Give the figures of each of the protocol's own parts, such as poses or splits."""
        dataset = self.dataset
        if not dataset.conditions:
            return {}
        names = sorted(set(dataset.conditions), key=lambda one: (dataset.poses.get(one, ()), one))
        labels = np.array([names.index(name) for name in dataset.conditions])
        way = "pose" if dataset.protocol == "pose" else "condition"
        return {way: parts_of(names, [(trials[0], labels)], resampler)}

    def pairs_within(self, group: Flags) -> Pairs | None:
        """Pair up a group's samples for `verify`, if the protocol lists no pairs of its own."""
        return None

    @cached_property
    def digest(self) -> str:
        """A hash that two data sets share only if they list the same trials in the same order."""
        digest = sha256()
        for part in self.listing(np.array(list(map(_checksum, self.dataset.items)), "<u4")):
            digest.update(part.data)
        return digest.hexdigest()[:16]

    def listing(self, checksums: NDArray[np.uint32]) -> Iterable[NDArray[np.generic]]:
        """Give the arrays that `digest` hashes, from a checksum of each item."""
        return [checksums]

    def _pairs(self, reference: Rows, probe: Rows) -> Pairs:
        same = self.people[reference] == self.people[probe]
        return Pairs(
            protocol="1:1", name="", samples=(), probe=probe, reference=reference, same=same
        )


def sampled(rows: NDArray[np.integer], group: Flags) -> Rows:
    """Give a random sample of those rows that are in the group, small enough to pair them all."""
    return as_rows(np.random.default_rng(0).permutation(rows[group[rows]])[:_MOST_A_SIDE])


def _checksum(item: Sample | Template) -> int:
    if isinstance(item, Sample) and isinstance(item.source, bytes):
        return zlib.crc32(item.source)
    stem = item.name.rpartition(".")[0] or item.name
    return zlib.crc32(f"{item.person}/{stem}".encode(errors="replace"))
