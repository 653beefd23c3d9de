"""Sums up trials: the figures over all splits, and those of each condition."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from facesig.datasets import Attributes, Dataset, Pairs, Search, Templates
from facesig.evaluation.metrics.resampling import Resampler, average
from facesig.evaluation.protocols.attributes import AttributeTrials
from facesig.evaluation.protocols.trials import Measured, Trials
from facesig.evaluation.results.result import Breakdown, Curve, Part


def total_counts(splits: Sequence[Measured]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for split in splits:
        total.update(split.counts)
    return dict(total)


def mean_thresholds(splits: Sequence[Measured]) -> dict[str, float]:
    names = dict.fromkeys(name for split in splits for name in split.thresholds)
    return {
        name: float(np.mean([s.thresholds[name] for s in splits if name in s.thresholds]))
        for name in names
    }


def mean_curves(splits: Sequence[Measured]) -> dict[str, Curve]:
    """Average each curve over the splits, on the range that all of them cover."""
    means = {}
    for name in dict.fromkeys(name for split in splits for name in split.curves):
        curves = [split.curves[name] for split in splits if name in split.curves]
        x = max((x for x, _ in curves), key=lambda x: (x[0], -x[-1]))
        means[name] = x, np.mean([np.interp(x, *curve) for curve in curves], axis=0)
    return means


def by_protocol(
    dataset: Dataset, trials: Sequence[Trials], splits: Sequence[Measured], resampler: Resampler
) -> Breakdown:
    """Part the trials as the protocol itself does."""
    if isinstance(dataset, Templates):
        ways: dict[str, dict[str, Part]] = {}
        for split, one, measured in zip(dataset.splits, trials, splits, strict=True):
            part = Part(len(one.outcomes()[0]), average([measured.figures]))
            ways.setdefault(f"{split.protocol} split", {})[split.name] = part
        return ways
    if isinstance(dataset, Attributes) and isinstance(trials[0], AttributeTrials):
        each = trials[0].by_attribute(resampler).items()
        return {"attribute": {name: Part(len(dataset.labels), average([d])) for name, d in each}}
    if isinstance(dataset, Pairs | Search) and dataset.conditions:
        poses = dataset.poses if isinstance(dataset, Search) else {}
        names = sorted(set(dataset.conditions), key=lambda name: (poses.get(name, ()), name))
        labels = np.array([names.index(name) for name in dataset.conditions])
        way = "pose" if dataset.protocol == "pose" else "condition"
        return {way: parts_of(names, [(trials[0], labels)], resampler)}
    return {}


def parts_of(
    names: Sequence[str], grouped: Sequence[tuple[Trials, NDArray[np.intp]]], resampler: Resampler
) -> Mapping[str, Part]:
    parts = {}
    for number, name in enumerate(names):
        among = [(one, labels == number) for one, labels in grouped]
        if count := sum(int(part.sum()) for _, part in among):
            parts[name] = Part(count, average(one.rates(part, resampler) for one, part in among))
    return parts
