"""Prints the result of `evaluate cluster`."""

from facesig.cli import output
from facesig.cli.figures import print_metrics
from facesig.evaluation.protocols.clustering import GroupingResult


def print_grouping(result: GroupingResult, format: output.FormatName) -> None:
    if format == "table":
        print_metrics(result, result.dataset.name)
        print("\n" + ", ".join(f"{count:,} {name}" for name, count in result.counts.items()))
        return
    record = result.to_dict()
    if format == "csv":
        keys = "protocol", "dataset", "method", *result.metrics, *result.counts
        record = {key: record[key] for key in keys}
    output.write_record(record, format)
