"""Counts the strangers to whom `identify` would give a name."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import (
    Flags,
    Pairs,
    Rows,
    Strangers,
    as_rows,
)
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.fingerprint import Fingerprint, Fingerprinter, joined
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.metrics.trials import Measured, Mistake, Trials
from facesig.evaluation.protocols.base import Protocol, sampled
from facesig.gallery import Gallery
from facesig.matcher import BaseMatcher

# Each figure's value of `Gallery.decide(strangers=)`.
_STRANGERS = {"strangers_named": 1, "strangers_named_10": 10}


class StrangerSearch(Protocol[Strangers]):
    can_sweep = False

    def run(
        self, extracted: ItemSignatures, matcher: BaseMatcher, threshold: float | None
    ) -> list[Trials]:
        """Enrol each gallery, and probe it with everybody else. A failed photo gets no name."""
        dataset, people = self.dataset, self.people
        signatures, shape = extracted.signatures, (len(dataset.galleries), len(people))
        figures = list(_STRANGERS) if threshold is None else [StrangerTrials.outcome_metric]
        named = {name: np.full(shape, -1, np.int32) for name in figures}
        asked, scores = np.ones(shape, np.bool_), np.zeros(shape)
        for turn, listed in enumerate(dataset.galleries):
            asked[turn, listed] = False
            enrolled = listed[extracted.as_reference[listed] >= 0]
            probes = np.flatnonzero(asked[turn] & (extracted.as_probe >= 0))
            if not len(enrolled) or not len(probes):
                raise ValueError(f"too few photos of {dataset.name} have a usable face")
            gallery, faces = Gallery(), signatures[extracted.as_probe[probes]]
            gallery.add(signatures[extracted.as_reference[enrolled]], labels=enrolled.tolist())
            for name, given in named.items():
                made = gallery.decide(
                    faces, threshold=threshold, matcher=matcher, strangers=_STRANGERS[name]
                )
                given[turn, probes] = [-1 if one.label is None else one.label for one in made]
                if name == StrangerTrials.outcome_metric:
                    scores[turn, probes] = [one.score for one in made]
        return [StrangerTrials(dataset, people, asked, named, scores)]

    def check_fitting(self, matcher: BaseMatcher) -> None:
        raise ValueError(f"the {matcher.key} matcher can't be fitted to one photo of each person")

    def pairs_within(self, group: Flags) -> Pairs:
        rows = sampled(np.arange(len(group)), group)
        return self._pairs(*(rows[side] for side in np.triu_indices(len(rows), 1)))


@dataclass(frozen=True, eq=False)
class StrangerTrials(Trials):
    """What each gallery answered about each photo, in `(galleries, photos)` arrays.

    Args:
        asked: whether the photo was a stranger there, and not enrolled.
        named: for each figure, the enrolled photo that it was matched with, or -1.
        scores: the scores of those matches, for the headline figure.
    """

    dataset: Strangers
    people: Rows
    asked: Flags
    named: Mapping[str, Rows]
    scores: NDArray[np.float64]
    outcome_metric = "strangers_named"

    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        kept = self.asked if part is None else self.asked & part[self.people]
        return self.named[self.headline][kept] < 0, self.people[kept.nonzero()[1]]

    def measure(self, resampler: Resampler) -> Measured:
        galleries = self.dataset.galleries
        counts = {"enrolled": len(galleries[0]), "galleries": len(galleries)}
        return Measured(self.rates(np.ones(len(self.people), np.bool_), resampler), counts=counts)

    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        sides = (map(as_rows, (np.flatnonzero(~row), np.flatnonzero(row))) for row in self.asked)
        return {"probes": joined([maker.of_search(*both) for both in sides])}

    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        if not (kept := self.asked & part).any():
            return {}
        owner = self.people[kept.nonzero()[1]]
        # A stranger who probes ten galleries still counts as one trial for the interval.
        return {
            name: resampler.rate(named[kept] >= 0, owner)._replace(trials=int(part.sum()))
            for name, named in self.named.items()
        }

    def mistakes(self, count: int) -> list[Mistake]:
        named, scores = self.named[self.headline][0], self.scores[0]
        rows = np.flatnonzero(named >= 0)
        return [
            Mistake(
                "Stranger named",
                (("probe", int(row), True), (f"scored {scores[row]:.3f}", int(named[row]), False)),
            )
            for row in rows[np.argsort(-scores[rows])[:count]]
        ]
