"""Fits a gallery's thresholds to its own entries."""

from collections.abc import Iterable

import numpy as np

from facesig.calibration import Calibration
from facesig.decision.fit import (
    MOST_ROWS,
    against_relatives,
    fit_calibration,
    for_gallery,
    people_needed,
    showing,
)
from facesig.decision.naming import NOBODY
from facesig.decision.rule import people_of
from facesig.gallery.store import View
from facesig.matcher import Scorer


def calibration_of(view: View, rate: float, matchers: Iterable[Scorer] | None) -> Calibration:
    needed = people_needed(rate)
    labels = view.labels(slots := view.slots())
    known = labels != NOBODY  # there is no telling how many people those are
    slots, people = slots[known], people_of(labels[known])
    # Everybody's first entry comes before anybody's second, so a few people can't fill the sample.
    order = np.random.default_rng(0).permutation(len(people))
    order = order[people[order].argsort(kind="stable")]
    turns = np.arange(len(order)) - people[order].searchsorted(people[order])
    shuffled = np.random.default_rng(1).permutation(len(order))
    rows = np.sort(order[np.lexsort((shuffled, turns))[:MOST_ROWS]])
    signatures = view.signatures(slots[rows]) if len(rows) else None
    count = 0 if signatures is None else len(np.unique(people[rows][showing(signatures)]))
    if signatures is None or count < needed:
        raise ValueError(
            f"a false-match rate of {rate:g} needs at least {needed} people in the gallery, but "
            f"it has {count}: add more, or pass threshold="
        )
    fitted = fit_calibration(
        signatures,
        people[rows],
        matchers=matchers,
        false_match_rate=rate,
    )
    return for_gallery(against_relatives(fitted), view.calibration, view.count_people(None))
