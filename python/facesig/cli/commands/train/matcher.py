"""`facesig train matcher`: fits a matcher to known people, and saves it."""

from dataclasses import replace
from typing import Annotated, cast

import typer

from facesig._names import as_folder
from facesig.cli import options, output
from facesig.cli.commands._gallery import extractor_for
from facesig.cli.commands._known import refuse_listing
from facesig.cli.commands.train._shared import Out, Seed, command
from facesig.decision.naming import NOBODY
from facesig.errors import FacesigError
from facesig.gallery import Gallery, is_gallery

Name = Annotated[
    str,
    typer.Option(
        "--matcher",
        metavar="NAME",
        help="xgboost, lightgbm, subspace or peculiarity. The first two have the presets "
        "NAME:plain and NAME:paper.",
    ),
]


@command.command("matcher")
@options.with_extraction(without=["attributes"])
def matcher(
    known: options.Known,
    out: Out,
    matcher: Name = "xgboost",
    seed: Seed = 0,
    format: options.Format = "table",
    *,
    extraction: options.Extraction,
) -> None:
    """Fit a matcher to known people, to use as --matcher DIR."""
    from facesig.matcher import Kind
    from facesig.matchers import FittedMatcher, matcher_names
    from facesig.workflows.enrolment.known import enrol_folder
    from facesig.workflows.people.recipe_source import recalled, remember

    found = options.matcher(matcher)
    if not found.learns:
        raise typer.BadParameter(f"{matcher} has nothing to learn", param_hint="--matcher")
    chosen = cast("FittedMatcher", found).seeded(seed)
    if is_gallery(out):
        raise typer.BadParameter(f"{out} is a gallery: give another folder", param_hint="--out")
    refuse_listing(known)
    recipe = extraction.recipe
    if is_gallery(known):
        gallery = Gallery.open(known)
        if recipe:
            # This refuses any recipe but the gallery's own.
            extractor_for(gallery, replace(extraction, no_attributes=True))
        recipe = recipe or recalled(known, gallery.recipe)
    else:
        extractor, cache = extraction.extractor(), extraction.cache()
        gallery = enrol_folder(known, extractor, cache=cache, progress=output.track)
    with gallery:
        if not len(gallery):
            raise FacesigError(
                f"nobody is in the gallery {known}: add people with `facesig enroll`"
            )
        chosen.fit_gallery(gallery).save(out)
        labels = [label for label in gallery.labels if label not in (None, NOBODY)]
        record = {"matcher": chosen.key, "recipe": gallery.recipe, "people": len(set(labels))}
    if recipe:
        remember(out, recipe)
    output.write_record(record | {"photos": len(labels)}, format)
    output.note(f"Use it with --matcher {as_folder(out, matcher_names())}")
    named = "these people's names and " if chosen.kind is Kind.PEOPLE else ""
    output.note(
        f"It holds {named}biometric data. After `facesig forget`, fit it again or delete it."
    )
