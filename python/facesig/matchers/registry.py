"""Finds a matcher by its name or its saved folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from facesig._files import StrPath
from facesig._names import warn_if_hiding
from facesig.errors import FormatError
from facesig.matcher import Matcher, named_matchers
from facesig.matchers import folder
from facesig.matchers.base import FittedMatcher
from facesig.matchers.lightgbm import LightGBMMatcher
from facesig.matchers.peculiarity import PeculiarityMatcher
from facesig.matchers.subspace import SubspaceMatcher
from facesig.matchers.xgboost import XGBoostMatcher

_CLASSES: dict[str, type[FittedMatcher]] = {
    one.name: one for one in (XGBoostMatcher, LightGBMMatcher, SubspaceMatcher, PeculiarityMatcher)
}


def register_matcher(matcher: type[FittedMatcher]) -> None:
    """Make a class known by its `name`, in this process, wherever a matcher can be named."""
    if matcher.name in matcher_names():
        raise ValueError(f"there is a matcher {matcher.name!r} already")
    _CLASSES[matcher.name] = matcher


def matcher_names() -> tuple[str, ...]:
    presets = (f"{name}:{preset}" for name, one in _CLASSES.items() for preset in one.presets)
    return (*named_matchers(), *_CLASSES, *presets)


def find_matcher(
    name: StrPath, *, named: Mapping[str, Matcher] | None = None, seed: int | None = None
) -> Matcher | FittedMatcher:
    """Give a setting of `Matcher`, a new matcher to fit, or the fitted one in a folder.

    Args:
        name: one of `matcher_names()`, or a folder.
        named: a recipe's `matchers()`, which know how accurate its attributes are.
        seed: for a new matcher that makes random choices.
    """
    if isinstance(name, str):
        settings = named or named_matchers()
        if name in matcher_names():
            warn_if_hiding(name, folder.RECORD)
        if name in settings:
            return settings[name]
        if name in matcher_names():
            family, _, preset = name.partition(":")
            options: dict[str, Any] = {"preset": preset} if preset else {}
            new = _CLASSES[family](**options)
            return new if seed is None else new.seeded(seed)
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
        matcher = _CLASSES[name](**settings)
        matcher._restore(state)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{record} is damaged: {cause}") from error
    return matcher
