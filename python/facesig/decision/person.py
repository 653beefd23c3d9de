"""Lets the photos of one person count together.

Each further photo is one more chance for a stranger, so a single good score must be higher. But
the person also has a template, the mean of their photos, which a probe can match though it
matches no photo alone. Either will do.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from facesig._arrays import Floats, Ids
from facesig.decision.copies import copy_thresholds, copy_weights
from facesig.decision.offsets import Values, pair_offsets
from facesig.decision.rule import Rule

_CHANCES = 0.25  # of `Rule.spread`: what e times as many unrelated photos add to a best score
_TEMPLATE_SHARE = 0.25  # of that penalty. A template has less noise, so relatives come nearer too
_LEAST_COHERENCE = 0.7  # limits the template's gain where photos hardly agree
_ROUNDING = 1e-5


def most_penalty(photos: int, rule: Rule) -> float:
    """Give the penalty of so many photos if none resembles another, which is the largest."""
    return _CHANCES * rule.spread * math.log(photos)


class Templates(NamedTuple):
    """How the photos of each of `p` people relate to each other. Each has up to `n`.

    Attributes:
        weights: `(p, n)`. The copies of a picture share a weight of 1, and padding has 0.
        coherence: `(p,)`, the length of the photos' mean: 1 for one picture, less as they differ.
        penalty: `(p,)`, how much more the best of the photos must score than a single one.
    """

    weights: Values
    coherence: Values
    penalty: Values

    @classmethod
    def of(cls, scores: Floats, offsets: Values, rule: Rule) -> Self:
        """Take `(p, n, n)` patch scores, padded with -inf, and `(p, n)` offsets."""
        pairs = pair_offsets(offsets[:, None], offsets[:, :, None])
        copies = scores >= copy_thresholds(rule.calibration, pairs)
        weights = copy_weights(copies) * copies.any(axis=-1)
        pictures = weights.sum(axis=1).clip(1)
        alike = np.where(copies, 1, scores.clip(0))
        mean = (np.einsum("pi,pij,pj->p", weights, alike, weights) / pictures**2).clip(max=1)
        # Two different pictures score 1 less this on average.
        difference = ((1 - mean) * pictures / (pictures - 1).clip(_ROUNDING)).clip(max=1)
        penalty = _CHANCES * rule.spread * np.log(pictures) * np.sqrt(difference)
        return cls(weights, np.sqrt(mean).clip(_LEAST_COHERENCE), penalty)

    def at(self, people: Ids) -> "Templates":
        return Templates(self.weights[people], self.coherence[people], self.penalty[people])

    def adjustments(
        self, rule: Rule, hit_scores: Floats, hit_margins: Values, scores: Floats, needed: Values
    ) -> Values:
        """Give what the threshold of one hit on each person rises or falls by.

        A probe's best hit stands for the person, so it gets the widest margin that they have.

        Args:
            scores: `(p, n)`, of each hit's probe against all the person's photos.
            needed: `(p, n)`, the thresholds of those pairs.
        """
        single = np.maximum(hit_margins, (scores - needed).max(axis=1)) - self.penalty
        template = self._margins(rule, scores, needed) - _TEMPLATE_SHARE * self.penalty
        adjusted = (hit_margins - np.maximum(single, template)).clip(-rule.credit)
        return np.where(hit_scores >= scores.max(axis=1) - _ROUNDING, adjusted, self.penalty)

    def _margins(self, rule: Rule, scores: Floats, needed: Values) -> Values:
        shared = np.isfinite(scores) & np.isfinite(needed)
        total = (shared * self.weights).sum(axis=1)
        score, threshold = (
            (np.where(shared, values, 0) * self.weights).sum(axis=1) / total.clip(_ROUNDING)
            for values in (scores, needed)
        )
        # What any two faces score, and what attributes add, does not grow by averaging.
        base = max(rule.usual[0] if rule.usual else 0, rule.highest - 1)
        if np.isfinite(base):
            score = base + (score - base) / self.coherence
        return np.where(total > 0, score - threshold, -np.inf)
