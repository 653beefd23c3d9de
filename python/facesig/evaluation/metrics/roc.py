"""The ROC curve, and the figures read from it. A score at or above a threshold is accepted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facesig.datasets.records import Rows
from facesig.evaluation.metrics.resampling import Draws, Resampler, distinct

Scores = NDArray[np.floating]

RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
FEWEST_ERRORS = 3  # the rule of three: a rate can't be measured with fewer expected errors
_EXACT = 4000  # the hardest genuine and impostor scores, which resampling never thins out


class Roc(NamedTuple):
    """False and true accept rates at every corner of the curve, from (0, 0) to (1, 1)."""

    far: NDArray[np.float64]
    tar: NDArray[np.float64]

    @property
    def auc(self) -> float:
        return float((np.diff(self.far) * (self.tar[1:] + self.tar[:-1])).sum() / 2)

    @property
    def eer(self) -> float:
        """The rate at which the curve has as many false accepts as false rejects."""
        return float(np.interp(1, self.far + self.tar, self.far))

    def tar_at(self, far: ArrayLike) -> NDArray[np.float64]:
        """Give the best true accept rate of any threshold that stays within `far`."""
        return np.asarray(self.tar[self.far.searchsorted(np.multiply(far, 1 + 1e-9), "right") - 1])

    def most_accurate(self, genuine: int, impostors: int) -> tuple[float, float]:
        """Give the false and the true accept rate that make the fewest errors in so many trials."""
        best = (genuine * self.tar - impostors * self.far).argmax()
        return float(self.far[best]), float(self.tar[best])


class Side(NamedTuple):
    """The genuine or the impostor trials: their scores, and the two people in each."""

    scores: Scores
    first: Rows
    second: Rows


def roc(genuine: ArrayLike, impostor: ArrayLike) -> Roc:
    """Give the curve of two sets of scores. NaN and -inf are never accepted.

    >>> roc([0.9, 0.4], [0.5, 0.1]).auc
    0.75
    """
    if not np.size(genuine) or not np.size(impostor):
        raise ValueError("a curve needs both genuine and impostor scores")
    return _curve(*_levels(np.asarray(genuine), np.sort(rejecting(impostor))))


def rejecting(scores: ArrayLike) -> Scores:
    """Replace NaN with -inf, so that a trial without a score is rejected at every threshold."""
    return np.asarray(np.fmax(scores, -np.inf))


def supported_rates(impostors: int) -> list[float]:
    """Give the false accept rates that this many impostor trials can measure."""
    return [rate for rate in RATES if impostors * rate >= FEWEST_ERRORS - 1e-9]


def threshold_at(impostor: Scores, far: float) -> float:
    """Give the lowest threshold that accepts no more than `far` of the impostors."""
    place = len(impostor) - 1 - int(far * len(impostor) * (1 + 1e-9))
    score = np.partition(rejecting(impostor), place)[place]
    return float(np.nextafter(score, np.inf, dtype=score.dtype))


def resampled(genuine: Side, impostor: Side, resampler: Resampler) -> tuple[Roc, dict[str, Draws]]:
    """Give the curve, and its `auc`, `eer` and `tar_at_far_*` in every resample.

    `best_far` and `best_tar` are the rates at each resample's most accurate threshold.
    """
    counts = len(genuine.scores), len(impostor.scores)
    rates = supported_rates(int((~np.isnan(impostor.scores)).sum()))

    def figures(curve: Roc) -> list[float]:
        return [curve.auc, curve.eer, *curve.most_accurate(*counts), *curve.tar_at(rates)]

    exact = roc(genuine.scores, impostor.scores)
    good, good_counts = _thinned(genuine, hardest_first=1)
    bad, bad_counts = _thinned(impostor, hardest_first=-1)
    levels = _levels(good.scores, bad.scores)
    values = np.full((len(resampler.copies), 4 + len(rates)), np.nan)
    for draw, row in enumerate(values):
        good_weights = good_counts * resampler.weights(draw, good.first, good.second)
        bad_weights = bad_counts * resampler.weights(draw, bad.first, bad.second)
        if good_weights.any() and bad_weights.any():
            row[:] = figures(_curve(*levels, good_weights, bad_weights))
    values += figures(exact) - values[0]  # centre the thinned values on the exact one
    values[0] = figures(exact)
    people = min(distinct(genuine.first), distinct(np.r_[bad.first, bad.second]))
    trials = {"auc": 2 * min(counts), "eer": 2 * min(counts), "best_far": 0, "best_tar": 0}
    trials |= {f"tar_at_far_{rate:g}": counts[0] for rate in rates}
    draws = {name: Draws(values[:, at], trials[name], people) for at, name in enumerate(trials)}
    return exact, draws


def _levels(genuine: Scores, impostor: Scores) -> tuple[Rows, Rows, int]:
    """Map scores to ranks among the genuine scores, which is where the curve has its corners."""
    scored = genuine > -np.inf
    cuts = np.unique(genuine[scored])

    def level(scores: Scores) -> Rows:
        levels = cuts.searchsorted(scores, "left").astype(np.int32) + np.int32(1)
        levels += cuts.searchsorted(scores, "right")
        return levels

    # A genuine trial without a score loses even to an impostor without one.
    return level(genuine) * scored, level(impostor), 2 * len(cuts) + 2


def _curve(
    genuine: Rows,
    impostor: Rows,
    count: int,
    genuine_weights: NDArray[np.float64] | None = None,
    impostor_weights: NDArray[np.float64] | None = None,
) -> Roc:
    far = np.bincount(impostor, impostor_weights, count + 1)[::-1].cumsum()
    tar = np.bincount(genuine, genuine_weights, count + 1)[::-1].cumsum()
    return Roc(far / far[-1], tar / tar[-1])


def _thinned(side: Side, *, hardest_first: int) -> tuple[Side, NDArray[np.intp]]:
    """Keep the hardest trials, then ever fewer, each with the count that it stands for.

    Fifteen million become 37,000, and no rate moves by more than one part in 4,000.
    """
    scores = rejecting(side.scores)
    order = scores.argsort()[::hardest_first]
    edges = np.arange(min(len(order), _EXACT) + 1)
    if len(order) > _EXACT:
        steps = int(_EXACT * np.log(len(order) / _EXACT)) + 2
        edges = np.union1d(edges, np.geomspace(_EXACT, len(order), steps).round().astype(int))
    kept = order[edges[:-1]]
    return Side(scores[kept], side.first[kept], side.second[kept]), np.diff(edges)
