"""Checks a sample of faces for a folder of people that was given one level too high or low."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

import numpy as np

from facesig._arrays import Ids
from facesig.datasets.folders import LayoutError, too_low
from facesig.gallery.records import Label
from facesig.signatures import Signatures
from facesig.workflows.enrolment.agreement import Claim, components, leader, matches, people_among
from facesig.workflows.enrolment.plan import Plan, Request

T = TypeVar("T")

# The sample is drawn from the names with the most photos, and the folders with the most names.
_NAMES, _PHOTOS_EACH, _PHOTOS_OF_THE_LARGEST = 16, 6, 64
_FOLDERS, _NAMES_EACH = 4, 8
_STRICT_SIZE = 100  # a gallery size, at whose threshold mere look-alikes don't count as one person


class Layout:
    """The names that a run's folders give. `sample` lists the photos that `check` must see."""

    def __init__(self, requests: Sequence[Request], plan: Plan) -> None:
        by_label: dict[Label | None, list[Request]] = defaultdict(list)
        by_root: dict[Path, dict[Label | None, Request]] = defaultdict(dict)
        for request in requests:
            if request.root is None:
                continue
            by_label[request.label].append(request)
            # An enrolled photo that was moved to a folder of its own is a correction.
            if len(request.parts) == 1 or plan.held(request) or not plan.moved_here(request):
                by_root[request.root].setdefault(request.label, request)
        new = {label for label in by_label if not plan.having("label", label)}
        self._held, self._alone = len(by_label) - len(new), len(by_label) == 1

        largest = _largest([by_label[label] for label in by_label if label in new], _NAMES)
        large = sum(len(photos) > _PHOTOS_EACH for photos in largest)
        quota = max(_PHOTOS_EACH, _PHOTOS_OF_THE_LARGEST // max(large, 1))
        self._names = [spread(photos, quota) for photos in largest]

        folders = [
            sorted(firsts.values(), key=lambda request: request.label not in new)
            for firsts in by_root.values()
            if len(firsts) > 1 and not new.isdisjoint(firsts)
        ]
        self._folders = [firsts[:_NAMES_EACH] for firsts in _largest(folders, _FOLDERS)]
        groups = (*self._names, *self._folders)
        self.sample = list(dict.fromkeys(request for some in groups for request in some))

    def check(self, claims: Mapping[Request, Claim], *, verifies: bool) -> None:
        """Raise LayoutError if the sample's usable faces contradict their names.

        Args:
            verifies: whether faces that don't match are of two people. If not, a name counts as
                several people's only by its subfolders.
        """
        for firsts in self._folders:
            faces = {request.digest: request for request in firsts if request in claims}
            _refuse_one_person(list(faces.values()), claims)
        # Stop only if the extra people under mixed names are at least as many as the sound names.
        sound, mixed = self._held, []
        for sampled in self._names:
            if not (photos := [request for request in sampled if request in claims]):
                continue
            places = [(request.root, request.parts[1:-1][:1]) for request in photos]
            if verifies and claims[photos[0]].is_calibrated():
                people = _people_under_one_name([claims[request] for request in photos], places)
            else:
                people = len(set(places)) if self._alone else 1
            if people > 1:
                mixed.append((people, photos))
            elif len(set(places)) > 1 or not places[0][1]:  # a lone subfolder may be the person
                sound += 1
        if mixed and sum(people - 1 for people, _ in mixed) >= sound:
            raise _too_high(*max(mixed, key=lambda name: name[0]))


def shared_name(photos: Sequence[Request], claims: Sequence[Claim], people: Ids) -> str | None:
    """Say what is wrong, if a new name's subfolders hold different people.

    They do if its most common face is confined to one subfolder, and another subfolder is mostly
    of somebody else. If that face is the most common in several, as with folders by year, the
    name is sound.
    """
    if (main := leader(people, claims)) is None:
        main = int(np.bincount(people).argmax())
    folders: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, photo in enumerate(photos):
        folders[photo.parts[1:-1]].append(row)
    own, others = {}, {}
    for folder, rows in folders.items():
        if main in people[rows] and leader(people[rows], [claims[r] for r in rows]) in (main, None):
            own[folder] = next(row for row in rows if people[row] == main)
        elif plain := [row for row in rows if claims[row].plain and people[row] != main]:
            others[folder] = plain[0]
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*own, strict=False))
    home = tuple(names[0] for names in levels)
    outside = [row for folder, row in others.items() if folder[: len(home)] != home]
    if not outside:
        return None
    one, other = photos[min(own.values())], photos[outside[0]]
    top = (one.root or Path()) / one.parts[0]
    return (
        f"the subfolders of {top} hold different people, as in {one.path} and {other.path}: if "
        f"they are people's folders, give {_typed(top)} itself; if all are {one.label}'s, enrol "
        "one photo alone with --name, and run this again"
    )


def _people_under_one_name(claims: Sequence[Claim], places: Sequence[object]) -> int:
    """Count the people; but give 1 if one of them has most of the photos, in every subfolder."""
    people = people_among(claims)
    main = leader(people, claims)
    clear = [row for row, claim in enumerate(claims) if claim.plain] or range(len(claims))
    theirs = {place for place, person in zip(places, people, strict=True) if person == main}
    if theirs.issuperset(places[row] for row in clear):
        return 1
    return len({people[row] for row in clear})


def _refuse_one_person(firsts: Sequence[Request], claims: Mapping[Request, Claim]) -> None:
    if len(firsts) < 2:
        return
    signatures = Signatures.concat(claims[request].signature for request in firsts)
    people = components(matches(signatures, signatures, _STRICT_SIZE))
    rows = np.flatnonzero(people == np.bincount(people).argmax())
    if 3 * len(rows) > 2 * len(firsts):
        names = ", ".join(repr(firsts[row].label) for row in rows[:3])
        raise _too_low(firsts[0], f"one person would get several names, such as {names}")


def _too_low(request: Request, seen: str) -> LayoutError:
    return too_low(request.root or request.path.parent, request.path, request.label, seen)


def _too_high(people: int, photos: Sequence[Request]) -> LayoutError:
    first, last = photos[0], photos[-1]
    seen = f"{people} people or more seem to share the name {first.label!r}"
    if len(first.parts) == 1 and first.root != last.root:
        return _too_low(first, seen)
    folder = (first.root or Path()) / first.parts[0]
    return LayoutError(
        f"{seen}, in photos from {first.path} to {last.path}. Nothing was enrolled.\n"
        f"If {folder} holds people's folders or photos, give {_typed(folder)} itself. If it is "
        f"one person's, leave it out with --exclude {_typed(first.parts[0])}, and add their "
        "photos to a gallery one at a time: facesig enroll GALLERY PHOTO --name NAME"
    )


def _typed(path: Path | str) -> str:
    return shlex.quote(str(path))


def _largest(groups: Iterable[list[T]], count: int) -> list[list[T]]:
    return sorted(groups, key=len, reverse=True)[:count]


def spread(items: Sequence[T], count: int) -> list[T]:
    """Take up to `count` items, evenly spaced."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round()
    return [items[int(place)] for place in places]
