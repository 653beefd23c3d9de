"""Chooses the photos that a training run reads, and those that it must not."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path

from facesig._files import StrPath
from facesig.datasets import Sample, list_people
from facesig.decision.fit import FEWEST_PEOPLE

_MOST_UNSEEN_PHOTOS = 10  # of each held-out person
_MOST_WARNINGS = 10

logger = logging.getLogger(__name__)


def choose_photos(
    folder: StrPath, most: int | None = None, *, exclude: StrPath | None = None
) -> list[Sample]:
    """List up to `most` photos of each person who has two or more, and none in `exclude`."""
    if most is not None and most < 2:
        raise ValueError(f"training needs at least 2 photos a person, not {most}")
    samples = sorted(list_people(folder), key=lambda sample: (sample.person, sample.name))
    excluded = {sample.person for sample in list_people(exclude)} if exclude else set()
    counts = Counter(sample.person for sample in samples if sample.person not in excluded)
    if single := sum(count == 1 for count in counts.values()):
        logger.warning(
            "%d of %d people in %s have only one photo: left out", single, len(counts), folder
        )
    return at_most([sample for sample in samples if counts[sample.person] > 1], most)


def at_most(samples: Sequence[Sample], most: int | None) -> list[Sample]:
    """Keep the first `most` photos of each person."""
    by_person = groupby(samples, key=lambda sample: sample.person)
    return [sample for _, own in by_person for sample in islice(own, most)]


def some_of_each(folder: Path, count: int) -> list[Sample]:
    """Give up to `count` photos of each person in a folder, evenly spread."""
    people = (list(own) for _, own in groupby(list_people(folder), lambda sample: sample.person))
    return [sample for own in people for sample in own[:: max(1, len(own) // count)][:count]]


def hold_out(samples: Sequence[Sample], *, most: int = 400) -> tuple[list[Sample], list[Sample]]:
    """Split by person: those to train on, and a fifth (at most `most`) that training never sees."""
    people = sorted({sample.person for sample in samples}, key=_hashed)
    if len(people) < 2 * FEWEST_PEOPLE:
        raise ValueError(
            f"training needs at least {2 * FEWEST_PEOPLE} people with two or more photos each, "
            f"but there are {len(people)}"
        )
    unseen = set(people[: min(most, max(FEWEST_PEOPLE, len(people) // 5))])
    return (
        [sample for sample in samples if sample.person not in unseen],
        at_most([sample for sample in samples if sample.person in unseen], _MOST_UNSEEN_PHOTOS),
    )


def name_of(samples: Sequence[Sample]) -> str:
    """Give a hash of a set of photos, so that an unfinished run is never resumed on others."""
    paths = [sample.source for sample in samples if isinstance(sample.source, Path)]
    sizes = [path.stat().st_size if path.is_file() else -1 for path in paths]
    return _hashed(repr(([(sample.person, sample.name) for sample in samples], sizes)))


def warn_left_out(names: Sequence[str], reasons: Mapping[int, str], hint: str = "") -> None:
    """Warn of the photos without a usable face. `reasons` has the reason for each one's row."""
    for row in sorted(reasons)[:_MOST_WARNINGS]:
        logger.warning("%s is left out: %s", names[row], reasons[row])
    if reasons:
        logger.warning("%d of %d photos show no usable face%s", len(reasons), len(names), hint)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
