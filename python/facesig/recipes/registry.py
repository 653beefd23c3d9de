"""Finds a recipe by its name, its trained folder or its network's file."""

import json
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from facesig._names import warn_if_hiding
from facesig.errors import FormatError
from facesig.recipes.own import own_recipe
from facesig.recipes.recipe import Recipe
from facesig.recipes.trained import calibration_in

# Each name's module here has `recipe(source: Path | None) -> Recipe`.
_MODULES = {
    "sface": "sface",
    "arcface": "arcface",
    "prfs": "ur2d.prfs",
    "dprfs": "ur2d.dprfs",
    "vlad": "vlad",
    "components": "components",
}
_NAMES = tuple(_MODULES)


def recipe_names() -> tuple[str, ...]:
    return _NAMES


def find_recipe(recipe: Any) -> Recipe:
    """Give the recipe for any of these, loading no network:

    - a name, or the `recipe` string of signatures that a built-in recipe made;
    - a trained folder, an ArcFace `.onnx` file, or either after a name and a colon;
    - a `Recipe`, a torch module or a function of aligned crops.
    """
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str | PathLike):
        return own_recipe(recipe)
    name, _, source = str(recipe).partition(":")
    if isinstance(recipe, str) and name in _NAMES:
        if not source:
            warn_if_hiding(name, "recipe.json")
        return _built_in(name, Path(source).expanduser() if source else None)
    path = Path(recipe).expanduser()
    if (path / "recipe.json").is_file():
        return _built_in(_name_in(path / "recipe.json"), path)
    if path.suffix.lower() == ".onnx":
        return _built_in("arcface", path)
    if path.is_dir():
        raise ValueError(f"{path} is not a trained recipe: it has no recipe.json")
    if (family := name.partition("-")[0]) in _NAMES:
        found = _built_in(family, None)
        if found.name == recipe:
            return found
        raise ValueError(
            f"recipe {recipe!r} has other weights than this facesig's {found.name!r}: "
            "give the folder or the file that it was made with as the recipe"
        )
    raise ValueError(
        f"there is no recipe {str(recipe)!r}: choose from {', '.join(_NAMES)}, "
        "or give a trained folder or an .onnx file"
    )


def _built_in(name: str, source: Path | None) -> Recipe:
    recipe: Recipe = import_module(f"facesig.recipes.{_MODULES[name]}").recipe(source)
    own = calibration_in(source) if source else None
    if own and own != recipe.calibration:
        return replace(recipe, calibration=own, calibrated_on_head=False)
    return recipe


def _name_in(path: Path) -> str:
    try:
        name = json.loads(path.read_bytes())["recipe"]
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f'{path} must be a JSON object with a "recipe": {error}') from error
    if name not in _NAMES:
        raise FormatError(f"{path} names the recipe {name!r}, not one of {', '.join(_NAMES)}")
    return str(name)
