"""The base of the matchers that score people, not entries, such as classifiers."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Ids
from facesig._blocks import slices
from facesig.gallery.records import Label, as_labels
from facesig.gallery.store import View
from facesig.matcher import Kind
from facesig.matchers.base import FittedMatcher, require_space, unit_patches
from facesig.matchers.folder import Arrays, State
from facesig.signatures import Signatures, require_signatures

_SKETCH = 16  # random projections of each training signature, by which it is recognised later
_SAME = 1e-4  # the most that two sketches of one signature differ by; rounding gives 1e-6
_ROWS_AT_ONCE = 256
_NUMBERS_AT_ONCE = 1 << 23

# Checked once: views never change.
_checked_with: WeakKeyDictionary[View, State] = WeakKeyDictionary()


class PersonMatcher(FittedMatcher):
    """Scores each person that it was fitted on. All of a person's entries get that score."""

    kind = Kind.PEOPLE

    @abstractmethod
    def _person_scores(self, state: State, probes: Signatures) -> NDArray[Any]:
        """Give `(q, people)` scores for unit patches. Every probe shows a patch."""

    @property
    def people(self) -> tuple[Label, ...]:
        """The labels, in the order of the columns of `person_scores`."""
        return self._state().people

    def person_scores(self, probes: Signatures) -> Floats:
        """Give `(q, people)` float32 scores; -inf for a probe that shows no patch."""
        return self._by_person(self._state(), probes)

    def scores(self, probes: Signatures, signatures: Signatures, *, labels: Any = None) -> Floats:
        """Give each signature the score of its person: `(q, n)` float32.

        Args:
            probes: `q` signatures.
            signatures: `n` of those that it was fitted on, or with `labels` any of the recipe.
            labels: each signature's person. One with None, or no visible patch, scores -inf.
        """
        state = self._state()
        require_space(
            state.space, require_signatures(signatures, "signatures").space, "the signatures"
        )
        shown = np.asarray(signatures.visible.any(axis=1))
        if labels is None:
            owners = self._owners(state, signatures, shown)
        else:
            given = np.where(shown, as_labels(labels, len(signatures)), np.array(None))
            owners = _numbers(state, given)
            self._refuse("added", {x for x in given[owners < 0] if x is not None})
        return np.where(owners < 0, np.float32(-np.inf), self._by_person(state, probes)[:, owners])

    def paired(self, a: Signatures, b: Signatures) -> NoReturn:
        raise self._no_pairs("paired")

    def check_people(self, view: View) -> None:
        """Raise ValueError unless a gallery holds just the people that it was fitted on.

        Photos may have been added or removed, but each name must still mean the same person.
        """
        state = self._state()
        if _checked_with.get(view) is state:
            return
        if view.space is not None:
            require_space(state.space, view.space, "the gallery's signatures")
        present, recognised, moved = set[Label](), set[Label](), set[Label]()
        step = max(1, _NUMBERS_AT_ONCE // (state.space.patches * state.space.numbers))
        for slots in view.blocks(step, None):
            signatures, labels = view.signatures(slots), view.labels(slots)
            rows = np.flatnonzero(signatures.visible.any(axis=1) & (labels != np.array(None)))
            signatures, labels = signatures[rows], labels[rows]
            claimed = _numbers(state, labels)
            self._refuse("added", set(labels[claimed < 0]))
            owners = _training_owners(state, signatures, claimed)
            present.update(labels)
            moved.update(labels[(owners >= 0) & (owners != claimed)])
            recognised.update(labels[owners == claimed])
            # If no training photo of a person is left, it must recognise one of their newer ones.
            new = np.flatnonzero(
                (owners < 0) & np.array([x not in recognised for x in labels], bool)
            )
            picks = self._by_person(state, signatures[new]).argmax(axis=1)
            recognised.update(labels[new[picks == claimed[new]]])
        # The error names nobody who is gone: they may have asked to be forgotten.
        if gone := len(set(state.people) - present):
            raise self._changed(f"{gone} forgotten")
        self._refuse("with another person's photos", moved | (present - recognised))
        _checked_with[view] = state

    def _refuse(self, change: str, labels: set[Label]) -> None:
        if some := sorted(map(repr, labels)):
            more = f" and {len(some) - 3} more" if some[3:] else ""
            raise self._changed(f"{change}: {', '.join(some[:3])}{more}")

    def _changed(self, how: str) -> ValueError:
        return ValueError(
            f"the gallery's people have changed since the {self.name} matcher was fitted ({how}): "
            "fit it again. If it was saved, `facesig train matcher` replaces its folder's files"
        )

    def _scores(self, state: Arrays, probes: Signatures, signatures: Signatures) -> NoReturn:
        raise self._no_pairs("a score of two signatures")

    def _by_person(self, state: State, probes: Signatures) -> Floats:
        require_space(state.space, require_signatures(probes, "probes").space, "probes")
        scores = np.full((len(probes), len(state.people)), -np.inf, np.float32)
        shown = np.flatnonzero(probes.visible.any(axis=1))
        for rows in (shown[block] for block in slices(len(shown), _ROWS_AT_ONCE)):
            scores[rows] = self._person_scores(state, unit_patches(probes[rows]))
        return scores

    def _owners(self, state: State, signatures: Signatures, shown: Flags) -> Ids:
        fitted = state.arrays["owners"]
        # If the rows are in their training order, use that to separate equal signatures.
        likely = fitted if len(fitted) == len(signatures) else np.full(len(signatures), -1)
        owners = np.where(shown, _training_owners(state, signatures, likely), -1)
        if (new := np.flatnonzero(shown & (owners < 0))).size:
            raise ValueError(
                f"{self.name} scores people, and was not fitted on signature {new[0]}, so it "
                "can't tell whose that is: pass labels=, or compare faces with another matcher"
            )
        return owners

    def _learn(self, signatures: Signatures, owners: Ids, people: tuple[Label, ...]) -> State:
        random, space = np.random.default_rng(0), signatures.space
        arrays: Arrays = {
            "owners": owners,
            "sketch_patches": random.normal(size=(space.patches, _SKETCH)) / space.patches**0.5,
            "sketch_numbers": random.normal(size=(space.numbers, _SKETCH)).astype(np.float32),
        }
        arrays["sketches"] = _sketches(arrays, signatures)
        return State(space, people, arrays | self._fit(signatures, owners))

    def _restore(self, state: State) -> None:
        arrays, count = state.arrays, int(state.arrays["owners"].max()) + 1
        if len(state.people) != count or len(set(state.people) - {None}) != count:
            raise ValueError(f"it must list {count} different people")
        if state.space[1:3] != (len(arrays["sketch_patches"]), len(arrays["sketch_numbers"])):
            raise ValueError("its space is not that of its arrays")
        super()._restore(state)


def _numbers(state: State, labels: Iterable[Label | None]) -> Ids:
    numbers: Mapping[Label | None, int] = {x: number for number, x in enumerate(state.people)}
    return np.array([numbers.get(label, -1) for label in labels], np.int64)


def _sketches(arrays: Arrays, unit: Signatures) -> NDArray[np.float64]:
    by_patch = unit.features @ arrays["sketch_numbers"]
    return np.asarray((by_patch * arrays["sketch_patches"]).sum(axis=1))


def _training_owners(state: State, signatures: Signatures, likely: Ids) -> Ids:
    """Give the person that each signature had in training, or -1. A tie goes to `likely`."""
    order = state.arrays["sketches"][:, 0].argsort(kind="stable")
    known, owners = state.arrays["sketches"][order], state.arrays["owners"][order]
    found = np.full(len(signatures), -1)
    for block in slices(len(signatures), _ROWS_AT_ONCE):
        new = _sketches(state.arrays, unit_patches(signatures[block]))
        windows = np.searchsorted(known[:, 0], new[:, :1] + np.array([-_SAME, _SAME]))
        for row, (sketch, (first, last)) in enumerate(zip(new, windows, strict=True), block.start):
            same = owners[first:last][np.abs(known[first:last] - sketch).max(axis=1) < _SAME]
            if same.size:
                found[row] = likely[row] if likely[row] in same else same[0]
    return found
