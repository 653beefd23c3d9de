"""Decides what each photo of a run changes in the gallery, and commits that."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from facesig.gallery import Gallery
from facesig.gallery.records import Label
from facesig.signatures import Signatures
from facesig.workflows.enrolment.agreement import Claim, leader, people_among
from facesig.workflows.enrolment.layout import shared_name
from facesig.workflows.enrolment.plan import Entry, Plan, Request
from facesig.workflows.extraction import blocks
from facesig.workflows.twins import are_twins, other_names, twins_in

logger = logging.getLogger(__name__)

Status = Literal["added", "replaced", "moved", "unchanged", "skipped"]

_ENTRIES_AT_ONCE = 4096


@dataclass(frozen=True)
class Enrolment:
    """What became of one photo. `also` is another person whom this face matches."""

    path: Path
    label: Label | None
    status: Status
    id: int | None = None
    also: Label | None = None
    reason: str | None = None


class _Candidate(NamedTuple):
    request: Request
    claim: Claim
    twins: list[Entry]  # the entries that hold this very face of this photo


def skipped(path: Path, label: Label | None, reason: str) -> Enrolment:
    logger.warning("skipped %s: %s", path, reason)
    return Enrolment(path, label, "skipped", reason=reason)


class Changes:
    """Writes a run's photos to a gallery.

    Args:
        verifies: whether faces that don't match are of two people.
        lookalikes: search for other people whom each new face matches, and warn of them.
    """

    def __init__(self, gallery: Gallery, plan: Plan, *, verifies: bool, lookalikes: bool) -> None:
        self._gallery, self._plan = gallery, plan
        self._verifies, self._lookalikes = verifies, lookalikes
        self._shared: dict[Label | None, str] = {}  # why a name is skipped in all its blocks
        self._warned: set[frozenset[Label | None]] = set()

    def settle(self, held: Mapping[Request, Entry]) -> list[Enrolment]:
        """Note photos that are enrolled already: where they are now, and what they outdate."""
        plan, results, found = self._plan, [], {}
        kept: dict[int, Entry] = {}  # for each entry that is erased, the one with the same face
        for request, entry in held.items():
            if entry.id in kept:
                results.append(_held_elsewhere(request, kept[entry.id]))
                continue
            results.append(Enrolment(request.path, request.label, "unchanged", entry.id))
            plan.claimed.add(entry.id)
            if plan.has_lost_its_file(entry):
                found[entry.id] = entry._replace(source=request.source)
            kept |= {old.id: entry for old in (*plan.outdated(request), *self._doubles(entry))}
        for some in blocks(found.values(), _ENTRIES_AT_ONCE):
            self._write(some, self._gallery.get([entry.id for entry in some]), new=False)
        self._erase(list(kept))
        return results

    def commit(self, block: Mapping[Request, Claim | str]) -> list[Enrolment]:
        """Enrol whole people's photos, each with its face or the reason why it has none."""
        results: dict[Request, Enrolment] = {}
        people = defaultdict(list)
        usable = {request: claim for request, claim in block.items() if isinstance(claim, Claim)}
        for candidate in self._candidates(usable):
            if result := self._needless(candidate):
                results[candidate.request] = result
            else:
                people[candidate.request.label].append(candidate)
        accepted = []
        for candidates in people.values():
            for candidate, doubt in zip(candidates, self._doubts(candidates), strict=True):
                request = candidate.request
                if doubt is None:
                    accepted.append(candidate)
                else:
                    results[request] = skipped(request.path, request.label, doubt)
        if accepted:
            results |= self._store(accepted)
        return [
            skipped(request.path, request.label, claim)
            if isinstance(claim, str)
            else results[request]
            for request, claim in block.items()
        ]

    def _doubles(self, entry: Entry) -> list[Entry]:
        """Give the other entries of this face, which a gallery from an older release may have."""
        same = self._plan.having("digest", entry.digest)
        if not (others := [other for other in same if other.id not in self._plan.claimed]):
            return []
        signatures = self._gallery.get([one.id for one in (entry, *others)])
        twins = are_twins(signatures, [entry.digest] * len(signatures))[0, 1:]
        return [other for other, twin in zip(others, twins, strict=True) if twin]

    def _candidates(self, claims: Mapping[Request, Claim]) -> list[_Candidate]:
        if not claims:
            return []
        signatures = Signatures.concat(claim.signature for claim in claims.values())
        found = twins_in(self._gallery, signatures, [request.digest for request in claims])
        held = {r: [self._plan[id_] for id_ in ids] for r, ids in zip(claims, found, strict=True)}
        self._plan.follow(held)
        candidates = []
        for request, claim in claims.items():
            twins = held[request]
            bond = twins[0].label if twins else None  # photos that move together stay together
            candidates.append(_Candidate(request, claim._replace(bond=bond), twins))
        return candidates

    def _needless(self, candidate: _Candidate) -> Enrolment | None:
        """Give the result for a face that is in the gallery, and is to stay as it is."""
        request, _, twins = candidate
        for twin in twins:
            if twin.label != request.label:
                if twin.id in self._plan.claimed:
                    return _held_elsewhere(request, twin)
            elif len(twins) == 1 and not self._plan.has_lost_its_file(twin):
                self._plan.claimed.add(twin.id)
                return Enrolment(request.path, request.label, "unchanged", twin.id)
        return None

    def _doubts(self, candidates: Sequence[_Candidate]) -> list[str | None]:
        """Give, for each of one person's new photos, why it may be of somebody else."""
        requests, claims, _ = zip(*candidates, strict=True)
        label, plan = requests[0].label, self._plan
        if label in self._shared:
            return [self._shared[label]] * len(candidates)
        alone = len(candidates) == 1 and not plan.having("label", label)
        verifies = self._verifies and not alone and claims[0].is_calibrated()
        # A name that is contested, or that neither the user nor the folder gave, needs the support
        # of the person's enrolled faces, whatever the recipe.
        rival = plan.rival(requests[0])  # such photos come in blocks of their own
        checked = [verifies or bool(rival) or r.name != label for r in requests]
        replaced = {e.id for r in requests if r.name == label for e in self._replaced_by(r)}
        entries = plan.having("label", label) if any(checked) else []
        ids = [e.id for e in entries if e.id not in replaced and not plan.is_leaving(e)]
        if not any(checked) or (len(candidates) == 1 and not ids and not rival):
            return [None] * len(candidates)
        people = people_among(claims, self._gallery.get(ids) if ids else None)
        trusted = {people[-1]} if ids else set()
        if plan.is_vouched_for(requests[0]):
            if verifies and ids and trusted.isdisjoint(people[:-1]):
                message = "%s matches none of %s's other photos, but is taken on your word"
                logger.warning(message, requests[0].path, label)
            return [None] * len(candidates)
        if not ids and (requests[0].root is None or not rival):
            if verifies and (shared := shared_name(requests, claims, people)):
                self._shared[label] = shared
                return [shared] * len(candidates)
            trusted.add(leader(people, claims))
        return [
            None
            if not check or person in trusted or label in [twin.label for twin in one.twins]
            else self._doubt(one, outvoted=bool(trusted - {None}))
            for one, person, check in zip(candidates, people, checked, strict=False)
        ]

    def _doubt(self, candidate: _Candidate, *, outvoted: bool) -> str:
        request, _, twins = candidate
        if outvoted:
            doubt = f"it matches none of {request.label}'s other photos"
        elif rival := self._plan.rival(request):
            doubt = f"one photo is under two names, here and as {rival}"
        else:
            doubt = f"the photos of {request.label} don't match each other"
        stays = f", so it stays enrolled as {twins[0].label}" if twins else ""
        return f"{doubt}{stays}: if it is {request.label}, enrol it alone with --name"

    def _replaced_by(self, request: Request) -> list[Entry]:
        """Give the entries of this file's earlier content, and of another face in it."""
        other_face = self._plan.held(request)
        return self._plan.outdated(request) + ([other_face] if other_face else [])

    def _store(self, candidates: Sequence[_Candidate]) -> dict[Request, Enrolment]:
        signatures = Signatures.concat(one.claim.signature for one in candidates)
        same = are_twins(signatures, [one.request.digest for one in candidates])
        results: dict[Request, Enrolment] = {}
        entries: dict[int, Entry] = {}  # by row; a new one has id -1 until it is written
        spare: list[int] = []
        taken = {twin.id for one in candidates for twin in one.twins}
        for row, (request, _, twins) in enumerate(candidates):
            if first := next(
                (entries[at] for at in np.flatnonzero(same[row]).tolist() if at in entries), None
            ):
                results[request] = _held_elsewhere(request, first)
                continue
            old = twins + [e for e in self._replaced_by(request) if e.id not in taken]
            taken.update(entry.id for entry in old)
            spare += [entry.id for entry in old[1:]]
            entries[row] = Entry(
                old[0].id if old else -1, request.label, request.source, request.digest
            )
            if twins and request.root is None and not self._plan.has_lost_its_file(twins[0]):
                # It keeps its place, so that enrolling that folder again can't undo the move.
                entries[row] = twins[0]._replace(label=request.label)
            was = [twin.label for twin in twins if twin.label != request.label]
            status: Status = "moved" if was else "replaced" if old else "added"
            reason = f"it was enrolled as {was[0]}" if was else None
            results[request] = Enrolment(request.path, request.label, status, reason=reason)
        for new in (False, True):
            if rows := [row for row, entry in entries.items() if (entry.id < 0) == new]:
                written = self._write([entries[row] for row in rows], signatures[rows], new=new)
                entries.update(zip(rows, written, strict=True))
        self._erase(spare)
        labels = [entry.label for entry in entries.values()]
        others: Sequence[Label | None] = [None] * len(labels)
        if self._lookalikes:
            others = other_names(self._gallery, signatures[list(entries)], labels)
        for (row, entry), other in zip(entries.items(), others, strict=True):
            request = candidates[row].request
            results[request] = self._noted(replace(results[request], id=entry.id), other)
        return results

    def _write(self, entries: Sequence[Entry], signatures: Signatures, *, new: bool) -> list[Entry]:
        ids, labels, sources, digests = zip(*entries, strict=True)
        given = self._gallery.add(
            signatures,
            ids=None if new else ids,
            labels=labels,
            sources=sources,
            digests=digests,
            replace=not new,
        )
        written = [e._replace(id=id_) for e, id_ in zip(entries, given.tolist(), strict=True)]
        for entry in written:
            self._plan.put(entry)
            self._plan.claimed.add(entry.id)
        return written

    def _erase(self, ids: Sequence[int]) -> None:
        if ids:
            self._gallery.remove(ids)
            self._plan.drop(ids)

    def _noted(self, result: Enrolment, other: Label | None) -> Enrolment:
        if other is not None and (pair := frozenset((result.label, other))) not in self._warned:
            self._warned.add(pair)
            message = "one person may be enrolled under two names: %s (%s) looks like %s"
            logger.warning(message, result.label, result.path, other)
        return replace(result, also=other)


def _held_elsewhere(request: Request, entry: Entry) -> Enrolment:
    reason = f"it is a copy of {entry.source}"
    if entry.label != request.label:
        reason += f", which is enrolled as {entry.label}, and a photo can't be under two names"
    return skipped(request.path, request.label, reason)
