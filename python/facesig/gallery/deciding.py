"""Names a probe, or declines to: searches, and hands what it finds to the rule."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from facesig._arrays import Ids
from facesig.decision.offsets import Values
from facesig.decision.rule import SAMPLE, Rule, Side, decisive_matcher, pair_offsets
from facesig.gallery.records import Label
from facesig.gallery.searching import Found, batches, best, reaching
from facesig.gallery.store import View
from facesig.matcher import PATCH_SCORE, BaseMatcher, Kind
from facesig.signatures import Signatures

NOBODY = "<nobody>"  # the label of faces that must get no name

_SHORTLIST = 8
_SECOND_FACE = 0.12  # the margin that a face needs if a better one in its photo has the name
_PROBES_AT_ONCE = 4096
_ENTRIES_AT_ONCE = 4096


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

    label: Label | None
    nearest: Label | None
    id: int
    score: float
    threshold: float
    match: bool
    vote: float | None = None
    contested: bool = False
    offset: float = 0.0
    rival: Label | None = None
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


def rule_for(
    view: View, probes: Signatures, threshold: float | None, matcher: BaseMatcher, only: Ids | None
) -> Rule:
    """Give the rule for the gallery, or for `only` some of its slots as if they were all."""
    if view.space is not None:
        view.space.check(probes.space, "probes", "the gallery's signatures", attributes=False)
    scorer = decisive_matcher(matcher)
    rule = Rule.of(view.calibration or probes.calibration, scorer, probes, threshold)
    size = view.size if only is None else len(only)
    if rule.calibration is None or not size:
        return rule
    known = view.rules.get(rule.key) if only is None else None
    if known is None or known.calibration is not rule.calibration:
        slots = view.sample(SAMPLE, only)
        known = replace(rule, size=size).in_gallery(
            view.signatures(slots), view.labels(slots), scorer
        )
        if only is None:
            view.rules[rule.key] = known
    return known


def decide(
    view: View, probes: Signatures, rule: Rule, matcher: BaseMatcher, only: Ids | None
) -> list[Decision]:
    decider = _matched if matcher.kind is Kind.PAIRS else _confirmed
    blocks = batches(probes, _PROBES_AT_ONCE)
    return [made for some in blocks for made in decider(view, some, rule, matcher, only)]


def one_face_a_name(decisions: Sequence[Decision], photos: Sequence[Hashable]) -> list[Decision]:
    """Leave each name to the best face of a photo, and to others only if they match clearly.

    A mirror or a collage shows a person twice, but far more often the second face is a relative's.
    """
    kept, given = list(decisions), set()
    for row in sorted(range(len(kept)), key=lambda row: kept[row].threshold - kept[row].score):
        made = kept[row]
        if made.label is None or photos[row] is None:
            continue
        if (photos[row], made.label) in given and made.score < made.threshold + _SECOND_FACE:
            kept[row] = replace(made, label=None, match=False, taken=True)
        given.add((photos[row], made.label))
    return kept


def names(
    view: View, probes: Signatures, rule: Rule, matcher: BaseMatcher, only: Ids | None
) -> list[Label | None]:
    """Give the labels that `decide` would, without finding any stranger's nearest entry."""
    if not matcher.native or matcher.kind is not Kind.PAIRS:
        return [made.label for made in decide(view, probes, rule, matcher, only)]
    labels: list[Label | None] = []
    for some in batches(probes, _PROBES_AT_ONCE):
        if (
            rule.calibration is None
        ):  # with one threshold for all, the best entry wins if it is named
            floors = np.full(len(some), rule.fixed, np.float32)
            slots = best(view, some, 1, matcher, only, floors)[2][:, 0]
            found, winners = view.labels(slots).tolist(), slots[slots >= 0]
            if found.count(None) + len(winners) == len(found) and NOBODY not in found:
                labels += found
                continue
        labels += [made.label for made in _matched(view, some, rule, matcher, only, nearest=False)]
    return labels


def _matched(
    view: View,
    probes: Signatures,
    rule: Rule,
    matcher: BaseMatcher,
    only: Ids | None,
    nearest: bool = True,
) -> list[Decision]:
    side = rule.side(probes)
    lowest = rule.lowest(side)
    least = (lowest - 1e-5).astype(np.float32)
    shortlist = best(view, probes, _SHORTLIST, matcher, only, None if nearest else least)
    chosen, floors = _choose(view, shortlist, rule, side, lowest)
    # An entry past the shortlist can still win: if it needs less, or if it alone has a label.
    more = (shortlist[0][:, -1] >= floors - 1e-6) & (shortlist[2][:, -1] >= 0)
    if (unsure := np.flatnonzero(more)).size:
        rivals = reaching(view, probes[unsure], least[unsure], matcher, only)
        for place, (scores, ids, slots) in rivals:
            row, found = unsure[place], (scores[None], ids[None], slots[None])
            chosen[row] = _choose(view, found, rule, side.at([row]), lowest[[row]])[0][0]
    return chosen


def _confirmed(
    view: View, probes: Signatures, rule: Rule, matcher: BaseMatcher, only: Ids | None
) -> list[Decision]:
    """Let a fitted matcher pick the person, and name them only if the patch score would.

    A classifier's scores are relative, so it is sure of strangers too. This way it can name no
    more of them than the calibration allows.
    """
    top = best(view, probes, 1, matcher, only)
    votes, ids, slots = top[0][:, 0], top[1][:, 0], top[2][:, 0]
    picked, plain = view.labels(slots), _matched(view, probes, rule, PATCH_SCORE, only)
    decisions = list(plain)
    elsewhere: dict[tuple[Label | None, int], list[int]] = {}
    for row, (label, made) in enumerate(zip(picked, plain, strict=True)):
        if slots[row] < 0:
            decisions[row] = Decision(None, None, -1, -np.inf, np.inf, False)
        elif label is None and made.label is not None:
            continue  # an entry without a label never hides a name
        elif made.id != ids[row] and (label is None or made.nearest != label):
            elsewhere.setdefault((label, slots[row] if label is None else -1), []).append(row)
    for (label, slot), rows in elsewhere.items():
        own = np.array([slot]) if label is None else view.with_labels(np.array([label], object))
        own = own if only is None else np.intersect1d(own, only, assume_unique=True)
        theirs = _matched(view, probes[rows], rule, PATCH_SCORE, own)
        for row, made in zip(rows, theirs, strict=True):
            contested = made.match and rule.calibration is not None
            decisions[row] = (
                replace(made, label=None, match=False, contested=True) if contested else made
            )
    return [replace(made, vote=vote) for made, vote in zip(decisions, votes.tolist(), strict=True)]


def _choose(
    view: View, found: Found, rule: Rule, probes: Side, lowest: Values
) -> tuple[list[Decision], Values]:
    """Give each probe's decision, and the score from which another entry could change it.

    Of the entries that match, one with a label wins, and then the one with the widest margin.
    Where there is a name, a smaller offset alone is no reason to search past the shortlist.
    """
    scores, ids, slots = found
    needed, offsets = np.full(slots.shape, np.inf), np.zeros(slots.shape)
    worth = scores >= lowest[:, None] - 1e-6
    worth[:, 0] = True
    rows, places = np.nonzero(worth & (slots >= 0))
    for start in range(0, len(rows), _ENTRIES_AT_ONCE):
        at = rows[start : start + _ENTRIES_AT_ONCE], places[start : start + _ENTRIES_AT_ONCE]
        ours, theirs = probes.at(at[0]), _side(view, slots[at], rule)
        needed[at], offsets[at] = rule.parts(ours, theirs)
    matches = (scores >= needed) & (slots >= 0)
    labels = view.labels(np.where(worth, slots, -1))
    named = matches & np.not_equal(labels, np.array(None))
    with np.errstate(invalid="ignore"):
        margins = np.where(matches, scores - needed, -np.inf)
    at = np.arange(len(scores)), np.lexsort((ids, -scores, -margins, ~named))[:, 0]
    columns = labels[at], ids[at], scores[at], needed[at], matches[at], offsets[at]
    made = zip(*(column.tolist() for column in columns), strict=True)
    decisions = [
        Decision(label if match else None, label, id_, score, needs, match, offset=offset)
        for label, id_, score, needs, match, offset in made
    ]
    decisions = [
        replace(made, label=None, nearest=None, match=False, nobody=made.match)
        if made.nearest == NOBODY
        else made
        for made in decisions
    ]
    if rule.calibration is None:  # with one threshold for all, a lower score never leads
        return decisions, np.where(named[at], np.inf, lowest)
    to_lead = margins[at] + offsets[at] - pair_offsets(probes.offsets, 0.0)
    return decisions, lowest + np.where(named[at], to_lead.clip(0), 0)


def _side(view: View, slots: Ids, rule: Rule) -> Side:
    if rule.calibration is None or rule.calibration.offsets is None:
        return Side(view.visible(slots), np.zeros(len(slots)))
    return rule.side(view.signatures(slots))
