"""Fits a recipe and a matcher for a benchmark, on the photos of its gallery alone."""

import logging
import os
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from facesig._files import StrPath
from facesig.datasets import Dataset, Pairs, Search, Strangers
from facesig.datasets.records import splits_of
from facesig.evaluation.inputs.conditions import Condition
from facesig.evaluation.inputs.extraction import require_files
from facesig.evaluation.inputs.images import pixels
from facesig.matcher import BaseMatcher, Kind, Scorer, as_matcher
from facesig.matchers import find_matcher
from facesig.networks.devices import check_device
from facesig.recipes import Extractor, Recipe
from facesig.recipes.registry import trainers
from facesig.workflows.progress import Progress, silent

logger = logging.getLogger(__name__)


class Untrained:
    """A recipe that an evaluation fits on the gallery's photos, and never on the probes.

    Args:
        name: of a recipe that is registered with a trainer.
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
        if name not in trainers():
            raise ValueError(f"only {' and '.join(trainers())} are fitted, not {name!r}")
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
        recipe: Recipe = resolve_name(trainers()[self.name])(
            [partial(shown, sample) for sample in enrolled],
            [sample.person for sample in enrolled],
            detect=self.detect,
            seed=dataset.settings.get("seed", condition.seed) if self.seed is None else self.seed,
            progress=progress or silent,
            device=self.device,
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
    return isinstance(dataset, Search) and isinstance(recipe, str) and recipe in trainers()


def matcher_for(
    dataset: Dataset, matcher: StrPath | Scorer, recipe: Recipe | None, seed: int
) -> BaseMatcher:
    """Find a matcher, and refuse one that can't run the data set's protocol."""
    if not isinstance(matcher, str | os.PathLike):
        found = as_matcher(matcher)
    elif matcher == "accuracy-weighted" and recipe is None:
        raise ValueError("accuracy-weighted needs a recipe, which knows those accuracies")
    else:
        found = find_matcher(matcher, named=recipe.matchers() if recipe else None, seed=seed)
    tied = found.kind is Kind.PEOPLE or (found.needs_fit and not found.fitted)
    if tied and isinstance(dataset, Strangers):
        raise ValueError(f"the {found.key} matcher can't be fitted to one photo of each person")
    if tied and any(isinstance(split, Pairs) for split in splits_of(dataset)):
        raise ValueError(
            f"the {found.key} matcher is fitted to a gallery's people, "
            "so it can't score pairs: use the folder or the pose protocol"
        )
    return found


def warn_if_fitted(matcher: BaseMatcher) -> None:
    if matcher.fitted:
        logger.warning(
            "the %s matcher is used as it was fitted: the figures hold only if it never saw these "
            "probes. Its bare name would fit it on the gallery alone.",
            matcher.key,
        )
