"""What the two libraries of boosted trees have in common: settings, table and convergence."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Ids, as_number
from facesig.errors import FacesigError
from facesig.gallery.records import Label
from facesig.matchers import columns
from facesig.matchers.base import as_count
from facesig.matchers.folder import Arrays, State
from facesig.matchers.people import PersonMatcher
from facesig.signatures import Signatures

Margins = Callable[[Floats], NDArray[Any]]

MOST_PEOPLE = 1000  # a round grows a tree for each, over rows and columns that both grow with them

_PRESETS: dict[str, dict[str, Any]] = {
    "default": {"rounds": 20, "depth": 2, "rate": 0.3, "discriminants": True},
    "paper": {"rounds": 500, "depth": 7, "rate": 0.5, "discriminants": False},
}

_loaded: WeakKeyDictionary[State, Margins] = WeakKeyDictionary()  # so that pickles hold only bytes


class DivergenceError(FacesigError):
    """Boosting ended with trees that don't fit even the signatures that they were fitted on."""


class BoostedMatcher(PersonMatcher):
    """Boosted trees, with a class for each person. The scores are probabilities.

    Args:
        preset: "default", or "paper" for 500 rounds, depth 7 and rate 0.5 on the plain numbers.
        rounds: of boosting, in place of the preset's.
        depth: of a tree, in place of the preset's.
        rate: the learning rate, in place of the preset's.
        discriminants: whether the trees also get a linear discriminant for each person.
        seed: fixes every random choice.
    """

    _suffix: ClassVar[str]

    def __init__(
        self,
        *,
        preset: str = "default",
        rounds: int | None = None,
        depth: int | None = None,
        rate: float | None = None,
        discriminants: bool | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if preset not in _PRESETS:
            raise ValueError(f"preset must be one of {', '.join(_PRESETS)}, not {preset!r}")
        given = {"rounds": rounds, "depth": depth, "rate": rate, "discriminants": discriminants}
        chosen = _PRESETS[preset] | {name: x for name, x in given.items() if x is not None}
        self._preset, self._discriminants = preset, bool(chosen["discriminants"])
        self._rounds = as_count(chosen["rounds"], "rounds")
        self._depth = as_count(chosen["depth"], "depth")
        self._rate = as_number(chosen["rate"], "rate", 1e-6, 100)
        self._seed = as_count(seed, "seed", 0)

    @abstractmethod
    def _train(self, table: Floats, people: Ids, count: int) -> bytes:
        """Give the library's own model file."""

    @abstractmethod
    def _load(self, model: bytes) -> Margins:
        """Give a thread-safe function from a table to its `(q, people)` logits."""

    @property
    def key(self) -> str:
        return self.name if self._preset == "default" else f"{self.name}:{self._preset}"

    def settings(self) -> dict[str, Any]:
        return {
            "preset": self._preset,
            "rounds": self._rounds,
            "depth": self._depth,
            "rate": self._rate,
            "discriminants": self._discriminants,
            "seed": self._seed,
        }

    def _fit(self, signatures: Signatures, people: Ids) -> Arrays:
        return columns.fit(signatures, people, self._discriminants)

    def _learn(self, signatures: Signatures, owners: Ids, people: tuple[Label, ...]) -> State:
        if not 2 <= len(people) <= MOST_PEOPLE:
            raise ValueError(
                f"{self.name} tells apart from 2 to {MOST_PEOPLE:,} people, not {len(people):,}: "
                "the default matcher takes any number"
            )
        state = super()._learn(signatures, owners, people)
        table, truth = columns.training_table(state.arrays, signatures, owners, self._seed)
        state = replace(state, models={self._suffix: self._train(table, truth, len(people))})
        self._require_convergence(self._margins(state)(table[: len(owners)]), owners)
        return state

    def _require_convergence(self, margins: NDArray[Any], people: Ids) -> None:
        """A diverged model is sure and wrong, and one that grew no tree knows only the priors."""
        shares = np.bincount(people) / len(people)
        guessing = -(shares * np.log(shares)).sum()
        loss = -_log_softmax(margins)[np.arange(len(people)), people].mean()
        if not loss < 0.99 * guessing:
            right = (margins.argmax(axis=1) == people).mean()
            cause = "learnt nothing" if loss < 1.01 * guessing else "diverged"
            advice = "use the default settings, or a lower rate"
            if cause != "diverged":
                advice = "its settings need more photos a person, or the people's photos are alike"
            raise DivergenceError(
                f"{self.key} {cause}: it names {right:.0%} of its own training faces, at a log loss "
                f"of {loss:.3g}, where guessing has {guessing:.3g}; {advice}"
            )

    def _person_scores(self, state: State, probes: Signatures) -> NDArray[Any]:
        margins = self._margins(state)(columns.table(state.arrays, probes))
        known = (probes.visible & state.arrays["seen"]).any(axis=1, keepdims=True)
        return np.where(known, np.exp(_log_softmax(margins)), -np.inf)

    def _margins(self, state: State) -> Margins:
        if state not in _loaded:
            _loaded[state] = self._load(state.models[self._suffix])
        return _loaded[state]

    def _restore(self, state: State) -> None:
        if self._suffix not in state.models:
            raise ValueError(f"it lists no .{self._suffix} model")
        super()._restore(state)


def _log_softmax(margins: NDArray[Any]) -> NDArray[np.float64]:
    shifted = margins.astype(np.float64) - margins.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
