"""`compare`: lays several methods' results side by side, and tests their differences."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig.evaluation.metrics.trials import Curve, lower_is_better
from facesig.evaluation.results.result import Result
from facesig.evaluation.results.saved import Saved, load_results
from facesig.evaluation.results.sets import Row, arrange, why_apart, why_untested
from facesig.evaluation.significance import (
    RankTests,
    mcnemar,
    mean_ranks,
    paired_test,
    rank_tests,
    sign_flips,
)

logger = logging.getLogger(__name__)


class Cell(NamedTuple):
    value: float
    interval: tuple[float, float] | None


class Heading(NamedTuple):
    """What a row of the table holds."""

    set: str
    metric: str


class PairedTest(NamedTuple):
    """A method against the control, by one metric on one set's trials.

    Attributes:
        difference: the method's figure less the control's, so below 0 is better for an error rate.
        interval: of the difference, at a confidence of 1 - alpha. It holds 0 if `p` is over alpha.
            None for results in format 1.
        p: two-sided, with people and not trials taken as independent.
        gained, lost: the trials that only the method got right, and that only the control did.
            None unless the metric counts trials, and both results list them in one order.
        mcnemar_p: from those two counts. It takes trials as independent.
    """

    set: str
    method: str
    control: str
    difference: float
    gained: int | None
    lost: int | None
    p: float
    mcnemar_p: float | None
    metric: str
    interval: tuple[float, float] | None

    @property
    def better(self) -> bool:
        """Whether the difference is in the method's favour, however likely it is to be chance."""
        return self.difference < 0 if lower_is_better(self.metric) else self.difference > 0


class Unpaired(NamedTuple):
    """A result that could not be tested against the control, and why."""

    set: str
    method: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`table[set][method]`, and the tests. Ranks are over `ranked_sets`, which all methods ran.

    Attributes:
        headings: for each key of `table`, its set and its metric.
        nameless: the sets whose scores name nobody, so that pairs stand in for people.
        curves: `curves[kind][set][method]`, of the kinds that `Result.curves` has.
    """

    metric: str
    methods: Sequence[str]
    control: str
    alpha: float
    table: Mapping[str, Mapping[str, Cell]]
    headings: Mapping[str, Heading]
    paired: Sequence[PairedTest]
    unpaired: Sequence[Unpaired]
    nameless: Sequence[str]
    ranked_sets: int
    mean_ranks: Mapping[str, float]
    tests: RankTests | None
    curves: Mapping[str, Mapping[str, Mapping[str, Curve]]] = field(repr=False, compare=False)

    @property
    def differing(self) -> list[str]:
        """The methods that differ from the control: by Iman-Davenport, then Bonferroni-Dunn."""
        if self.tests is None or self.tests.f_p >= self.alpha:
            return []
        control, least = self.mean_ranks[self.control], self.tests.critical_difference
        return [name for name, rank in self.mean_ranks.items() if abs(rank - control) >= least]

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "metric": self.metric,
            "methods": list(self.methods),
            "control": self.control,
            "alpha": self.alpha,
            "table": [
                {**self.headings[name]._asdict(), "method": method, **cell._asdict()}
                for name, row in self.table.items()
                for method, cell in row.items()
            ],
            "paired": [test._asdict() for test in self.paired],
            "unpaired": [one._asdict() for one in self.unpaired],
            "nameless": list(self.nameless),
            "ranked_sets": self.ranked_sets,
            "mean_ranks": dict(self.mean_ranks),
            **dict.fromkeys(("friedman", "iman_davenport", "bonferroni_dunn")),
        }
        if tests := self.tests:
            f = tests.f if math.isfinite(tests.f) else None
            found["friedman"] = {"chi2": tests.chi2, "p": tests.chi2_p}
            found["iman_davenport"] = {"f": f, "p": tests.f_p, "critical": tests.f_critical}
            found["bonferroni_dunn"] = {
                "critical_difference": tests.critical_difference,
                "differing": self.differing,
            }
        return found


def compare(
    results: Iterable[Result | Mapping[str, Any] | StrPath],
    *,
    metric: str | Sequence[str] | None = None,
    control: str | None = None,
    alpha: float = 0.05,
    by_condition: bool = False,
) -> Comparison:
    """Compare results: objects, their dictionaries, or files of their JSON.

    Args:
        metric: by default each set's headline. With several, methods are not ranked.
        control: the method that the others are tested against; by default the first.
        by_condition: take each pose, split or attribute as a set of its own.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha}")
    loaded = load_results(results)
    sets = arrange(loaded)
    names = {saved: method for row in sets.values() for method, saved in row.items()}
    methods = list(dict.fromkeys(names[saved] for saved in loaded))
    control = methods[0] if control is None else control
    if control not in methods:
        raise ValueError(f"there is no method {control!r}: choose from {', '.join(methods)}")
    asked = list(dict.fromkeys([metric] if isinstance(metric, str) else metric or ()))
    shown = [Heading(name, key) for name, row in sets.items() for key in asked or [_headline(row)]]
    table: dict[str, dict[str, Cell]] = {}
    headings = {}
    for name, key in shown:
        for method, saved in sets[name].items():
            for part, figure in saved.figures(key, by_condition).items():
                heading = Heading(f"{name}: {part}" if part else name, key)
                label = ": ".join(heading) if len(asked) > 1 else heading.set
                table.setdefault(label, {})[method], headings[label] = Cell(*figure), heading
    # One set's metrics are not independent, as the rank tests need their sets to be.
    whole = _whole_rows(table, headings, methods) if len(asked) < 2 else []
    ranks = mean_ranks(whole) if whole else np.empty(0)
    testable = len(whole) > 1 and len(methods) > 1
    found = list(dict.fromkeys(_tests(sets, shown, control, alpha)))
    unpaired = [one for one in found if isinstance(one, Unpaired)]
    _warn_of(unpaired, control)
    curves: dict[str, dict[str, dict[str, Curve]]] = {}
    for name, row in sets.items():
        for method, saved in row.items():
            for kind, curve in saved.curves().items():
                curves.setdefault(kind, {}).setdefault(name, {})[method] = curve
    return Comparison(
        metric=" and ".join(asked) or " or ".join(sorted({key for _, key in shown})),
        methods=methods,
        control=control,
        alpha=alpha,
        table=table,
        headings=headings,
        paired=[one for one in found if isinstance(one, PairedTest)],
        unpaired=unpaired,
        nameless=[name for name, row in sets.items() if any(s.nameless for s in row.values())],
        ranked_sets=len(whole),
        mean_ranks=dict(zip(methods, map(float, ranks), strict=False)),
        tests=rank_tests(ranks, len(whole), alpha=alpha) if testable else None,
        curves=curves,
    )


def _headline(row: Row) -> str:
    """Give a headline that all results have. Accuracy is last, since it misleads if unbalanced."""
    headlines = sorted((saved.headline for saved in row.values()), key="accuracy".__eq__)
    return next((key for key in headlines if all(s.has(key) for s in row.values())), headlines[0])


def _whole_rows(
    table: Mapping[str, Mapping[str, Cell]], headings: Mapping[str, Heading], methods: Sequence[str]
) -> list[list[float]]:
    """Give the rows that have every method, signed so that higher is better."""
    whole = [
        [row[m].value * (-1 if lower_is_better(headings[name].metric) else 1) for m in methods]
        for name, row in table.items()
        if len(row) == len(methods)
    ]
    if lacking := len(table) - len(whole):
        logger.warning("%d of %d sets lack a method, so are not ranked", lacking, len(table))
    return whole


def _tests(
    sets: Mapping[str, Row], shown: Sequence[Heading], control: str, alpha: float
) -> Iterator[PairedTest | Unpaired]:
    controls = [row[control] for row in sets.values() if control in row]
    for name, metric in shown:
        for method, saved in (row := sets[name]).items():
            if control not in row:
                yield Unpaired(name, method, why_apart(saved, controls))
            elif method != control:
                found = _test(saved, row[control], metric, alpha)
                if isinstance(found, str):
                    yield Unpaired(name, method, found)
                else:
                    yield PairedTest(name, method, control, metric=metric, **found)


def _test(saved: Saved, base: Saved, metric: str, alpha: float) -> dict[str, Any] | str:
    """Give the numbers of a `PairedTest`, or the reason why there is none."""
    found: dict[str, Any] = dict.fromkeys(("gained", "lost", "mcnemar_p", "interval"))
    reason = why_untested(saved, base, metric)
    own, theirs = (one.outcomes(metric) for one in (saved, base))
    if own and theirs and (saved.digest, saved.size) == (base.digest, base.size):
        gained, lost = int((theirs.wrong > own.wrong).sum()), int((own.wrong > theirs.wrong).sum())
        found |= {"gained": gained, "lost": lost, "mcnemar_p": mcnemar(gained, lost)}
        if not (saved.pairing and base.pairing):  # format 1 has only each person's errors
            p = sign_flips(theirs.errors_by_person - own.errors_by_person)
            return found | {"difference": (gained - lost) / saved.size, "p": p}
    if reason or not (saved.pairing and base.pairing):
        return str(reason)
    a, b = saved.pairing.metrics[metric], base.pairing.metrics[metric]
    values = [one.figures(metric, by_condition=False)[""][0] for one in (saved, base)]
    difference, trials = values[0] - values[1], max(a.trials, b.trials)
    test = paired_test(
        difference,
        a.contrasts - b.contrasts,
        people=min(a.people, b.people),
        step=1 / trials if trials else 0,
        alpha=alpha,
    )
    if test is None:
        return f"its {metric} rests on too few people for a test"
    return found | {"difference": difference, "interval": test[0], "p": test[1]}


def _warn_of(unpaired: Sequence[Unpaired], control: str) -> None:
    """Log one line for each method. `Comparison.unpaired` has the whole list."""
    by_method = defaultdict(list)
    for one in unpaired:
        by_method[one.method].append(one)
    for method, (first, *others) in by_method.items():
        more = f" (and {len(others)} more, which --format json lists)" * bool(others)
        logger.warning(
            "%s is not paired with %s on %s: %s%s", method, control, first.set, first.reason, more
        )
