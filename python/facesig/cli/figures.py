"""Prints the results of `evaluate` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from facesig._text import printable
from facesig.cli import output
from facesig.datasets import Dataset
from facesig.evaluation import Comparison, Result
from facesig.evaluation.clustering import GroupingResult
from facesig.evaluation.inputs.conflicts import list_copies
from facesig.evaluation.metrics.breakdown import Breakdown, Gap, Part
from facesig.evaluation.results.result import BaseResult
from facesig.reports import tables, wording
from facesig.reports.wording import interval, metric_name, percent, value_of, verdict

_FAILURES_SHOWN = 20
_CONFLICTS_SHOWN = 5
_TESTED = ("difference", "difference_low", "difference_high", "p")


def _print_metrics(result: BaseResult, where: str) -> None:
    rows = [
        {
            "metric": metric_name(name),
            "value": percent(figure.value),
            "95% interval": interval(figure),
        }
        for name, figure in result.metrics.items()
    ]
    output.write_rows(rows, "table", list(rows[0]), title=f"{result.method} on {where}")


def print_result(result: Result, format: output.FormatName) -> None:
    if format == "json":
        print(result.to_json())
        return
    if format == "csv":
        record = result.to_dict()
        head = ["protocol", "dataset", "condition", "method", "failed"]
        head += ["seconds_per_image", "seconds_per_probe", "fit_seconds"]
        ends = {
            f"{name}_{end}": getattr(figure, end)
            for name, figure in result.metrics.items()
            for end in ("low", "high")
        }
        output.write_rows([record | ends], "csv", [*head, *result.metrics, *ends])
        return
    where = f"{result.dataset.name} ({result.dataset.protocol}, {result.condition})"
    _print_metrics(result, where)
    facts = [
        f"{count:,} {name.replace('_', ' ')}" for name, count in result.counts.items() if count
    ]
    if result.seconds_per_image:
        facts.append(f"{1000 * result.seconds_per_image:.0f} ms an image")
    if result.fit_seconds:
        facts.append(f"{result.fit_seconds:.1f} s to fit")
    if result.fit_seconds and result.seconds_per_probe:
        facts.append(f"{1000 * result.seconds_per_probe:.2g} ms to score a probe")
    print(f"\n{', '.join(facts)}; {len(result.failures)} failed, counted as errors")
    for failure in result.failures[:_FAILURES_SHOWN]:
        print(printable(f"  {failure.name}: {failure.reason}"))
    if (more := len(result.failures) - _FAILURES_SHOWN) > 0:
        print(f"  and {more} more: --format json lists them all")
    if count := len(result.conflicts):
        print(f"Photos that stand under more than one name: {count:,}")
    for copies in result.conflicts[:_CONFLICTS_SHOWN]:
        print(printable(f"  {list_copies(copies)}"))
    if (more := count - _CONFLICTS_SHOWN) > 0:
        print(f"  and {more} more: --format json lists them all")
    if result.dataset.poses:
        _table(list(_pose_rows(result.dataset, result.by["pose"])), "Rank-1 by pose, in per cent")
    else:
        _print_parts(result.by, {})
    _print_parts(result.groups, result.gaps)
    if sweep := result.sweep:
        name = metric_name(result.headline)
        points = zip(sweep.weights, sweep.values, strict=True)
        _table([{"weight": f"{w:.1f}", name: percent(v)} for w, v in points], "By attribute weight")
        print(
            f"Chosen on the other half of the people ({' and '.join(map(str, sweep.chosen))}): "
            f"{percent(sweep.held_out.value)}, {interval(sweep.held_out)}"
        )


def print_grouping(result: GroupingResult, format: output.FormatName) -> None:
    if format == "table":
        _print_metrics(result, result.dataset.name)
        print("\n" + ", ".join(f"{count:,} {name}" for name, count in result.counts.items()))
        return
    record = result.to_dict()
    if format == "csv":
        keys = "protocol", "dataset", "method", *result.metrics, *result.counts
        record = {key: record[key] for key in keys}
    output.write_record(record, format)


def print_comparison(comparison: Comparison, format: output.PaperFormatName) -> None:
    if format in ("latex", "markdown"):
        print((tables.latex if format == "latex" else tables.markdown)(comparison))
        return
    if format == "json":
        output.write_record(comparison.to_dict(), "json")
        return
    if format == "csv":
        rows = comparison.to_dict()["table"]
        tested = {(test.set, test.metric, test.method): test for test in comparison.paired}
        for row in rows:
            row["low"], row["high"] = row["interval"] or (None, None)
            row["mean_rank"] = comparison.mean_ranks.get(row["method"])
            if test := tested.get((row["set"], row["metric"], row["method"])):
                numbers = test.difference, *(test.interval or (None, None)), test.p
                row |= dict(zip(_TESTED, numbers, strict=True))
        columns = ["set", "method", "value", "low", "high", "mean_rank", "metric", *_TESTED]
        output.write_rows(rows, "csv", columns)
        return
    rows = [
        {"": wording.row_name(comparison, name)}
        | {m: value_of(comparison.headings[name].metric, cell.value) for m, cell in row.items()}
        for name, row in comparison.table.items()
    ]
    if ranks := comparison.mean_ranks:
        rows.append({"": "mean rank"} | {method: f"{rank:.2f}" for method, rank in ranks.items()})
    output.write_rows(
        rows, "table", ["", *comparison.methods], title=wording.metrics_of(comparison)
    )
    paired = []
    for test in comparison.paired:
        difference, *ends = wording.difference(test)
        paired.append(
            {
                "set": test.set,
                "method": test.method,
                "metric": metric_name(test.metric),
                "difference": difference,
                f"{wording.confidence(comparison)} interval": " to ".join(ends) or None,
                "p": wording.p_value(test.p),
                "finding": wording.finding(test, comparison.alpha),
            }
        )
    _table(paired, f"Paired tests against {comparison.control}, with rates in points")
    if tests := comparison.tests:
        print(
            f"\nFriedman, over {comparison.ranked_sets} sets: chi2 {tests.chi2:.2f}, "
            f"p {tests.chi2_p:.2g}\n"
            f"Iman-Davenport: F {tests.f:.2f} (critical {tests.f_critical:.2f}), "
            f"p {tests.f_p:.2g}\n"
            f"Bonferroni-Dunn: critical difference {tests.critical_difference:.2f}\n"
            + printable(verdict(comparison))
        )


def _print_parts(ways: Breakdown, gaps: Mapping[str, Mapping[str, Gap]]) -> None:
    for way, parts in ways.items():
        rows = [
            {"": name, "trials": part.trials}
            | {metric_name(key): percent(figure.value) for key, figure in part.metrics.items()}
            for name, part in parts.items()
        ]
        _table(rows, f"By {way}")
        rows = [
            {
                "": metric_name(key),
                "worst": gap.worst,
                "best": gap.best,
                "ratio of errors": wording.ratio(gap),
            }
            for key, gap in gaps.get(way, {}).items()
        ]
        _table(rows, f"The worst against the best, by {way}")


def _pose_rows(dataset: Dataset, parts: Mapping[str, Part]) -> Iterator[dict[str, Any]]:
    rates = {
        dataset.poses[name]: round(100 * part.metrics["rank1"].value)
        for name, part in parts.items()
        if name in dataset.poses and "rank1" in part.metrics
    }
    pans = sorted({pan for _, pan in dataset.poses.values()})
    for tilt in sorted({tilt for tilt, _ in rates}, reverse=True):
        yield {"tilt \\ pan": f"{tilt:+g}"} | {f"{p:+g}": rates.get((tilt, p)) for p in pans}


def _table(rows: Sequence[Mapping[str, Any]], title: str) -> None:
    if rows:
        print()
        columns = list(dict.fromkeys(name for row in rows for name in row))
        output.write_rows(rows, "table", columns, title=title)
