"""Names a probe, or declines to: searches, and hands what it finds to the rule."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Ids
from facesig._blocks import slices
from facesig.decision.naming import NOBODY as NOBODY
from facesig.decision.naming import Candidates, Decision, choose, runners_up
from facesig.decision.offsets import Values
from facesig.decision.rule import RUNNERS_UP, Rule, Side, decisive_matcher, people_of
from facesig.gallery.people import adjustments
from facesig.gallery.records import Label, Objects
from facesig.gallery.searching import Found, batches, best, reaching
from facesig.gallery.store import View
from facesig.matcher import PATCH_SCORE, BaseMatcher, Kind
from facesig.signatures import Signatures

_SHORTLIST = RUNNERS_UP + 2  # people: those, the best and a rival
# Among so many people, only scores within the rule's reach stand out. A floor makes a search fast.
_LARGE = 5000
_PROBES_AT_ONCE = 4096
_ENTRIES_AT_ONCE = 4096
_ROUNDING = 1e-5
_BLANK = Decision(None, None, -1, -np.inf, np.inf, False)


def rule_for(
    view: View, probes: Signatures, threshold: float | None, matcher: BaseMatcher, only: Ids | None
) -> Rule:
    """Give the rule for the gallery, or for `only` some of its slots as if they were all."""
    if view.space is not None:
        view.space.check(probes.space, "probes", "the gallery's signatures", attributes=False)
    calibration = view.calibration or probes.calibration
    rule = Rule.of(calibration, decisive_matcher(matcher), probes, threshold)
    return rule if rule.calibration is None else replace(rule, size=view.count_people(only))


def decide(
    view: View, probes: Signatures, rule: Rule, matcher: BaseMatcher, only: Ids | None
) -> list[Decision]:
    decider = _matched if matcher.kind is Kind.PAIRS else _confirmed
    blocks = batches(probes, _PROBES_AT_ONCE)
    return [made for some in blocks for made in decider(view, some, rule, matcher, only)]


def names(
    view: View, probes: Signatures, rule: Rule, matcher: BaseMatcher, only: Ids | None
) -> list[Label | None]:
    """Give the labels that `decide` would, without finding any stranger's nearest entry."""
    if not matcher.native or matcher.kind is not Kind.PAIRS:
        return [made.label for made in decide(view, probes, rule, matcher, only)]
    labels: list[Label | None] = []
    for some in batches(probes, _PROBES_AT_ONCE):
        if rule.calibration is None:  # with one threshold, the best entry wins if it has a name
            floors = np.full(len(some), rule.fixed, np.float32)
            slots = best(view, some, 1, matcher, only, floors)[2][:, 0]
            found, winners = view.labels(slots).tolist(), slots[slots >= 0]
            if found.count(None) + len(winners) == len(found) and NOBODY not in found:
                labels += found
                continue
        labels += [made.label for made in _matched(view, some, rule, matcher, only, nearest=False)]
    return labels


def margins(view: View, probes: Signatures, slots: Ids, rule: Rule, matcher: BaseMatcher) -> Values:
    """Give `(q, len(slots))` scores less the thresholds that `decide` would hold them to."""
    scores = np.asarray(matcher.scores(probes, view.signatures(slots)))
    search = _Search(view, probes, rule, matcher, None)
    local = search.local_offsets(search.hits(search.shortlist()))
    every_row = np.ones((len(probes), 1), np.int64)
    found = scores, every_row * view.ids_at(slots), every_row * slots
    needed = search.candidates(search.hits(found, every=True), local).thresholds
    return np.asarray(np.where(np.isfinite(scores), scores, -np.inf) - needed)


def local_offsets(view: View, faces: Signatures, rule: Rule, matcher: BaseMatcher) -> Values:
    """Give the local offsets of faces that may be in the gallery under several names."""
    search = _Search(view, faces, rule, matcher, None)
    hits = search.hits(search.shortlist())
    return search.local_offsets(hits._replace(labels=np.full(hits.labels.shape, None)))


class _Hits(NamedTuple):
    """What a search found, as `(q, k)` arrays.

    Attributes:
        parts: what `Rule.parts` gives for each pair alone.
        person: what each threshold rises or falls by for the person's other photos.
        margins: with that, but before any local offset; -inf for a hit that does not count.
    """

    found: Found
    labels: Objects
    entries: Side
    parts: tuple[Values, Values]
    person: Values
    margins: Values


class _Search:
    """The steps from a block of probes to their candidates."""

    def __init__(
        self, view: View, probes: Signatures, rule: Rule, matcher: BaseMatcher, only: Ids | None
    ) -> None:
        self._view, self._rule, self._matcher, self._only = view, rule, matcher, only
        self.probes, self.side = probes, rule.side(probes)
        self.lowest = rule.lowest(self.side)
        self.floors = (self.lowest - rule.reach - _ROUNDING).astype(np.float32)
        self._entries = view.size if only is None else len(only)
        self._has_floor = rule.calibration is None or rule.size >= _LARGE

    def at(self, rows: Any) -> "_Search":
        part = copy(self)
        part.probes, part.side = self.probes[rows], self.side.at(rows)
        part.lowest, part.floors = self.lowest[rows], self.floors[rows]
        return part

    def shortlist(self, nearest: bool = False) -> Found:
        """Find the best people. With `nearest`, also those who are far below the threshold."""
        floors = self.floors if self._has_floor and not nearest else None
        return best(self._view, self.probes, _SHORTLIST, self._matcher, self._only, floors, True)

    def hits(self, found: Found, *, every: bool = False, names_only: bool = False) -> _Hits:
        """Read the entries that were found.

        Args:
            every: also those under a probe's floor, of which only its first is read otherwise.
            names_only: the thresholds need not be exact where the name is certain.
        """
        (scores, _, slots), view, rule = found, self._view, self._rule
        if self._has_floor and not every:
            first = np.arange(slots.shape[1]) == 0
            slots = np.where(first | (scores >= self.floors[:, None]), slots, -1)
        labels, entries = view.labels(slots), _sides_at(view, slots, self.probes, rule)
        parts = rule.parts(self.side.at(np.s_[:, None]), entries)
        margins = np.where(slots >= 0, scores - parts[0], -np.inf)
        hits = _Hits(found, labels, entries, parts, np.zeros(()), margins)
        if rule.calibration is None or self._entries == rule.size:
            return hits
        spare = np.full(len(scores), -np.inf)
        if self._has_floor and not every:
            # Reading a person's photos takes long. Do it only where it can change the answer.
            margins = np.where(margins < -rule.credit, -np.inf, margins)
            if names_only:
                sole = (np.isfinite(margins).sum(axis=1) == 1) & (scores[:, -1] < self.lowest)
                spare[sole] = (margins.max(axis=1) - self.local_offsets(hits))[sole]
        alone = labels, scores, margins
        person = adjustments(
            view, self.probes, self.side, alone, spare, rule, self._matcher, self._only
        )
        return hits._replace(person=person, margins=hits.margins - person)

    def local_offsets(self, hits: _Hits) -> Values:
        others = runners_up(hits.margins, hits.labels, self._rule)
        return self._rule.local_offsets(others, self._rule.size - 1, self.probes.space.patches)

    def candidates(self, hits: _Hits, local: Values) -> Candidates:
        needed, offsets = hits.parts
        if local.any() or hits.person.any():
            ours = self.side.at(np.s_[:, None])
            needed, offsets = self._rule.parts(ours, hits.entries, local[:, None], hits.person)
        needed = np.where(hits.entries.visible.any(axis=-1), needed, np.inf)
        return Candidates(hits.labels, hits.found[1], hits.found[0], needed, offsets)

    def deeper(self) -> Iterator[tuple[int, Found]]:
        """Yield each probe's row, with all the people whose score may match."""
        floors = (self.lowest - _ROUNDING).astype(np.float32)
        for row, found in reaching(self._view, self.probes, floors, self._matcher, self._only):
            firsts = np.sort(np.unique(people_of(self._view.labels(found[2])), True)[1])
            yield row, (found[0][None, firsts], found[1][None, firsts], found[2][None, firsts])


def _matched(
    view: View,
    probes: Signatures,
    rule: Rule,
    matcher: BaseMatcher,
    only: Ids | None,
    nearest: bool = True,
) -> list[Decision]:
    """Decide by the scores of pairs. Without `nearest`, a plain stranger's decision is blank."""
    search, decisions = _Search(view, probes, rule, matcher, only), [_BLANK] * len(probes)
    found, least = search.shortlist(nearest), search.lowest - rule.credit - _ROUNDING
    rows = np.flatnonzero((found[2][:, 0] >= 0) & (nearest | (found[0][:, 0] >= least)))
    if not rows.size:
        return decisions
    if len(rows) < len(probes):
        search, found = search.at(rows), (found[0][rows], found[1][rows], found[2][rows])
    hits = search.hits(found, names_only=not nearest)
    local = search.local_offsets(hits)
    chosen = choose(search.candidates(hits, local), rule)
    if (unsure := _unsure(search, found, chosen, local, rule)).size:
        for place, deep in search.at(unsure).deeper():
            one = search.at([row := int(unsure[place])])
            (chosen[row],) = choose(one.candidates(one.hits(deep), local[[row]]), rule)
    for row, made in zip(rows.tolist(), chosen, strict=True):
        decisions[row] = made
    return decisions


def _unsure(
    search: _Search, found: Found, chosen: list[Decision], local: Values, rule: Rule
) -> Ids:
    """Give the probes for which someone past the shortlist may win.

    That is someone who needs a lower score, or who alone has a name. Where there is a name
    already, a smaller offset alone is no reason to search further.
    """
    scores, _, slots = found
    rows = np.flatnonzero((slots[:, -1] >= 0) & (scores[:, -1] >= search.lowest - _ROUNDING))

    def may_change(row: int) -> bool:
        made = chosen[row]
        if made.label is None and made.rival is None:
            return True
        if rule.calibration is None:  # with one threshold for all, a lower score never leads
            return False
        lead = made.score - made.threshold + made.offset - search.side.offsets[row] / 2
        to_lead = search.lowest[row] + local[row] + max(lead, 0) - _ROUNDING
        return bool(scores[row, -1] >= to_lead)

    return np.array([row for row in rows.tolist() if may_change(row)], np.int64)


def _sides_at(view: View, slots: Ids, probes: Signatures, rule: Rule) -> Side:
    """Read each entry once. Slot -1 shows no patch."""
    distinct, places = np.unique(slots, return_inverse=True)
    side = Side(np.zeros((len(distinct), probes.space.patches), np.bool_), np.zeros(len(distinct)))
    held = np.flatnonzero(distinct >= 0)
    for block in slices(len(held), _ENTRIES_AT_ONCE):
        at = held[block]
        if rule.calibration is None or rule.calibration.offsets is None:
            side.visible[at] = view.visible(distinct[at])
        else:
            side.visible[at], side.offsets[at] = rule.side(view.signatures(distinct[at]))
    return side.at(places.reshape(slots.shape))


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
            decisions[row] = _BLANK
        elif made.nobody or (label is None and made.label is not None):
            continue  # no pick overrules a tag, and an entry without a label never hides a name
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
