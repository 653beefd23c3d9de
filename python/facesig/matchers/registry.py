"""Finds a matcher by its name or its saved folder."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from facesig._files import StrPath
from facesig._names import warn_if_hiding
from facesig.errors import FormatError
from facesig.matcher import Matcher, named_matchers
from facesig.matchers import folder
from facesig.matchers.base import FittedMatcher

# Each is a class in the module of its name.
_CLASSES = {
    "xgboost": "XGBoostMatcher",
    "lightgbm": "LightGBMMatcher",
    "subspace": "SubspaceMatcher",
    "peculiarity": "PeculiarityMatcher",
}
_PRESETS = ("xgboost:plain", "xgboost:paper", "lightgbm:plain", "lightgbm:paper")


def matcher_names() -> tuple[str, ...]:
    return (*named_matchers(), *_CLASSES, *_PRESETS)


def find_matcher(
    name: StrPath, *, named: Mapping[str, Matcher] | None = None
) -> Matcher | FittedMatcher:
    """Give a setting of `Matcher`, a new matcher to fit, or the fitted one in a folder.

    Args:
        name: one of `matcher_names()`, or a folder.
        named: a recipe's `matchers()`, which know how accurate its attributes are.
    """
    if isinstance(name, str):
        settings = named or named_matchers()
        if name in matcher_names():
            warn_if_hiding(name, folder.RECORD)
        if name in settings:
            return settings[name]
        if name in _CLASSES or name in _PRESETS:
            kind, _, preset = name.partition(":")
            return _class(kind)(**({"preset": preset} if preset else {}))
    if name and Path(name).expanduser().is_dir():
        return load_matcher(Path(name).expanduser())
    raise ValueError(
        f"there is no matcher {str(name)!r}: choose from {', '.join(matcher_names())}, "
        "or give the folder of a saved one"
    )


def load_matcher(path: StrPath) -> FittedMatcher:
    """Read what `save` wrote. Raises FormatError for anything else."""
    name, settings, state = folder.read(Path(path))
    record = Path(path) / folder.RECORD
    if name not in _CLASSES:
        raise FormatError(f"{record} names the matcher {name!r}, not one of {', '.join(_CLASSES)}")
    try:
        matcher = _class(name)(**settings)
        matcher._restore(state)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{record} is damaged: {cause}") from error
    return matcher


def _class(name: str) -> type[FittedMatcher]:
    found: type[FittedMatcher] = getattr(import_module(f"facesig.matchers.{name}"), _CLASSES[name])
    return found
