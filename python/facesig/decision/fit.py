"""Fits the offsets and thresholds that keep strangers unnamed, from signatures of other people."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, as_number
from facesig.calibration import Calibration, OffsetModel, view_of
from facesig.decision.offsets import People, Values, fit_offsets, offsets_of, pair_offsets, runs_of
from facesig.decision.rule import ONE_PLACE, Rule
from facesig.decision.tail import SIZES, thresholds_for, usual_scores
from facesig.matcher import (
    PATCH_SCORE,
    BaseMatcher,
    Scorer,
    as_matcher,
    named_matchers,
    only_patches,
)
from facesig.signatures import Signatures, require_signatures

DEFAULT_RATE = 0.01
FEWEST_PEOPLE = 8
SMALLEST = 250  # people: a relative is about as likely to match as so many strangers together
MOST_ROWS = 8000  # bounds the matrix of scores

_FEWEST_IN_VIEW = 150  # people
_MOST_VIEWS = 12
_FEWEST_PAIRS = 2000
_FACES_A_PATCH = 25
_FOR_RUNS, _NUMBERS_FOR_RUNS = 1500, 1 << 25  # bound the faces whose patches are hidden in turn
_TYPICAL_SIZE = 100


def fit_calibration(
    signatures: Signatures,
    labels: Any,
    *,
    matchers: Iterable[Scorer] | None = None,
    false_match_rate: float = DEFAULT_RATE,
    cohort: tuple[Signatures, Sequence[Any]] | None = None,
    smallest: int | None = None,
) -> Calibration:
    """Give thresholds at which a gallery of any size names at most this share of strangers.

    Only pairs of different people are used, so one photo a person will do. If the signatures come
    with a calibration, what it adds for hidden patches is kept, since few sets have enough
    covered faces to measure that. So are its offsets, if they were learnt from more faces. Use
    `signatures.with_calibration(None)` to fit everything afresh.

    Args:
        labels: each signature's person.
        matchers: by default `patches`, `combined` and `probe-weighted`.
        cohort: more signatures and their people, from which only the offsets are learnt. Their
            labels need not be sure.
        smallest: a gallery of fewer people gets the thresholds of one of this many. By default it
            is as in the signatures' calibration, or else 1.
    """
    check_rate(false_match_rate)
    before = require_signatures(signatures, "signatures").calibration
    signatures, names = _usable(signatures, labels, MOST_ROWS)
    if (count := len(np.unique(names))) < FEWEST_PEOPLE:
        raise ValueError(
            f"calibration needs the faces of at least {FEWEST_PEOPLE} people, not {count}"
        )
    chosen = named_matchers().values() if matchers is None else map(as_matcher, matchers)
    keyed = {matcher.key_for(signatures): matcher for matcher in chosen}
    for matcher in keyed.values():
        matcher.require_pairs("calibration")
    parts = [(signatures, names), *([_usable(*cohort)] if cohort else [])]
    everybody = np.unique(np.concatenate([own for _, own in parts]), return_inverse=True)[1]
    model, people = before.offsets if before else None, everybody[: len(signatures)]
    if model and model.faces > len(everybody):
        offsets = offsets_of(model, signatures)
    else:
        model, offsets = fit_offsets(Signatures.concat(faces for faces, _ in parts), everybody)
    smallest = smallest or (before.smallest if before else 1)
    strangers = _ImpostorPairs(signatures, people, model, offsets, false_match_rate)
    views = before.views if before else _common_views(signatures.visible, people)
    rows: dict[str, Any] = {}
    usual = {}
    for key, matcher in keyed.items():
        scores = strangers.scores(matcher)
        if before:
            rows[key] = strangers.shifted(scores, before, key)
        else:
            rows[key] = strangers.rows(scores, matcher, views)
        usual[key] = strangers.usual(scores)
    fitted = Calibration(SIZES, {}, views, {}, usual, model, smallest=smallest).with_rows(rows)
    return replace(fitted, one_camera=before.one_camera) if before else fitted


def fit_one_camera(
    calibration: Calibration,
    tracks: Signatures,
    faces: Signatures,
    people: People,
    matcher: BaseMatcher,
) -> float:
    """Give how many unrelated strangers are as likely to match as one at the entry's camera.

    Args:
        tracks: for each of the `people`, numbered from 0, their pooled `faces` from one camera.
    """
    rule = Rule.of(calibration, matcher, faces)
    ours, theirs = rule.side(tracks), rule.side(faces)
    scores = matcher.scores(tracks, faces) - pair_offsets(ours.offsets[:, None], theirs.offsets)
    scores = scores[(np.arange(len(tracks))[:, None] != people) & np.isfinite(scores)]
    (needed,) = thresholds_for(scores, len(tracks), DEFAULT_RATE, [ONE_PLACE])
    usual = faces.visible.mean(axis=0) > 0.5
    levels = replace(calibration, smallest=1).thresholds(rule.key, usual, usual, calibration.sizes)
    return float(max(1, np.exp(np.interp(needed, levels, np.log(calibration.sizes))) // ONE_PLACE))


def against_relatives(fitted: Calibration) -> Calibration:
    """Give small galleries the thresholds of `SMALLEST` people, which keep most relatives out.

    Weak signatures get less: those whose thresholds were set at one camera, and those for which
    this would take up over half of the range of scores that match.
    """
    key = PATCH_SCORE.key if PATCH_SCORE.key in fitted.tables else next(iter(fitted.tables))
    sizes = np.arange(fitted.smallest, max(fitted.smallest, min(fitted.one_camera, SMALLEST)) + 1)
    needed = fitted.lowest(key, sizes)
    return replace(fitted, smallest=int(sizes[needed <= max(needed[0], (needed[0] + 1) / 2)][-1]))


def for_gallery(fitted: Calibration, before: Calibration | None, size: int) -> Calibration:
    """Give what a gallery of this size should store of a fit that started from `before`.

    Raises:
        ValueError: no face could reach the thresholds.
    """
    for key in fitted.tables.keys() & {PATCH_SCORE.key}:
        if (needed := float(fitted.lowest(key, size))) > 1:
            raise ValueError(
                f"keeping strangers out of {size:,} people would take a score of {needed:.2f}, "
                "which no face can reach, so nothing was changed. Either some people are there "
                "twice, without a label or under two, which `facesig duplicates` lists, or these "
                "faces are too few or too alike"
            )
    if fitted.offsets is None or (before and before.offsets is fitted.offsets):
        return fitted
    # A gallery's people change, so let any later fit replace these offsets.
    return replace(fitted, offsets=replace(fitted.offsets, faces=0))


def showing(signatures: Signatures) -> Flags:
    """Flag the faces that show something. Other systems write zeros where they found no face."""
    return np.asarray((signatures.visible & signatures.features.any(axis=2)).any(axis=1))


def check_rate(false_match_rate: float) -> None:
    if not 0 < as_number(false_match_rate, "false_match_rate") < 1:
        raise ValueError(f"the false-match rate must be between 0 and 1, not {false_match_rate}")


def people_needed(false_match_rate: float) -> int:
    """Give how many people have so many pairs that ten of those would pass at this rate."""
    check_rate(false_match_rate)
    return max(FEWEST_PEOPLE, math.ceil(0.5 + math.sqrt(0.25 + 20 / false_match_rate)))


class _ImpostorPairs:
    """The pairs of different people that share a patch."""

    def __init__(
        self,
        faces: Signatures,
        people: People,
        model: OffsetModel | None,
        offsets: Values,
        rate: float,
    ) -> None:
        self._faces, self._people, self._model = faces, people, model
        self._offsets, self._rate = offsets[: len(faces)], rate
        flags = faces.visible.astype(np.float32)
        self.shared = (flags @ flags.T).astype(np.uint8) * (people[:, None] != people)
        if not self.shared.any():
            raise ValueError("no two people have a visible patch in common")

    def scores(self, matcher: Scorer) -> NDArray[Any]:
        """Score all pairs, less their offsets."""
        offsets = self._offsets.astype(np.float32)
        scores = matcher.scores(self._faces, self._faces)
        return np.asarray(scores - pair_offsets(offsets[:, None], offsets))

    def usual(self, scores: NDArray[Any]) -> tuple[float, ...]:
        """Give the usual scores of the least covered faces, which is what galleries hold."""
        seen = self._faces.visible.sum(axis=1)
        pairs = self.shared[:_FOR_RUNS] > 0
        whole = pairs & np.outer(seen[:_FOR_RUNS] >= np.median(seen), seen >= np.median(seen))
        return usual_scores(scores[:_FOR_RUNS][whole if whole.any() else pairs])

    def shifted(self, scores: NDArray[Any], before: Calibration, key: str) -> Values:
        """Keep the differences between an earlier calibration's rows, and fit their level."""
        key = key if key in before.tables else next(iter(before.tables))
        before = replace(before, smallest=1)
        patterns, which = np.unique(self._faces.visible, axis=0, return_inverse=True)
        levels = before.thresholds(key, patterns[:, None], patterns, _TYPICAL_SIZE)
        margins = scores - levels.astype(np.float32)[np.ix_(which.ravel(), which.ravel())]
        at, steps = np.log(_TYPICAL_SIZE), np.log(before.sizes)
        typical = np.array([[np.interp(at, steps, row)] for row in before.rows(key)])
        return np.asarray((typical + self._tail(margins, self.shared > 0)).round(4))

    def rows(self, scores: NDArray[Any], matcher: Scorer, views: tuple[str, ...]) -> list[Values]:
        rows = self._by_count(scores, matcher)
        view = view_of(self._faces.visible, views)
        for probe, entry in product(range(len(views)), repeat=2):
            pairs = np.outer(view == probe, view == entry) & (self.shared > 0)
            rows.append(self._tail(scores, pairs) if pairs.any() else rows[0])
        return rows

    def _by_count(self, scores: NDArray[Any], matcher: Scorer) -> list[Values]:
        """Give a row for each count of shared patches. Fewer patches never get a lower one."""
        partial = ~self._faces.visible.all(axis=1)
        both = np.outer(partial, partial)
        total = int(np.count_nonzero(self.shared))
        enough = min(total, max(_FEWEST_PAIRS, total // 100))
        rows: list[Values] = []
        level, most = np.full(len(SIZES), -np.inf), self._faces.space.patches
        while most:
            least = most - most // 4 if most > 8 else most
            pairs = (self.shared >= least) & (self.shared <= most)
            seen = [part for part in (pairs, pairs & both) if np.count_nonzero(part) >= enough]
            made = self._with_hidden(matcher, least) if least < self._faces.space.patches else []
            level = np.max([level, *made, *(self._tail(scores, part) for part in seen)], axis=0)
            rows += [level] * (most - least + 1)
            most = least - 1
        fitted = [row for row in rows if np.isfinite(row).all()]
        fitted = fitted or [self._tail(scores, self.shared > 0)]
        return fitted[::-1] + fitted[:1] * (len(rows) - len(fitted))

    def _with_hidden(self, matcher: Scorer, count: int) -> list[Values]:
        """Give a row for each run of `count` patches, since `--patches` may pick the weakest."""
        _, patches, numbers, _ = self._faces.space
        most, rows = min(_FOR_RUNS, _NUMBERS_FOR_RUNS // (patches * numbers) + 50), []
        # A small sample gives a noisy tail. Accept one only for few patches, which are riskiest.
        fewest = min(_FEWEST_IN_VIEW, _FACES_A_PATCH * count, len(self._faces) // 2)
        for run in runs_of(patches, count, 8 if patches <= 8 else 3):
            showing = np.flatnonzero(self._faces.visible[:, run].all(axis=1))[:most]
            some, people = self._faces[showing], self._people[showing]
            if len(showing) >= fewest and (persons := len(np.unique(people))) > 1:
                fewer = only_patches(some, run)
                pair = pair_offsets(offsets_of(self._model, fewer)[:, None], self._offsets[showing])
                scores = (matcher.scores(fewer, some) - pair)[people[:, None] != people]
                rows.append(thresholds_for(scores, persons, self._rate))
        return rows

    def _tail(self, scores: NDArray[Any], pairs: Flags) -> Values:
        people = len(np.unique(self._people[pairs.any(axis=0) | pairs.any(axis=1)]))
        return thresholds_for(scores[pairs], people, self._rate)


def _usable(
    signatures: Signatures, labels: Any, most: int | None = None
) -> tuple[Signatures, NDArray[Any]]:
    """Drop the faces that show nothing, and shuffle so that any first part is a fair sample."""
    labels = np.asarray(list(labels))
    if labels.shape != (len(signatures),):
        raise ValueError(f"there are {len(signatures)} signatures, but {len(labels)} labels")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(showing(signatures)))
    return signatures[rows[:most]], labels[rows[:most]]


def _common_views(visible: Flags, people: People) -> tuple[str, ...]:
    patterns = ("".join(map(str, flags)) for flags in visible.astype(int))
    counts = Counter(pattern for pattern, _ in dict.fromkeys(zip(patterns, people, strict=True)))
    common = {view for view, count in counts.most_common(_MOST_VIEWS) if count >= _FEWEST_IN_VIEW}
    # Add the uncovered view even if it is rare, or it might get a higher threshold than a mask.
    if common and counts[whole := "1" * visible.shape[1]] >= _FEWEST_IN_VIEW // 3:
        common.add(whole)
    return tuple(sorted(common, reverse=True))
