"""The scored trials of one split, as every protocol gives them to the metrics and the reports."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import Flags, Rows
from facesig.evaluation.metrics.fingerprint import Fingerprint, Fingerprinter
from facesig.evaluation.metrics.resampling import Draws, Resampler, merged
from facesig.evaluation.metrics.roc import (
    FEWEST_ERRORS,
    Roc,
    Side,
    resampled,
    supported_rates,
    threshold_at,
)

Curve = tuple[NDArray[np.float64], NDArray[np.float64]]  # x and y
ItemName = tuple[str, str]  # the person, and the photo or template

_CURVE_POINTS = 120
_ERROR_RATES = ("eer", "fmr", "fnmr", "verify_fmr", "verify_fnmr", "misnamed")
_COSTS = ("failed", "seconds_per_image", "seconds_per_probe", "fit_seconds")


def lower_is_better(metric: str) -> bool:
    return metric in _ERROR_RATES + _COSTS or metric.startswith("strangers_named")


def is_rate(metric: str) -> bool:
    return metric not in _COSTS


class Mistake(NamedTuple):
    """A trial that went wrong, and the items that show it: `(caption, item, is the probe)`."""

    kind: str
    items: tuple[tuple[str, int, bool], ...]


class MatcherTime(NamedTuple):
    """The seconds that a matcher took to learn, and to score so many probes."""

    fit: float
    score: float
    probes: int


@dataclass
class Measured:
    """The figures, curves and counts of one split, or of several together.

    The figures named in `of_pairs` count pairs, and the others count probes.
    """

    figures: dict[str, Draws] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    of_pairs: set[str] = field(default_factory=set)

    @classmethod
    def over(cls, splits: Sequence[Self]) -> Self:
        """Sum the splits' counts and average the rest; a curve on the range that all cover."""
        whole, counts = cls(merged(split.figures for split in splits)), Counter[str]()
        for split in splits:
            counts.update(split.counts)
            whole.of_pairs |= split.of_pairs
        whole.counts = dict(counts)
        for name in dict.fromkeys(name for split in splits for name in split.thresholds):
            thresholds = [split.thresholds[name] for split in splits if name in split.thresholds]
            whole.thresholds[name] = float(np.mean(thresholds))
        for name in dict.fromkeys(name for split in splits for name in split.curves):
            curves = [split.curves[name] for split in splits if name in split.curves]
            x = max((x for x, _ in curves), key=lambda x: (x[0], -x[-1]))
            whole.curves[name] = x, np.mean([np.interp(x, *curve) for curve in curves], axis=0)
        return whole

    def add_curve(self, name: str, curve: Roc, impostors: int) -> None:
        """Keep the part of a curve that the number of impostor trials supports."""
        if impostors > FEWEST_ERRORS:
            far = np.geomspace(FEWEST_ERRORS / impostors, 0.999, _CURVE_POINTS)
            self.curves[name] = far, curve.tar_at(far)

    def add_roc(
        self, genuine: Side, impostor: Side, resampler: Resampler
    ) -> tuple[Draws, Draws] | None:
        """Add the ROC curve and its figures, if there are both genuine and impostor trials.

        Returns:
            The false and the true accept rate at the most accurate threshold.
        """
        if not len(genuine.scores) or not len(impostor.scores):
            return None
        curve, figures = resampled(genuine, impostor, resampler)
        best = figures.pop("best_far"), figures.pop("best_tar")
        scored = int((~np.isnan(impostor.scores)).sum())
        self.figures |= figures
        self.of_pairs.update(figures)
        self.add_curve("roc", curve, scored)
        for rate in supported_rates(scored):
            self.thresholds[f"tar_at_far_{rate:g}"] = threshold_at(impostor.scores, rate)
        return best


class Trials(ABC):
    """The outcomes of one split. An item is one of the data set's samples or templates."""

    outcome_metric: str  # the figure that `outcomes` count
    time: MatcherTime | None = None
    has_folds = False

    @property
    def headline(self) -> str:
        """The figure that best sums up these trials."""
        return self.outcome_metric

    @abstractmethod
    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        """Give whether each trial was right, and the person in its probe.

        `part` flags some people. Only their trials are given, and any threshold is chosen on them.
        """

    @abstractmethod
    def measure(self, resampler: Resampler) -> Measured: ...

    @abstractmethod
    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        """Give the main rates of the flagged trials, at the thresholds chosen on all trials."""

    @abstractmethod
    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        """Fingerprint its "pairs", its "probes" or both: whichever its figures count."""

    @abstractmethod
    def mistakes(self, count: int) -> Sequence[Mistake]:
        """Give the worst `count` errors of each kind."""

    def groups(self, of_item: NDArray[np.intp], mixed: int) -> NDArray[np.intp]:
        """Give each trial's group. A pair whose two items are in different groups gets `mixed`."""
        return of_item

    def sides(self, part: Flags | None = None) -> tuple[Side, Side] | None:
        """Give the genuine and the impostor pairs, if the trials are a list of pairs."""
        return None

    def score_lines(self, names: Sequence[ItemName]) -> Iterator[tuple[object, ...]]:
        """Give each line of a score file: the reference, the probe, the score and any fold."""
        raise ValueError("this protocol scores no pairs, so there are no scores to write")


def headline_outcomes(
    trials: Sequence[Trials], headline: str, part: Flags | None = None
) -> tuple[Flags, Rows]:
    """Join the outcomes of the splits that measure the headline."""
    right, owner = zip(*(t.outcomes(part) for t in trials if t.headline == headline), strict=True)
    return np.concatenate(right), np.concatenate(owner)
