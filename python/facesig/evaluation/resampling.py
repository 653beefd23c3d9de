"""Confidence intervals by resampling people, since one person's trials are not independent."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from facesig.datasets.records import Flags, Rows

CONFIDENCE = 0.95
RESAMPLES = 1000
_TAIL = (1 - CONFIDENCE) / 2
_MOST_PAIRS = 20_000  # beyond this, a random few stand for all; that only widens an interval


class Estimate(NamedTuple):
    """A measured fraction, and its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2%} ({self.low:.2%} to {self.high:.2%})"


class Draws(NamedTuple):
    """A figure on the people as they are, then on each resample of them. A rate has `trials`."""

    values: NDArray[np.float64]
    trials: int = 0

    def estimate(self) -> Estimate:
        value = float(self.values[0])
        low, high = np.quantile(self.values[np.isfinite(self.values)], [_TAIL, 1 - _TAIL])
        if self.trials:
            # Resampling sees no doubt where there was no error: be no surer than Clopper-Pearson.
            hits, misses = value * self.trials, (1 - value) * self.trials
            low = min(low, betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0)
            high = max(high, betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1)
        return Estimate(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


class Resampler:
    """Draws `people` people with replacement, many times. All figures share the same draws."""

    def __init__(self, people: int, *, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._seed = seed
        self.copies = np.ones((RESAMPLES + 1, people), np.uint8)
        for row in self.copies[1:]:
            row[:] = np.bincount(rng.integers(people, size=people), minlength=people)

    def weights(self, draw: int, first: Rows, second: Rows) -> NDArray[np.float64]:
        """Count each pair in a draw: one of two people is there once for each pair of copies."""
        copies = self.copies[draw].astype(float)
        return np.asarray(copies[first] * np.where(first == second, 1, copies[second]))

    def rate(self, hit: Flags, first: Rows, second: Rows | None = None) -> Draws:
        """Give the share of trials that are hits. A trial involves one person, or two."""
        hits, misses = (
            self._total(first[part], None if second is None else second[part])
            for part in (hit, ~hit)
        )
        with np.errstate(invalid="ignore"):  # a draw may hold none of these trials
            return Draws(hits / (hits + misses), len(hit))

    def mean(self, values: NDArray[np.float64], people: Rows) -> Draws:
        """Give the mean of one value a person."""
        with np.errstate(invalid="ignore"):
            return Draws(self._total(people, None, values) / self._total(people, None))

    def _total(
        self, first: Rows, second: Rows | None, values: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        if second is None or np.array_equal(first, second):
            sums = np.bincount(first, values).astype(float)
            present = np.flatnonzero(sums)
            return np.asarray(np.einsum("dp,p->d", self.copies[:, present], sums[present]))
        count = len(first)
        if count > _MOST_PAIRS:
            some = np.random.default_rng(self._seed).integers(count, size=_MOST_PAIRS)
            first, second = first[some], second[some]
        others = np.where(first == second, np.uint8(1), self.copies[:, second])
        return np.asarray(
            np.einsum("dp,dp->d", self.copies[:, first], others, dtype=float) * count / len(first)
        )


def average(splits: Iterable[Mapping[str, Draws]]) -> dict[str, Estimate]:
    """Give each figure's mean over the splits that have it."""
    found: dict[str, list[Draws]] = {}
    for figures in splits:
        for name, draws in figures.items():
            found.setdefault(name, []).append(draws)
    # Splits share their people and often their trials, so together they count as the largest.
    return {
        name: Draws(
            np.mean([d.values for d in all_], axis=0), max(d.trials for d in all_)
        ).estimate()
        for name, all_ in found.items()
    }
