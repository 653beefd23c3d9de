"""Chooses a probe's name among the people who match it, or says why it gets none."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Ids
from facesig.decision.offsets import Values
from facesig.decision.rule import Rule

NOBODY = "<nobody>"  # the label of faces that must get no name


@dataclass(frozen=True)
class Decision:
    """What a gallery makes of one probe.

    Attributes:
        label: the person's, or None for a stranger.
        nearest: the label of the entry that matched, or else of the best-scoring one.
        id: of that entry; -1 if no entry shares a patch with the probe.
        score: of that entry; -inf if there is none.
        threshold: the score that it needed.
        match: whether it reached that, and nothing below stood against it.
        vote: a fitted matcher's own score for `nearest`, whom it picked. `score` is then the patch
            score, which must confirm the pick.
        contested: the pick reached its threshold, but another person's entry did so by more.
        offset: the part of `threshold` that is for how much the two faces resemble everybody.
        rival: another person who fits almost as well as `nearest`. The face is one of the two.
        taken: a better face of the same photo has the name.
        nobody: it is nearest to a face that was tagged as nobody.
    """

    label: str | int | None
    nearest: str | int | None
    id: int
    score: float
    threshold: float
    match: bool
    vote: float | None = None
    contested: bool = False
    offset: float = 0.0
    rival: str | int | None = None
    taken: bool = False
    nobody: bool = False

    @property
    def indistinct(self) -> bool:
        """Whether the score would do for clear faces, but strangers like these reach it too."""
        return self.threshold - self.offset <= self.score < self.threshold

    @property
    def reason(self) -> str | None:
        """Why there is no name, in words; None for a match, and for a score that is just low."""
        if self.id < 0 or self.threshold == np.inf:
            return "too little is seen of both faces to compare them"
        if self.nobody:
            return "tagged as nobody"
        if self.rival is not None:
            return f"either {self.nearest} or {self.rival}: they fit almost equally"
        if self.taken:
            return f"another face in this photo is a better match for {self.nearest}"
        if self.contested:
            return "the matcher and the patch score pick different people"
        if self.indistinct:
            return "too indistinct to tell: strangers with faces like these score as high"
        return None


class Candidates(NamedTuple):
    """For each probe, some people by their best entry: `(q, k)` arrays, padded with id -1."""

    labels: NDArray[np.object_]
    ids: Ids
    scores: Floats
    thresholds: Values
    offsets: Values


def is_name(labels: NDArray[np.object_]) -> Flags:
    return np.asarray(np.not_equal(labels, np.array(None)) & (labels != NOBODY))


def runners_up(margins: Values, labels: NDArray[np.object_], rule: Rule) -> Values:
    """Give `(q, k)` margins with -inf for everyone who may be the probe's own person.

    That is the best one, one who ties with them, and whoever matches and has no name.
    """
    unnamed = (margins >= 0) & ~is_name(labels)
    others = -np.sort(-np.where(unnamed, -np.inf, margins), axis=1)
    others[others[:, 1] >= np.maximum(others[:, 0] - rule.tie, 0), 1] = -np.inf
    others[(others[:, 0] >= 0) | ~unnamed.any(axis=1), 0] = -np.inf
    return others


def choose(candidates: Candidates, rule: Rule) -> list[Decision]:
    """Give each probe's decision.

    Of the people who match, one with a name wins, and then the one with the widest margin. Where
    nobody matches, the decision tells of the best score.
    """
    labels, ids, scores, thresholds, offsets = candidates
    with np.errstate(invalid="ignore"):
        margins = np.where(ids >= 0, scores - thresholds, -np.inf)
    matches, tagged = margins >= 0, labels == NOBODY
    named = is_name(labels)
    order = np.lexsort((ids, -scores, np.where(matches, -margins, np.inf), ~(matches & named)))
    rows, first = np.arange(len(ids)), order[:, 0]
    has_name = (matches & named)[rows, first]
    score, margin = scores[rows, first, None], margins[rows, first, None]

    with np.errstate(invalid="ignore"):
        close = (margins > margin - rule.tie) | (matches & (abs(scores - score) < rule.tie))
    close &= named & has_name[:, None] & (rule.calibration is not None)
    close[rows, first] = False
    second = np.where(close, margins, -np.inf).argmax(axis=1)

    # A tag of nobody beats a name only if it is plainly nearer, or is this very picture.
    nearer = (scores > score + rule.tie) | (scores >= np.maximum(score, rule.copies(thresholds)))
    tagged &= np.where(has_name[:, None], nearer, matches)
    nobody = tagged.any(axis=1)
    at = rows, np.where(nobody, tagged.argmax(axis=1), first)
    nearest = np.where(labels[at] == NOBODY, np.array(None), labels[at])
    tied = close.any(axis=1) & ~nobody
    rivals = np.where(tied, labels[rows, second], np.array(None))
    match = matches[at] & ~tied & ~nobody
    columns = nearest, ids[at], scores[at], thresholds[at], match, offsets[at], rivals, nobody
    return [
        Decision(
            who if ok else None, who, id_, got, needs, ok, offset=offset, rival=rival, nobody=no
        )
        for who, id_, got, needs, ok, offset, rival, no in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]


def one_face_a_name(
    decisions: Sequence[Decision], photos: Sequence[Hashable], rule: Rule
) -> list[Decision]:
    """Leave each name to the best face of a photo, and to others only if they match clearly.

    A mirror or a collage shows a person twice, but far more often the second face is a relative's.
    """
    kept, given = list(decisions), set()
    rows = [row for row, made in enumerate(kept) if None not in (made.label, photos[row])]
    for row in sorted(rows, key=lambda row: kept[row].threshold - kept[row].score):
        made = kept[row]
        if (photos[row], made.label) in given and made.score < made.threshold + rule.clear:
            kept[row] = replace(made, label=None, match=False, taken=True)
        given.add((photos[row], made.label))
    return kept
