"""Prints the result of `evaluate cluster`."""

from typing import Any

from facesig.cli import output
from facesig.evaluation.grouping import GroupingResult
from facesig.reports.wording import interval, percent


def print_grouping(result: GroupingResult, format: output.FormatName) -> None:
    dataset, metrics = result.dataset, result.metrics
    if format == "table":
        rows = [
            {"metric": _name(key), "value": percent(figure.value), "95% interval": interval(figure)}
            for key, figure in metrics.items()
        ]
        output.write_rows(rows, format, list(rows[0]), title=f"{result.method} on {dataset.name}")
        print("\n" + ", ".join(f"{count:,} {name}" for name, count in result.counts.items()))
        return
    record: dict[str, Any] = {
        "protocol": "cluster",
        "dataset": dataset.name,
        "method": result.method,
    }
    record |= {key: figure.value for key, figure in metrics.items()} | result.counts
    if format == "json":
        record["intervals"] = {key: figure[1:] for key, figure in metrics.items()}
        record["failures"] = [{"image": f.name, "reason": f.reason} for f in result.failures]
    output.write_record(record, format)


def _name(key: str) -> str:
    kind, share = key.split("_")
    return f"{'BCubed' if kind == 'bcubed' else 'Pairwise'} {'F' if share == 'f' else share}"
