"""Fits a recipe and a matcher for a benchmark, on the photos of its gallery alone."""

import copy
import logging
import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

from facesig._files import StrPath
from facesig.datasets import Dataset, Pairs, Search
from facesig.datasets.records import splits_of
from facesig.evaluation.conditions import Condition
from facesig.evaluation.signing import require_files
from facesig.evaluation.views import pixels
from facesig.matcher import Scorer, scores_people
from facesig.matchers import FittedMatcher, find_matcher
from facesig.networks.devices import check_device
from facesig.recipes import Extractor, Recipe
from facesig.signatures import Signatures
from facesig.workflows.extraction import Progress

logger = logging.getLogger(__name__)

# Each is a module of `facesig.training`, with
# `fit_recipe(photos, labels, *, detect, seed, progress, **options) -> Recipe`.
FITTED_RECIPES = ("vlad", "components")


class Untrained:
    """A recipe that an evaluation fits on the gallery's photos, and never on the probes.

    Args:
        name: "vlad" or "components".
        detect, device, attributes: as for `Extractor`.
        seed: by default the seed that split the data set.
        options: of the recipe's trainer, such as `size=100` for vlad.
    """

    def __init__(
        self,
        name: str,
        *,
        detect: bool = True,
        device: str = "auto",
        attributes: bool | StrPath = True,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        if name not in FITTED_RECIPES:
            raise ValueError(f"only {' and '.join(FITTED_RECIPES)} are fitted, not {name!r}")
        self.name, self.seed, self.options = name, seed, options
        self.detect, self.device, self.attributes = detect, check_device(device), attributes

    def plain_options(self) -> dict[str, Any]:
        """Give the options that a result can record."""
        return {k: v for k, v in self.options.items() if isinstance(v, int | float | str)}

    def __str__(self) -> str:
        options = ",".join(f"{key}={value}" for key, value in self.plain_options().items())
        return f"{self.name}({options})" if options else self.name

    def fit(self, dataset: Search, condition: Condition, progress: Progress | None) -> Extractor:
        require_files(dataset.samples)
        enrolled = [dataset.samples[row] for row in dataset.gallery]
        shown = partial(pixels, condition=condition, probe=False, detect=self.detect)
        on_device = {"device": self.device} if self.name == "components" else {}
        recipe: Recipe = import_module(f"facesig.training.{self.name}").fit_recipe(
            [partial(shown, sample) for sample in enrolled],
            [sample.person for sample in enrolled],
            detect=self.detect,
            seed=dataset.settings.get("seed", condition.seed) if self.seed is None else self.seed,
            progress=_Stages(progress),
            **on_device,
            **self.options,
        )
        return Extractor(
            replace(recipe, version=None),  # it ends with this run, so nothing of it is cached
            device=self.device,
            attributes=self.attributes,
            detect=self.detect,
        )


def is_fitted_on(dataset: Dataset, recipe: Any) -> bool:
    """Whether `recipe` is a bare name that this data set's gallery would train."""
    return isinstance(dataset, Search) and isinstance(recipe, str) and recipe in FITTED_RECIPES


def matcher_for(
    dataset: Dataset, matcher: StrPath | Scorer, recipe: Recipe | None, seed: int
) -> Scorer:
    """Find a matcher, and refuse one that can't run the data set's protocol."""
    if not isinstance(matcher, str | os.PathLike):
        if not callable(getattr(matcher, "scores", None)):
            raise TypeError("matcher must be a name, or have scores(probes, signatures)")
        found = matcher
    elif matcher == "accuracy-weighted" and recipe is None:
        raise ValueError("accuracy-weighted needs a recipe, which knows those accuracies")
    else:
        found = find_matcher(matcher, named=recipe.matchers() if recipe else None)
        if isinstance(found, FittedMatcher) and not found.fitted and "seed" in found.settings():
            found = type(found)(**found.settings() | {"seed": seed})
    tied = scores_people(found) or (_awaits_fit(found) and getattr(found, "needs_fit", True))
    if tied and any(isinstance(split, Pairs) for split in splits_of(dataset)):
        raise ValueError(
            f"the {getattr(found, 'name', 'given')} matcher is fitted to a gallery's people, "
            "so it can't score pairs: use the folder or the pose protocol"
        )
    return found


def warn_if_fitted(matcher: Scorer) -> None:
    if isinstance(matcher, FittedMatcher) and matcher.fitted:
        logger.warning(
            "the %s matcher is used as it was fitted: the figures hold only if it never saw these "
            "probes. Its bare name would fit it on the gallery alone.",
            matcher.name,
        )


def fitted_on(matcher: Scorer, gallery: Signatures, labels: Sequence[str]) -> Scorer:
    """Fit what awaits a fit. One of ours is copied, so that it can serve another split."""
    if not _awaits_fit(matcher) or not len(gallery):
        return matcher
    learner: Any = copy.copy(matcher) if isinstance(matcher, FittedMatcher) else matcher
    learner.fit(gallery, labels)
    fitted: Scorer = learner
    return fitted


def _awaits_fit(matcher: Scorer) -> bool:
    return not matcher.fitted if isinstance(matcher, FittedMatcher) else hasattr(matcher, "fit")


class _Stages:
    """Shows a trainer's `(stage, done, total)` reports on bars that are made for loops."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._stage, self._done = progress, "", 0
        self._bar: Iterator[int] = iter(())

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._progress is None:
            return
        if stage != self._stage:
            deque(self._bar, 0)
            self._bar = self._progress(range(total), stage, total=total)
            self._stage, self._done = stage, 0
        deque(islice(self._bar, max(done - self._done, 0) if done < total else None), 0)
        self._done = done
