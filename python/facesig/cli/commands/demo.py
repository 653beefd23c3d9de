"""`facesig demo`: enrol some people, identify other photos, and write the report."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from facesig.cli import options, output
from facesig.cli.commands.identify import print_findings
from facesig.errors import MissingExtraError, ModelError

if TYPE_CHECKING:
    from facesig.recipes import Extractor

PANEL = "Recognise"

_PAGE = Path("facesig-demo.html")
_FALLBACK = "prfs"
_FALLBACK_NOTICE = (
    f"The default models could not be had, so this demo uses the {_FALLBACK} recipe, which needs "
    "no model hub. It is less accurate, and does not look for masks or sunglasses."
)

logger = logging.getLogger(__name__)


@options.with_extraction(without=["attributes"])
def command(
    matcher: options.MatcherName = None,
    threshold: options.Threshold = None,
    format: options.Format = "table",
    report: options.Report = _PAGE,
    *,
    extraction: options.Extraction,
) -> None:
    """Enrol some people, identify other photos of them and some strangers, and write a report."""
    from facesig.datasets.folders import find_photos
    from facesig.reports.identify import IdentifyReport
    from facesig.workflows.demo import ABOUT, CREDIT, demo_folders
    from facesig.workflows.enrolment.known import enrol_folder
    from facesig.workflows.identify import identify
    from facesig.workflows.photos.extraction import extract_cached

    extractor = extraction.extractor()
    notice = None
    if extraction.recipe is None and not _models_can_be_had(extractor):
        extraction, notice = replace(extraction, recipe=_FALLBACK), _FALLBACK_NOTICE
        logger.warning(notice)
        extractor = extraction.extractor()
    scorer, cache = options.matcher(matcher, extractor), extraction.cache()
    known, photos = demo_folders(extractor)

    gallery = enrol_folder(known, extractor, cache=cache, progress=output.track)
    output.note(f"Enrolled {len(gallery)} people, from one photo each.")
    scorer = options.fitted(scorer, gallery)
    extracted = extract_cached(extractor, find_photos([photos]), cache=cache, progress=output.track)
    page = IdentifyReport(gallery, extractor, scorer, threshold=threshold, cache=cache)
    findings = list(identify(gallery, extracted, threshold=threshold, matcher=scorer))
    print_findings(findings, format, below=photos)
    about = f"{ABOUT} {CREDIT}"
    page.write(report or _PAGE, findings, about=about, notice=notice, progress=output.track)

    same = [
        "facesig",
        "identify",
        str(known),
        str(photos),
        *(("--recipe", extraction.recipe) if extraction.recipe else ()),
    ]
    output.note(about)
    output.note(f"The same by hand: {shlex.join(same)}")
    output.note("Your own: facesig identify KNOWN_FOLDER PHOTOS, with KNOWN_FOLDER/Name.jpg")
    output.note(f"Open the report: {(report or _PAGE).resolve().as_uri()}")


def _models_can_be_had(extractor: "Extractor") -> bool:
    from facesig.networks.models import YUNET

    try:
        for model in (YUNET, *extractor.recipe.models):
            model.path()
    except (ModelError, MissingExtraError) as error:
        logger.warning("%s", error)
        return False
    return True
