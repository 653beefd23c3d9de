"""Finds a label's slots in a time that grows with their number, and not with the gallery."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Ids
from facesig.gallery.records import Objects

People = NDArray[np.int32]  # by slot: the first slot with the same label, or -1 for no label


class Postings:
    """Slots by a 32-bit key, as one sorted array of both."""

    def __init__(self, keys: NDArray[np.integer[Any]]) -> None:
        self.size = len(keys)
        self._packed = keys.astype(np.int64) << 31 | np.arange(len(keys))
        self._packed.sort()

    def slots(self, keys: Iterable[int]) -> Ids:
        """Give the ascending slots that have any of the keys, which must differ."""
        return _core.postings(self._packed, list(keys))


class LabelIndex:
    """Numbers the people in a growing column of labels, lazily. It is thread-safe."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {None: -1}
        self._people: People = np.zeros(0, np.int32)
        self._postings = Postings(self._people)

    def people(self, labels: Objects) -> People:
        people = self._people
        if (known := len(people)) < len(labels):
            new = map(self._numbers.setdefault, labels[known:].tolist(), count(known))
            people = self._people = np.concatenate([people, np.fromiter(new, np.int32)])
        return people[: len(labels)]

    def slots(self, labels: Objects, wanted: Objects) -> Ids:
        """Give the ascending places in `labels` of any of the `wanted`."""
        people, postings, numbers = self.people(labels), self._postings, self._numbers
        if len(people) > postings.size + postings.size // 64:
            postings = self._postings = Postings(people)
        keys = {numbers[label] for label in wanted.tolist() if label in numbers}
        slots = postings.slots(keys)
        if postings.size == len(people):
            return slots
        recent = np.flatnonzero(np.isin(people[postings.size :], list(keys))) + postings.size
        return np.concatenate([slots[slots < len(people)], recent])
