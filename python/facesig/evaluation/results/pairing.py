"""The few kilobytes that a result saves so that `compare` can run a paired test on each metric."""

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facesig.datasets import Dataset
from facesig.evaluation.metrics.fingerprint import (
    Fingerprint,
    Fingerprinter,
    joined,
    restored,
    stored,
)
from facesig.evaluation.metrics.resampling import HALVINGS
from facesig.evaluation.metrics.trials import Measured, Trials


class Spread(NamedTuple):
    """A metric's `Draws.contrasts`. `unit` says whether it counts "pairs" or "probes"."""

    unit: str
    trials: int
    people: int
    contrasts: NDArray[np.float32]


class Pairing(NamedTuple):
    """The fingerprints of a result's trials by unit, and each metric's spread."""

    trials: Mapping[str, Fingerprint]
    metrics: Mapping[str, Spread]

    @classmethod
    def of(cls, dataset: Dataset, trials: Sequence[Trials], measured: Measured) -> Self:
        maker, found = Fingerprinter(dataset), defaultdict(list)
        for one in trials:
            for unit, fingerprint in one.fingerprints(maker).items():
                found[unit].append(fingerprint)
        metrics = {
            name: Spread(
                "pairs" if name in measured.of_pairs or "probes" not in found else "probes",
                draws.trials,
                draws.people,
                draws.contrasts.astype("<f4"),
            )
            for name, draws in measured.figures.items()
        }
        return cls({unit: joined(each) for unit, each in found.items()}, metrics)

    def to_dict(self) -> dict[str, Any]:
        return {
            "trials": {unit: stored(fingerprint) for unit, fingerprint in self.trials.items()},
            "metrics": {
                name: one._asdict() | {"contrasts": base64.b64encode(one.contrasts.data).decode()}
                for name, one in self.metrics.items()
            },
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        trials, metrics = {unit: restored(one) for unit, one in record["trials"].items()}, {}
        for name, one in record["metrics"].items():
            contrasts = np.frombuffer(base64.b64decode(one["contrasts"]), "<f4")
            if len(contrasts) not in (HALVINGS, 3 * HALVINGS) or one["unit"] not in trials:
                raise ValueError(f"its record for pairing {name} is damaged")
            metrics[name] = Spread(
                one["unit"], int(one["trials"]), int(one["people"]), contrasts.reshape(-1, HALVINGS)
            )
        if not trials:
            raise ValueError("its record for pairing has no trials")
        return cls(trials, metrics)
