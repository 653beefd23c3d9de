"""Measures the scores that another system gave: as pairs, and if possible as a search."""

import numpy as np

from facesig.datasets.records import Sample, Scores, Search
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.trials import Trials
from facesig.evaluation.protocols.identification import CELLS_AT_ONCE, SearchTrials, ranked
from facesig.evaluation.protocols.verification import PairTrials, Verification
from facesig.matcher import BaseMatcher


class GivenScores(Verification):
    dataset: Scores
    uses_matcher = can_sweep = False

    def run(
        self, extracted: ItemSignatures, matcher: BaseMatcher, threshold: float | None
    ) -> list[Trials]:
        pairs = PairTrials(self.dataset, self.dataset.scores, self.people, threshold)
        return [pairs, search] if (search := self._as_search()) else [pairs]

    def conflicts(self, extracted: ItemSignatures) -> list[list[Sample]]:
        return []

    def _as_search(self) -> SearchTrials | None:
        """Rank the people for each probe, if the file compares every probe with all of them."""
        scores, people = self.dataset, self.people
        probes, row = np.unique(scores.probe, return_inverse=True)
        entries = np.unique(scores.reference)
        enrolled = np.unique(people[entries])
        if len(enrolled) < 2 or len(probes) * len(entries) > 2 * len(row) or not scores.same.any():
            return None
        compared = np.zeros((len(probes), len(enrolled)), np.bool_)
        compared[row, enrolled.searchsorted(people[scores.reference])] = True
        if not compared.all():
            return None
        matrix = np.full((len(probes), len(entries)), np.nan)
        np.fmax.at(matrix, (row, entries.searchsorted(scores.reference)), scores.scores)
        search = Search(protocol="1:N", name="", samples=(), gallery=entries, probes=probes)
        blocks = np.array_split(matrix, min(len(matrix), matrix.size // CELLS_AT_ONCE + 1))
        return ranked(search, people, blocks)
