"""Trains a recipe for a benchmark, on the photos of its gallery alone."""

from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from facesig._files import StrPath
from facesig.datasets import Dataset, Search
from facesig.evaluation.inputs.conditions import Condition
from facesig.evaluation.inputs.extraction import require_files
from facesig.evaluation.inputs.images import pixels
from facesig.networks.devices import check_device
from facesig.recipes import Extractor, Recipe
from facesig.recipes.registry import trainers
from facesig.workflows.progress import Progress, silent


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

    def fit(self, dataset: Dataset, condition: Condition, progress: Progress | None) -> Extractor:
        require_files(dataset.samples)
        enrolled = [dataset.samples[row] for row in dataset.roles()[1]]
        read = partial(pixels, condition=condition, probe=False, detect=self.detect)
        recipe: Recipe = resolve_name(trainers()[self.name])(
            [partial(read, sample) for sample in enrolled],
            [sample.person for sample in enrolled],
            detect=self.detect,
            seed=dataset.settings.get("seed", condition.seed) if self.seed is None else self.seed,
            progress=progress or silent,
            device=self.device,
            **self.options,
        )
        return Extractor(
            replace(recipe, version=None),  # no version, so its signatures are not cached
            device=self.device,
            attributes=self.attributes,
            detect=self.detect,
        )


def is_fitted_on(dataset: Dataset, recipe: Any) -> bool:
    """Whether `recipe` is a bare name that this data set's gallery would train."""
    return isinstance(dataset, Search) and isinstance(recipe, str) and recipe in trainers()
