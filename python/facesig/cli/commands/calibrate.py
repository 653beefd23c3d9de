"""`facesig calibrate`: sets a gallery's or a recipe's thresholds from the user's own people."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facesig._names import as_folder
from facesig.cli import options, output

if TYPE_CHECKING:
    from facesig.evaluation.calibrate import Calibrated
    from facesig.recipes import Extractor
    from facesig.signatures import Signatures

PANEL = "Research"


@options.with_extraction()
def command(
    labelled: Annotated[
        Path,
        typer.Argument(
            help="A folder of people, a CSV of path and person, a labelled .npz or a gallery."
        ),
    ],
    gallery: Annotated[
        Path | None,
        typer.Option("--gallery", metavar="GALLERY", help="Store the thresholds in this gallery."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save the recipe with them, to use as --recipe DIR."),
    ] = None,
    false_match_rate: Annotated[
        float,
        typer.Option(
            "--false-match-rate", "--fmr", help="The share of strangers who may get a name."
        ),
    ] = 0.01,
    format: options.Format = "table",
    report: options.Report = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Fit thresholds to your own people, for the false-match rate that you name.

    Without --gallery or --out, they are only shown.
    """
    if not 0 < false_match_rate < 1:
        raise typer.BadParameter("--false-match-rate is a share between 0 and 1, such as 0.001")

    from facesig.decision.fit import for_gallery
    from facesig.decision.rule import people_of
    from facesig.evaluation.calibrate import (
        calibrate,
        check_recipe_folder,
        from_gallery,
        from_npz,
        from_photos,
        save_recipe,
    )
    from facesig.gallery import Gallery, is_gallery
    from facesig.recipes import DEFAULT_RECIPE, recipe_names
    from facesig.recipes.registry import as_enrolled

    labelled.stat()
    recipe = extraction.recipe
    with ExitStack() as stack:
        target = (
            None if gallery is None else stack.enter_context(Gallery.open(gallery, create=False))
        )
        held = target.get(target.ids[:1]) if target else None
        if target is not None and held is None:
            raise ValueError(f"{gallery} is empty: enrol someone first")
        extractor = None
        if is_gallery(labelled):
            signatures, labels = from_gallery(
                stack.enter_context(Gallery.open(labelled, create=False))
            )
        elif labelled.suffix.lower() == ".npz":
            signatures, labels = from_npz(labelled)
        else:
            if held is not None and held.recipe is None:
                raise ValueError(f"{gallery} holds another system's vectors: calibrate from a .npz")
            bare = extraction.no_attributes or (held is not None and held.attributes is None)
            recipe = recipe or (held.recipe if held else DEFAULT_RECIPE)
            recipe = recipe and as_enrolled(recipe, held.recipe if held else None)
            extractor = replace(extraction, recipe=recipe, no_attributes=bare).extractor()
            if out and recipe:
                check_recipe_folder(recipe, out)
            cache = extraction.cache()
            signatures, labels = from_photos(labelled, extractor, cache, output.track)
        if held is not None:
            held.space.check(signatures.space, "these signatures", "the gallery's")
        recipe = as_enrolled(recipe, signatures.recipe) if recipe else signatures.recipe
        extractor = extractor or _maker(
            signatures, recipe, extraction.attributes, required=out is not None
        )
        matchers = extractor.recipe.matchers() if extractor else None
        found = calibrate(signatures, labels, false_match_rate=false_match_rate, matchers=matchers)
        if target is not None:
            stored = for_gallery(
                found.calibration, signatures.calibration, len(set(people_of(target.labels)))
            )
        if out and recipe:
            save_recipe(recipe, found.calibration, out)
            output.note(f"Saved. Use it as --recipe {as_folder(out, recipe_names())}")
        if target is not None:
            target.calibration = stored
            output.note(f"{gallery} now decides with these thresholds.")
    if not (out or gallery):
        output.note("Nothing was changed: --gallery or --out keeps these thresholds.")
    _print(found, format)
    if report:
        from facesig.reports.evaluation import write_calibration

        write_calibration(found, report)


def _maker(
    signatures: "Signatures", recipe: str | None, attributes: Path | None, *, required: bool
) -> "Extractor | None":
    """Find the recipe that made signatures. It knows how its matchers weigh the attributes."""
    from facesig.recipes import DEFAULT_RECIPE, Extractor

    with suppress(ValueError):
        found = Extractor(recipe or DEFAULT_RECIPE, attributes=attributes or True)
        if found.recipe.name == signatures.recipe:
            return found
    if required:
        raise ValueError(
            f"--out needs the --recipe that made these signatures ({signatures.recipe}). "
            "For another system's vectors, use --gallery"
        )
    return None


def _print(found: "Calibrated", format: output.FormatName) -> None:
    from facesig.reports.wording import interval, metric_name, percent

    if format == "json":
        output.write_record(found.to_dict(), format)
        return
    rows: list[dict[str, Any]] = [
        {"matcher": matcher} | {str(size): threshold for size, threshold in row.items()}
        for matcher, row in found.thresholds.items()
    ]
    title = f"Thresholds by gallery size, from {found.faces:,} faces of {found.people:,} people"
    output.write_rows(rows, format, list(rows[0]), title=title)
    if format == "table" and found.check:
        print("\nFitted to half of the people, and tried on the others:")
        for name, figure in found.check.items():
            print(f"  {metric_name(name)}: {percent(figure.value)} ({interval(figure)})")
