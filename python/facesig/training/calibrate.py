"""Fits the thresholds that keep strangers unnamed, from signatures of labelled people."""

from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags
from facesig.calibration import Calibration, Table, view_of
from facesig.matcher import Matcher, Scorer, key_of, refuse_pairs
from facesig.signatures import Signatures, require_signatures

Row = NDArray[np.float64]

SIZES = (1, 3, 10, 30, 100, 300, 1000, 10**4, 10**6, 10**10)
FEWEST_PEOPLE = 8

_AIM = 0.5  # of the rate asked for: aiming at the rate itself would miss it half the time
_MOST_ROWS = 8000  # bounds the matrix of scores
_FEWEST_IN_VIEW = 150  # people
_MOST_VIEWS = 8
_FEWEST_PAIRS = 2000
_SUPPORT = 40  # scores above the last quantile that is read rather than extrapolated
_TYPICAL_SIZE = 100


def fit_calibration(
    signatures: Signatures,
    labels: Any,
    *,
    matchers: Iterable[Scorer] | None = None,
    false_match_rate: float = 0.01,
) -> Calibration:
    """Give thresholds at which a gallery of any size names at most this share of strangers.

    Only pairs of different people are used, so one photo a person will do. If the signatures come
    with a calibration, its allowances for hidden patches are kept, since few sets have enough
    covered faces to measure them. Use `signatures.with_calibration(None)` to fit them afresh.

    Args:
        labels: each signature's person.
        matchers: by default `patches`, `combined` and `probe-weighted`.
    """
    if not 0 < false_match_rate < 1:
        raise ValueError(f"the false-match rate must be between 0 and 1, not {false_match_rate}")
    signatures, people = _usable(require_signatures(signatures, "signatures"), labels)
    if matchers is None:
        matchers = [Matcher(attribute_weight=0), Matcher(), Matcher(per_attribute="probe")]
    rates = _AIM * false_match_rate / np.array(SIZES)
    strangers = _Strangers(signatures, people, rates)
    keyed = {key_of(matcher, signatures): matcher for matcher in matchers}
    for matcher in keyed.values():
        refuse_pairs(matcher, "calibration")
    before = signatures.calibration
    views = before.views if before else _common_views(signatures.visible, people)
    tables, view_tables = {}, {}
    for key, matcher in keyed.items():
        rows = strangers.shifted(matcher, before, key) if before else strangers.fit(matcher, views)
        tables[key] = _table(rows[: signatures.space.patches])
        if views:
            view_tables[key] = _table(rows[signatures.space.patches :])
    usual = {key: strangers.usual(matcher) for key, matcher in keyed.items()}
    return Calibration(SIZES, tables, views, view_tables, usual)


def tail(scores: NDArray[Any], rates: Row, people: int) -> Row:
    """Give the scores that these shares of strangers' pairs exceed.

    Past what the sample supports, the tail is taken as exponential, with the slope of its last
    part. Bounded scores thin out faster than that, so the error is towards refusing.
    """
    # Many photos of few people make many pairs, but only pairs of people are independent.
    last = min(0.1, max(_SUPPORT / len(scores), 4 / (people * (people - 1))))
    earlier = min(0.5, 30 * last)
    *read, high, low = np.quantile(scores, 1 - np.r_[np.maximum(rates, last), last, earlier])
    slope = (high - low) / np.log(earlier / last)
    return np.asarray(read + slope * np.log(np.maximum(last / rates, 1)), np.float64)


class _Strangers:
    """The pairs of different people that share a patch."""

    def __init__(self, signatures: Signatures, people: NDArray[np.intp], rates: Row) -> None:
        self._signatures, self._rates, self._people = signatures, rates, people
        flags = signatures.visible.astype(np.float32)
        self._shared = (flags @ flags.T).astype(np.uint8) * (people[:, None] != people)
        if not self._shared.any():
            raise ValueError("no two people have a visible patch in common")

    def usual(self, matcher: Scorer) -> tuple[float, ...]:
        """Give a middling score, over the median lest chance earn an allowance, and a high one."""
        some = self._signatures[:1500]
        scores = matcher.scores(some, some)[self._shared[: len(some), : len(some)] > 0]
        return tuple(np.quantile(scores.astype(np.float64), [0.54, 0.97]).round(4).tolist())

    def shifted(self, matcher: Scorer, before: Calibration, key: str) -> list[Row]:
        """Keep the differences between an earlier calibration's rows, and fit their level."""
        key = key if key in before.tables else next(iter(before.tables))
        patterns, which = np.unique(self._signatures.visible, axis=0, return_inverse=True)
        levels = before.thresholds(key, patterns[:, None], patterns, _TYPICAL_SIZE)
        scores = matcher.scores(self._signatures, self._signatures)
        margins = scores - levels.astype(np.float32)[np.ix_(which.ravel(), which.ravel())]
        shift = self._tail(margins, self._shared > 0)
        at, steps = np.log(_TYPICAL_SIZE), np.log(before.sizes)
        rows = [*before.tables[key], *before.view_tables.get(key, ())]
        return [np.interp(at, steps, row) + shift for row in rows]

    def fit(self, matcher: Scorer, views: tuple[str, ...]) -> list[Row]:
        scores = matcher.scores(self._signatures, self._signatures)
        rows = self._by_count(matcher, scores)
        view = view_of(self._signatures.visible, views)
        for probe, entry in product(range(len(views)), repeat=2):
            pairs = np.outer(view == probe, view == entry) & (self._shared > 0)
            rows.append(self._tail(scores, pairs) if pairs.any() else rows[0])
        return rows

    def _by_count(self, matcher: Scorer, scores: NDArray[Any]) -> list[Row]:
        """Give a row for each count of shared patches. Fewer patches never need less."""
        patches = self._signatures.space.patches
        partial = ~self._signatures.visible.all(axis=1)
        both = np.outer(partial, partial)
        counts = np.bincount(self._shared.ravel(), minlength=patches + 1)[1:]
        enough = min(int(counts.sum()), max(_FEWEST_PAIRS, int(counts.sum()) // 100))
        rows: list[Row] = []
        level, most = np.full(len(self._rates), -np.inf), patches
        for least in range(patches, 0, -1):
            if counts[least - 1 : most].sum() >= enough:
                pairs = (self._shared >= least) & (self._shared <= most)
                for part in (pairs, pairs & both):
                    if part.sum() >= enough:
                        level = np.maximum(level, self._tail(scores, part))
                rows += [level] * (most - least + 1)
                most = least - 1
        # Counts that the photos don't have enough of are made, by hiding patches.
        while most:
            least = max(1, most - most // 4)
            level = np.maximum(level, self._with_hidden(matcher, least))
            rows += [level] * (most - least + 1)
            most = least - 1
        return rows[::-1]

    def _with_hidden(self, matcher: Scorer, count: int) -> Row:
        """Give the worst row over runs of `count` neighbouring patches, as a cover would leave."""
        some = self._signatures[:1500]
        patches, rows = some.space.patches, []
        for first in np.unique(np.linspace(0, patches - count, 3).astype(int)):
            kept = (np.arange(patches) >= first) & (np.arange(patches) < first + count)
            fewer = Signatures(
                some.features,
                visible=some.visible & kept,
                attributes=some.attributes,
                recipe=some.recipe,
            )
            scores = matcher.scores(fewer, fewer)
            pairs = np.isfinite(scores) & (self._shared[: len(some), : len(some)] > 0)
            rows += [self._tail(scores, pairs)] if pairs.any() else []
        return np.asarray(np.max(rows, axis=0) if rows else -np.inf)

    def _tail(self, scores: NDArray[Any], pairs: Flags) -> Row:
        people = len(np.unique(self._people[: len(pairs)][pairs.any(axis=0) | pairs.any(axis=1)]))
        return tail(scores[pairs], self._rates, people)


def _usable(signatures: Signatures, labels: Any) -> tuple[Signatures, NDArray[np.intp]]:
    """Drop the faces that show nothing, and shuffle so that any first part is a fair sample."""
    labels = np.asarray(list(labels))
    if labels.shape != (len(signatures),):
        raise ValueError(f"there are {len(signatures)} signatures, but {len(labels)} labels")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(signatures.visible.any(axis=1)))
    rows = rows[:_MOST_ROWS]
    names, people = np.unique(labels[rows], return_inverse=True)
    if len(names) < FEWEST_PEOPLE:
        raise ValueError(
            f"calibration needs the faces of at least {FEWEST_PEOPLE} people, not {len(names)}"
        )
    return signatures[rows], people


def _common_views(visible: Flags, people: NDArray[np.intp]) -> tuple[str, ...]:
    patterns = ("".join(map(str, flags)) for flags in visible.astype(int))
    counts = Counter(pattern for pattern, _ in dict.fromkeys(zip(patterns, people, strict=True)))
    common = [view for view, count in counts.most_common(_MOST_VIEWS) if count >= _FEWEST_IN_VIEW]
    return tuple(sorted(common, reverse=True))


def _table(rows: list[Row]) -> Table:
    # Rounded up and past the quantile, so that scores tied with it don't pass.
    return tuple(tuple(((np.floor(row * 1e4) + 1) / 1e4).tolist()) for row in rows)
