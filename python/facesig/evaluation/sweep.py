"""Sweeps the attribute weight, and chooses it on other people than it is tested on."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from facesig.evaluation.resampling import Estimate, Resampler
from facesig.evaluation.trials import Trials, headline_outcomes

WEIGHTS = tuple(step / 10 for step in range(11))


class Sweep(NamedTuple):
    """The headline figure at each attribute weight.

    Attributes:
        values: on all the trials. Their best is chosen on the test, so is no result to report.
        chosen: the weight used on each half of the people: the best on the other half.
        held_out: the figure with those weights.
    """

    weights: tuple[float, ...]
    values: tuple[float, ...]
    chosen: tuple[float, ...]
    held_out: Estimate

    @property
    def best(self) -> float:
        """The smallest of the best weights, to carry to another data set."""
        return self.weights[int(np.argmax(self.values))]

    def to_dict(self) -> dict[str, Any]:
        value, *interval = self.held_out
        lists = {name: list(getattr(self, name)) for name in ("weights", "values", "chosen")}
        return {**lists, "held_out": value, "interval": interval}


def sweep_weight(
    run: Callable[[float], Sequence[Trials]], headline: str, resampler: Resampler, seed: int
) -> Sweep:
    """Run the trials at each weight. Ties go to the smaller weight."""
    values, halves, first = [], [], None
    for weight in WEIGHTS:
        trials = run(weight)
        right, owner = headline_outcomes(trials, headline)
        if first is None:
            probed = np.random.default_rng(seed).permutation(np.unique(owner))
            if len(probed) < 2:
                raise ValueError("a sweep needs probes of two or more people")
            first = np.isin(np.arange(resampler.copies.shape[1]), probed[::2])
        values.append(float(right.mean()))
        halves.append([headline_outcomes(trials, headline, part) for part in (first, ~first)])
    chosen = [int(np.argmax([at[1 - half][0].mean() for at in halves])) for half in (0, 1)]
    tested = [halves[weight][half] for half, weight in enumerate(chosen)]
    held_out = resampler.rate(*map(np.concatenate, zip(*tested, strict=True))).estimate()
    return Sweep(WEIGHTS, tuple(values), tuple(WEIGHTS[at] for at in chosen), held_out)
