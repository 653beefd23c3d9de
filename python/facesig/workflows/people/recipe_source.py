"""Remembers, in a gallery's folder, where the files of its recipe are."""

import json
from pathlib import Path

from facesig import _formats, _outputs
from facesig.errors import GalleryError
from facesig.gallery.folder import RECIPE_SOURCE
from facesig.recipes.registry import absolute_recipe, as_enrolled


def remember(folder: Path, recipe: str) -> None:
    """Note a `--recipe` that names a trained folder or a file. A built-in one needs no note."""
    if absolute := absolute_recipe(recipe):
        with _outputs.writing(folder / RECIPE_SOURCE, _outputs.RECORD) as file:
            file.write(json.dumps(_formats.RECIPE_SOURCE.stamped({"recipe": absolute})).encode())


def recalled(folder: Path, enrolled: str | None) -> str | None:
    """Give what was noted, as the `--recipe` for signatures whose recipe is `enrolled`."""
    path = folder / RECIPE_SOURCE
    try:
        note = json.loads(path.read_bytes())
        _formats.RECIPE_SOURCE.read(note, path)
        source = str(note["recipe"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise GalleryError(f"{path} is damaged: delete it, or give --recipe") from None
    return as_enrolled(source, enrolled)
