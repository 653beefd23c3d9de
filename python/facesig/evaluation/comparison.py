"""`compare`: lays several methods' results side by side, and tests their differences."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig.evaluation.result import Result
from facesig.evaluation.saved import Saved, load_results
from facesig.evaluation.significance import RankTests, mcnemar, mean_ranks, rank_tests, sign_flips

logger = logging.getLogger(__name__)

_ERROR_RATES = ("eer", "fmr", "fnmr", "misnamed", "strangers_named", "failed", "seconds_per_image")


class Cell(NamedTuple):
    value: float
    interval: tuple[float, float] | None


class PairedTest(NamedTuple):
    """A method against the control on one set's trials, by the headline figure.

    Attributes:
        gained, lost: the trials that only the method got right, and that only the control did.
        p: by reversing whole people's differences. `mcnemar_p` takes trials as independent.
    """

    set: str
    method: str
    control: str
    difference: float
    gained: int
    lost: int
    p: float
    mcnemar_p: float


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`table[set][method]`, and the tests. Ranks are over `ranked_sets`, which all methods ran."""

    metric: str
    methods: Sequence[str]
    control: str
    alpha: float
    table: Mapping[str, Mapping[str, Cell]]
    paired: Sequence[PairedTest]
    ranked_sets: int
    mean_ranks: Mapping[str, float]
    tests: RankTests | None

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
                {"set": name, "method": method, **cell._asdict()}
                for name, row in self.table.items()
                for method, cell in row.items()
            ],
            "paired": [test._asdict() for test in self.paired],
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
    metric: str | None = None,
    control: str | None = None,
    alpha: float = 0.05,
    by_condition: bool = False,
) -> Comparison:
    """Compare results: objects, their dictionaries, or files of their JSON.

    Args:
        metric: by default each set's headline, accuracy or rank-1.
        control: the method that the others are tested against; by default the first.
        by_condition: take each pose, split or attribute as a set of its own.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha}")
    sets = _arrange(load_results(results))
    methods = list(dict.fromkeys(method for row in sets.values() for method in row))
    control = methods[0] if control is None else control
    if control not in methods:
        raise ValueError(f"there is no method {control!r}: choose from {', '.join(methods)}")
    table: dict[str, dict[str, Cell]] = {}
    for name, row in sets.items():
        for method, saved in row.items():
            for part, figure in saved.figures(metric, by_condition).items():
                table.setdefault(f"{name}: {part}" if part else name, {})[method] = Cell(*figure)
    whole = [[row[m].value for m in methods] for row in table.values() if len(row) == len(methods)]
    if len(methods) > 1 and len(whole) < len(table):
        logger.warning(
            "%d of %d sets lack a method, so are not ranked", len(table) - len(whole), len(table)
        )
    sign = -1 if metric in _ERROR_RATES else 1
    ranks = mean_ranks(np.multiply(whole, sign)) if whole else np.empty(0)
    testable = len(whole) > 1 and len(methods) > 1
    return Comparison(
        metric=metric
        or " or ".join(sorted({s.headline for r in sets.values() for s in r.values()})),
        methods=methods,
        control=control,
        alpha=alpha,
        table=table,
        paired=[test for name, row in sets.items() for test in _paired(name, row, control)],
        ranked_sets=len(whole),
        mean_ranks=dict(zip(methods, map(float, ranks), strict=False)),
        tests=rank_tests(ranks, len(whole), alpha=alpha) if testable else None,
    )


def _arrange(results: Sequence[Saved]) -> dict[str, dict[str, Saved]]:
    """Group results by their trials. Two splits of one set get numbers to tell them apart."""
    by_trials: dict[tuple[str, str], list[Saved]] = {}
    for saved in results:
        by_trials.setdefault((saved.set, saved.trials), []).append(saved)
    shared, seen = Counter(name for name, _ in by_trials), Counter[str]()
    sets = {}
    for (name, _), row in by_trials.items():
        seen[name] += 1
        methods = Counter(saved.method for saved in row)
        # On one set, the files can name the methods. Over several, that would pair them by guess.
        names = [
            s.source if methods[s.method] > 1 and len(by_trials) == 1 else s.method for s in row
        ]
        if len(set(names)) < len(names):
            twice = next(saved.method for saved in row if methods[saved.method] > 1)
            raise ValueError(
                f"{twice!r} has two results on {name}: tell them apart with evaluate's --name "
                "or --set-name"
            )
        sets[f"{name} #{seen[name]}" if shared[name] > 1 else name] = dict(
            zip(names, row, strict=True)
        )
    return sets


def _paired(name: str, row: Mapping[str, Saved], control: str) -> list[PairedTest]:
    if control not in row or (base := row[control].outcomes()) is None:
        return []
    tests = []
    for method, saved in row.items():
        if method != control and (own := saved.outcomes()) is not None:
            gained, lost = (
                int((base.wrong & ~own.wrong).sum()),
                int((own.wrong & ~base.wrong).sum()),
            )
            p = sign_flips(base.errors_by_person - own.errors_by_person)
            difference = (gained - lost) / len(base.wrong)
            tests.append(
                PairedTest(
                    name, method, control, difference, gained, lost, p, mcnemar(gained, lost)
                )
            )
    return tests
