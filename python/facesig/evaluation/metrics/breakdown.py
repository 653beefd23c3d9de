"""Splits the error rates by pose, condition or group, and compares the worst with the best."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.groups import NO_GROUP
from facesig.datasets.records import Flags
from facesig.evaluation.metrics.resampling import Draws, Estimate, Resampler, average
from facesig.evaluation.metrics.trials import Trials, lower_is_better

MIXED = "(mixed)"


class Part(NamedTuple):
    """The figures of some of the trials, such as one pose's or one group's."""

    trials: int
    metrics: Mapping[str, Estimate]


Breakdown = Mapping[str, Mapping[str, Part]]


class Gap(NamedTuple):
    """How many times the best group's errors the worst group has.

    Attributes:
        ratio: None if the best group has no errors.
        at_least: the same ratio from the nearest ends of their confidence intervals; 1 if those
            overlap.
    """

    worst: str
    best: str
    ratio: float | None
    at_least: float


def parts_of(
    names: Sequence[str], grouped: Sequence[tuple[Trials, NDArray[np.intp]]], resampler: Resampler
) -> dict[str, Part]:
    """Give the figures of each named part, from each split and the part of each of its trials."""
    parts = {}
    for number, name in enumerate(names):
        among = [(one, labels == number) for one, labels in grouped]
        if count := sum(int(part.sum()) for _, part in among):
            parts[name] = Part(count, average(one.rates(part, resampler) for one, part in among))
    return parts


def by_group(
    of_item: Sequence[str],
    trials: Sequence[Trials],
    resampler: Resampler,
    more_rates: Callable[[Flags], Mapping[str, Draws]],
) -> dict[str, Part]:
    """Give each group's figures. A pair counts for a group only if both its sides are in it.

    Args:
        more_rates: gives further rates for a group, from a flag for each of its items.
    """
    names = sorted(set(of_item), key=_in_order)
    number = {name: at for at, name in enumerate(names)}
    numbers = np.array([number[name] for name in of_item])
    grouped = [(one, one.groups(numbers, len(names))) for one in trials]
    parts = parts_of([*names, MIXED], grouped, resampler)
    for name in parts.keys() - {MIXED}:
        more = average([more_rates(numbers == number[name])])
        parts[name] = Part(parts[name].trials, {**parts[name].metrics, **more})
    return parts


def gaps(parts: Mapping[str, Part]) -> dict[str, Gap]:
    """Give each rate's ratio of the worst group's errors to the best's, as NIST's reports do."""
    errors: dict[str, dict[str, Estimate]] = {}
    for group, part in parts.items():
        if group in (MIXED, NO_GROUP):
            continue
        for name, (value, low, high) in part.metrics.items():
            rate = (value, low, high) if lower_is_better(name) else (1 - value, 1 - high, 1 - low)
            errors.setdefault(name, {})[group] = Estimate(*rate)
    found = {}
    for name, rates in errors.items():
        if len(rates) > 1 and any(rate.value for rate in rates.values()):
            best, *_, worst = sorted(rates, key=lambda group: rates[group].value)
            ratio = rates[worst].value / rates[best].value if rates[best].value else None
            found[name] = Gap(worst, best, ratio, max(1.0, rates[worst].low / rates[best].high))
    return found


def _in_order(name: str) -> tuple[bool, list[str | int], str]:
    """Put age 3 before age 13, and those without a group last."""
    parts = re.split(r"([0-9]{1,9})", name.casefold())
    return name == NO_GROUP, [int(p) if at % 2 else p for at, p in enumerate(parts)], name
