"""The options that several commands share, and the objects that they stand for."""

import inspect
import math
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from facesig import _outputs
from facesig.cli.output import FormatName
from facesig.errors import FacesigError

if TYPE_CHECKING:
    from facesig._arrays import Flags
    from facesig.gallery import Gallery
    from facesig.matcher import Matcher
    from facesig.matchers import FittedMatcher
    from facesig.recipes import Extractor
    from facesig.workflows.cache import SignatureCache

_Command = Callable[..., None]


def writable(path: Path | None) -> Path | None:
    """Refuse an output file before the job starts, rather than after it has run."""
    if path is None:
        return None
    if path.is_dir():
        raise typer.BadParameter(f"{path} is a folder: name a file")
    if not path.parent.is_dir():
        raise typer.BadParameter(f"the folder {path.parent} does not exist")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise typer.BadParameter(f"{path} can't be written")
    return path


def writable_as(kind: _outputs.Kind, path: Path | None) -> Path | None:
    """As `writable`, but also refuse at once a file that is not ours to replace."""
    try:
        if writable(path) and path:
            _outputs.refuse_foreign(path, kind)
    except FileExistsError as error:
        raise typer.BadParameter(str(error)) from None
    return path


def _page(path: Path | None) -> Path | None:
    return writable_as(_outputs.PAGE, path)


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("it must be a finite number")
    return value


Known = Annotated[
    Path,
    typer.Argument(metavar="KNOWN", help="A gallery, or a folder of `Name/*.jpg` or `Name.jpg`."),
]
Photos = Annotated[
    list[Path],
    typer.Argument(
        metavar="PHOTO_OR_FOLDER",
        help="Photos, and folders to search for them.",
        readable=False,  # such a photo gets its row, and the run goes on
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        "--exclude",
        metavar="GLOB",
        help="Leave out files and folders with such a name, or whose path ends so. Repeatable.",
    ),
]
Recipe = Annotated[
    str | None,
    typer.Option(
        "--recipe",
        metavar="NAME_OR_DIR",
        help="How faces become signatures. By default a gallery's own recipe, or else sface.",
    ),
]
MatcherName = Annotated[
    str | None,
    typer.Option(
        "--matcher",
        metavar="NAME_OR_DIR",
        help="combined (the default), patches, accuracy-weighted or probe-weighted; xgboost, "
        "lightgbm, subspace or peculiarity, which are fitted to the known people; or a folder "
        "from `facesig train matcher`.",
    ),
]
Patches = Annotated[
    str | None,
    typer.Option(
        "--patches",
        "--components",
        metavar="NAME,...",
        help="Compare only the patches with these words in their names, such as eyes,brows.",
    ),
]
Device = Annotated[
    str, typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:N or mps.")
]
Threshold = Annotated[
    float | None,
    typer.Option(
        "--threshold",
        metavar="SCORE",
        callback=_finite,
        help="The lowest score that is a match, in place of the calibrated one.",
    ),
]
Format = Annotated[FormatName, typer.Option("--format", help="How results are printed.")]
Report = Annotated[
    Path | None,
    typer.Option(
        "--report", metavar="FILE.html", callback=_page, help="Also write a self-contained page."
    ),
]
NoAttributes = Annotated[
    bool,
    typer.Option(
        "--no-attributes", help="Leave out the attribute head, whose terms are non-commercial."
    ),
]
Attributes = Annotated[
    Path | None,
    typer.Option(
        "--attributes",
        metavar="DIR",
        help="Take attributes from a network made by `facesig train attributes`.",
    ),
]
NoCache = Annotated[
    bool,
    typer.Option(
        "--no-cache", envvar="FACESIG_NO_CACHE", help="Neither read nor write the signature cache."
    ),
]


@dataclass(frozen=True)
class Extraction:
    """The options that say how photos become signatures. See `with_extraction`."""

    recipe: Recipe = None
    device: Device = "auto"
    attributes: Attributes = None
    no_attributes: NoAttributes = False
    no_cache: NoCache = False

    def extractor(self, *, detect: bool = True) -> "Extractor":
        from facesig.recipes import DEFAULT_RECIPE, Extractor

        if self.no_attributes and self.attributes:
            raise typer.BadParameter("give --attributes or --no-attributes, not both")
        try:
            return Extractor(
                recipe=self.recipe or DEFAULT_RECIPE,
                device=self.device,
                attributes=self.attributes or not self.no_attributes,
                detect=detect,
            )
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error

    def cache(self) -> "SignatureCache | None":
        from facesig.workflows.cache import SignatureCache

        return None if self.no_cache else SignatureCache()


def with_extraction(*, without: Collection[str] = ()) -> Callable[[_Command], _Command]:
    """Give a command the options of `Extraction`, which it receives as its `extraction` argument.

    Typer has no groups of options, so it is shown a signature with one parameter for each field.
    """
    fields = {
        name: field.replace(kind=field.KEYWORD_ONLY)
        for name, field in inspect.signature(Extraction).parameters.items()
        if name not in without
    }

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def grouped(**given: Any) -> None:
            extraction = Extraction(**{name: given.pop(name) for name in fields})
            command(**given, extraction=extraction)

        own = dict(inspect.signature(command).parameters)
        del own["extraction"]
        shown = [*own.values(), *fields.values()]
        grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
        grouped.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        return grouped

    return decorate


def found_photos(
    paths: list[Path], exclude: list[str] | None, *, videos: bool = False
) -> list[Path]:
    """List the photos that were named, or are in the folders that were. There must be some."""
    from facesig.datasets.folders import find_photos

    if not (found := find_photos(paths, videos=videos, exclude=exclude or ())):
        sought = "videos or photos" if videos else "photos"
        raise FacesigError(f"there are no {sought} in {', '.join(map(str, paths))}")
    return found


def matcher(name: str | None, extractor: "Extractor | None" = None) -> "Matcher | FittedMatcher":
    """Give the matcher of a name or a folder. One that learns may have yet to be fitted."""
    from facesig.matchers import find_matcher

    try:
        named = extractor.recipe.matchers() if extractor else None
        return find_matcher("combined" if name is None else name, named=named)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--matcher") from error


def pair_matcher(name: str | None, extractor: "Extractor", job: str) -> "Matcher | FittedMatcher":
    """Give a matcher for a job that compares two faces, with no people to fit it to."""
    found = matcher(name, extractor)
    try:
        found.require_pairs(job)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--matcher") from error
    if found.needs_fit and not found.fitted:
        raise typer.BadParameter(
            f"{job} has nobody to fit {found.key} to: give a folder from `facesig train matcher`",
            param_hint="--matcher",
        )
    return found


def fitted(chosen: "Matcher | FittedMatcher", gallery: "Gallery") -> "Matcher | FittedMatcher":
    """Fit a matcher to a gallery's people, if it learns and has not been fitted."""
    if chosen.learns and not chosen.fitted:
        cast("FittedMatcher", chosen).fit_gallery(gallery)
    return chosen


def patches(words: str | None, extractor: "Extractor") -> "Flags | None":
    from facesig.matcher import patches_called

    if words is None:
        return None
    try:
        return patches_called(words.split(","), [patch.name for patch in extractor.recipe.patches])
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--patches") from error
