"""Fits a gallery's thresholds to its own entries."""

from collections.abc import Iterable

import numpy as np

from facesig.calibration import Calibration
from facesig.decision.fit import MOST_ROWS, fit_calibration, people_needed
from facesig.gallery.store import View
from facesig.matcher import Scorer


def calibration_of(view: View, rate: float, matchers: Iterable[Scorer] | None) -> Calibration:
    """An entry without a label counts as a person of its own."""
    needed = people_needed(rate)
    labels = view.labels(slots := view.slots()).tolist()
    numbers: dict[object, int] = {}
    keys = ((row,) if label is None else label for row, label in enumerate(labels))
    people = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
    if len(numbers) < needed:
        raise ValueError(
            f"a false-match rate of {rate:g} needs at least {needed} people in the gallery, but "
            f"it has {len(numbers)}: add more, or pass threshold="
        )
    # Everybody's first entry comes before anybody's second, so a few people can't fill the sample.
    order = np.random.default_rng(0).permutation(len(people))
    order = order[people[order].argsort(kind="stable")]
    turns = np.arange(len(order)) - people[order].searchsorted(people[order])
    shuffled = np.random.default_rng(1).permutation(len(order))
    rows = np.sort(order[np.lexsort((shuffled, turns))[:MOST_ROWS]])
    signatures = view.verified(slots[rows])
    return fit_calibration(signatures, people[rows], matchers=matchers, false_match_rate=rate)
