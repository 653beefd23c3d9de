"""Prints the result of `evaluate cluster`."""

from facesig.cli import output
from facesig.evaluation.grouping import GroupingResult
from facesig.reports.wording import interval, metric_name, percent


def print_grouping(result: GroupingResult, format: output.FormatName) -> None:
    dataset, metrics = result.dataset, result.metrics
    if format == "table":
        rows = [
            {
                "metric": metric_name(key),
                "value": percent(figure.value),
                "95% interval": interval(figure),
            }
            for key, figure in metrics.items()
        ]
        output.write_rows(rows, format, list(rows[0]), title=f"{result.method} on {dataset.name}")
        print("\n" + ", ".join(f"{count:,} {name}" for name, count in result.counts.items()))
        return
    record = result.to_dict()
    if format == "csv":
        keys = "protocol", "dataset", "method", *metrics, *result.counts
        record = {key: record[key] for key in keys}
    output.write_record(record, format)
