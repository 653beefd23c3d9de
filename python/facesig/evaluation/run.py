"""`evaluate`: runs a recipe and a matcher through a data set's protocol."""

import logging
import math
import os
import time
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from facesig._files import StrPath
from facesig.datasets import (
    Attributes,
    Dataset,
    Embeddings,
    Groups,
    Pairs,
    Sample,
    Scores,
    Search,
    Strangers,
    Templates,
    read_embeddings,
    read_groups,
)
from facesig.datasets.records import Rows, as_rows, items_of, splits_of
from facesig.evaluation.inputs.conditions import Condition
from facesig.evaluation.inputs.conflicts import conflicts, spelt_out
from facesig.evaluation.inputs.extraction import (
    Extraction,
    extractor_for,
    from_embeddings,
    from_photos,
    from_scores,
)
from facesig.evaluation.inputs.pooling import pool
from facesig.evaluation.inputs.untrained import Untrained, is_fitted_on, matcher_for, warn_if_fitted
from facesig.evaluation.metrics import summary
from facesig.evaluation.metrics.groups import by_group, gaps
from facesig.evaluation.metrics.resampling import Draws, Resampler, merged
from facesig.evaluation.metrics.sweep import sweep_weight
from facesig.evaluation.protocols.attributes import score_attributes
from facesig.evaluation.protocols.identification import SearchTrials, score_search, search_in_scores
from facesig.evaluation.protocols.strangers import name_strangers
from facesig.evaluation.protocols.trials import Trials
from facesig.evaluation.protocols.verification import PairTrials, pair_trials, verify_rule
from facesig.evaluation.results.fingerprint import plain
from facesig.evaluation.results.pairing import Pairing
from facesig.evaluation.results.result import Result
from facesig.matcher import BaseMatcher, Matcher, Scorer
from facesig.recipes import Extractor
from facesig.workflows.cache import SignatureCache
from facesig.workflows.progress import Progress

logger = logging.getLogger(__name__)

_FAILURES_LOGGED = 5


def evaluate(
    dataset: Dataset,
    *,
    recipe: Any = None,
    embeddings: StrPath | Embeddings | None = None,
    matcher: StrPath | Scorer = "combined",
    condition: Condition | None = None,
    threshold: float | None = None,
    groups: StrPath | Groups | None = None,
    sweep: bool = False,
    seed: int = 0,
    name: str | None = None,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Result:
    """Measure one method on a data set from `facesig.datasets`.

    Args:
        recipe: an `Extractor`, all that one takes as its recipe, or a baseline's name. Under the
            folder and pose protocols, an `Untrained`, or the bare name of a recipe that has a
            trainer, is fitted on the gallery's photos.
        embeddings: vectors by image path, in place of a recipe.
        matcher: a name, a saved matcher's folder, or any object with `scores(probes, signatures)`.
            If it also has `fit(signatures, labels)`, that is called first, with the gallery alone.
        threshold: decides, in place of the other folds' threshold or the recipe's calibration.
        groups: a CSV file, or for each way of grouping the group of each sample.
        sweep: also try attribute weights from 0 to 1.
        seed: fixes the resampling, and the fit of a matcher that is given by name.
        name: what `compare` calls this method.
    """
    experiment = Experiment(
        dataset,
        recipe=recipe,
        embeddings=embeddings,
        condition=condition,
        cache=cache,
        progress=progress,
    )
    return experiment.evaluate(
        matcher=matcher, threshold=threshold, groups=groups, sweep=sweep, seed=seed, name=name
    )


class Experiment:
    """A data set's signatures, extracted once, for any number of matchers.

    The arguments are those of `evaluate`.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        recipe: Any = None,
        embeddings: StrPath | Embeddings | None = None,
        condition: Condition | None = None,
        cache: SignatureCache | None = None,
        progress: Progress | None = None,
    ) -> None:
        if not isinstance(dataset, Pairs | Search | Templates | Attributes | Strangers):
            raise TypeError(f"dataset must come from facesig.datasets, not {dataset!r}")
        self.dataset = dataset
        self.condition = condition or Condition(margin=dataset.margin if embeddings is None else 0)
        self._cache, self._progress = cache, progress
        self._given = _source(dataset, recipe, embeddings, self.condition)
        self._fit_seconds = 0.0
        names, people = np.unique([item.person for item in items_of(dataset)], return_inverse=True)
        self._names, self._people = names.tolist(), as_rows(people)
        _check_trials(dataset, self._people)
        _warn_of_twins(self._names)

    def evaluate(
        self,
        *,
        matcher: StrPath | Scorer = "combined",
        threshold: float | None = None,
        groups: StrPath | Groups | None = None,
        sweep: bool = False,
        seed: int = 0,
        name: str | None = None,
    ) -> Result:
        dataset, given = self.dataset, self._given
        recipe = given.recipe if isinstance(given, Extractor) else None
        if isinstance(given, Untrained) and matcher == "accuracy-weighted":
            recipe = self.extractor.recipe
        scorer = matcher_for(dataset, matcher, recipe, seed)
        warn_if_fitted(scorer)
        if threshold is not None and not math.isfinite(threshold):
            raise ValueError(f"threshold must be a finite number, not {threshold}")
        if sweep and (isinstance(dataset, Scores | Attributes | Strangers) or not scorer.native):
            raise ValueError(
                "a sweep needs a person's signatures to match, and one of the built-in matchers"
            )
        grouping = _grouping(groups, dataset)
        extraction = self._extraction
        if sweep and extraction.extracted.signatures.attributes is None:
            raise ValueError("a sweep of the attribute weight needs signatures with attributes")
        trials = self._trials(scorer, threshold)
        headline = trials[-1].headline
        resampler = Resampler([plain(name) for name in self._names], seed=seed)
        splits = [one.measure(resampler) for one in trials]
        settings = self._settings(scorer) | {"threshold": threshold, "seed": seed}
        if isinstance(groups, str | os.PathLike):
            settings["groups"] = os.fspath(groups)

        def weighted(weight: float) -> list[Trials]:
            assert scorer.native
            changed = Matcher(attribute_weight=weight, per_attribute=scorer.native.per_attribute)
            return self._trials(changed, threshold)

        searches = [one for one in trials if isinstance(one, SearchTrials) and one.score_seconds]
        if not isinstance(given, Untrained) and not scorer.learns:
            searches = []  # so that a repeated run gives the same bytes
        probes = sum(len(one.search.probes) for one in searches)
        figures = merged(split.figures for split in splits)
        metrics = {name: draws.estimate() for name, draws in figures.items()}
        if not isinstance(dataset, Scores):
            figures["failed"] = self._failed(resampler)
        elif metrics["auc"].high < 0.5:
            logger.warning("these scores do worse than chance: if they are distances, negate them")
        counts = {"images": len(dataset.samples), "people": len(self._names)}
        if not any(sample.name for sample in dataset.samples):
            counts = {}
            logger.warning(
                "these scores name nobody, so pairs are taken as independent, and intervals and "
                "tests may be too sure: if they follow a protocol's list, use --from-scores"
            )
        verify = partial(
            pair_trials,
            extracted=extraction.extracted,
            matcher=scorer,
            people=self._people,
            threshold=threshold,
        )
        decides = verify_rule(extraction.extracted.signatures, scorer, threshold) is not None
        parts = by_group(dataset, grouping, trials, resampler, verify if decides else None)
        return Result(
            dataset=dataset,
            method=name or self._method(settings),
            condition=self.condition,
            headline=headline,
            metrics={headline: metrics[headline], **metrics},
            counts=counts | summary.total_counts(splits),
            thresholds=summary.mean_thresholds(splits),
            curves=summary.mean_curves(splits),
            by=summary.by_protocol(dataset, trials, splits, resampler),
            groups=parts,
            gaps={way: gaps(parts[way]) for way in parts},
            conflicts=self._conflicts,
            pairing=Pairing.of(dataset, trials, splits, figures),
            sweep=sweep_weight(weighted, headline, resampler, seed) if sweep else None,
            failures=extraction.failures,
            seconds_per_image=extraction.seconds_per_image,
            seconds_per_probe=sum(s.score_seconds for s in searches) / probes if probes else None,
            fit_seconds=self._fit_seconds + sum(one.fit_seconds for one in searches) or None,
            settings=settings,
            trials=trials,
        )

    @property
    def extractor(self) -> Extractor:
        """What makes the signatures, fitted first if need be."""
        if not isinstance(self._source, Extractor):
            raise ValueError("this experiment has embeddings or scores, and no recipe")
        return self._source

    @cached_property
    def _source(self) -> Extractor | Embeddings | None:
        if not isinstance(self._given, Untrained):
            return self._given
        assert isinstance(self.dataset, Search)
        start = time.perf_counter()
        extractor = self._given.fit(self.dataset, self.condition, self._progress)
        self._fit_seconds = time.perf_counter() - start
        return extractor

    @cached_property
    def _extraction(self) -> Extraction:
        dataset, source = self.dataset, self._source
        if isinstance(source, Extractor):
            extraction = from_photos(dataset, source, self.condition, self._cache, self._progress)
        elif source is not None:
            extraction = from_embeddings(dataset.samples, source)
        else:
            assert isinstance(dataset, Scores)
            extraction = from_scores(dataset)
        for failure in extraction.failures[:_FAILURES_LOGGED]:
            logger.warning("%s counts as an error: %s", failure.name, failure.reason)
        if (more := len(extraction.failures) - _FAILURES_LOGGED) > 0:
            logger.warning("so do %d more, which the result lists", more)
        if isinstance(dataset, Templates):
            return extraction._replace(extracted=pool(dataset.templates, extraction.extracted))
        return extraction

    @cached_property
    def _conflicts(self) -> list[list[Sample]]:
        found = conflicts(self.dataset, self._extraction.extracted)
        for copies in found[:_FAILURES_LOGGED]:
            logger.warning("one photo stands under several names: %s", spelt_out(copies))
        if (more := len(found) - _FAILURES_LOGGED) > 0:
            logger.warning("so do %d more, which the result lists", more)
        return found

    def _failed(self, resampler: Resampler) -> Draws:
        """Count the images without a face, so that methods can be tested on that too."""
        samples = self.dataset.samples
        failed = Counter(failure.sample for failure in self._extraction.failures)
        people = as_rows(np.searchsorted(self._names, [sample.person for sample in samples]))
        share = resampler.mean(np.array([failed[sample] for sample in samples], float), people)
        return share._replace(values=share.values * len(samples), trials=1)

    def _trials(self, matcher: BaseMatcher, threshold: float | None) -> list[Trials]:
        dataset, extracted, people = self.dataset, self._extraction.extracted, self._people
        if isinstance(dataset, Scores):
            search = search_in_scores(dataset, people)
            return [PairTrials(dataset, dataset.scores, people, threshold), *filter(None, [search])]
        if isinstance(dataset, Strangers):
            return [name_strangers(dataset, extracted, matcher, people, threshold)]
        if isinstance(dataset, Attributes):
            source = self._source
            names = source.recipe.attribute_names if isinstance(source, Extractor) else ()
            return [score_attributes(dataset, extracted, people, names)]
        return [
            pair_trials(split, extracted, matcher, people, threshold)
            if isinstance(split, Pairs)
            else score_search(split, extracted, matcher, people, self._names, threshold)
            for split in splits_of(dataset)
        ]

    def _settings(self, matcher: BaseMatcher) -> dict[str, Any]:
        source, signatures = self._source, self._extraction.extracted.signatures
        settings: dict[str, Any] = {"recipe": signatures.recipe, "matcher": None}
        if not isinstance(self.dataset, Scores | Attributes):
            settings["matcher"] = matcher.key_for(signatures)
            if own := matcher.settings():
                settings["matcher_settings"] = own
        if isinstance(self._given, Untrained):
            settings["fitted"] = self._given.plain_options()
        if isinstance(source, Embeddings):
            settings["embeddings"] = source.name
        elif source is not None:
            settings["recipe"], settings["weights"] = source.recipe.name, source.recipe.version
            settings["detect"], settings["device"] = source.detect, source.device
        return settings

    def _method(self, settings: Mapping[str, Any]) -> str:
        source = settings.get("embeddings", "").removesuffix(".npz") or settings["recipe"]
        if isinstance(self._given, Untrained):  # `compare` must know it again on another set
            source = str(self._given)
        matcher = settings["matcher"]
        if self._extraction.extracted.signatures.attributes is None and matcher == "patches":
            return str(source)
        return (
            " ".join(filter(None, (source, matcher))) or Path(self.dataset.settings["scores"]).stem
        )


def _source(
    dataset: Dataset, recipe: Any, embeddings: StrPath | Embeddings | None, condition: Condition
) -> Extractor | Untrained | Embeddings | None:
    scored = isinstance(dataset, Scores)
    if scored + (recipe is not None) + (embeddings is not None) > 1:
        raise ValueError("give only one of a recipe, embeddings and a score file")
    if isinstance(recipe, Untrained):
        if not isinstance(dataset, Search):
            raise ValueError(
                f"{recipe.name} is fitted on a gallery, which only the folder and pose protocols "
                "have: train it on other photos, and give that folder as the recipe"
            )
        return recipe
    if is_fitted_on(dataset, recipe):
        return Untrained(recipe)
    if not scored and embeddings is None:
        return recipe if isinstance(recipe, Extractor) else extractor_for(dataset, recipe)
    if condition.variant(probe=True):
        raise ValueError("a condition changes photos, so it needs a recipe to run on them")
    if embeddings is None or isinstance(embeddings, Embeddings):
        return embeddings
    return read_embeddings(embeddings)


def _check_trials(dataset: Dataset, people: Rows) -> None:
    for split in splits_of(dataset):
        if isinstance(split, Pairs) and (split.same.all() or not split.same.any()):
            raise ValueError(f"{split.name} needs pairs of one person and pairs of two")
        if isinstance(split, Search):
            if not np.isin(people[split.probes], people[split.gallery]).any():
                raise ValueError(
                    f"in {split.name}, nobody enrolled has another photo to probe with"
                )
            if len(np.unique(people[np.r_[split.gallery, split.probes]])) < 2:
                raise ValueError(f"{split.name} has one person, so there is nobody to tell apart")


def _warn_of_twins(names: Sequence[str]) -> None:
    """A slip in a list would make one person two, and turn right answers into errors."""
    first: dict[str, str] = {}
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold().strip(". ")
        if (other := first.setdefault(folded, name)) != name:
            logger.warning("%r and %r are taken as two people", other, name)


def _grouping(groups: StrPath | Groups | None, dataset: Dataset) -> Groups:
    own = dataset.groups if isinstance(dataset, Strangers) else {}
    if groups is None:
        return own
    if not isinstance(groups, Mapping):
        return {**own, **read_groups(groups, dataset.samples)}
    for way, names in groups.items():
        if len(names) != len(dataset.samples):
            raise ValueError(f"{way!r} has {len(names)} groups for {len(dataset.samples)} samples")
    return {**own, **groups}
