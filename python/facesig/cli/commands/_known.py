"""What the commands that search for known people have in common."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from facesig.cli import options
from facesig.cli.commands._gallery import extractor_for
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.matcher import Matcher

if TYPE_CHECKING:
    from facesig.matchers import FittedMatcher
    from facesig.recipes import Extractor


def refuse_listing(known: Path) -> None:
    if known.suffix.lower() == ".npz" and known.is_file():
        raise FacesigError(f"{known} is not a gallery: make one of it with `facesig import`")
    if known.suffix.lower() == ".csv" and known.is_file():
        raise FacesigError(
            f"{known} is a CSV list, but the known people must be a gallery, "
            "or a folder of Name/*.jpg or Name.jpg"
        )


def method(
    known: Path, held: Gallery | None, matcher: str | None, extraction: options.Extraction
) -> "tuple[Extractor, Matcher | FittedMatcher]":
    """Give the extractor and matcher that suit the options, and the gallery if `known` is one."""
    scorer = options.matcher(matcher)
    if held is None:
        if extraction.recipe is None and matcher and scorer.space:
            recipe = _recipe_of(Path(matcher).expanduser(), scorer.space.recipe)
            extraction = replace(extraction, recipe=recipe)
        extractor = extraction.extractor()
    elif len(held):
        extractor = extractor_for(held, extraction)
    else:
        raise FacesigError(f"nobody is in the gallery {known}: add people with `facesig enroll`")
    if scorer.native:
        # A gallery's entries may have attributes even when the probes are to have none.
        scorer = options.matcher("patches" if extraction.no_attributes else matcher, extractor)
    elif scorer.space and scorer.space.recipe != extractor.recipe.name:
        raise FacesigError(
            f"the matcher {matcher} was fitted on recipe {scorer.space.recipe!r}, "
            f"not {extractor.recipe.name!r}: fit it again with `facesig train matcher`"
        )
    return extractor, scorer


def _recipe_of(saved: Path, name: str | None) -> str | None:
    """Give the folder of a saved matcher's recipe, if it is still there; or else its name."""
    from facesig.recipes import find_recipe
    from facesig.workflows.people.recipe_source import recalled

    if (source := recalled(saved, name)) is not None:
        with suppress(ValueError):
            if find_recipe(source).name == name:
                return source
    return name
