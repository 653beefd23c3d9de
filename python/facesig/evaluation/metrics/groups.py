"""Splits the error rates by groups of people, and sets the worst group against the best."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from facesig.datasets import (
    Attributes,
    Dataset,
    Groups,
    Pairs,
    Scores,
    Search,
    Strangers,
    Templates,
)
from facesig.datasets.groups import NO_GROUP
from facesig.datasets.records import Flags, Rows, as_rows
from facesig.evaluation.metrics.resampling import Estimate, Resampler, average
from facesig.evaluation.metrics.summary import parts_of
from facesig.evaluation.protocols.trials import Trials, lower_is_better
from facesig.evaluation.protocols.verification import PairTrials
from facesig.evaluation.results.result import Breakdown, Gap, Part

logger = logging.getLogger(__name__)

MIXED = "(mixed)"
_MOST_A_SIDE = 1000  # of a group's photos that `verify` is tried on, in a search


def by_group(
    dataset: Dataset,
    groups: Groups,
    trials: Sequence[Trials],
    resampler: Resampler,
    verify: Callable[[Pairs], PairTrials] | None,
) -> Breakdown:
    """Part the trials by group. A pair is in one if both sides are; a search, if its probe is.

    A search lists no pairs, so `verify`, if it can answer, gets those within each group.
    """
    found = {}
    for way, of_sample in groups.items():
        of_item = list(map(str, of_sample))
        if isinstance(dataset, Templates):
            of_item = [of_item[template.media[0][0]] for template in dataset.templates]
        names = sorted(set(of_item), key=_in_order)
        number = {name: at for at, name in enumerate(names)}
        numbers = np.array([number[name] for name in of_item])
        grouped = [(one, one.labels(numbers, len(names))) for one in trials]
        parts = dict(parts_of([*names, MIXED], grouped, resampler))
        if verify and isinstance(dataset, Search | Strangers):
            for name, part in parts.items():
                if len((pairs := _pairs_within(dataset, numbers == number[name])).same):
                    rates = verify(pairs).verify_rates(np.ones_like(pairs.same), resampler)
                    parts[name] = Part(part.trials, {**part.metrics, **average([rates])})
        found[way] = parts
    answers = {"verify_fmr", "verify_fnmr", "named", "strangers_named"}
    given = {name for parts in found.values() for part in parts.values() for name in part.metrics}
    if found and not answers & given and not isinstance(dataset, Scores | Attributes):
        logger.warning(
            "these signatures have no calibration, so the groups don't show what identify and "
            "verify would answer: give a threshold, or a recipe from `facesig calibrate`"
        )
    return found


def gaps(parts: Mapping[str, Part]) -> dict[str, Gap]:
    """Give each rate's ratio of the worst group's errors to the best's, as NIST's reports do."""
    errors: dict[str, dict[str, Estimate]] = {}
    for group, part in parts.items():
        for name, (value, low, high) in (
            part.metrics.items() if group not in (MIXED, NO_GROUP) else ()
        ):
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


def _pairs_within(dataset: Search | Strangers, member: Flags) -> Pairs:
    """Pair a group's probes with its enrolled photos; or its strangers with each other."""
    people = np.unique([sample.person for sample in dataset.samples], return_inverse=True)[1]

    def some(rows: NDArray[np.integer]) -> Rows:
        return as_rows(np.random.default_rng(0).permutation(rows[member[rows]])[:_MOST_A_SIDE])

    if isinstance(dataset, Search):
        sides = np.meshgrid(some(dataset.gallery), some(dataset.probes))
        reference, probe = (side.ravel() for side in sides)
    else:
        rows = some(np.arange(len(member)))
        reference, probe = (rows[side] for side in np.triu_indices(len(rows), 1))
    same = people[reference] == people[probe]
    return Pairs(protocol="1:1", name="", samples=(), probe=probe, reference=reference, same=same)
