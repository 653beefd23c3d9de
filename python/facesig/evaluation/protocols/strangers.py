"""Counts the strangers to whom `identify` would give a name."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import Flags, Rows, Strangers, as_rows
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.protocols.trials import ItemSignatures, Measured, Mistake
from facesig.evaluation.results.fingerprint import Fingerprint, Fingerprinter, joined
from facesig.gallery import Gallery
from facesig.matcher import BaseMatcher

# How many strangers together the false-match rate is for, as `Gallery.decide` takes it.
_STRANGERS = {"strangers_named": 1, "strangers_named_10": 10}


@dataclass(frozen=True, eq=False)
class StrangerTrials:
    """What each gallery answered about each photo, in `(galleries, photos)` arrays.

    Args:
        asked: whether the photo was a stranger there, and not enrolled.
        named: for each figure, the photo whose name it got, or -1.
        scores: those of the names in the headline figure.
    """

    dataset: Strangers
    people: Rows
    asked: Flags
    named: Mapping[str, Rows]
    scores: NDArray[np.float64]
    headline = counted = "strangers_named"

    @property
    def name(self) -> str:
        return self.dataset.name

    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        kept = self.asked if part is None else self.asked & part[self.people]
        return self.named[self.headline][kept] < 0, self.people[kept.nonzero()[1]]

    def labels(self, groups: NDArray[np.intp], mixed: int) -> NDArray[np.intp]:
        return groups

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
        # A stranger who is asked about ten times is still one trial's worth of certainty.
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


def name_strangers(
    dataset: Strangers,
    extracted: ItemSignatures,
    matcher: BaseMatcher,
    people: Rows,
    threshold: float | None,
) -> StrangerTrials:
    """Enrol each gallery, and ask it about everybody else. A photo without a face gets no name."""
    signatures, shape = extracted.signatures, (len(dataset.galleries), len(people))
    figures = list(_STRANGERS) if threshold is None else [StrangerTrials.headline]
    named = {name: np.full(shape, -1, np.int32) for name in figures}
    asked, scores = np.ones(shape, np.bool_), np.zeros(shape)
    for turn, listed in enumerate(dataset.galleries):
        asked[turn, listed] = False
        enrolled = listed[extracted.as_reference[listed] >= 0]
        probes = np.flatnonzero(asked[turn] & (extracted.as_probe >= 0))
        if not len(enrolled) or not len(probes):
            raise ValueError(f"too few photos of {dataset.name} have a face to enrol and to probe")
        gallery, faces = Gallery(), signatures[extracted.as_probe[probes]]
        gallery.add(signatures[extracted.as_reference[enrolled]], labels=enrolled.tolist())
        for name, given in named.items():
            made = gallery.decide(
                faces, threshold=threshold, matcher=matcher, strangers=_STRANGERS[name]
            )
            given[turn, probes] = [-1 if one.label is None else one.label for one in made]
            if name == StrangerTrials.headline:
                scores[turn, probes] = [one.score for one in made]
    return StrangerTrials(dataset, people, asked, named, scores)
