"""Decides which of a person's new photos are refused, because they may be of somebody else."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from facesig._arrays import Ids
from facesig.decision.naming import NOBODY
from facesig.gallery import Gallery
from facesig.workflows.enrolment.agreement import Claim, leader, people_among
from facesig.workflows.enrolment.layout import shared_name
from facesig.workflows.enrolment.plan import Entry, Plan, Request


class Candidate(NamedTuple):
    """A face to enrol. `entries` are those that already hold this very face."""

    request: Request
    claim: Claim
    entries: list[Entry]


class Review:
    """One person's new photos, and what their faces show. Each fact is found when first needed.

    Args:
        verifies: whether faces that don't match are of two people.
    """

    def __init__(
        self, candidates: Sequence[Candidate], gallery: Gallery, plan: Plan, *, verifies: bool
    ) -> None:
        self._candidates, self._gallery, self._plan = candidates, gallery, plan
        self._requests = [one.request for one in candidates]
        self._claims = [one.claim for one in candidates]
        self._first, self._label = self._requests[0], self._requests[0].label
        self._recipe_verifies = verifies
        self._rival = plan.rival(self._first)  # such photos come in blocks of their own

    def refusals(self) -> list[str | None]:
        """Give the reason for refusing each photo, or None. The first rule that applies decides."""
        if self._plan.is_vouched_for(self._first):
            return [None] * len(self._candidates)
        label = self._label
        rules: list[tuple[Callable[[int], object], Callable[[int], str | None]]] = [
            (self._is_untestable, _accept),
            (lambda _: self.mixed_folders, lambda _: self.mixed_folders),
            (self._is_enrolled_so, _accept),
            (lambda row: self._people[row] == self._person, _accept),
            (
                lambda _: self._person is not None,
                self._because(f"it matches none of {label}'s other photos"),
            ),
            (lambda _: self._rival, self._under_two_names),
            (lambda _: True, self._because(f"the photos of {label} don't match each other")),
        ]
        return [
            next(verdict(row) for applies, verdict in rules if applies(row))
            for row in range(len(self._candidates))
        ]

    @cached_property
    def mixed_folders(self) -> str | None:
        """Say what is wrong, if the subfolders of a new name hold different people."""
        if self._is_new and self._verifies:
            return shared_name(self._requests, self._claims, self._people)
        return None

    @property
    def warning(self) -> str | None:
        """Say so, if photos that the user vouches for match none of the person's entries."""
        vouched = self._plan.is_vouched_for(self._first) and self._label != NOBODY
        if vouched and self._enrolled and self._verifies and self._person not in self._people[:-1]:
            return f"matches none of {self._label}'s other photos, but is taken on your word"
        return None

    def _is_untestable(self, row: int) -> bool:
        """Tell whether there is nothing to compare a photo with, or a mismatch would mean nothing.

        A name that is contested, or that came from a rename, needs a match whatever the recipe.
        """
        if self._rival:
            return False
        alone = len(self._candidates) == 1 and not self._enrolled
        return alone or (self._requests[row].name == self._label and not self._verifies)

    def _is_enrolled_so(self, row: int) -> bool:
        return any(entry.label == self._label for entry in self._candidates[row].entries)

    def _because(self, cause: str) -> Callable[[int], str]:
        def reason(row: int) -> str:
            entries = self._candidates[row].entries
            stays = f", so it stays enrolled as {entries[0].label}" if entries else ""
            how = "with --name" if self._first.digest else "by that name"
            return f"{cause}{stays}: if it is {self._label}, enrol it alone {how}"

        return reason

    def _under_two_names(self, row: int) -> str:
        rival = self._plan.rival(self._requests[row])
        return self._because(f"one photo is under two names, here and as {rival}")(row)

    @cached_property
    def _verifies(self) -> bool:
        alone = len(self._candidates) == 1 and not self._plan.having("label", self._label)
        return self._recipe_verifies and not alone and self._claims[0].is_calibrated()

    @cached_property
    def _enrolled(self) -> list[int]:
        """The ids of the person's entries that this run leaves in place."""
        plan, label = self._plan, self._label
        replaced = {e.id for r in self._requests if r.name == label for e in plan.replaced_by(r)}
        entries = plan.having("label", label)
        return [e.id for e in entries if e.id not in replaced and not plan.is_leaving(e)]

    @cached_property
    def _is_new(self) -> bool:
        """Whether the new photos alone define this person. Contested ones can't."""
        return not self._enrolled and (self._first.root is None or not self._rival)

    @cached_property
    def _people(self) -> Ids:
        """A number for the person in each photo, and then for the enrolled one, if any."""
        enrolled = self._gallery.get(self._enrolled) if self._enrolled else None
        return people_among(self._claims, enrolled)

    @cached_property
    def _person(self) -> int | None:
        """The number of the person whom the name means, if that can be told."""
        if self._enrolled:
            return int(self._people[-1])
        return leader(self._people, self._claims) if self._is_new else None


def _accept(row: int) -> None:
    return None
