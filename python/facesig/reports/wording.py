"""How the benchmarks' figures are named and written, in a page or in a terminal."""

import math
from collections.abc import Container

from facesig.evaluation import Comparison, Estimate
from facesig.evaluation.comparison import PairedTest
from facesig.evaluation.metrics.breakdown import Gap
from facesig.evaluation.metrics.trials import is_rate

_NAMES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "eer": "EER",
    "fmr": "False match rate",
    "fnmr": "False non-match rate",
    "verify_fmr": "Verify: false match",
    "verify_fnmr": "Verify: false non-match",
    "precision": "Precision",
    "recall": "Recall",
    "named": "Enrolled named rightly",
    "misnamed": "Enrolled named wrongly",
    "strangers_named": "Strangers named",
    "strangers_named_10": "With strangers=10",
    **{
        f"{kind.lower()}_{share.lower()}": f"{kind} {share}"
        for kind in ("Pairwise", "BCubed")
        for share in ("precision", "recall", "F")
    },
    "majority": "Always the commoner answer",
}


def metric_name(key: str) -> str:
    """Give a metric's name for people to read.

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
    """Format a metric's value: a rate as a percentage, and others as plain numbers."""
    return percent(value) if is_rate(metric) else f"{value:.{max(3, len(str(int(value))))}g}"


def metrics_of(comparison: Comparison) -> str:
    keys = dict.fromkeys(heading.metric for heading in comparison.headings.values())
    return ", ".join(map(metric_name, keys))


def row_name(comparison: Comparison, key: str) -> str:
    """Name a row of the table by whichever of its set and its metric differ from another's."""
    sets, metrics = map(set, zip(*comparison.headings.values(), strict=True))
    name, metric = comparison.headings[key]
    if len(metrics) == 1:
        return name
    return metric_name(metric) if len(sets) == 1 else f"{name}: {metric_name(metric)}"


def difference(test: PairedTest) -> list[str]:
    """Format a difference and its interval with equal digits; for rates, in percentage points."""
    values = [
        v * (100 if is_rate(test.metric) else 1) for v in (test.difference, *(test.interval or ()))
    ]
    largest = max(map(abs, values))
    digits = max(2, 1 - math.floor(math.log10(largest))) if largest > 1e-9 else 2
    return [f"{value:+.{digits}f}" for value in values]


def p_value(p: float | None) -> str:
    return "-" if p is None else "< 0.001" if p < 0.001 else f"{p:.2g}"


def finding(test: PairedTest, alpha: float) -> str:
    return "unclear" if test.p >= alpha else "better" if test.better else "worse"


def confidence(comparison: Comparison) -> str:
    return f"{100 * (1 - comparison.alpha):.9g}%"


def caveats(comparison: Comparison) -> list[str]:
    """Give a sentence for each limit of a table's intervals and significance tests."""
    found = []
    if sets := ", ".join(comparison.nameless):
        found.append(f"On {sets}, no people are known, so pairs are taken as independent.")
    untested: dict[str, dict[str, None]] = {}
    for one in comparison.unpaired:
        untested.setdefault(one.method, {})[one.set] = None
    return found + [
        f"{method} could not be tested{' in full' * _has_test(comparison, method, on)} "
        f"against {comparison.control} on {', '.join(on)}."
        for method, on in untested.items()
    ]


def _has_test(comparison: Comparison, method: str, sets: Container[str]) -> bool:
    return any(test.method == method and test.set in sets for test in comparison.paired)


def ratio(gap: Gap) -> str:
    """Format the ratio of two groups' error rates, with its lower confidence bound."""
    times = "no errors in the best" if gap.ratio is None else f"{gap.ratio:.1f}"
    return (
        f"{times} (at least {gap.at_least:.1f})" if gap.at_least > 1 else f"{times} (may be chance)"
    )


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
