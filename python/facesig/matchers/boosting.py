"""What the two libraries of boosted trees have in common: presets, inputs and convergence."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Ids, as_number
from facesig._blocks import slices
from facesig._runtime import runtime
from facesig.errors import FacesigError, MissingExtraError, needs_extra
from facesig.gallery.records import Label
from facesig.matchers import columns, discriminant
from facesig.matchers.base import as_count
from facesig.matchers.folder import Arrays, State
from facesig.matchers.people import PersonMatcher
from facesig.signatures import Signatures

Trees = Callable[[Floats], NDArray[Any]]  # maps features to what the trees add to each logit

MOST_PEOPLE = 1000  # each round grows a tree for each person, so time grows with the square

_ROWS_AT_ONCE = 256
_RUNAWAY = 20  # a fit has diverged if one training face's log loss rises by this much
_NUMBERS_A_THREAD = 1 << 20  # on a smaller table, more threads cost more than they save

# Kept outside the matcher, so that it pickles as plain bytes.
_loaded: WeakKeyDictionary[State, Trees] = WeakKeyDictionary()


class Preset(NamedTuple):
    rounds: int
    depth: int
    rate: float


PRESETS = {
    "default": Preset(30, 2, 0.2),
    "plain": Preset(100, 2, 0.2),
    "paper": Preset(500, 7, 0.5),
}


class DivergenceError(FacesigError):
    """Boosting did not improve the fit, even to the signatures that it was given."""


class BoostedMatcher(PersonMatcher):
    """Boosted trees, with a class for each person. The scores are probabilities.

    Args:
        preset: "default" boosts from a linear discriminant. "plain" is trees alone, and "paper" is
            trees alone with the settings of Vinay et al.: 500 rounds, depth 7 and rate 0.5.
        rounds: of boosting, in place of the preset's.
        depth: of a tree, in place of the preset's.
        rate: the learning rate, in place of the preset's.
        seed: fixes every random choice.
    """

    _suffix: ClassVar[str]

    presets = ("plain", "paper")

    def __init__(
        self,
        *,
        preset: str = "default",
        rounds: int | None = None,
        depth: int | None = None,
        rate: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
        usual, self._preset = PRESETS[preset], preset
        self._rounds = as_count(usual.rounds if rounds is None else rounds, "rounds")
        self._depth = as_count(usual.depth if depth is None else depth, "depth")
        self._rate = as_number(usual.rate if rate is None else rate, "rate", 1e-6, 100)
        self._seed = as_count(seed, "seed", 0)

    @abstractmethod
    def _train(self, table: Floats, start: Floats, people: Ids, threads: int) -> bytes:
        """Boost from the `(n, people)` logits of `start`, and give the library's model file."""

    @abstractmethod
    def _load(self, model: bytes, people: int) -> Trees:
        """Give a thread-safe predictor. It runs on one thread, which is safe after a fork too."""

    @property
    def key(self) -> str:
        return self.name if self._preset == "default" else f"{self.name}:{self._preset}"

    def settings(self) -> dict[str, Any]:
        return {
            "preset": self._preset,
            "rounds": self._rounds,
            "depth": self._depth,
            "rate": self._rate,
            "seed": self._seed,
        }

    def _fit(self, signatures: Signatures, people: Ids) -> Arrays:
        start = discriminant.fit(signatures, people) if self._preset == "default" else {}
        return columns.fit(signatures) | start

    def _require_count(self, people: int) -> None:
        super()._require_count(people)
        if not 2 <= people <= MOST_PEOPLE:
            raise ValueError(
                f"{self.name} tells apart from 2 to {MOST_PEOPLE:,} people, not {people:,}: "
                "the default matcher takes any number"
            )

    def _learn(self, signatures: Signatures, owners: Ids, people: tuple[Label, ...]) -> State:
        state = super()._learn(signatures, owners, people)
        rows, visible = columns.with_random_occlusion(signatures.visible, self._seed)
        parts = (
            _inputs(state, signatures.features[rows[at]], visible[at], owners[rows[at]])
            for at in slices(len(rows), _ROWS_AT_ONCE)
        )
        table, start = map(np.concatenate, zip(*parts, strict=True))
        threads = min(runtime().threads, table.size // _NUMBERS_A_THREAD + 1)
        model = self._train(table, start, owners[rows], threads)
        state = replace(state, models={self._suffix: model})
        self._require_convergence(start, start + self._trees(state)(table), owners[rows])
        return state

    def _require_convergence(self, start: Floats, end: NDArray[Any], people: Ids) -> None:
        """Neither library complains of trees that have diverged, or that never split."""
        rows = np.arange(len(people))
        before, after = (-_log_softmax(logits)[rows, people] for logits in (start, end))
        # Check the worst face too: one person can diverge while the mean stays low.
        if not (after.mean() < before.mean() + 0.01 and (after - before).max() < _RUNAWAY):
            raise DivergenceError(
                f"{self.key} diverged: its training loss went from {before.mean():.3g} to "
                f"{after.mean():.3g}, and to {after.max():.3g} for one face. Use a lower rate, "
                "or the default settings"
            )
        if self._preset != "default" and np.ptp(end, axis=0).max() < 1e-9:
            raise DivergenceError(
                f"{self.key} learnt nothing: its trees found no split. Give it more photos of "
                f"each person, or use the default settings of {self.name}, which need only one"
            )

    def _person_scores(self, state: State, probes: Signatures) -> NDArray[Any]:
        table, start = _inputs(state, probes.features, probes.visible)
        known = (probes.visible & state.arrays["seen"]).any(axis=1, keepdims=True)
        return np.where(known, np.exp(_log_softmax(start + self._trees(state)(table))), -np.inf)

    def _trees(self, state: State) -> Trees:
        if state not in _loaded:
            _loaded[state] = self._load(state.models[self._suffix], len(state.people))
        return _loaded[state]

    def _restore(self, state: State) -> None:
        if self._suffix not in state.models:
            raise ValueError(f"it lists no .{self._suffix} model")
        super()._restore(state)


def column_share(table: Floats) -> float:
    """Give the share of the columns that a tree chooses among: a fifth, but 32 at least."""
    return float(np.clip(32 / table.shape[1], 0.2, 1))


def _inputs(
    state: State, features: Floats, visible: Flags, people: Ids | None = None
) -> tuple[Floats, Floats]:
    """Give the trees' table, and the logits that they add to."""
    start = np.zeros((len(features), len(state.people)), np.float32)
    if "sums" in state.arrays:
        start = discriminant.logits(state.arrays, features, visible, people)
    return columns.table(state.arrays, features, visible), start


def _log_softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


@contextmanager
def needs_booster(library: str) -> Iterator[None]:
    """Explain a failed import of a library of boosted trees."""
    with needs_extra("boosting"):
        try:
            yield
        except (OSError, ValueError) as error:  # XGBoost's own error is a ValueError
            if not re.search("lib[gi]?omp", str(error)):
                raise
            raise MissingExtraError(
                f"{library} needs OpenMP's runtime, which its wheel leaves out: "
                "`brew install libomp` on macOS, or `apt install libgomp1` on Debian"
            ) from error
