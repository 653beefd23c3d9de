"""`facesig compare`: sets saved results side by side, and tests their differences."""

from pathlib import Path
from typing import Annotated

import typer

from facesig.cli import options, output

PANEL = "Research"


def command(
    results: Annotated[
        list[Path],
        typer.Argument(metavar="RESULT.json...", help="From evaluate's --out or --format json."),
    ],
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="Such as eer; by default each set's headline. Repeatable."
        ),
    ] = None,
    control: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD", help="What the others are tested against; by default the first."
        ),
    ] = None,
    alpha: Annotated[float, typer.Option(min=1e-9, max=0.5, help="The significance level.")] = 0.05,
    by_condition: Annotated[
        bool, typer.Option("--by-condition", help="Take each pose or split as a set of its own.")
    ] = False,
    format: Annotated[
        output.PaperFormatName, typer.Option("--format", help="How results are printed.")
    ] = "table",
    plots: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            help="Write roc.pdf, det.pdf, cmc.pdf and the critical-difference diagram here.",
        ),
    ] = None,
    report: options.Report = None,
) -> None:
    """Compare methods: a table, paired tests, mean ranks, and Friedman's test with its kin."""
    from facesig.cli.figures import print_comparison
    from facesig.evaluation import compare

    found = compare(results, metric=metric, control=control, alpha=alpha, by_condition=by_condition)
    print_comparison(found, format)
    if plots:
        from facesig.reports.paper import write_plots

        if written := write_plots(found, plots):
            output.note(f"wrote {', '.join(map(str, written))}")
    if report:
        from facesig.reports.evaluation import write_comparison

        write_comparison(found, report)
