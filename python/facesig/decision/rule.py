"""The one rule that says whether a score is a match.

A pair matches if its score is at least the sum of four numbers:

- the calibration's threshold, for the patches that the pair showed and for the number of people
  whom a stranger could be taken for;
- the mean of the two faces' offsets, for how much each resembles everybody;
- the local offset, for how much the probe resembles other people in this gallery;
- the person's adjustment, for what their other photos say. `decision/person.py` gives it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags
from facesig.calibration import FEW_PEOPLE, Calibration
from facesig.decision.copies import copy_threshold
from facesig.decision.offsets import People, Values, offsets_of, pair_offsets
from facesig.decision.tail import best_of_strangers
from facesig.matcher import PATCH_SCORE, BaseMatcher, Kind
from facesig.signatures import Signatures

ONE_PLACE = 30  # the strangers from a person's own camera that even a short clip allows for
RUNNERS_UP = 6  # the people whose scores give the local offset

# These are in units of `Rule.spread`, so that they suit any matcher's scale.
_TIE = 0.25  # two people within this fit equally well
_CLEAR = 0.65  # a margin that relatives seldom reach
_REACH = 0.5
_CREDIT = 0.3
_LOCAL_NOISE = 0.08  # runners-up score this much more than expected by chance alone
_MOST_LOCAL = 1.5

_LOCAL_GAIN = 2.5  # how much further kinship or a camera moves the best score than the next ones
_LOCAL_PRIOR = 4  # ordinary runners-up that are averaged in, since one or two say little
_USUAL_SPREAD = 0.18  # of cosines of face embeddings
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
        size: the gallery's people.
        strangers: how many strangers the false-match rate is for, all together.
        same_camera: how many of those the camera of one entry may have filmed.
        most_offset: no face's offset counts for more.
        highest: the score of two identical faces, if the matcher has one.
    """

    calibration: Calibration | None
    key: str
    fixed: float = np.inf
    size: float = 1
    strangers: float = 1
    same_camera: float = 0
    most_offset: float = np.inf
    highest: float = np.inf

    @classmethod
    def of(
        cls,
        calibration: Calibration | None,
        matcher: BaseMatcher,
        probes: Signatures,
        threshold: float | None = None,
    ) -> Self:
        """Give the rule for a gallery of one. Raises ValueError if there can be none."""
        key, highest = matcher.key_for(probes), np.inf
        if native := matcher.native:
            highest = 1 + native.attribute_weight * bool(probes.space.attributes)
        if threshold is not None:
            with np.errstate(over="ignore"):  # in float32, as range_search compares
                return cls(None, key, float(np.float32(threshold)), highest=highest)
        if calibration is None:
            raise ValueError(
                "these signatures have no calibration, so there is no telling a stranger from a "
                "match: call gallery.calibrate(), run `facesig calibrate`, or pass threshold="
            )
        calibration.rows(key)
        return cls(calibration, key, highest=highest)

    @property
    def usual(self) -> tuple[float, ...] | None:
        """A middling and a high score of two strangers, if the calibration has them."""
        return self.calibration.usual.get(self.key) if self.calibration else None

    @property
    def spread(self) -> float:
        """The distance between those two."""
        return usual[1] - usual[0] if (usual := self.usual) else _USUAL_SPREAD

    @property
    def tie(self) -> float:
        """The difference under which two people fit equally well."""
        return _TIE * self.spread

    @property
    def clear(self) -> float:
        """The margin that shows a person to be in one photo twice."""
        return _CLEAR * self.spread

    @property
    def reach(self) -> float:
        """How far under the threshold a runner-up still counts in a large gallery."""
        return _REACH * self.spread if self.calibration else 0.0

    @property
    def credit(self) -> float:
        """The most that a person's other photos can lower a threshold by."""
        return _CREDIT * self.spread if self.calibration else 0.0

    def corroborated(self) -> Self:
        """Give the rule for matches that other evidence backs: a user's name, or a whole group.

        That keeps relatives out, so a few faces need not meet the thresholds of a large gallery.
        """
        if self.calibration is None or self.calibration.smallest <= FEW_PEOPLE:
            return self
        return replace(self, calibration=replace(self.calibration, smallest=FEW_PEOPLE))

    def side(self, faces: Signatures) -> Side:
        model = self.calibration.offsets if self.calibration else None
        return Side(faces.visible, offsets_of(model, faces).clip(0, self.most_offset))

    def thresholds(self, probes: Side, entries: Side, local: Any = 0.0) -> Values:
        """Give the score that each pair needs. The arguments broadcast."""
        return self.parts(probes, entries, local)[0]

    def parts(
        self, probes: Side, entries: Side, local: Any = 0.0, person: Any = 0.0
    ) -> tuple[Values, Values]:
        """Give each pair's threshold, and how much of it is for the two faces' offsets."""
        offsets = pair_offsets(probes.offsets, entries.offsets)
        if (calibration := self.calibration) is None:
            return offsets + self.fixed, offsets
        flags = probes.visible, entries.visible
        needed = calibration.thresholds(self.key, *flags, self.size * self.strangers) + local
        # This level allows for relatives and for the camera, so the local offset is not added.
        nearby = calibration.smallest * min(self.strangers, ONE_PLACE)
        nearby = max(nearby, self.same_camera * calibration.one_camera)
        if nearby > max(self.size * self.strangers, calibration.smallest):
            needed = np.maximum(needed, calibration.thresholds(self.key, *flags, nearby))
        counted = self._counted(needed := needed + person, offsets)
        return needed + counted, counted

    def lowest(self, probes: Side) -> Values:
        """Give, for each probe, a score under which no entry matches by itself."""
        if self.calibration is None:
            return probes.offsets + self.fixed
        least = self.calibration.lowest(self.key, self.size * self.strangers)
        return np.asarray(least + self._counted(least, pair_offsets(probes.offsets, 0.0)))

    def margins(self, scores: Any, probes: Signatures, entries: Signatures) -> Values:
        """Give `(q, n)` scores less the thresholds of each pair alone: 0 or more is a match."""
        needed = self.thresholds(self.side(probes).at(np.s_[:, None]), self.side(entries))
        return np.asarray(np.where(np.isfinite(scores), scores, -np.inf) - needed)

    def copies(self, thresholds: Values) -> Values:
        """Give the score from which pairs with these thresholds are one picture."""
        if self.highest == np.inf:
            return np.full(np.shape(thresholds), np.inf)
        attributes = self.highest - 1
        return np.asarray(attributes + copy_threshold(thresholds - attributes))

    def local_offsets(self, margins: Values, people: float, patches: int) -> Values:
        """Give, for each probe, how much more it resembles its runners-up than strangers do.

        Relatives, children of one age and faces from one camera all score high with each other.
        A probe that is near several people is probably one more such neighbour.

        Args:
            margins: `(q, k)` scores less their thresholds, against people other than the probe's
                own. NaN and -inf are left out.
            people: how many those are the best of.
        """
        if not self.usual or people < 1 or not np.isfinite(margins).any():
            return np.zeros(len(margins))
        whole = Side(np.ones(patches, np.bool_), np.zeros(()))
        # Margins have the offsets and hidden patches taken out, so these are clear faces' scores.
        scores = -np.sort(-margins.clip(max=0), axis=1) + self.thresholds(whole, whole)
        expected = best_of_strangers(self.usual, int(people), min(RUNNERS_UP, scores.shape[1]))
        excess = scores[:, : len(expected)] - expected
        mean = np.where(np.isfinite(excess), excess, 0).sum(axis=1) / (len(expected) + _LOCAL_PRIOR)
        local = _LOCAL_GAIN * (mean - _LOCAL_NOISE * self.spread)
        return np.asarray(local.clip(0, _MOST_LOCAL * self.spread))

    def _counted(self, needed: Values, offsets: Values) -> Values:
        """Cap offsets, so that they never refuse two copies of one picture."""
        if self.highest == np.inf:
            return offsets + np.zeros_like(needed)
        return np.maximum(np.minimum(offsets, self.copies(needed + offsets) - needed), 0)


def people_of(labels: Iterable[Any]) -> People:
    """Number the people. An entry without a label counts as a person of its own."""
    numbers: dict[object, int] = {}
    keys = ((None, row) if label is None else label for row, label in enumerate(labels))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def decisive_matcher(matcher: BaseMatcher) -> BaseMatcher:
    """Give the matcher whose scores meet the thresholds. A fitted one only picks the person."""
    return matcher if matcher.kind is Kind.PAIRS else PATCH_SCORE


def reaches(scores: NDArray[np.floating], threshold: float) -> Flags:
    """Flag the scores that match at one plain threshold, compared in their own precision."""
    with np.errstate(over="ignore"):
        return np.asarray(scores >= scores.dtype.type(threshold))


def margins(
    probes: Signatures, entries: Signatures, *, size: float = 1, lenient: bool = False
) -> Values:
    """Give `(q, n)` patch scores less their thresholds among `size` faces; 0 or more matches.

    This checks faces that a user has already named, so the rule is `Rule.corroborated`.

    Args:
        lenient: ask whether the faces may be one person's, and not whether they surely are. Two
            photos of one infant seldom reach their threshold, so a mismatch says little there.

    Raises:
        ValueError: neither side has a calibration for the patch score.
    """
    rule = Rule.of(entries.calibration or probes.calibration, PATCH_SCORE, probes).corroborated()
    rule = replace(rule, size=size, most_offset=_DOUBTFUL if lenient else np.inf)
    return rule.margins(PATCH_SCORE.scores(probes, entries), probes, entries)
