"""`facesig verify`: say whether two photos show the same person."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from facesig.cli import options, output

PANEL = "Recognise"
FAILURE = 2  # as with cmp, 1 means "different"


@options.with_extraction()
def command(
    a: Annotated[Path, typer.Argument(metavar="A", help="A photo.", readable=False)],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another photo.", readable=False)],
    matcher: options.MatcherName = None,
    patches: options.Patches = None,
    threshold: options.Threshold = None,
    format: options.Format = "table",
    report: options.Report = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Say whether two photos show the same person.

    Exits with 0 only for the same person, 1 for different people, and 2 when it can't tell.
    """
    from facesig.workflows.identify import verify, with_patches
    from facesig.workflows.photos.extraction import extract_cached

    extractor = extraction.extractor()
    scorer = options.pair_matcher(matcher, extractor, "verify")
    chosen = options.patches(patches, extractor)
    first, second = extract_cached(extractor, (a, b), cache=extraction.cache())
    first = with_patches(first, chosen)
    verdict = verify(first, second, threshold=threshold, matcher=scorer)
    unclear = {"same": "can't tell"} if verdict.same is None and format == "table" else {}
    output.write_record(asdict(verdict) | unclear, format)
    if report:
        from facesig.reports.identify import write_verdict

        write_verdict(report, verdict, first, second, extractor, scorer)
        output.note(f"wrote {report}")
    raise typer.Exit({True: 0, False: 1, None: FAILURE}[verdict.same])
