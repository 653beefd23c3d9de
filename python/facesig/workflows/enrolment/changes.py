"""Decides what each photo of a run changes in the gallery, and commits that."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np

from facesig._blocks import batches
from facesig.decision.naming import NOBODY
from facesig.gallery import Gallery
from facesig.gallery.records import Label
from facesig.signatures import Signatures
from facesig.workflows.enrolment.agreement import Claim
from facesig.workflows.enrolment.plan import Entry, Plan, Request
from facesig.workflows.enrolment.refusals import Candidate, Review
from facesig.workflows.people.same_face import are_same_face, entries_holding, other_names

logger = logging.getLogger(__name__)

Status = Literal["added", "replaced", "moved", "unchanged", "removed", "skipped"]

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
        self._refused: dict[Label | None, str] = {}  # why a name is skipped in all its blocks
        self._remarks: dict[Request, str] = {}  # on faces that are taken all the same
        self._warned: set[frozenset[Label | None]] = set()

    def confirm(self, held: Mapping[Request, Entry]) -> list[Enrolment]:
        """For photos that are enrolled already, update moved paths and erase outdated entries."""
        plan, results, found = self._plan, [], {}
        kept: dict[int, Entry] = {}  # for each entry that is erased, the one with the same face
        for request, entry in held.items():
            if entry.id in kept:
                results.append(_skipped_as_copy(request, kept[entry.id]))
                continue
            results.append(Enrolment(request.path, request.label, "unchanged", entry.id))
            plan.claimed.add(entry.id)
            if plan.has_lost_its_file(entry):
                found[entry.id] = entry._replace(source=request.source)
            kept |= {
                old.id: entry for old in (*plan.outdated(request), *self._other_entries_of(entry))
            }
        for some in batches(found.values(), _ENTRIES_AT_ONCE):
            self._write(some, self._gallery.get([entry.id for entry in some]), new=False)
        self._erase(list(kept))
        return results

    def commit(self, block: Mapping[Request, Claim | str]) -> list[Enrolment]:
        """Enrol a block of photos, each given with its face or the reason why it has none."""
        results: dict[Request, Enrolment] = {}
        people = defaultdict(list)
        usable = {request: claim for request, claim in block.items() if isinstance(claim, Claim)}
        for candidate in self._candidates(usable):
            if result := self._already_enrolled(candidate):
                results[candidate.request] = result
            else:
                people[candidate.request.label].append(candidate)
        accepted = []
        for candidates in people.values():
            for candidate, reason in zip(candidates, self._refusals(candidates), strict=True):
                request = candidate.request
                if reason is None:
                    accepted.append(candidate)
                else:
                    results[request] = skipped(request.path, request.label, reason)
        if accepted:
            results |= self._store(accepted)
        return [
            skipped(request.path, request.label, claim)
            if isinstance(claim, str)
            else results[request]
            for request, claim in block.items()
        ]

    def _other_entries_of(self, entry: Entry) -> list[Entry]:
        """Give the other entries of this face, which a gallery from an older release may have."""
        same = self._plan.having("digest", entry.digest)
        if not (others := [other for other in same if other.id not in self._plan.claimed]):
            return []
        signatures = self._gallery.get([one.id for one in (entry, *others)])
        return list(
            compress(others, are_same_face(signatures, [entry.digest] * len(signatures))[0, 1:])
        )

    def _candidates(self, claims: Mapping[Request, Claim]) -> list[Candidate]:
        if not claims:
            return []
        signatures = Signatures.concat(claim.signature for claim in claims.values())
        found = entries_holding(self._gallery, signatures, [request.digest for request in claims])
        if unknown := [id_ for ids in found for id_ in ids if id_ not in self._plan]:
            self._plan.learn(self._gallery.entries(ids=unknown))
        held = {r: [self._plan[id_] for id_ in ids] for r, ids in zip(claims, found, strict=True)}
        self._plan.follow_renames(held)
        candidates = []
        for request, claim in claims.items():
            same = held[request]
            # Faces that were enrolled under one name are known to be of one person.
            bond = same[0].label if same and same[0].label != NOBODY else None
            candidates.append(Candidate(request, claim._replace(bond=bond), same))
        return candidates

    def _already_enrolled(self, candidate: Candidate) -> Enrolment | None:
        """Give the result for a face that is in the gallery, and is to stay as it is."""
        request, _, same = candidate
        for entry in same:
            if entry.label != request.label:
                if entry.id in self._plan.claimed:
                    return _skipped_as_copy(request, entry)
            elif len(same) == 1 and not self._has_new_source(request, entry):
                self._plan.claimed.add(entry.id)
                return Enrolment(request.path, request.label, "unchanged", entry.id)
        return None

    def _has_new_source(self, request: Request, entry: Entry) -> bool:
        return request.digest is not None and self._plan.has_lost_its_file(entry)

    def _refusals(self, candidates: Sequence[Candidate]) -> Sequence[str | None]:
        if (label := candidates[0].request.label) in self._refused:
            return [self._refused[label]] * len(candidates)
        review = Review(candidates, self._gallery, self._plan, verifies=self._verifies)
        reasons = review.refusals()
        if reasons[0] and review.mixed_folders:
            self._refused[label] = review.mixed_folders
        if warning := review.warning:
            logger.warning("%s %s", candidates[0].request.path, warning)
            self._remarks |= {one.request: f"it {warning}" for one in candidates}
        return reasons

    def _store(self, candidates: Sequence[Candidate]) -> dict[Request, Enrolment]:
        signatures = Signatures.concat(one.claim.signature for one in candidates)
        repeats = are_same_face(signatures, [one.request.digest for one in candidates])
        results: dict[Request, Enrolment] = {}
        entries: dict[int, Entry] = {}  # by row; a new one has id -1 until it is written
        spare: list[int] = []
        taken = {entry.id for one in candidates for entry in one.entries}
        for row, (request, _, same) in enumerate(candidates):
            if first := next(
                (entries[at] for at in np.flatnonzero(repeats[row]).tolist() if at in entries), None
            ):
                results[request] = _skipped_as_copy(request, first)
                continue
            old = same + [e for e in self._plan.replaced_by(request) if e.id not in taken]
            taken.update(entry.id for entry in old)
            spare += [entry.id for entry in old[1:]]
            entries[row] = Entry(
                old[0].id if old else -1, request.label, request.source, request.digest
            )
            if same and request.root is None and not self._has_new_source(request, same[0]):
                # Keep the old source, so that enrolling its folder again can't undo the move.
                entries[row] = same[0]._replace(label=request.label)
            was = [entry.label for entry in same if entry.label != request.label]
            status: Status = "moved" if was else "replaced" if old else "added"
            reason = f"it was enrolled as {was[0]}" if was else self._remarks.get(request)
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
            results[request] = self._with_lookalike(replace(results[request], id=entry.id), other)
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
            self._plan.leaving.discard(entry.id)
        return written

    def _erase(self, ids: Sequence[int]) -> None:
        if ids:
            self._gallery.remove(ids)
            self._plan.drop(ids)

    def _with_lookalike(self, result: Enrolment, other: Label | None) -> Enrolment:
        if result.label == NOBODY:  # it may be tagged so just because it looks like somebody
            return result
        theirs = self._plan.having("label", other)
        if theirs and all(entry.id in self._plan.leaving for entry in theirs):
            return result  # that name is being corrected in this run
        if other is not None and (pair := frozenset((result.label, other))) not in self._warned:
            self._warned.add(pair)
            message = "one person may be enrolled under two names: %s (%s) looks like %s"
            logger.warning(message, result.label, result.path, other)
        return replace(result, also=other)


def _skipped_as_copy(request: Request, entry: Entry) -> Enrolment:
    reason = f"it is a copy of {entry.source or 'another face'}"
    if entry.label != request.label:
        reason += f", which is enrolled as {entry.label}, and a photo can't be under two names"
    return skipped(request.path, request.label, reason)
