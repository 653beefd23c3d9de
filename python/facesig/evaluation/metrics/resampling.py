"""Confidence intervals by resampling people, since one person's trials are not independent."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from facesig.datasets.records import Flags, Rows

CONFIDENCE = 0.95
RESAMPLES = 1000
HALVINGS = 256  # saved results hold these, so another number could not be paired with them
_TAIL = (1 - CONFIDENCE) / 2
_MOST_PAIRS = 20_000  # more are subsampled, which can only widen an interval


class Estimate(NamedTuple):
    """A measured fraction, and its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2%} ({self.low:.2%} to {self.high:.2%})"


class Draws(NamedTuple):
    """A figure's values: on all the data, on each bootstrap resample, and on each half-sample.

    Attributes:
        trials, people: how many of each it was measured on. Only a rate has trials.
        crossed: in a search, the half-samples again, counting a wrong name only if the person so
            named is in the same half as the probe.
    """

    values: NDArray[np.float64]
    trials: int = 0
    people: int = 0
    crossed: NDArray[np.float64] | None = None

    @property
    def halves(self) -> NDArray[np.float64]:
        """A `(2, HALVINGS)` view: the figure on half of the people, and on the others."""
        return self.values[-2 * HALVINGS :].reshape(2, HALVINGS)

    @property
    def contrasts(self) -> NDArray[np.float64]:
        """Half the difference between each two half-samples. It has the figure's own variance.

        With `crossed`, a second row holds the same for those, and a third their mean's excess.
        """
        rows = [(self.halves[0] - self.halves[1]) / 2]
        if (crossed := self.crossed) is not None:
            rows += [(crossed[0] - crossed[1]) / 2, crossed.mean(axis=0) - self.values[0]]
        return np.array(rows)

    def estimate(self) -> Estimate:
        value, resampled = float(self.values[0]), self.values[: -2 * HALVINGS]
        low, high = np.quantile(resampled[np.isfinite(resampled)], [_TAIL, 1 - _TAIL])
        if self.trials:
            # With no errors the bootstrap interval is empty, so widen it to Clopper-Pearson's.
            hits, misses = value * self.trials, (1 - value) * self.trials
            low = min(low, betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0)
            high = max(high, betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1)
        return Estimate(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


class Resampler:
    """Makes the bootstrap resamples and half-samples of the people, which all figures share.

    A person's side in each halving is a hash of their name. So any two results on the same
    people were halved alike, which lets `compare` pair them without their scores.
    """

    def __init__(self, names: Sequence[str], *, seed: int = 0, resamples: int = RESAMPLES) -> None:
        rng, people = np.random.default_rng(seed), len(names)
        self._seed = seed
        self.copies = np.ones((1 + resamples + 2 * HALVINGS, people), np.uint8)
        for row in self.copies[1 : 1 + resamples]:
            row[:] = np.bincount(rng.integers(people, size=people), minlength=people)
        hashes = b"".join(hashlib.shake_256(name.encode()).digest(HALVINGS // 8) for name in names)
        sides = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(people, HALVINGS).T
        self.copies[1 + resamples :] = 2 * np.vstack([sides, 1 - sides])

    def weights(self, draw: int, first: Rows, second: Rows) -> NDArray[np.float64]:
        """Give each pair's weight in a resample: the product of its people's counts there."""
        copies = self.copies[draw].astype(float)
        return np.asarray(copies[first] * np.where(first == second, 1, copies[second]))

    def rate(self, hit: Flags, first: Rows, second: Rows | None = None) -> Draws:
        """Give the share of trials that are hits. A trial involves one person, or two."""
        hits, misses = (
            self._total(first[part], None if second is None else second[part])
            for part in (hit, ~hit)
        )
        with np.errstate(invalid="ignore"):  # a draw may hold none of these trials
            return Draws(hits / (hits + misses), len(hit), distinct(first))

    def mean(self, values: NDArray[np.float64], people: Rows) -> Draws:
        """Give the mean of one value a person."""
        with np.errstate(invalid="ignore"):
            means = self._total(people, None, values) / self._total(people, None)
        return Draws(means, people=distinct(people))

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


def distinct(people: Rows) -> int:
    return int(np.count_nonzero(np.bincount(people)))


def merged(splits: Iterable[Mapping[str, Draws]]) -> dict[str, Draws]:
    """Give each figure's mean over the splits that have it."""
    found: dict[str, list[Draws]] = {}
    for figures in splits:
        for name, draws in figures.items():
            found.setdefault(name, []).append(draws)
    return {name: _mean(each) for name, each in found.items()}


def _mean(splits: Sequence[Draws]) -> Draws:
    crossed = [draws.crossed for draws in splits if draws.crossed is not None]
    # Splits share their people and often their trials, so together they count as the largest.
    return Draws(
        np.mean([draws.values for draws in splits], axis=0),
        max(draws.trials for draws in splits),
        max(draws.people for draws in splits),
        np.mean(crossed, axis=0) if crossed else None,
    )


def average(splits: Iterable[Mapping[str, Draws]]) -> dict[str, Estimate]:
    return {name: draws.estimate() for name, draws in merged(splits).items()}
