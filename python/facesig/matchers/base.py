"""What all matchers that learn from labelled signatures have in common."""

import operator
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Ids
from facesig._files import StrPath
from facesig.gallery import Gallery
from facesig.gallery.records import Label, as_labels
from facesig.matcher import BaseMatcher, Kind
from facesig.matchers import folder
from facesig.matchers.folder import Arrays, State
from facesig.signatures import Signatures, Space, require_signatures, trusted


class FittedMatcher(BaseMatcher):
    """A matcher with `fit(signatures, labels)`. It reads patches, and never attributes.

    In `Gallery.identify` it picks the person, and the calibrated patch score must confirm them.
    """

    name: ClassVar[str]
    # The values of `preset=`, which users choose as NAME:PRESET.
    presets: ClassVar[tuple[str, ...]] = ()
    kind = Kind.ENTRIES
    learns = True
    needs_fit = True

    def __init__(self) -> None:
        self._fitted: State | None = None

    @abstractmethod
    def _fit(self, signatures: Signatures, people: Ids) -> Arrays:
        """Learn from unit patches, and each signature's person as a number from 0."""

    @abstractmethod
    def _scores(self, state: Arrays, probes: Signatures, signatures: Signatures) -> NDArray[Any]:
        """Score unit patches. A pair's score must not depend on the other rows."""

    @property
    def key(self) -> str:
        return self.name

    @property
    def fitted(self) -> bool:
        return self._fitted is not None

    @property
    def space(self) -> Space | None:
        return self._fitted.space if self._fitted else None

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({settings})"

    def seeded(self, seed: int) -> Self:
        """Give an unfitted matcher with the same settings, and this seed if it takes one."""
        settings = self.settings()
        return type(self)(**settings | ({"seed": seed} if "seed" in settings else {}))

    def fit(self, signatures: Signatures, labels: Any) -> Self:
        """Learn from signatures and their people, in place of any earlier fit.

        Signatures with no visible patch, or whose label is None, are left out.
        """
        labels = as_labels(labels, len(require_signatures(signatures, "signatures")))
        usable = signatures.visible.any(axis=1) & np.array([x is not None for x in labels], bool)
        people = tuple(sorted(set(labels[usable]), key=lambda x: (isinstance(x, str), x)))
        self._require_count(len(people))
        numbers = {label: number for number, label in enumerate(people)}
        rows = np.flatnonzero(usable)
        owners = np.array([numbers[label] for label in labels[rows]], np.int64)
        self._fitted = self._learn(unit_patches(signatures[rows]), owners, people)
        return self

    def fit_gallery(self, gallery: Gallery) -> Self:
        """Fit to all of a gallery's entries, which are read into memory."""
        entries = gallery.entries()
        self._require_count(len(set(entries.labels) - {None}))
        return self.fit(gallery.get(entries.ids), entries.labels)

    def scores(self, probes: Signatures, signatures: Signatures) -> Floats:
        """Score every probe against every signature: `(q, n)` float32."""
        state = self._state() if self.needs_fit else self._fitted
        space = state.space if state else require_signatures(signatures, "signatures").space
        sides = checked(probes, space, "probes"), checked(signatures, space, "the signatures")
        return np.asarray(self._scores(state.arrays if state else {}, *sides), np.float32)

    def save(self, path: StrPath) -> None:
        """Write a folder for `load_matcher`. It holds biometric data, which only you can read."""
        folder.write(Path(path), self.name, self.settings(), self._state())

    def _require_count(self, people: int) -> None:
        """Raise ValueError if it can't be fitted to this many people."""
        if not people:
            raise ValueError(f"{self.name} needs signatures that have a label and a visible patch")

    def _learn(self, signatures: Signatures, owners: Ids, people: tuple[Label, ...]) -> State:
        return State(signatures.space, (), self._fit(signatures, owners))

    def _restore(self, state: State) -> None:
        self._fitted = state

    def _state(self) -> State:
        if self._fitted is None:
            raise ValueError(
                f"the {self.name} matcher is not fitted: call fit(signatures, labels) first"
            )
        return self._fitted


def as_count(value: Any, name: str, least: int = 1) -> int:
    if (count := operator.index(value)) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return count


def checked(signatures: Signatures, space: Space, name: str) -> Signatures:
    """Refuse signatures of another recipe, and scale the patches to unit length."""
    require_space(space, require_signatures(signatures, name).space, name)
    return unit_patches(signatures)


def require_space(fitted: Space, given: Space, name: str) -> None:
    fitted.check(given, name, "those that the matcher was fitted on", attributes=False)


def unit_patches(signatures: Signatures) -> Signatures:
    """Give signatures as a gallery keeps them: patches of length 1, and zeros if hidden."""
    features = np.where(signatures.visible[..., None], signatures.features, np.float32(0))
    lengths = np.sqrt(np.einsum("nmd,nmd->nm", features, features, dtype=np.float64))
    # Leave unit patches alone, so that a second call changes no bit.
    lengths[(lengths == 0) | (np.abs(lengths - 1) < 2e-7)] = 1
    np.divide(features, lengths[..., None], out=features, casting="same_kind")
    return trusted(
        features,
        signatures.visible,
        signatures.attributes,
        signatures.recipe,
        signatures.calibration,
    )
