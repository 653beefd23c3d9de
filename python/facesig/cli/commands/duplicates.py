"""`facesig duplicates`: list one face under two names."""

import logging
from typing import TYPE_CHECKING, Any

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.decision.naming import NOBODY
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.gallery.duplicates import Duplicate, duplicates

if TYPE_CHECKING:
    from facesig.recipes import Extractor

logger = logging.getLogger(__name__)

PANEL = "Gallery"


def _both(*keys: str) -> list[str]:
    return [f"{side}_{key}" for key in keys for side in ("first", "second")]


_COLUMNS = [*_both("label"), "score", "threshold", *_both("id", "source", "matched", "photos")]
_TABLE = [*_both("label"), "score", "threshold", "matched", "ids", *_both("source")]


@options.with_extraction(without=["attributes", "no_attributes"])
def command(
    folder: _gallery.Folder,
    threshold: options.Threshold = None,
    format: options.Format = "table",
    report: options.Report = None,
    *,
    extraction: options.Extraction,
) -> None:
    """List the faces that a gallery has under two names, the surest first."""
    with Gallery.open(folder) as gallery:
        if threshold is None and len(gallery) and gallery.calibration is None:
            # Not "calibrate it": a fit to its own entries would take the duplicates for strangers.
            raise FacesigError(
                f"the gallery {folder} has no calibration, so there is no telling one face from "
                "two: give --threshold SCORE, the lowest score that means one person to your model"
            )
        found, entries = duplicates(gallery, threshold), len(gallery)
        found = [one for one in found if NOBODY not in (one.first.label, one.second.label)]
        if found or format != "table":
            rows = (_row(one, format) for one in found)
            output.write_rows(rows, format, _TABLE if format == "table" else _COLUMNS)
        if format == "table":
            count = _gallery.counted(len(found), "face") if found else "no face"
            among = _gallery.counted(entries, "entry", "entries")
            output.note(f"{count} under two names, among {among}")
        if report is not None:
            from facesig.reports.duplicates import write_duplicates

            extractor = _extractor(gallery, extraction) if found else None
            cache = extraction.cache() if extractor else None
            write_duplicates(report, gallery, found, extractor, cache=cache)
            output.note(f"wrote {report}")


def _row(duplicate: Duplicate, format: output.FormatName) -> dict[str, Any]:
    sides = {"first": duplicate.first, "second": duplicate.second}
    row = {f"{side}_{key}": v for side, one in sides.items() for key, v in vars(one).items()}
    row |= {"score": round(duplicate.score, 6), "threshold": round(duplicate.threshold, 6)}
    if format != "table":
        return {key: row[key] for key in _COLUMNS}
    matched = [f"{len(one.matched)}/{one.photos}" for one in sides.values()]
    return row | {"matched": matched, "ids": [one.id for one in sides.values()]}


def _extractor(gallery: Gallery, extraction: options.Extraction) -> "Extractor | None":
    """Give what can find an entry's face in its photo again. A page can do without."""
    if gallery.recipe is None:
        return None
    try:
        return _gallery.extractor_for(gallery, extraction)
    except typer.BadParameter as error:
        logger.warning("the page shows whole photos, not faces: %s", error)
        return None
