"""Measures how well `cluster` groups labelled photos, by pairwise and by BCubed F."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Ids
from facesig._files import StrPath
from facesig.datasets import Dataset, list_people, read_embeddings
from facesig.datasets._paths import set_name
from facesig.evaluation.inputs.conditions import Condition
from facesig.evaluation.inputs.extraction import from_embeddings, from_photos
from facesig.evaluation.metrics.resampling import Draws, Estimate, Resampler
from facesig.evaluation.results.result import BaseResult
from facesig.gallery.clustering import cluster
from facesig.recipes import Extractor
from facesig.workflows.cache import SignatureCache
from facesig.workflows.progress import Progress


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupingResult(BaseResult):
    """`groups` has a number for each sample, and -1 for one that is alone or has no usable face."""

    groups: Ids


def read_archive(root: StrPath) -> Dataset:
    """Read labelled photos, as `list_people` does."""
    return Dataset(protocol="cluster", name=set_name(Path(root)), samples=tuple(list_people(root)))


def evaluate_grouping(
    dataset: Dataset,
    source: Extractor | StrPath,
    *,
    condition: Condition | None = None,
    threshold: float | None = None,
    seed: int = 0,
    name: str | None = None,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> GroupingResult:
    """Group each sample's main face, from an extractor or from a file of embeddings."""
    condition = condition or Condition()
    settings: dict[str, Any] = {"threshold": threshold, "seed": seed}
    if isinstance(source, Extractor):
        method = source.recipe.name
        settings |= {"recipe": method, "weights": source.recipe.version, "detect": source.detect}
        found = from_photos(dataset, source, condition, cache, progress)
    else:
        embeddings = read_embeddings(source)
        method, settings["embeddings"] = embeddings.name.removesuffix(".npz"), embeddings.name
        found = from_embeddings(dataset.samples, embeddings)
    signatures, rows = found.extracted[:2]
    groups = np.full(len(rows), -1, np.int64)
    photos = [sample.source for sample, row in zip(dataset.samples, rows, strict=True) if row >= 0]
    groups[rows >= 0] = cluster(signatures[rows[rows >= 0]], threshold, photos)
    people = [sample.person for sample in dataset.samples]
    return GroupingResult(
        dataset=dataset,
        method=name or method,
        condition=condition,
        headline="pairwise_f",
        metrics=grouping_metrics(groups, people, seed),
        counts={
            "images": len(groups),
            "people": len(set(people)),
            "groups": int(groups.max()) + 1,
            "alone": int(np.count_nonzero(groups < 0)),
            "failed": len(found.failures),
        },
        failures=found.failures,
        settings=settings,
        groups=groups,
    )


class Shares(NamedTuple):
    precision: Any
    recall: Any
    f: Any


def pairwise(groups: Any, people: Any) -> Shares:
    """Give the precision, recall and F of the pairs of faces that are put in one group.

    >>> [round(float(share), 2) for share in pairwise([0, 0, 0, -1], ["a", "a", "b", "b"])]
    [0.33, 0.5, 0.4]
    """
    both, grouped, own = (count - 1 for count in _cluster_sizes(groups, people))
    return _shares(both.sum(), grouped.sum(), both.sum(), own.sum())


def grouping_metrics(groups: Any, people: Any, seed: int = 0) -> dict[str, Estimate]:
    """Give the pairwise figures, and the BCubed ones, in which each face counts once."""
    names, owners = np.unique(people, return_inverse=True)
    both, grouped, own = _cluster_sizes(groups, people)
    copies = Resampler([str(name) for name in names], seed=seed).copies

    def totals(*columns: Any) -> list[Any]:
        return [np.einsum("dp,p->d", copies, np.bincount(owners, column)) for column in columns]

    each = np.ones(len(owners))
    kinds = {
        "pairwise": _shares(*totals(both - 1, grouped - 1, both - 1, own - 1)),
        "bcubed": _shares(*totals(both / grouped, each, both / own, each)),
    }
    return {
        f"{kind}_{name}": Draws(values, len(owners)).estimate()
        for kind, shares in kinds.items()
        for name, values in shares._asdict().items()
    }


def _cluster_sizes(groups: Any, people: Any) -> list[Ids]:
    """Count the faces that share each face's group and person, its group, and its person."""
    groups = np.where(np.asarray(groups) < 0, -1 - np.arange(len(groups)), groups)
    owners = np.unique(people, return_inverse=True)[1]
    keys = groups * len(owners) + owners, groups, owners
    found = (np.unique(key, return_inverse=True, return_counts=True) for key in keys)
    return [counts[inverse] for _, inverse, counts in found]


def _shares(right: Any, given: Any, found: Any, wanted: Any) -> Shares:
    """Give precision, recall and F. A share of zero cases counts as 1."""
    with np.errstate(invalid="ignore"):
        precision, recall = (np.nan_to_num(r, nan=1) for r in (right / given, found / wanted))
        return Shares(
            precision, recall, np.nan_to_num(2 * precision * recall / (precision + recall))
        )
