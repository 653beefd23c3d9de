"""Tries attribute weights: each half of the people is tested at the other half's best weight."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from facesig.datasets.records import Flags
from facesig.evaluation.metrics.resampling import Estimate, Resampler, average
from facesig.evaluation.metrics.roc import Side, resampled, roc
from facesig.evaluation.metrics.trials import Trials, headline_outcomes, lower_is_better

WEIGHTS = tuple(step / 10 for step in range(11))


class Sweep(NamedTuple):
    """The headline figure at each attribute weight.

    Attributes:
        values: on all the trials. Their best is tuned on the test set, so report `held_out`.
        chosen: the weight used on each half of the people: the best on the other half.
        held_out: the figure with those weights.
    """

    weights: tuple[float, ...]
    values: tuple[float, ...]
    chosen: tuple[float, ...]
    held_out: Estimate
    metric: str

    @property
    def best(self) -> float:
        """The smallest of the best weights, to carry to another data set."""
        return self.weights[_best(self.values, self.metric)]

    def to_dict(self) -> dict[str, Any]:
        value, *interval = self.held_out
        lists = {name: list(getattr(self, name)) for name in ("weights", "values", "chosen")}
        return {**lists, "held_out": value, "interval": interval}


def sweep_weight(
    run: Callable[[float], Sequence[Trials]], headline: str, resampler: Resampler, seed: int
) -> Sweep:
    """Run the trials at each weight. Ties go to the smaller weight."""
    values, halves, parts = [], [], None
    for weight in WEIGHTS:
        trials = run(weight)
        if parts is None:
            owner = headline_outcomes(trials, headline)[1]
            probed = np.random.default_rng(seed).permutation(np.unique(owner))
            if len(probed) < 2:
                raise ValueError("a sweep needs probes of two or more people")
            first = np.isin(np.arange(resampler.copies.shape[1]), probed[::2])
            parts = first, ~first
        values.append(_figure(trials, headline))
        halves.append([_figure(trials, headline, part) for part in parts])
    assert parts is not None
    chosen = [WEIGHTS[_best([at[1 - half] for at in halves], headline)] for half in (0, 1)]
    tested = [(run(weight), part) for weight, part in zip(chosen, parts, strict=True)]
    if headline == "eer":  # the halves' weights differ, so their scores can't share a curve
        sides = (both for trials, part in tested for both in _sides(trials, part))
        held_out = average(resampled(*both, resampler)[1] for both in sides)["eer"]
    else:
        outcomes = (headline_outcomes(trials, headline, part) for trials, part in tested)
        held_out = resampler.rate(*map(np.concatenate, zip(*outcomes, strict=True))).estimate()
    return Sweep(WEIGHTS, tuple(values), tuple(chosen), held_out, headline)


def _figure(trials: Sequence[Trials], headline: str, part: Flags | None = None) -> float:
    if headline == "eer":
        return float(np.mean([roc(a.scores, b.scores).eer for a, b in _sides(trials, part)]))
    return float(headline_outcomes(trials, headline, part)[0].mean())


def _sides(trials: Sequence[Trials], part: Flags | None) -> list[tuple[Side, Side]]:
    return [sides for one in trials if (sides := one.sides(part))]


def _best(values: Sequence[float], metric: str) -> int:
    return int(np.argmin(values) if lower_is_better(metric) else np.argmax(values))
