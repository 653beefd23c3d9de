"""Measures a recipe's yes-or-no attributes against their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facesig.datasets.records import Attributes, Flags, Rows
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.breakdown import Breakdown, Part
from facesig.evaluation.metrics.fingerprint import Fingerprint, Fingerprinter
from facesig.evaluation.metrics.resampling import Draws, Resampler, average
from facesig.evaluation.metrics.trials import Measured, Mistake, Trials
from facesig.evaluation.protocols.base import Protocol
from facesig.matcher import BaseMatcher


class AttributePrediction(Protocol[Attributes]):
    uses_matcher = can_sweep = False

    def run(
        self, extracted: ItemSignatures, matcher: BaseMatcher, threshold: float | None
    ) -> list[Trials]:
        """Compare logits with labels. Logits without names are taken to be in the set's order."""
        dataset, names = self.dataset, extracted.attribute_names
        logits, found = extracted.signatures.attributes, extracted.as_probe >= 0
        right = np.zeros_like(dataset.labels)
        if found.any():
            if logits is None:
                raise ValueError("these signatures have no attributes to measure")
            if not names and logits.shape[1] != len(dataset.names):
                raise ValueError(
                    f"there are {logits.shape[1]} attributes, not {len(dataset.names)}"
                )
            ours = [_plain(name) for name in names or dataset.names]
            if absent := [name for name in dataset.names if _plain(name) not in ours]:
                raise ValueError(f"the recipe has no attribute {absent[0]!r}")
            columns = [ours.index(_plain(name)) for name in dataset.names]
            logits = logits[extracted.as_probe[found]][:, columns]
            right[found] = np.where(dataset.labels[found], logits > 0, logits < 0)
        return [AttributeTrials(dataset, right, self.people, found)]

    def breakdown(
        self, trials: Sequence[Trials], splits: Sequence[Measured], resampler: Resampler
    ) -> Breakdown:
        right = trials[0].outcomes()[0].reshape(self.dataset.labels.shape)
        hits = {"accuracy": right, "majority": _majority(self.dataset)}
        parts = {}
        for at, name in enumerate(self.dataset.names):
            rates = {key: resampler.rate(hit[:, at], self.people) for key, hit in hits.items()}
            parts[name] = Part(len(right), average([rates]))
        return {"attribute": parts}


@dataclass(frozen=True, eq=False)
class AttributeTrials(Trials):
    """`right[i, j]`: whether image `i` got attribute `j` right. Without a face it gets none."""

    dataset: Attributes
    right: Flags
    people: Rows
    found: Flags
    outcome_metric = "accuracy"

    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        kept = slice(None) if part is None else part[self.people]
        return self.right[kept].ravel(), self.people[kept].repeat(self.right.shape[1])

    def measure(self, resampler: Resampler) -> Measured:
        figures = {"accuracy": resampler.rate(*self.outcomes())}
        figures["majority"] = resampler.rate(_majority(self.dataset).ravel(), self.outcomes()[1])
        return Measured(figures, counts={"attributes": self.right.shape[1]})

    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        return {"probes": maker.of_images()}

    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        people = self.people[part].repeat(self.right.shape[1])
        return {"accuracy": resampler.rate(self.right[part].ravel(), people)}

    def mistakes(self, count: int) -> list[Mistake]:
        wrong = (~self.right).sum(axis=1) * self.found
        return [
            Mistake("Most attributes wrong", ((f"{wrong[row]} wrong", int(row), True),))
            for row in np.argsort(-wrong)[:count]
            if wrong[row]
        ]


def _majority(dataset: Attributes) -> Flags:
    """Flag the labels that one would get right by always giving an attribute's commoner value."""
    return np.asarray(dataset.labels == (dataset.labels.mean(axis=0) > 0.5))


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
