"""Merges the hits that were found in separate parts of a gallery: blocks, or shards."""

from collections.abc import Iterable

import numpy as np

from facesig._arrays import Flags, Floats, Ids
from facesig.gallery.records import Label, Objects
from facesig.gallery.store import Found, Ranges


class TopK:
    """Each probe's best `k` hits so far, in the core's order: by score, then by the lower id.

    With `by_person`, only each label's best hit is kept. An entry without a label is a person.
    """

    def __init__(self, probes: int, k: int, *, by_person: bool = False) -> None:
        shape, self._k = (probes, k), k
        padding = np.full(shape, -1)
        self.found: Found = np.full(shape, -np.inf, np.float32), padding, padding.copy()
        self._rows = np.arange(probes)[:, None]
        self._people = padding if by_person else None
        self._numbers: dict[Label | None, int] = {None: -1}

    @property
    def kth_scores(self) -> Floats:
        """What a later hit must score to be kept; -inf until there are `k`."""
        return self.found[0][:, -1]

    def add(self, hits: Found, labels: Objects | None = None) -> None:
        """Merge `(probes, n)` hits. With `by_person`, `labels` must broadcast to that shape."""
        scores = np.concatenate((self.found[0], hits[0]), 1)
        ids = np.concatenate((self.found[1], hits[1]), 1)
        slots = np.concatenate((self.found[2], hits[2]), 1)
        order = np.lexsort((ids, -scores))  # padding has id -1, so it comes before a score of -inf
        if self._people is None or labels is None:
            best = self._rows, order[:, : self._k]
        else:
            new = np.broadcast_to(self._numbered(labels), hits[0].shape)
            people = np.concatenate((self._people, new), 1)
            # At least k stay: each earlier hit does, unless a better one of its person has come.
            repeats = self._repeats(people[self._rows, order])
            best = self._rows, order[self._rows, repeats.argsort(kind="stable")[:, : self._k]]
            self._people = people[best]
        self.found = scores[best], ids[best], slots[best]

    def _numbered(self, labels: Objects) -> Ids:
        numbers = self._numbers
        found = [numbers.setdefault(label, len(numbers)) for label in labels.ravel().tolist()]
        return np.array(found, np.int64).reshape(labels.shape)

    def _repeats(self, people: Ids) -> Flags:
        """Flag, in each row, the people who already appear further left."""
        order = people.argsort(kind="stable")
        ordered, repeats = people[self._rows, order], np.zeros(people.shape, np.bool_)
        same = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)
        repeats[self._rows, order[:, 1:]] = same
        return repeats


def merge_ranges(parts: Iterable[Ranges], probes: int) -> Ranges:
    """Join range searches of the same probes, and sort each probe's hits as `TopK` does."""
    none, rows = np.zeros(0, np.int64), np.arange(probes + 1)
    columns = [(none, none.astype(np.float32), none, none)]
    columns += [(rows[:-1].repeat(np.diff(part[0])), *part[1:]) for part in parts]
    owners, scores, ids, slots = map(np.concatenate, zip(*columns, strict=True))
    order = np.lexsort((ids, -scores, owners))
    return np.searchsorted(owners[order], rows), scores[order], ids[order], slots[order]
