"""What the commands for a gallery on disk have in common."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facesig.cli import options
from facesig.errors import FacesigError
from facesig.gallery import Gallery, is_gallery
from facesig.gallery.folder import is_sharded

if TYPE_CHECKING:
    from facesig.recipes import Extractor

logger = logging.getLogger(__name__)

Folder = Annotated[Path, typer.Argument(metavar="GALLERY", help="The gallery's folder.")]
NewFolder = Annotated[
    Path,
    typer.Argument(metavar="GALLERY", help="The gallery's folder. It is made if it is missing."),
]
Ray = Annotated[
    str | None,
    typer.Option(
        "--ray",
        metavar="ADDRESS",
        help="Work on the Ray cluster at HOST:PORT, or with `local` on one started for this run.",
    ),
]
Shards = Annotated[
    int | None,
    typer.Option("--shards", metavar="N", min=1, help="Make a new gallery of this many shards."),
]

EXPORT_NAME = "gallery.npz"  # in a folder


def stored(folder: Path, ray: str | None) -> Gallery | None:
    """Open the gallery in a folder, if there is one; with an address, its shards on Ray."""
    if ray is not None and is_sharded(folder):
        from facesig.distributed import ShardedGallery

        return ShardedGallery.open(folder, address=ray)
    if ray is not None:
        logger.warning("%s is not a sharded gallery, so it is searched here, not on Ray", folder)
    return Gallery.open(folder) if is_gallery(folder) else None


def writable(folder: Path, shards: int | None, ray: str | None = None) -> Gallery:
    """Open a gallery or make one, which is sharded if it is given shards or a cluster."""
    if shards is None and (ray is None or (is_gallery(folder) and not is_sharded(folder))):
        return Gallery.open(folder, create=True)
    if ray is not None:
        from facesig.distributed import ShardedGallery

        return ShardedGallery.open(folder, create=True, shards=shards, address=ray)
    from facesig.gallery.sharded.store import ShardedStore

    ShardedStore.open(folder, create=True, shards=shards)
    return Gallery.open(folder)


def extractor_for(gallery: Gallery, extraction: options.Extraction) -> "Extractor":
    """Give the extractor whose signatures fit a gallery, unless the options contradict it."""
    from facesig.recipes.registry import as_enrolled

    space = gallery.space
    if space is None:
        return extraction.extractor()
    if space.recipe is None:
        raise FacesigError(
            "the gallery's signatures name no recipe, so photos can't be compared with them"
        )
    if not (space.attributes or extraction.attributes):
        extraction = replace(extraction, no_attributes=True)
    recipe = extraction.recipe
    if recipe is None and gallery.path is not None:
        from facesig.workflows.people.recipe_source import recalled

        if (source := recalled(gallery.path, space.recipe)) is not None:
            with suppress(typer.BadParameter):  # it has moved: the name below says what to do
                extractor = replace(extraction, recipe=source).extractor()
                if extractor.recipe.name == space.recipe:
                    return extractor
    recipe = as_enrolled(recipe, space.recipe) if recipe else space.recipe
    extractor = replace(extraction, recipe=recipe).extractor()
    if extractor.recipe.name != space.recipe:
        raise FacesigError(
            f"the gallery is of recipe {space.recipe!r}, not {extractor.recipe.name!r}: "
            "their signatures can't be compared"
        )
    return extractor


def name(value: str | None) -> str | None:
    """Refuse an empty name, which is what an unset shell variable gives."""
    if value is not None and not value.strip():
        raise typer.BadParameter("a name can't be empty")
    return value


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
