"""Measures a recipe's yes-or-no attributes against their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import Attributes, Flags, Rows
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.protocols.trials import ItemSignatures, Measured, Mistake
from facesig.evaluation.results.fingerprint import Fingerprint, Fingerprinter


@dataclass(frozen=True, eq=False)
class AttributeTrials:
    """`right[i, j]`: whether image `i` got attribute `j` right. Without a face it gets none."""

    dataset: Attributes
    right: Flags
    people: Rows
    found: Flags
    headline = counted = "accuracy"

    @property
    def name(self) -> str:
        return self.dataset.name

    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        kept = slice(None) if part is None else part[self.people]
        return self.right[kept].ravel(), self.people[kept].repeat(self.right.shape[1])

    def labels(self, groups: NDArray[np.intp], mixed: int) -> NDArray[np.intp]:
        return groups

    def measure(self, resampler: Resampler) -> Measured:
        figures = {"accuracy": resampler.rate(*self.outcomes())}
        figures["majority"] = resampler.rate(self._majority().ravel(), self.outcomes()[1])
        return Measured(figures, counts={"attributes": self.right.shape[1]})

    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        return {"probes": maker.of_images()}

    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        people = self.people[part].repeat(self.right.shape[1])
        return {"accuracy": resampler.rate(self.right[part].ravel(), people)}

    def by_attribute(self, resampler: Resampler) -> dict[str, dict[str, Draws]]:
        majority = self._majority()
        return {
            name: {
                "accuracy": resampler.rate(self.right[:, at], self.people),
                "majority": resampler.rate(majority[:, at], self.people),
            }
            for at, name in enumerate(self.dataset.names)
        }

    def mistakes(self, count: int) -> list[Mistake]:
        wrong = (~self.right).sum(axis=1) * self.found
        return [
            Mistake("Most attributes wrong", ((f"{wrong[row]} wrong", int(row), True),))
            for row in np.argsort(-wrong)[:count]
            if wrong[row]
        ]

    def _majority(self) -> Flags:
        """Where always giving an attribute's commoner answer is right."""
        return np.asarray(self.dataset.labels == (self.dataset.labels.mean(axis=0) > 0.5))


def score_attributes(
    dataset: Attributes, extracted: ItemSignatures, people: Rows, names: Sequence[str]
) -> AttributeTrials:
    """Compare logits with labels. Logits without `names` are taken to be in the set's order."""
    logits, found = extracted.signatures.attributes, extracted.as_probe >= 0
    right = np.zeros_like(dataset.labels)
    if found.any():
        if logits is None:
            raise ValueError("these signatures have no attributes to measure")
        if not names and logits.shape[1] != len(dataset.names):
            raise ValueError(f"there are {logits.shape[1]} attributes, not {len(dataset.names)}")
        ours = [_plain(name) for name in names or dataset.names]
        if absent := [name for name in dataset.names if _plain(name) not in ours]:
            raise ValueError(f"the recipe has no attribute {absent[0]!r}")
        logits = logits[extracted.as_probe[found]][
            :, [ours.index(_plain(n)) for n in dataset.names]
        ]
        right[found] = np.where(dataset.labels[found], logits > 0, logits < 0)
    return AttributeTrials(dataset, right, people, found)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
