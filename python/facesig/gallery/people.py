"""Reads the photos of the people whom a probe may be, so that they can count together."""

from functools import lru_cache

import numpy as np

from facesig._arrays import Floats, Ids
from facesig._blocks import batches
from facesig.decision.naming import is_name
from facesig.decision.offsets import Values
from facesig.decision.person import Templates, most_penalty
from facesig.decision.rule import Rule, Side
from facesig.gallery.records import Label, Objects
from facesig.gallery.searching import best
from facesig.gallery.store import View
from facesig.matcher import PATCH_SCORE, BaseMatcher
from facesig.signatures import Signatures, Space

_MOST_PHOTOS = 48  # of one person. More are sampled
_SAMPLE = 32
_PEOPLE_AT_ONCE = 128


def adjustments(
    view: View,
    probes: Signatures,
    side: Side,
    hits: tuple[Objects, Floats, Values],
    spare: Values,
    rule: Rule,
    matcher: BaseMatcher,
    only: Ids | None,
) -> Values:
    """Give what each hit's threshold rises or falls by, for the other photos of its person.

    Args:
        side: of the probes.
        hits: `(q, k)` labels, scores, and margins by each pair's own threshold.
        spare: a rise that would change nothing for each probe. Smaller ones may be left out.
    """
    labels, scores, margins = hits[0].ravel(), hits[1].ravel(), hits[2].ravel()
    places = _grouped(np.flatnonzero(is_name(labels) & np.isfinite(margins)), labels)
    if not places:
        return np.zeros(hits[1].shape)
    slots = view.with_labels(np.array(list(places), object))
    if only is not None:
        slots = np.intersect1d(slots, only, assume_unique=True)
    owned = _grouped(np.arange(len(slots)), view.labels(slots))
    adjusted, columns = np.zeros(len(labels)), hits[0].shape[1]
    least_spare = {label: min(spare[at // columns] for at in places[label]) for label in owned}
    several = (
        label
        for label, own in owned.items()
        if len(own) > 1 and least_spare[label] < most_penalty(min(len(own), _MOST_PHOTOS), rule)
    )
    for some in batches(several, _PEOPLE_AT_ONCE):
        at = np.concatenate([places[label] for label in some])
        templates, own_scores, needed = _compared(
            view,
            [_sampled(view, slots[owned[label]]) for label in some],
            probes,
            side,
            [np.array(places[label]) // columns for label in some],
            rule,
            matcher,
        )
        adjusted[at] = templates.adjustments(rule, scores[at], margins[at], own_scores, needed)
    return adjusted.reshape(-1, columns)


def _compared(
    view: View,
    slots: list[Ids],
    probes: Signatures,
    side: Side,
    rows: list[Ids],
    rule: Rule,
    matcher: BaseMatcher,
) -> tuple[Templates, Floats, Values]:
    """Compare each person's `slots` with their `rows` of the probes. The result has a row a hit."""
    photos, most = view.signatures(np.concatenate(slots)), max(map(len, slots))
    people = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    among = np.full((len(slots), most, most), -np.inf, np.float32)
    scores = np.full((len(people), most), -np.inf, np.float32)
    places, photo, hit = np.zeros((len(slots), most), np.int64), 0, 0
    for person, (count, theirs) in enumerate(zip(map(len, slots), rows, strict=True)):
        own, places[person, :count] = photos[photo : photo + count], range(photo, photo + count)
        among[person, :count, :count] = PATCH_SCORE.scores(own, own)
        scores[hit : hit + len(theirs), :count] = matcher.scores(probes[theirs], own)
        photo, hit = photo + count, hit + len(theirs)
    entries = rule.side(photos).at(places)
    needed = rule.thresholds(side.at(np.concatenate(rows)[:, None]), entries.at(people))
    return Templates.of(among, entries.offsets, rule).at(people), scores, needed


def _grouped(places: Ids, labels: Objects) -> dict[Label, list[int]]:
    groups: dict[Label, list[int]] = {}
    for place, label in zip(places.tolist(), labels[places].tolist(), strict=True):
        groups.setdefault(label, []).append(place)
    return groups


def _sampled(view: View, slots: Ids) -> Ids:
    """Of many entries, take the farthest in each of some fixed directions.

    Unlike every nth entry, that does not depend on their order, or on how often one is repeated.
    """
    if len(slots) <= _MOST_PHOTOS:
        return slots
    found = best(view, _directions(view.fixed_space()), 1, PATCH_SCORE, slots)[2]
    return np.unique(found[found >= 0])


@lru_cache(maxsize=4)
def _directions(space: Space) -> Signatures:
    shape = _SAMPLE, space.patches, space.numbers
    return Signatures(np.random.default_rng(0).standard_normal(shape), recipe=space.recipe)
