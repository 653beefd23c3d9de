"""Finds a recipe by its name, its trained folder or its network's file."""

import re
import shutil
from dataclasses import replace
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from facesig._names import warn_if_hiding
from facesig.errors import FormatError
from facesig.recipes.own import own_recipe
from facesig.recipes.recipe import Recipe
from facesig.recipes.trained import RECORD, calibration_in, read_record, write_record

DEFAULT_RECIPE = "sface"

_NETWORK = "arcface"  # the family of a user's own ONNX file
# Its options each follow a colon: any word after an .onnx file, and the known ones after a folder.
_OPTIONS = re.compile(
    r"(?i:(.+\.onnx)((?::[^:/\\]+)+))|(.+?)((?::(?:rgb|bgr|realign|[-\d.]+\.\.[-\d.]+))+)"
)

_Spelling = str | PathLike[str]


class _Family(NamedTuple):
    make: str
    trainer: str | None = None


_FAMILIES = {
    "sface": _Family("facesig.recipes.sface:recipe"),
    "sface-plain": _Family("facesig.recipes.sface.plain:recipe"),
    _NETWORK: _Family("facesig.recipes.arcface:recipe"),
    "prfs": _Family("facesig.recipes.ur2d.prfs:recipe"),
    "dprfs": _Family("facesig.recipes.ur2d.dprfs:recipe"),
    "vlad": _Family("facesig.recipes.vlad:recipe", "facesig.training.vlad:fit_recipe"),
    "components": _Family(
        "facesig.recipes.components:recipe", "facesig.training.components:fit_recipe"
    ),
}


def register_recipe(name: str, make: str, *, trainer: str | None = None) -> None:
    """Make a recipe known by name, in this process. Nothing is imported until it is used.

    Args:
        name: a word. Its `Recipe`s are called `name-...`, by which a gallery finds them again.
        make: the "module:function" that gives the `Recipe`, for a trained folder or for None.
        trainer: the "module:function" by which an evaluation fits one on its gallery:
            `(photos, labels, *, detect, seed, device, progress, **options) -> Recipe`.
    """
    if name in _FAMILIES or not name.isidentifier():
        raise ValueError(f"a recipe's name must be one word that is not taken, not {name!r}")
    _FAMILIES[name] = _Family(make, trainer)


def recipe_names() -> tuple[str, ...]:
    return tuple(_FAMILIES)


def trainers() -> dict[str, str]:
    """Give the trainer of each recipe that an evaluation can fit."""
    return {name: family.trainer for name, family in _FAMILIES.items() if family.trainer}


def find_recipe(recipe: Any) -> Recipe:
    """Give the recipe for any of these, loading no network:

    - a name, or the `recipe` string of signatures that a named recipe made;
    - a trained folder, an `.onnx` file, or either after a name and a colon;
    - such a file with options, as in "model.onnx:rgb:realign" or "model.onnx:bgr:0..255";
    - a `Recipe`, a torch module or a function of aligned crops.
    """
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str | PathLike):
        return own_recipe(recipe)
    recipe, options = _without_options(recipe)
    name, source = _parse(recipe)
    if options and not (source and name == _NETWORK):
        raise ValueError(f"only an .onnx network takes options, so leave out ':{options[0]}'")
    if name == recipe:
        warn_if_hiding(name, RECORD)
    found: Recipe = resolve_name(_FAMILIES[name].make)(source, *options)
    if source is None and str(recipe).removesuffix(":") not in (name, found.name):
        raise ValueError(
            f"recipe {recipe!r} has other weights than this facesig's {found.name!r}: "
            "give the folder or the file that it was made with as the recipe"
        )
    own = calibration_in(source) if source else None
    if own and own != found.calibration:
        return replace(found, calibration=own, calibrated_on_head=False)
    return found


def as_enrolled(recipe: str, enrolled: str | None) -> str:
    """Add to a network's file the options with which signatures of `enrolled` were made.

    Raises:
        GalleryError: an earlier release made those signatures, and misread the network.
    """
    if not enrolled or not enrolled.startswith(f"{_NETWORK}-") or not source_of(recipe):
        return recipe
    spelt, options = _without_options(recipe)
    name, source = _parse(spelt)
    if name != _NETWORK or source is None:
        return recipe
    from facesig.recipes.arcface import enrolled_options

    return ":".join([str(spelt), *enrolled_options(source, options, enrolled)])


def source_of(recipe: str) -> Path | None:
    """Give the folder or the file that a recipe's string names, if there is one."""
    path = _split(_without_options(recipe)[0])[1]
    if not path or not path.exists():
        return None
    # A link to a file is kept. In the Hugging Face cache, its target has no weights beside it.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def absolute_recipe(recipe: str) -> str | None:
    """Spell a recipe that names a folder or a file so that it holds anywhere; None for another."""
    name, path = _split(recipe)[0], source_of(recipe)
    return ":".join(filter(None, (name, str(path), *_without_options(recipe)[1]))) if path else None


def copy_recipe(recipe: str, folder: Path) -> None:
    """Make `folder` a trained folder that stands for the same recipe."""
    spelt, options = _without_options(recipe)
    name, source = _parse(spelt)
    folder.mkdir(parents=True, exist_ok=True)
    if source and name == _NETWORK:
        from facesig.recipes.arcface import copy

        copy(source, options, folder)
    elif source is None or source.is_file():
        write_record(folder / RECORD, {"recipe": name})
    elif source.resolve() != folder.resolve():
        for part in filter(Path.is_file, source.iterdir()):
            shutil.copy(part, folder)


def _without_options(recipe: _Spelling) -> tuple[_Spelling, list[str]]:
    if Path(recipe).exists() or not (found := _OPTIONS.fullmatch(str(recipe))):
        return recipe, []
    return found[1] or found[3], (found[2] or found[4]).split(":")[1:]


def _split(recipe: _Spelling) -> tuple[str | None, Path | None]:
    """Give the name and the path that are spelt out. A name wins over a folder called the same."""
    name, _, source = str(recipe).partition(":")
    if isinstance(recipe, str) and name in _FAMILIES:
        return name, Path(source).expanduser() if source else None
    return None, Path(recipe).expanduser()


def _parse(recipe: _Spelling) -> tuple[str, Path | None]:
    """Give the registered name that a string or a path means, and its folder or file."""
    name, path = _split(recipe)
    if name:
        return name, path
    assert path is not None
    if (path / RECORD).is_file():
        return _name_in(path / RECORD), path
    if path.suffix.lower() == ".onnx":
        return _NETWORK, path
    if path.is_dir():
        raise ValueError(f"{path} is not a trained recipe: it has no {RECORD}")
    if (name := str(recipe).partition("-")[0]) in _FAMILIES and name != str(recipe):
        return name, None
    if path.parent.name == "blobs" and path.is_file():  # 0.2.0 noted where a hub's link led
        return _NETWORK, path
    raise ValueError(
        f"there is no recipe {str(recipe)!r}: choose from {', '.join(_FAMILIES)}, "
        "or give a trained folder or an .onnx file"
    )


def _name_in(path: Path) -> str:
    if (name := read_record(path, recipe=str)["recipe"]) not in _FAMILIES:
        raise FormatError(f"{path} names the recipe {name!r}, not one of {', '.join(_FAMILIES)}")
    return str(name)
