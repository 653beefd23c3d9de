"""Tells whether two results are of the same trials, whatever their order or their source.

Each name is hashed to a number, and a trial is the product of its two sides. The sum over all
trials then depends neither on their order nor on which side is the probe.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from facesig._blocks import slices
from facesig.datasets import Dataset, Pairs, Sample, Scores
from facesig.datasets._paths import stem_of
from facesig.datasets.records import Flags, Rows

Numbers = NDArray[np.uint64]

_AT_ONCE = 1 << 20
_WRAP = 1 << 64
_SUMS = ("people", "probes", "photos", "contents")


class Fingerprint(NamedTuple):
    """Sums of hashes over some trials, coarsest first. A sum is None if it needs unknown names.

    Attributes:
        people: of the two people in each trial.
        probes: of the probe's photo and the person that it is compared with.
        photos: of both photos.
        contents: of both photos' bytes, where a set has no file names.
        example: a probe, as it was named. It is empty if the trials name nobody.
    """

    trials: int
    people: int
    probes: int | None
    photos: int | None
    contents: int | None
    example: str

    def difference_from(self, other: "Fingerprint", unit: str) -> str | None:
        """Say how these trials differ from the other's; None if they are the same."""
        if bool(self.example) != bool(other.example):
            return (
                "a score file of two columns names nobody: if it follows a protocol's list, "
                "evaluate that protocol with --from-scores"
            )
        if self.trials != other.trials:
            return f"it has {self.trials:,} {unit}, and the control has {other.trials:,}"
        hint = f"its probes are named like {self.example}, and the control's like {other.example}"
        if self.example == other.example:
            hint = "give both the same list, --seed and split"
        if self.people != other.people:
            if not self.example:
                return "its genuine pairs are on other lines than the control's"
            return f"its {unit} are of other people; {hint}"
        sums = ((getattr(self, key), getattr(other, key)) for key in reversed(_SUMS))
        finest = next(both for both in sums if None not in both)
        return f"its {unit} are of other photos; {hint}" if finest[0] != finest[1] else None


def normalised(name: str) -> str:
    """Normalise a name, so that it still matches after a score file or a spreadsheet altered it.

    >>> normalised("Ann%20Lee"), normalised("'=ann_lee"), normalised("007")
    ('ann_lee', 'ann_lee', '7')
    """
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", unquote(name)).casefold())
    return "_".join(words).lstrip("0") or ascii(name)


class Fingerprinter:
    """Makes the fingerprints of one data set's splits."""

    def __init__(self, dataset: Dataset) -> None:
        self._items, self._scored = dataset.items, isinstance(dataset, Scores)
        people = [normalised(item.person) for item in self._items]
        photos = (normalised(stem_of(unquote(item.name))) for item in self._items)
        self._people = _hashed(name.encode() for name in people)
        self._photos = _hashed(f"{a}/{b}".encode() for a, b in zip(people, photos, strict=True))
        sources = [item.source for item in self._items if isinstance(item, Sample)]
        held = [source for source in sources if isinstance(source, bytes)]
        self._contents = _hashed(held) if len(held) == len(self._items) else None

    def of_pairs(self, pairs: Pairs) -> Fingerprint:
        def total(reference: Numbers, probe: Numbers, among: Flags | slice = slice(None)) -> int:
            first, second = pairs.reference[among], pairs.probe[among]
            parts = slices(len(first), _AT_ONCE)
            return sum(int(reference[first[at]] @ probe[second[at]]) for at in parts) % _WRAP

        people, photos, contents = self._people, self._photos, self._contents
        named, example = self._named(pairs.probe), self._example(pairs.probe)
        return Fingerprint(
            len(pairs.same),
            # Lines that name nobody differ only in which of them are genuine.
            total(people, people) if example else total(people, people, pairs.same),
            total(people, photos) if named else None,
            total(photos, photos) if named and self._named(pairs.reference) else None,
            None if contents is None else total(contents, contents),
            example,
        )

    def of_search(self, gallery: Rows, probes: Rows, *, as_pairs: bool = False) -> Fingerprint:
        """With `as_pairs`, fingerprint the search as pairs of each probe with each person."""
        enrolled = np.unique(self._people[gallery])
        everybody, photos = int(enrolled.sum()), int(self._photos[probes].sum())
        # A score file with one reference a person names a model, which may hold many photos.
        named = self._named(gallery) and not (self._scored and len(enrolled) == len(gallery))
        return Fingerprint(
            len(probes) * (len(enrolled) if as_pairs else 1),
            everybody * int(self._people[probes].sum()) % _WRAP,
            everybody * photos % _WRAP if self._named(probes) else None,
            int(self._photos[gallery].sum()) * photos % _WRAP if named else None,
            None,
            self._example(probes),
        )

    def of_images(self) -> Fingerprint:
        """Fingerprint a set in which each image is a trial by itself."""
        people, photos = int(self._people.sum()), int(self._photos.sum())
        example = self._example(np.zeros(1, np.int32))
        return Fingerprint(len(self._items), people, photos, None, None, example)

    def _named(self, rows: Rows) -> bool:
        """Whether photos have names of their own. A score file may give only the person."""
        items = (self._items[row] for row in np.flatnonzero(np.bincount(rows)).tolist())
        return any(item.name.partition(" #")[0] not in ("", item.person) for item in items)

    def _example(self, probes: Rows) -> str:
        item = self._items[probes[0]]
        return f"{item.name!r} of {item.person!r}" if item.name else ""


def stored(fingerprint: Fingerprint) -> dict[str, Any]:
    """Write the sums as text, since many readers of JSON would round them."""
    sums = {key: getattr(fingerprint, key) for key in _SUMS}
    return fingerprint._asdict() | {k: None if v is None else f"{v:x}" for k, v in sums.items()}


def restored(record: Mapping[str, Any]) -> Fingerprint:
    people, *finer = (record[key] for key in _SUMS)
    probes, photos, contents = (None if text is None else int(text, 16) for text in finer)
    trials, example = int(record["trials"]), str(record["example"])
    return Fingerprint(trials, int(people, 16), probes, photos, contents, example)


def joined(splits: Sequence[Fingerprint]) -> Fingerprint:
    """Give the fingerprint of several splits together."""

    def total(sums: Sequence[int | None]) -> int | None:
        return None if None in sums else sum(filter(None, sums)) % _WRAP

    trials, people, probes, photos, contents, examples = zip(*splits, strict=True)
    finer = total(probes), total(photos), total(contents)
    return Fingerprint(sum(trials), sum(people) % _WRAP, *finer, examples[0])


def _hashed(texts: Iterable[bytes]) -> Numbers:
    return np.frombuffer(b"".join(hashlib.sha256(text).digest()[:8] for text in texts), "<u8")
