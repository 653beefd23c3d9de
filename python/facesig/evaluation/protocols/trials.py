"""What the trials of every protocol have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import Flags, Rows
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.metrics.roc import FEWEST_ERRORS, Roc
from facesig.evaluation.results.fingerprint import Fingerprint, Fingerprinter
from facesig.signatures import Signatures

_CURVE_POINTS = 120
_ERROR_RATES = ("eer", "fmr", "fnmr", "verify_fmr", "verify_fnmr", "misnamed")
_COSTS = ("failed", "seconds_per_image", "seconds_per_probe", "fit_seconds")


def lower_is_better(metric: str) -> bool:
    return metric in _ERROR_RATES + _COSTS or metric.startswith("strangers_named")


def is_rate(metric: str) -> bool:
    return metric not in _COSTS


class ItemSignatures(NamedTuple):
    """Signatures, and each item's row in them as a probe and as a reference: -1 if it has none."""

    signatures: Signatures
    as_probe: Rows
    as_reference: Rows


class Mistake(NamedTuple):
    """A trial that went wrong, and the items that show it: `(caption, item, is the probe)`."""

    kind: str
    items: tuple[tuple[str, int, bool], ...]


@dataclass
class Measured:
    """One split's figures, its curves as `(x, y)`, and its counts.

    The figures named in `of_pairs` count pairs, and the others probes.
    """

    figures: dict[str, Draws] = field(default_factory=dict)
    curves: dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    of_pairs: set[str] = field(default_factory=set)

    def add_curve(self, name: str, curve: Roc, impostors: int) -> None:
        """Keep the part of a curve that the number of impostor trials supports."""
        if impostors > FEWEST_ERRORS:
            far = np.geomspace(FEWEST_ERRORS / impostors, 0.999, _CURVE_POINTS)
            self.curves[name] = far, curve.tar_at(far)


class Trials(Protocol):
    """The outcomes of one split. Items are the data set's samples, or its templates."""

    @property
    def name(self) -> str: ...

    @property
    def headline(self) -> str:
        """The figure that sums these trials up best."""

    @property
    def counted(self) -> str:
        """The figure that `outcomes` count."""

    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        """Say which trials are right, and whose probe each has.

        With `part`, a flag a person, only their trials count, and nothing is learnt from others.
        """

    def labels(self, groups: NDArray[np.intp], mixed: int) -> NDArray[np.intp]:
        """Give each trial's group, from each item's."""

    def measure(self, resampler: Resampler) -> Measured: ...

    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        """Give those of its "pairs" and of its "probes", as far as it measures them."""

    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        """Give the main rates of some of the trials, decided as in the whole."""

    def mistakes(self, count: int) -> Sequence[Mistake]:
        """Give the worst of each kind."""


def headline_outcomes(
    trials: Sequence[Trials], headline: str, part: Flags | None = None
) -> tuple[Flags, Rows]:
    """Join the outcomes of the splits that measure the headline."""
    right, owner = zip(*(t.outcomes(part) for t in trials if t.headline == headline), strict=True)
    return np.concatenate(right), np.concatenate(owner)
