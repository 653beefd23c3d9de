"""How the benchmarks' figures are named and written, in a page or in a terminal."""

import math

from facesig.evaluation import Comparison, Estimate

_NAMES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "eer": "EER",
    "fmr": "False match rate",
    "fnmr": "False non-match rate",
    "precision": "Precision",
    "recall": "Recall",
    "named": "Enrolled named rightly",
    "misnamed": "Enrolled named wrongly",
    "strangers_named": "Strangers named",
    "majority": "Always the commoner answer",
}


def metric_name(key: str) -> str:
    """Spell out a metric's key.

    >>> metric_name("tar_at_far_0.001"), metric_name("rank5")
    ('TAR at FAR 0.1%', 'Rank-5')
    """
    kind, found, rate = key.partition("_at_far_")
    if found:
        what = "TAR at FAR" if kind == "tar" else "Identified at false alarms"
        return f"{what} {100 * float(rate):g}%".replace("1e-05", "0.00001")
    return _NAMES.get(key) or key.replace("_", " ").replace("rank", "Rank-")


def percent(value: float) -> str:
    """Write a fraction with enough digits that it never looks like none or all when it isn't."""
    gap = min(abs(value), abs(1 - value))
    digits = 2 if gap < 1e-12 else max(2, math.ceil(-math.log10(100 * gap)) + 1)
    return f"{value:.{digits}%}"


def interval(figure: Estimate | tuple[float, float]) -> str:
    return f"{percent(figure[-2])} to {percent(figure[-1])}"


def value_of(metric: str, value: float) -> str:
    """Write any key that results can be compared by."""
    return f"{value:g}" if metric in ("failed", "seconds_per_image") else percent(value)


def verdict(comparison: Comparison) -> str:
    """Say in a sentence what the rank tests found."""
    level = f"at alpha {comparison.alpha:g}"
    if comparison.tests is None:
        return "The rank tests need two or more methods on two or more sets."
    if not (differing := comparison.differing):
        return f"No method is shown to differ from {comparison.control} {level}."
    ranks, control = comparison.mean_ranks, comparison.control
    sides = (f"{m} is {'better' if ranks[m] < ranks[control] else 'worse'}" for m in differing)
    return f"Against {control} {level}: {'; '.join(sides)}."
