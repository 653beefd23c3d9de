"""Names a probe, or declines to: the entry with the largest margin over its threshold."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Ids
from facesig.gallery.records import Label
from facesig.gallery.searching import Found, at_least, best
from facesig.gallery.store import View
from facesig.matcher import Matcher, Scorer, key_of
from facesig.signatures import Signatures

_SHORTLIST = 8
_SAMPLE = 128
_PROBES_AT_ONCE = 4096
_PATCH_SCORE = Matcher(attribute_weight=0)


@dataclass(frozen=True)
class Decision:
    """What a gallery makes of one probe.

    Attributes:
        label: the person's, or None for a stranger.
        nearest: the label of the entry that matched, or else of the best-scoring one.
        id: of that entry; -1 if no entry shares a patch with the probe.
        score: of that entry; -inf if there is none.
        threshold: the score that it needed.
        match: whether it reached that, uncontested.
        vote: a fitted matcher's own score for `nearest`, whom it picked. `score` is then the patch
            score, which must vouch for the pick.
        contested: the pick reached its threshold, but another person's entry did so by more.
    """

    label: Label | None
    nearest: Label | None
    id: int
    score: float
    threshold: float
    match: bool
    vote: float | None = None
    contested: bool = False


class _Thresholds:
    """The threshold of each pair: one given by the caller, or else the calibration's."""

    def __init__(
        self, view: View, probes: Signatures, fixed: float | None, matcher: Scorer
    ) -> None:
        key = key_of(matcher, probes)
        self._view, self._key, self._allowance = view, key, 0.0
        self._calibration = None
        self.fixed = fixed is not None
        if fixed is not None:
            with np.errstate(over="ignore"):
                self.lowest = float(np.float32(fixed))  # as range_search compares
            return
        self._calibration = view.calibration or probes.calibration
        if self._calibration is None:
            raise ValueError(
                "these signatures have no calibration, so there is no telling a stranger from a "
                "match: pass threshold=, or make a calibration with `facesig calibrate`"
            )
        if key in self._calibration.usual and view.size > 2:
            if key not in view.likeness:
                view.likeness[key] = _likeness(view, matcher)
            self._allowance = self._calibration.allowance(key, *view.likeness[key])
        self.lowest = self._calibration.lowest(key, max(view.size, 1)) + self._allowance

    def of(self, probe_visible: Flags, slots: Ids) -> NDArray[np.float64]:
        """Give `(q, k)` thresholds for `(q, m)` flags and `(q, k)` slots."""
        if self._calibration is None:
            return np.full(slots.shape, self.lowest)
        if not self._view.size:
            return np.full(slots.shape, np.inf)
        flags = self._view.visible(slots.clip(0).ravel()).reshape(*slots.shape, -1)
        needed = self._calibration.thresholds(
            self._key, probe_visible[:, None], flags, self._view.size
        )
        return np.where(slots < 0, np.inf, needed + self._allowance)


def _likeness(view: View, matcher: Scorer) -> tuple[float, int]:
    """Give the median score of differently labelled entries, and their people, in a sample."""
    slots = view.sample(_SAMPLE)
    labels, some = view.labels(slots), view.signatures(slots)
    scores = matcher.scores(some, some)[labels[:, None] != labels]
    scores = scores[np.isfinite(scores)]
    return (float(np.median(scores)), len(set(labels))) if scores.size else (0.0, 0)


def decide(
    view: View, probes: Signatures, threshold: float | None, matcher: Scorer
) -> list[Decision]:
    picks = getattr(matcher, "picks", False)
    thresholds = _Thresholds(view, probes, threshold, _PATCH_SCORE if picks else matcher)
    decisions: list[Decision] = []
    for start in range(0, len(probes), _PROBES_AT_ONCE):
        some = probes[start : start + _PROBES_AT_ONCE]
        if picks:
            decisions += _vouched(view, some, thresholds, matcher)
        else:
            decisions += _widest(view, some, thresholds, matcher, None)
    return decisions


def _widest(
    view: View, probes: Signatures, thresholds: _Thresholds, matcher: Scorer, only: Ids | None
) -> list[Decision]:
    shortlist = best(view, probes, _SHORTLIST, matcher, only)
    chosen, margins = _choose(view, shortlist, thresholds.of(probes.visible, shortlist[2]))
    # An entry past the shortlist can still win, if it shares more patches and so needs less.
    floors = np.inf if thresholds.fixed else thresholds.lowest + margins.clip(0)
    if (unsure := np.flatnonzero(shortlist[0][:, -1] >= floors - 1e-6)).size:
        rivals = at_least(view, probes[unsure], thresholds.lowest - 1e-5, matcher, only)
        for row, (scores, ids, slots) in zip(unsure, rivals, strict=True):
            needed = thresholds.of(probes.visible[[row]], slots[None])
            chosen[row] = _choose(view, (scores[None], ids[None], slots[None]), needed)[0][0]
    return chosen


def _vouched(
    view: View, probes: Signatures, thresholds: _Thresholds, matcher: Scorer
) -> list[Decision]:
    """Let a fitted matcher pick the person, and name them only if the patch score would.

    A classifier's scores are relative, so it is sure of strangers too. This way it can name no
    more of them than the calibration allows.
    """
    top = best(view, probes, 1, matcher, None)
    votes, ids, slots = top[0][:, 0], top[1][:, 0], top[2][:, 0]
    picked, plain = view.labels(slots), _widest(view, probes, thresholds, _PATCH_SCORE, None)
    decisions = list(plain)
    elsewhere: dict[tuple[Label | None, int], list[int]] = {}
    for row, (label, made) in enumerate(zip(picked, plain, strict=True)):
        if slots[row] < 0:
            decisions[row] = Decision(None, None, -1, -np.inf, np.inf, False)
        elif made.id != ids[row] and (label is None or made.nearest != label):
            elsewhere.setdefault((label, slots[row] if label is None else -1), []).append(row)
    for (label, slot), rows in elsewhere.items():
        only = np.array([slot]) if label is None else view.labelled(np.array([label], object))
        theirs = _widest(view, probes[rows], thresholds, _PATCH_SCORE, only)
        for row, made in zip(rows, theirs, strict=True):
            contested = made.match and not thresholds.fixed
            decisions[row] = (
                replace(made, label=None, match=False, contested=True) if contested else made
            )
    return [replace(made, vote=vote) for made, vote in zip(decisions, votes.tolist(), strict=True)]


def _choose(
    view: View, found: Found, needed: NDArray[np.float64]
) -> tuple[list[Decision], NDArray[np.float64]]:
    scores, ids, slots = found
    with np.errstate(invalid="ignore"):
        margins = np.where(slots < 0, -np.inf, scores - needed)
    widest = margins.max(axis=1)
    winners = np.lexsort((ids, -scores, -margins))[:, 0]
    at = np.arange(len(scores)), np.where(widest >= 0, winners, 0)
    if (named := slots[at][widest >= 0]).size:
        view.verified(np.unique(named))
    columns = view.labels(slots[at]), ids[at], scores[at], needed[at], widest >= 0
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Decision(row[0] if row[-1] else None, *row) for row in rows], widest
