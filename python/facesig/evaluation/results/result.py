"""What an evaluation found, and its JSON form."""

import base64
import json
import math
import platform
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

import cv2
import numpy as np

from facesig import __version__, _formats, _outputs, runtime
from facesig._files import StrPath
from facesig.datasets import Dataset, Sample
from facesig.evaluation.inputs.conditions import Condition
from facesig.evaluation.inputs.extraction import Failure
from facesig.evaluation.metrics.breakdown import Breakdown, Gap
from facesig.evaluation.metrics.resampling import CONFIDENCE, RESAMPLES, Estimate
from facesig.evaluation.metrics.sweep import Sweep
from facesig.evaluation.metrics.trials import Curve, Trials, headline_outcomes
from facesig.evaluation.results.pairing import Pairing

_XGBOOST = ("xgboost", "xgboost-cpu")
_LIBRARIES = (
    "numpy",
    "scipy",
    "onnxruntime",
    "torch",
    "pillow",
    "scikit-learn",
    "lightgbm",
    *_XGBOOST,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseResult:
    """What the results of `evaluate` and of `evaluate cluster` have in common."""

    dataset: Dataset = field(repr=False)
    method: str
    condition: Condition
    headline: str
    metrics: Mapping[str, Estimate]
    counts: Mapping[str, int]
    failures: Sequence[Failure] = field(repr=False)
    settings: Mapping[str, Any] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Give plain data, with each metric as a key of its own. `compare` reads it."""
        return {
            "protocol": self.dataset.protocol,
            "dataset": self.dataset.name,
            "condition": str(self.condition),
            "method": self.method,
            **_figures(self.metrics),
            "failed": len(self.failures),
            "failures": [{"image": f.name, "reason": f.reason} for f in self.failures],
            **self.counts,
            "headline": self.headline,
            "settings": {
                **self.dataset.settings,
                **self.settings,
                "condition": vars(self.condition),
            },
            "versions": _versions(),
            "format": _formats.RESULT.version,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    def save(self, path: StrPath) -> None:
        """Write one line of JSON."""
        with _outputs.writing(path, _outputs.RESULT) as file:
            file.write(f"{self.to_json()}\n".encode())


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(BaseResult):
    """One method on one data set under one condition.

    Attributes:
        headline: the main key of `metrics`: "rank1" for a search, "accuracy" for a balanced list
            of pairs or for attributes, "eer" for any other list, or "strangers_named".
        thresholds: the score at which a metric of the same name was read.
        curves: `(x, y)` of "roc", "cmc" and "open_set", where they apply.
        by: parts by the protocol's own kinds: "pose", "condition", "split" or "attribute".
        groups: parts by each way of grouping that was given.
        gaps: for each way of grouping, the worst group against the best by each rate.
        conflicts: the copies of each photo that is listed under more than one person.
        digest: a hash of the trials, in their order.
        pairing: what `compare` needs to test each metric against another result's.
        failures: the images without a usable face. Each one's trials count as errors.
        seconds_per_probe: what the matcher took to score one probe against the gallery.
        fit_seconds: what the recipe and the matcher took to learn. Both are None if neither learns.
        settings: with the data set's, all that is needed to repeat the run.
        trials: the raw outcomes, one object a split.
    """

    thresholds: Mapping[str, float] = field(repr=False)
    curves: Mapping[str, Curve] = field(repr=False)
    by: Breakdown = field(repr=False)
    groups: Breakdown = field(repr=False)
    gaps: Mapping[str, Mapping[str, Gap]] = field(repr=False)
    conflicts: Sequence[Sequence[Sample]] = field(repr=False)
    digest: str = field(repr=False)
    pairing: Pairing = field(repr=False)
    sweep: Sweep | None = field(repr=False)
    seconds_per_image: float | None
    seconds_per_probe: float | None
    fit_seconds: float | None
    trials: Sequence[Trials] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        record = super().to_dict()
        record["settings"] |= {"confidence": CONFIDENCE, "resamples": RESAMPLES}
        return record | {
            "recipe": self.settings["recipe"],
            "matcher": self.settings["matcher"],
            "seed": self.settings["seed"],
            "seconds_per_image": self.seconds_per_image,
            "seconds_per_probe": self.seconds_per_probe,
            "fit_seconds": self.fit_seconds,
            "thresholds": {k: v if math.isfinite(v) else None for k, v in self.thresholds.items()},
            "by": _parts(self.by),
            "groups": _parts(self.groups),
            "gaps": {
                way: {name: gap._asdict() for name, gap in gaps.items()}
                for way, gaps in self.gaps.items()
            },
            "conflicts": [
                [{"image": sample.name, "person": sample.person} for sample in copies]
                for copies in self.conflicts
            ],
            "sweep": self.sweep and self.sweep.to_dict(),
            "curves": {
                name: [[float(f"{value:.6g}") for value in axis] for axis in curve]
                for name, curve in self.curves.items()
            },
            "outcomes": self._outcomes(),
            "pairing": self.pairing.to_dict(),
        }

    def _outcomes(self) -> dict[str, Any]:
        """Say which trials went wrong, and how many of each person's."""
        right, owner = headline_outcomes(self.trials, self.headline)
        return {
            "metric": next(t.outcome_metric for t in self.trials if t.headline == self.headline),
            "trials": len(right),
            "digest": self.digest,
            "wrong": base64.b64encode(zlib.compress(np.packbits(~right).tobytes())).decode(),
            "errors_by_person": np.bincount(owner[~right], minlength=owner.max() + 1).tolist(),
        }


def _versions() -> dict[str, str]:
    found = {"facesig": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    machine = {"platform": platform.platform(), "simd": runtime().simd}
    return found | {"opencv": cv2.__version__} | machine


def _figures(metrics: Mapping[str, Estimate]) -> dict[str, Any]:
    intervals = {name: [low, high] for name, (_, low, high) in metrics.items()}
    return {**{name: figure.value for name, figure in metrics.items()}, "intervals": intervals}


def _parts(breakdown: Breakdown) -> dict[str, Any]:
    return {
        way: {name: {"trials": p.trials, **_figures(p.metrics)} for name, p in parts.items()}
        for way, parts in breakdown.items()
    }
