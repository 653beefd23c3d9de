"""`facesig identify`: name the people in photos."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING

from facesig.cli import options, output
from facesig.cli.commands import _sorting, _xmp
from facesig.cli.commands._gallery import Ray, stored
from facesig.cli.commands._known import method, refuse_listing

if TYPE_CHECKING:
    from facesig.workflows.identify import Finding

PANEL = "Recognise"

_COLUMNS = (
    "path",
    "status",
    "box",
    "label",
    "nearest",
    "score",
    "threshold",
    "vote",
    "covered",
    "reason",
    "rival",
)
# A stranger's nearest name is left out of the table, where it would be read as the answer.
_TABLE = ("path", "status", "label", "score", "threshold", "box", "note")


@options.with_extraction()
def command(
    known: options.Known,
    photos: options.Photos,
    matcher: options.MatcherName = None,
    patches: options.Patches = None,
    threshold: options.Threshold = None,
    format: options.Format = "table",
    report: options.Report = None,
    sort_into: _sorting.SortInto = None,
    copy: _sorting.Copy = False,
    xmp: _xmp.Xmp = False,
    exclude: options.Exclude = None,
    ray: Ray = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Name the people in photos. Every face gets a row, and strangers are `unknown`."""
    from facesig.workflows.enrolment.known import enrol_folder
    from facesig.workflows.identify import by_person, identify
    from facesig.workflows.photos.extraction import extract_cached

    refuse_listing(known)
    paths = options.found_photos(photos, exclude)
    _sorting.check(sort_into, copy, paths)
    cache, held = extraction.cache(), stored(known, ray)
    with nullcontext() if held is None else held:
        extractor, scorer = method(known, held, matcher, extraction)
        chosen = options.patches(patches, extractor)
        gallery = held or enrol_folder(
            known, extractor, exclude=exclude or (), cache=cache, progress=output.track
        )
        scorer = options.fitted(scorer, gallery)
        extracted = extract_cached(extractor, paths, cache=cache, progress=output.track)
        findings = identify(gallery, extracted, threshold=threshold, matcher=scorer, patches=chosen)
        kept: Iterable[Finding] = ()
        if report or sort_into or xmp:
            findings, kept = tee(findings)
        print_findings(findings, format)
        everything = list(kept)
        people = by_person(everything).items()
        if xmp:
            _xmp.write(
                [finding.path for finding in everything if finding.status != "unreadable"],
                [(f.path, f.face, who) for who, own in people for f in own if f.face],
            )
        if sort_into:
            _sorting.sort_findings(sort_into, everything, copy, photos, cache)
            output.note(f"wrote {sort_into}")
        if report:
            from facesig.reports.identify import IdentifyReport

            page = IdentifyReport(gallery, extractor, scorer, threshold=threshold, cache=cache)
            page.write(report, everything, progress=output.track)
            output.note(f"wrote {report}")


def print_findings(
    findings: Iterable["Finding"], format: output.FormatName, *, below: Path | None = None
) -> None:
    """Print a row for each finding. A table gives its paths from `below`, if that is given."""
    counts: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, object]]:
        for finding in findings:
            counts[finding.status] += 1
            row = finding.to_row()
            if format == "table":
                path = finding.path.relative_to(below) if below else finding.path
                row |= {"path": path, "note": finding.note}
            yield row

    output.write_rows(rows(), format, _TABLE if format == "table" else _COLUMNS)
    if format == "table" and counts.total() > 1:
        output.note(", ".join(f"{count} {status}" for status, count in counts.most_common()))
