"""`facesig find`: list where people appear in videos and photos."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.cells import cell_len

from facesig._text import printable
from facesig.cli import options, output
from facesig.cli.commands._gallery import Ray, counted, stored
from facesig.cli.commands._known import method, refuse_listing

if TYPE_CHECKING:
    from facesig.workflows.find import Appearance, Searched

PANEL = "Recognise"

_WIDTHS = {"status": 10, "start": 9, "end": 9, "score": 5, "threshold": 9}


@options.with_extraction()
def command(
    known: Annotated[
        Path,
        typer.Argument(
            metavar="PHOTO_OR_GALLERY",
            help="A photo of the person, a gallery, or a folder of `Name/*.jpg` or `Name.jpg`.",
        ),
    ],
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="VIDEO_PHOTO_OR_FOLDER",
            help="Videos, photos, and folders to search for both.",
            readable=False,  # such a file gets its row, and the run goes on
        ),
    ],
    matcher: options.MatcherName = None,
    patches: options.Patches = None,
    threshold: options.Threshold = None,
    format: options.Format = "table",
    report: options.Report = None,
    exclude: options.Exclude = None,
    ray: Ray = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Find a person in videos and photos. Each appearance gets a row, with its start and end."""
    from facesig.workflows.find import Finder, wanted

    refuse_listing(known)
    paths = options.found_photos(files, exclude, videos=True)
    cache, held = extraction.cache(), stored(known, ray)
    with nullcontext() if held is None else held:
        extractor, scorer = method(known, held, matcher, extraction)
        if known.is_file():
            options.pair_matcher(matcher, extractor, "a search with one photo")
        chosen = options.patches(patches, extractor)
        gallery = held or wanted(
            known, extractor, exclude=exclude or (), cache=cache, progress=output.track
        )
        finder = Finder(
            gallery,
            extractor=extractor,
            matcher=options.fitted(scorer, gallery),
            threshold=threshold,
            patches=chosen,
            cache=cache,
        )
        with closing(finder.search(paths, progress=output.track)) as results:
            if report is None:
                _print(results, format, paths, labelled=known.is_dir())
                return
            from facesig.reports.find import FindReport

            page = FindReport(finder, cache=cache)
            _print(page.collect(results), format, paths, labelled=known.is_dir())
        page.write(report)
    output.note(f"wrote {report}")


def _print(
    results: Iterable["Appearance | Searched"],
    format: output.FormatName,
    paths: Sequence[Path],
    *,
    labelled: bool,
) -> None:
    from facesig.workflows.find.results import COLUMNS, Appearance, clock

    found, unreadable, closest = 0, 0, None
    unclear: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal found, unreadable, closest
        for result in results:
            if isinstance(result, Appearance):
                found += 1
                yield result.to_row()
                continue
            unclear.update(result.flaws)
            if result.error:
                unreadable += 1
                yield result.to_row()
            elif result.closest and (not closest or result.closest.margin > closest[0].margin):
                closest = result.closest, result.path

    if format != "table":
        output.write_rows(rows(), format, COLUMNS)
        return
    longest = max(cell_len(printable(str(path))) for path in ("path", *paths))
    widths = {"path": longest} | _WIDTHS | ({"label": 16} if labelled else {})
    shown = (
        row
        | {key: clock(row[key]) for key in ("start", "end") if row[key] is not None}
        | {"reason": row["reason"] or ""}
        for row in rows()
    )
    output.write_rows(shown, format, [*widths, "reason"], widths=[*widths.values(), 0])
    summary = f"{counted(found, 'appearance')} in {counted(len(paths), 'file')}"
    output.note(summary + (f", {unreadable} unreadable" if unreadable else ""))
    for flaw, files in unclear.most_common():
        output.note(f"in {counted(files, 'file')}, a face could not always be recognised: {flaw}")
    if closest and not found:
        (score, needed), path = closest
        output.note(f"the closest face, in {path}, scored {score:.3f} and needed {needed:.3f}")
