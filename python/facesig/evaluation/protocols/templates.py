"""IJB's protocols: splits of pairs and of searches, whose items are templates of many images."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import (
    Pairs,
    Rows,
    Sample,
    Template,
    Templates,
    as_rows,
)
from facesig.evaluation.inputs.conflicts import conflicts
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.breakdown import Breakdown, Part
from facesig.evaluation.metrics.resampling import Resampler, average
from facesig.evaluation.metrics.trials import Measured, Trials
from facesig.evaluation.protocols.base import Protocol
from facesig.evaluation.protocols.identification import Identification
from facesig.evaluation.protocols.verification import Verification
from facesig.matcher import BaseMatcher
from facesig.matchers.pool import Pool
from facesig.signatures import Signatures


class TemplateSplits(Protocol[Templates]):
    @cached_property
    def _splits(self) -> list[Protocol[Any]]:
        return [
            Verification(split, self.names, self.people)
            if isinstance(split, Pairs)
            else Identification(split, self.names, self.people)
            for split in self.dataset.splits
        ]

    def run(
        self, extracted: ItemSignatures, matcher: BaseMatcher, threshold: float | None
    ) -> list[Trials]:
        return [one for split in self._splits for one in split.run(extracted, matcher, threshold)]

    def check(self) -> None:
        for split in self._splits:
            split.check()

    def check_fitting(self, matcher: BaseMatcher) -> None:
        for split in self._splits:
            split.check_fitting(matcher)

    def item_signatures(self, of_samples: ItemSignatures) -> ItemSignatures:
        return pool(self.dataset.templates, of_samples)

    def conflicts(self, extracted: ItemSignatures) -> list[list[Sample]]:
        return conflicts(self.dataset.samples, None)  # the signatures are no longer the photos'

    def breakdown(
        self, trials: Sequence[Trials], splits: Sequence[Measured], resampler: Resampler
    ) -> Breakdown:
        ways: dict[str, dict[str, Part]] = {}
        for split, one, measured in zip(self.dataset.splits, trials, splits, strict=True):
            part = Part(len(one.outcomes()[0]), average([measured.figures]))
            ways.setdefault(f"{split.protocol} split", {})[split.name] = part
        return ways

    def listing(self, checksums: NDArray[np.uint32]) -> Iterable[NDArray[np.generic]]:
        return chain.from_iterable(split.listing(checksums) for split in self._splits)


def pool(templates: Sequence[Template], extracted: ItemSignatures) -> ItemSignatures:
    """Give the templates' signatures and rows, from those of their images."""
    roles = [extracted.as_probe]
    if not np.array_equal(extracted.as_probe, extracted.as_reference):
        roles.append(extracted.as_reference)
    pooled = Signatures.concat(
        _pooled(template, extracted.signatures, rows) for rows in roles for template in templates
    )
    rows = as_rows(np.where(pooled.visible.any(axis=1), np.arange(len(pooled)), -1))
    return ItemSignatures(pooled, rows[: len(templates)], rows[-len(templates) :])


def _pooled(template: Template, signatures: Signatures, rows: Rows) -> Signatures:
    members = rows[[sample for medium in template.media for sample in medium]]
    media = np.repeat(np.arange(len(template.media)), list(map(len, template.media)))
    return Pool(signatures[members[members >= 0]], media[members >= 0]).signature()
