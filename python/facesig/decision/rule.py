"""The one rule that says whether a score is a match.

A pair matches if its score is at least the sum of three numbers:

- the calibration's threshold, for the patches that the pair showed and for the number of chances
  that a stranger has;
- the mean of the two faces' offsets, for how much each resembles everybody;
- the gallery's own offset, for how much its people resemble each other even so.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags
from facesig.calibration import Calibration
from facesig.decision.offsets import People, Values, offsets_of
from facesig.matcher import PATCH_SCORE, BaseMatcher, Kind
from facesig.signatures import Signatures

SAMPLE = 128  # of a gallery's entries, which are enough to tell what it is like
ONE_PLACE = 30  # the strangers from a person's own camera that even a short clip allows for

_TAIL_OVER_MEDIAN = 1.6  # how much further one camera moves strangers' top scores than their median
_COUNTED_IN_FULL = 1000  # entries
_IDENTICAL = 0.02  # under the highest score: only copies of one picture come nearer
_DOUBTFUL = 0.15  # an offset past that of nearly every clear photo of an adult


class Side(NamedTuple):
    """What the rule needs of faces: `(..., m)` visible flags and `(...)` offsets."""

    visible: Flags
    offsets: Values

    def at(self, index: Any) -> "Side":
        return Side(self.visible[index], self.offsets[index])


@dataclass(frozen=True, eq=False)
class Rule:
    """The thresholds of one matcher in one gallery.

    Attributes:
        calibration: None if the caller gave a `fixed` threshold, which is all of the rule then.
        size: the gallery's entries.
        strangers: how many strangers the false-match rate is for, all together.
        same_camera: how many of those the camera of one entry may have filmed.
        alike: the gallery's own offset.
        most_offset: no face's offset counts for more.
        highest: the score of two identical faces. Offsets alone never refuse those.
        crowds: the offsets of a sample of its entries.
    """

    calibration: Calibration | None
    key: str
    fixed: float = np.inf
    size: float = 1
    strangers: float = 1
    same_camera: float = 0
    alike: float = 0
    most_offset: float = np.inf
    highest: float = np.inf
    crowds: Values = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def of(
        cls,
        calibration: Calibration | None,
        matcher: BaseMatcher,
        probes: Signatures,
        threshold: float | None = None,
    ) -> Self:
        """Give the rule for a gallery of one. Raises ValueError if there can be none."""
        key = matcher.key_for(probes)
        if threshold is not None:
            with np.errstate(over="ignore"):
                return cls(None, key, float(np.float32(threshold)))  # as range_search compares
        if calibration is None:
            raise ValueError(
                "these signatures have no calibration, so there is no telling a stranger from a "
                "match: call gallery.calibrate(), run `facesig calibrate`, or pass threshold="
            )
        calibration.rows(key)
        if (native := matcher.native) is None:
            return cls(calibration, key)
        highest = 1 + native.attribute_weight * bool(probes.space.attributes)
        return cls(calibration, key, highest=highest)

    def in_gallery(self, sample: Signatures, labels: Any, matcher: BaseMatcher) -> Self:
        """Give the rule for a gallery of `size`, from an even sample of its entries."""
        if self.calibration is None or self.size < 3:
            return self
        side = self.side(sample)
        rule = replace(self, crowds=side.offsets)
        if self.key not in self.calibration.usual:
            return rule
        scores, probes = np.asarray(matcher.scores(sample, sample)), side.at(np.s_[:, None])
        # Entries without a label are one person if they match each other.
        matching = (scores >= rule.thresholds(probes, side)) | np.eye(len(sample), dtype=bool)
        people = people_of(labels, matching.argmax(axis=1))
        scores = (scores - pair_offsets(probes.offsets, side.offsets))[people[:, None] != people]
        if not (scores := scores[np.isfinite(scores)]).size:
            return rule
        middling, high = self.calibration.usual[self.key]
        pairs = len(set(people)) * (len(set(people)) - 1) / 2  # a few's median is mostly chance
        rise = _TAIL_OVER_MEDIAN * (float(np.median(scores)) - middling) * pairs / (pairs + 3)
        return replace(rule, alike=max(0.0, min(rise, high - middling)))

    def side(self, faces: Signatures) -> Side:
        model = self.calibration.offsets if self.calibration else None
        return Side(faces.visible, offsets_of(model, faces).clip(0, self.most_offset))

    def thresholds(self, probes: Side, entries: Side) -> Values:
        """Give the score that each pair needs. The two sides broadcast."""
        return self.parts(probes, entries)[0]

    def parts(self, probes: Side, entries: Side) -> tuple[Values, Values]:
        """Give each pair's threshold, and how much of it is for the offsets."""
        offsets = pair_offsets(probes.offsets, entries.offsets)
        if self.calibration is None:
            return offsets + self.fixed, offsets
        flags = probes.visible, entries.visible
        needed = self.calibration.thresholds(self.key, *flags, self._chances(probes)) + self.alike
        if self.same_camera:  # which allows for the camera itself, so not on top of `alike`
            chances = self.same_camera * self.calibration.one_camera
            needed = np.maximum(needed, self.calibration.thresholds(self.key, *flags, chances))
        counted = self._counted(needed, offsets)
        return needed + counted, counted

    def lowest(self, probes: Side) -> Values:
        """Give, for each probe, a score under which no entry can match."""
        if self.calibration is None:
            return probes.offsets + self.fixed
        least = self.calibration.lowest(self.key, self._chances(probes)) + self.alike
        return least + self._counted(least, pair_offsets(probes.offsets, 0.0))

    def margins(self, scores: Any, probes: Signatures, entries: Signatures) -> Values:
        """Give `(q, n)` scores less their thresholds: 0 or more is a match."""
        needed = self.thresholds(self.side(probes).at(np.s_[:, None]), self.side(entries))
        return np.asarray(np.where(np.isfinite(scores), scores, -np.inf) - needed)

    def _counted(self, needed: Values, offsets: Values) -> Values:
        """Cap offsets, so that they never refuse two copies of one picture."""
        if self.highest == np.inf:
            return offsets + np.zeros_like(needed)
        return np.minimum(offsets, self.highest - _IDENTICAL - needed).clip(0)

    def _chances(self, probes: Side) -> Any:
        """Count a stranger's chances of a false match: one for each entry that is of their kind.

        An entry with a larger offset than the probe's is of another kind, and its offset makes a
        false match rarer than the tables allow for. So it counts for that much less of a chance.
        """
        assert self.calibration is not None
        if self.size <= _COUNTED_IN_FULL or not self.crowds.any():
            return self.size * self.strangers
        low, high = self.calibration.lowest(self.key, [self.size, self.size * np.e])
        scale = 2 * max(high - low, 1e-6)
        # The mean of exp(-max(entry - probe, 0)), from the sums over each tail of the entries.
        entries, probe = np.sort(self.crowds) / scale, probes.offsets / scale
        tails = np.r_[np.logaddexp.accumulate(-entries[::-1])[::-1], -np.inf]
        below = entries.searchsorted(probe)
        share = (below + np.exp(probe + tails[below])) / len(entries)
        return np.maximum(self.size * share, _COUNTED_IN_FULL) * self.strangers


def people_of(labels: Iterable[Any], unlabelled: Any = None) -> People:
    """Number the people. An entry without a label counts as a person of its own.

    Args:
        unlabelled: a key for each entry. Those without a label are one person if they share it.
    """
    numbers: dict[object, int] = {}
    keys = (
        (None, row if unlabelled is None else unlabelled[row]) if label is None else label
        for row, label in enumerate(labels)
    )
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def decisive_matcher(matcher: BaseMatcher) -> BaseMatcher:
    """Give the matcher whose scores meet the thresholds. A fitted one only picks the person."""
    return matcher if matcher.kind is Kind.PAIRS else PATCH_SCORE


def reaches(scores: NDArray[np.floating], threshold: float) -> Flags:
    """Flag the scores that match at one plain threshold, compared in their own precision."""
    with np.errstate(over="ignore"):
        return np.asarray(scores >= scores.dtype.type(threshold))


def pair_offsets(probes: Any, entries: Any) -> Values:
    return np.asarray((probes + entries) / 2)


def margins(
    probes: Signatures, entries: Signatures, *, size: float = 1, lenient: bool = False
) -> Values:
    """Give `(q, n)` patch scores less their thresholds in a gallery of `size`; 0 or more matches.

    Args:
        lenient: ask whether the faces may be one person's, and not whether they surely are. Two
            photos of one infant seldom reach their threshold, so a mismatch says little there.

    Raises:
        ValueError: neither side has a calibration for the patch score.
    """
    rule = Rule.of(entries.calibration or probes.calibration, PATCH_SCORE, probes)
    rule = replace(rule, size=size, most_offset=_DOUBTFUL if lenient else np.inf)
    return rule.margins(PATCH_SCORE.scores(probes, entries), probes, entries)
