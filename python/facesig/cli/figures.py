"""Prints the results of `evaluate` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from facesig._text import printable
from facesig.cli import output
from facesig.datasets import Search
from facesig.evaluation import Comparison, Result
from facesig.evaluation.result import Part
from facesig.reports.wording import interval, metric_name, percent, value_of, verdict

_FAILURES_SHOWN = 20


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
    rows = [
        {
            "metric": metric_name(name),
            "value": percent(figure.value),
            "95% interval": interval(figure),
        }
        for name, figure in result.metrics.items()
    ]
    where = f"{result.dataset.name} ({result.dataset.protocol}, {result.condition})"
    output.write_rows(rows, "table", list(rows[0]), title=f"{result.method} on {where}")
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
    if isinstance(result.dataset, Search) and result.dataset.poses:
        _table(list(_pose_rows(result.dataset, result.by["pose"])), "Rank-1 by pose, in per cent")
    else:
        _print_parts(result.by)
    _print_parts(result.groups)
    if sweep := result.sweep:
        name = metric_name(result.headline)
        points = zip(sweep.weights, sweep.values, strict=True)
        _table([{"weight": f"{w:.1f}", name: percent(v)} for w, v in points], "By attribute weight")
        print(
            f"Chosen on the other half of the people ({' and '.join(map(str, sweep.chosen))}): "
            f"{percent(sweep.held_out.value)}, {interval(sweep.held_out)}"
        )


def print_comparison(comparison: Comparison, format: output.FormatName) -> None:
    if format == "json":
        output.write_record(comparison.to_dict(), format)
        return
    if format == "csv":
        rows = comparison.to_dict()["table"]
        for row in rows:
            row["low"], row["high"] = row["interval"] or (None, None)
            row["mean_rank"] = comparison.mean_ranks.get(row["method"])
        output.write_rows(rows, format, ["set", "method", "value", "low", "high", "mean_rank"])
        return
    rows = [
        {"": name}
        | {method: value_of(comparison.metric, cell.value) for method, cell in row.items()}
        for name, row in comparison.table.items()
    ]
    rows.append({"": "mean rank"} | {m: f"{rank:.2f}" for m, rank in comparison.mean_ranks.items()})
    output.write_rows(rows, format, ["", *comparison.methods], title=metric_name(comparison.metric))
    paired = [
        {
            "set": test.set,
            "method": test.method,
            "points": f"{100 * test.difference:+.2f}",
            "gained": test.gained,
            "lost": test.lost,
            "p by person": f"{test.p:.2g}",
            "p McNemar": f"{test.mcnemar_p:.2g}",
        }
        for test in comparison.paired
    ]
    _table(paired, f"Paired tests against {comparison.control}")
    if tests := comparison.tests:
        print(
            f"\nFriedman, over {comparison.ranked_sets} sets: chi2 {tests.chi2:.2f}, "
            f"p {tests.chi2_p:.2g}\n"
            f"Iman-Davenport: F {tests.f:.2f} (critical {tests.f_critical:.2f}), "
            f"p {tests.f_p:.2g}\n"
            f"Bonferroni-Dunn: critical difference {tests.critical_difference:.2f}\n"
            + printable(verdict(comparison))
        )


def _print_parts(ways: Mapping[str, Mapping[str, Part]]) -> None:
    for way, parts in ways.items():
        rows = [
            {"": name, "trials": part.trials}
            | {metric_name(key): percent(figure.value) for key, figure in part.metrics.items()}
            for name, part in parts.items()
        ]
        _table(rows, f"By {way}")


def _pose_rows(dataset: Search, parts: Mapping[str, Part]) -> Iterator[dict[str, Any]]:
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
