"""Finds a recipe by its name, its trained folder or its network's file."""

import shutil
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from facesig._names import warn_if_hiding
from facesig.errors import FormatError
from facesig.recipes.own import own_recipe
from facesig.recipes.recipe import ORDERS, Recipe
from facesig.recipes.trained import RECORD, calibration_in, read_record, write_record

DEFAULT_RECIPE = "sface"

_Spelling = str | PathLike[str]


class _Family(NamedTuple):
    make: str
    trainer: str | None = None
    suffix: str | None = None  # of a network's file, which may be given in place of a folder
    copy: str | None = None  # puts such a network into a folder


_FAMILIES = {
    "sface": _Family("facesig.recipes.sface:recipe"),
    "sface-plain": _Family("facesig.recipes.sface.plain:recipe"),
    "arcface": _Family(
        "facesig.recipes.arcface:recipe", suffix=".onnx", copy="facesig.recipes.arcface:copy"
    ),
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
    - such a file before ":rgb" or ":bgr", the order of the channels that it takes;
    - a `Recipe`, a torch module or a function of aligned crops.
    """
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str | PathLike):
        return own_recipe(recipe)
    recipe, order = _without_order(recipe)
    name, source = _parse(recipe)
    if order and not (source and _FAMILIES[name].suffix):
        raise ValueError(f"only an .onnx network takes a channel order, so leave out ':{order}'")
    if name == recipe:
        warn_if_hiding(name, RECORD)
    found: Recipe = resolve_name(_FAMILIES[name].make)(source, *[order] * bool(order))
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
    """Add to a network's file the channel order with which signatures of `enrolled` were made."""
    if (enrolled or "").startswith("arcface-") and not _without_order(recipe)[1]:
        for order in sorted(ORDERS, key=lambda order: not str(enrolled).endswith(order)):
            with suppress(ValueError):
                if find_recipe(f"{recipe}:{order}").name == enrolled:
                    return f"{recipe}:{order}"
    return recipe


def source_of(recipe: str) -> Path | None:
    """Give the folder or the file that a recipe's string names, if there is one."""
    path = _split(_without_order(recipe)[0])[1]
    return path.resolve() if path and path.exists() else None


def absolute_recipe(recipe: str) -> str | None:
    """Spell a recipe that names a folder or a file so that it holds anywhere; None for another."""
    name, path = _split(recipe)[0], source_of(recipe)
    return ":".join(filter(None, (name, str(path), _without_order(recipe)[1]))) if path else None


def copy_recipe(recipe: str, folder: Path) -> None:
    """Make `folder` a trained folder that stands for the same recipe."""
    spelt, order = _without_order(recipe)
    name, source = _parse(spelt)
    folder.mkdir(parents=True, exist_ok=True)
    if source and (copy := _FAMILIES[name].copy):
        resolve_name(copy)(source, order, folder)
    elif source is None or source.is_file():
        write_record(folder / RECORD, {"recipe": name})
    elif source.resolve() != folder.resolve():
        for part in filter(Path.is_file, source.iterdir()):
            shutil.copy(part, folder)


def _without_order(recipe: _Spelling) -> tuple[_Spelling, str | None]:
    rest, _, order = str(recipe).rpartition(":")
    return (rest, order) if rest and order in ORDERS else (recipe, None)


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
    for name, family in _FAMILIES.items():
        if family.suffix == path.suffix.lower():
            return name, path
    if path.is_dir():
        raise ValueError(f"{path} is not a trained recipe: it has no {RECORD}")
    if (name := str(recipe).partition("-")[0]) in _FAMILIES and name != str(recipe):
        return name, None
    raise ValueError(
        f"there is no recipe {str(recipe)!r}: choose from {', '.join(_FAMILIES)}, "
        "or give a trained folder or an .onnx file"
    )


def _name_in(path: Path) -> str:
    if (name := read_record(path, recipe=str)["recipe"]) not in _FAMILIES:
        raise FormatError(f"{path} names the recipe {name!r}, not one of {', '.join(_FAMILIES)}")
    return str(name)
