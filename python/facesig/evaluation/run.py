"""`evaluate`: runs a recipe and a matcher through a data set's protocol."""

import logging
import math
import os
import time
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from facesig._files import StrPath
from facesig.datasets import (
    Dataset,
    Embeddings,
    Groups,
    Sample,
    Scores,
    read_embeddings,
    read_groups,
)
from facesig.datasets.records import Flags, as_rows
from facesig.evaluation.inputs.conditions import Condition
from facesig.evaluation.inputs.conflicts import list_copies
from facesig.evaluation.inputs.extraction import (
    Extraction,
    extractor_for,
    from_embeddings,
    from_photos,
    from_scores,
)
from facesig.evaluation.inputs.untrained import Untrained, is_fitted_on
from facesig.evaluation.metrics.breakdown import Breakdown, by_group, gaps
from facesig.evaluation.metrics.fingerprint import normalised
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.metrics.sweep import sweep_weight
from facesig.evaluation.metrics.trials import Measured, Trials
from facesig.evaluation.protocols import protocol_for
from facesig.evaluation.protocols.base import Protocol
from facesig.evaluation.protocols.verification import pair_trials, verify_rule
from facesig.evaluation.results.pairing import Pairing
from facesig.evaluation.results.result import Result
from facesig.matcher import BaseMatcher, Kind, Matcher, Scorer, as_matcher
from facesig.matchers import find_matcher
from facesig.recipes import Extractor, Recipe
from facesig.workflows.cache import SignatureCache
from facesig.workflows.progress import Progress

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 5
_DECISION_RATES = {"verify_fmr", "verify_fnmr", "named", "strangers_named"}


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
        recipe: an `Extractor`, its `recipe` argument, or a baseline's name. Under the folder and
            pose protocols, an `Untrained`, or the bare name of a recipe that has a trainer, is
            fitted on the gallery's photos.
        embeddings: vectors by image path, in place of a recipe.
        matcher: a name, a saved matcher's folder, or any object with `scores(probes, signatures)`.
            If it also has `fit(signatures, labels)`, that is called first, with the gallery alone.
        threshold: replaces the cross-validated threshold and the recipe's calibration.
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
        self.dataset, self._protocol = dataset, protocol_for(dataset)
        self.condition = condition or Condition(margin=dataset.margin if embeddings is None else 0)
        self._cache, self._progress = cache, progress
        self._given = _source(dataset, recipe, embeddings, self.condition)
        self._fit_seconds = 0.0
        self._protocol.check()
        _warn_of_similar_names(self._protocol.names)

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
        dataset, protocol = self.dataset, self._protocol
        scorer = self._matcher(matcher, seed)
        if threshold is not None and not math.isfinite(threshold):
            raise ValueError(f"threshold must be a finite number, not {threshold}")
        if sweep and not (protocol.can_sweep and scorer.native):
            raise ValueError(
                "a sweep needs a person's signatures to match, and one of the built-in matchers"
            )
        grouping = _grouping(groups, dataset)
        extracted, failures, seconds_per_image = self._extraction
        if sweep and extracted.signatures.attributes is None:
            raise ValueError("a sweep of the attribute weight needs signatures with attributes")

        trials = protocol.run(extracted, scorer, threshold)
        headline = trials[-1].headline
        resampler = Resampler([normalised(name) for name in protocol.names], seed=seed)
        splits = [one.measure(resampler) for one in trials]
        measured = Measured.over(splits)
        metrics = {name: draws.estimate() for name, draws in measured.figures.items()}
        if not isinstance(self._given, Scores):
            measured.figures["failed"] = self._failed(resampler)
        elif metrics["auc"].high < 0.5:
            logger.warning("these scores do worse than chance: if they are distances, negate them")
        by_groups = self._by_groups(grouping, trials, resampler, scorer, threshold)

        def weighted(weight: float) -> list[Trials]:
            assert scorer.native
            changed = Matcher(attribute_weight=weight, per_attribute=scorer.native.per_attribute)
            return protocol.run(extracted, changed, threshold)

        settings = self._settings(scorer) | {"threshold": threshold, "seed": seed}
        if isinstance(groups, str | os.PathLike):
            settings["groups"] = os.fspath(groups)
        # Only what learns is timed, so that any other result has the same bytes in every run.
        learns = isinstance(self._given, Untrained) or scorer.learns
        times = [one.time for one in trials if one.time and learns]
        probes = sum(one.probes for one in times)
        return Result(
            dataset=dataset,
            method=name or self._method(settings),
            condition=self.condition,
            headline=headline,
            metrics={headline: metrics[headline], **metrics},
            counts=self._counts() | measured.counts,
            thresholds=measured.thresholds,
            curves=measured.curves,
            by=protocol.breakdown(trials, splits, resampler),
            groups=by_groups,
            gaps={way: gaps(parts) for way, parts in by_groups.items()},
            conflicts=self._conflicts,
            digest=protocol.digest,
            pairing=Pairing.of(dataset, trials, measured),
            sweep=sweep_weight(weighted, headline, resampler, seed) if sweep else None,
            failures=failures,
            seconds_per_image=seconds_per_image,
            seconds_per_probe=sum(one.score for one in times) / probes if probes else None,
            fit_seconds=self._fit_seconds + sum(one.fit for one in times) or None,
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
    def _source(self) -> Extractor | Embeddings | Scores:
        if not isinstance(self._given, Untrained):
            return self._given
        start = time.perf_counter()
        extractor = self._given.fit(self.dataset, self.condition, self._progress)
        self._fit_seconds = time.perf_counter() - start
        return extractor

    @cached_property
    def _extraction(self) -> Extraction:
        match source := self._source:
            case Extractor():
                found = from_photos(
                    self.dataset, source, self.condition, self._cache, self._progress
                )
            case Embeddings():
                found = from_embeddings(self.dataset.samples, source)
            case Scores():
                found = from_scores(source)
        _warn_of_each([f"{one.name} counts as an error: {one.reason}" for one in found.failures])
        return found._replace(extracted=self._protocol.item_signatures(found.extracted))

    @cached_property
    def _conflicts(self) -> list[list[Sample]]:
        found = self._protocol.conflicts(self._extraction.extracted)
        _warn_of_each([f"one photo stands under several names: {list_copies(c)}" for c in found])
        return found

    def _matcher(self, matcher: StrPath | Scorer, seed: int) -> BaseMatcher:
        recipe = self._given.recipe if isinstance(self._given, Extractor) else None
        if isinstance(self._given, Untrained) and matcher == "accuracy-weighted":
            recipe = self.extractor.recipe
        found = matcher_for(self._protocol, matcher, recipe, seed)
        if found.fitted:
            logger.warning(
                "the %s matcher is used as it was fitted: the figures hold only if it never saw "
                "these probes. Its bare name would fit it on the gallery alone.",
                found.key,
            )
        return found

    def _counts(self) -> dict[str, int]:
        if any(sample.name for sample in self.dataset.samples):
            return {"images": len(self.dataset.samples), "people": len(self._protocol.names)}
        logger.warning(
            "these scores name nobody, so pairs are taken as independent, and intervals and "
            "tests may be too sure: if they follow a protocol's list, use --from-scores"
        )
        return {}

    def _failed(self, resampler: Resampler) -> Draws:
        """Count the images without a face, so that methods can be tested on that too."""
        samples, names = self.dataset.samples, self._protocol.names
        failed = Counter(failure.sample for failure in self._extraction.failures)
        people = as_rows(np.searchsorted(names, [sample.person for sample in samples]))
        share = resampler.mean(np.array([failed[sample] for sample in samples], float), people)
        return share._replace(values=share.values * len(samples), trials=1)

    def _by_groups(
        self,
        groups: Groups,
        trials: Sequence[Trials],
        resampler: Resampler,
        matcher: BaseMatcher,
        threshold: float | None,
    ) -> Breakdown:
        dataset, protocol, extracted = self.dataset, self._protocol, self._extraction.extracted

        def verify_rates(group: Flags) -> dict[str, Draws]:
            pairs = protocol.pairs_within(group)
            rule = verify_rule(extracted.signatures, matcher, threshold)
            if rule is None or pairs is None or not len(pairs.same):
                return {}
            verified = pair_trials(pairs, extracted, matcher, protocol.people, threshold)
            return verified.verify_rates(np.ones_like(pairs.same), resampler)

        found = {}
        for way, names in groups.items():
            of_sample = list(map(str, names))
            of_item = [of_sample[dataset.sample_of(item)] for item in range(len(dataset.items))]
            found[way] = by_group(of_item, trials, resampler, verify_rates)
        given = {key for parts in found.values() for part in parts.values() for key in part.metrics}
        if found and protocol.uses_matcher and not given & _DECISION_RATES:
            logger.warning(
                "these signatures have no calibration, so the groups don't show what identify and "
                "verify would answer: give a threshold, or a recipe from `facesig calibrate`"
            )
        return found

    def _settings(self, matcher: BaseMatcher) -> dict[str, Any]:
        source, signatures = self._source, self._extraction.extracted.signatures
        settings: dict[str, Any] = {"recipe": signatures.recipe, "matcher": None}
        if self._protocol.uses_matcher:
            settings["matcher"] = matcher.key_for(signatures)
            if own := matcher.settings():
                settings["matcher_settings"] = own
        if isinstance(self._given, Untrained):
            settings["fitted"] = self._given.plain_options()
        if isinstance(source, Embeddings):
            settings["embeddings"] = source.name
        elif isinstance(source, Extractor):
            settings["recipe"], settings["weights"] = source.recipe.name, source.recipe.version
            settings["detect"], settings["device"] = source.detect, source.device
        return settings

    def _method(self, settings: Mapping[str, Any]) -> str:
        """Give the default name of the method, which `compare` shows."""
        source = settings.get("embeddings", "").removesuffix(".npz") or settings["recipe"]
        if isinstance(self._given, Untrained):  # a fitted recipe's own name differs on each set
            source = str(self._given)
        matcher = settings["matcher"]
        if self._extraction.extracted.signatures.attributes is None and matcher == "patches":
            return str(source)
        return (
            " ".join(filter(None, (source, matcher))) or Path(self.dataset.settings["scores"]).stem
        )


def matcher_for(
    protocol: Protocol[Any], matcher: StrPath | Scorer, recipe: Recipe | None, seed: int
) -> BaseMatcher:
    """Find a matcher, and refuse one that can't run the protocol."""
    if not isinstance(matcher, str | os.PathLike):
        found = as_matcher(matcher)
    elif matcher == "accuracy-weighted" and recipe is None:
        raise ValueError("accuracy-weighted needs a recipe, which knows those accuracies")
    else:
        found = find_matcher(matcher, named=recipe.matchers() if recipe else None, seed=seed)
    if found.kind is Kind.PEOPLE or (found.needs_fit and not found.fitted):
        protocol.check_fitting(found)
    return found


def _source(
    dataset: Dataset, recipe: Any, embeddings: StrPath | Embeddings | None, condition: Condition
) -> Extractor | Untrained | Embeddings | Scores:
    scored = isinstance(dataset, Scores)
    if scored + (recipe is not None) + (embeddings is not None) > 1:
        raise ValueError("give only one of a recipe, embeddings and a score file")
    if isinstance(recipe, Untrained):
        if not is_fitted_on(dataset, recipe.name):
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
    if embeddings is None:
        return cast(Scores, dataset)
    return embeddings if isinstance(embeddings, Embeddings) else read_embeddings(embeddings)


def _warn_of_each(messages: Sequence[str]) -> None:
    for message in messages[:_MOST_WARNINGS]:
        logger.warning("%s", message)
    if (more := len(messages) - _MOST_WARNINGS) > 0:
        logger.warning("so do %d more, which the result lists", more)


def _warn_of_similar_names(names: Sequence[str]) -> None:
    """A typo in a list would split one person in two, and turn right answers into errors."""
    first: dict[str, str] = {}
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold().strip(". ")
        if (other := first.setdefault(folded, name)) != name:
            logger.warning("%r and %r are taken as two people", other, name)


def _grouping(groups: StrPath | Groups | None, dataset: Dataset) -> Groups:
    own = dataset.groups
    if groups is None:
        return own
    if not isinstance(groups, Mapping):
        return {**own, **read_groups(groups, dataset.samples)}
    for way, names in groups.items():
        if len(names) != len(dataset.samples):
            raise ValueError(f"{way!r} has {len(names)} groups for {len(dataset.samples)} samples")
    return {**own, **groups}
