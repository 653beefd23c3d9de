"""Sorts faces into a folder.

The record is written before any file, and again at the end. So after an interruption the next run
knows each file that was made, and makes the rest.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache as memoised
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

from facesig.datasets.folders import ONLY_SORTED, files_below
from facesig.decision.naming import NOBODY
from facesig.errors import FacesigError, needs_extra
from facesig.gallery.records import Label
from facesig.recipes import Face
from facesig.workflows.cache.database import Digests, SignatureCache
from facesig.workflows.cluster.sorting.folder import SortedFolder, is_sorted_folder
from facesig.workflows.cluster.sorting.placing import Placer
from facesig.workflows.cluster.sorting.record import Placed, Record, stamp_of
from facesig.workflows.cluster.sorting.spelling import (
    NUMBERED,
    file_name,
    folder_name,
    take_free,
    variants,
)
from facesig.workflows.progress import Progress, silent
from facesig.workflows.tags.keys import (
    FaceKey,
    digests_of,
    keys_and_digests,
    pictures_in,
    searched_folders,
)

logger = logging.getLogger(__name__)

_LOCK = ".facesig-lock"


class Person(NamedTuple):
    """One person's faces. Without a label, their subfolder is numbered."""

    faces: Sequence[tuple[Path, Face]]
    label: Label | None
    number: int = 0


def refuse_holding(top: Path, photos: Sequence[Path]) -> None:
    """Raise FacesigError if the photos to sort are in `top`, or if its record is damaged."""
    real = top.resolve()
    Record.load(top)
    for folder in {photo.parent for photo in photos}:
        if folder.resolve().is_relative_to(real):
            raise FacesigError(f"{top} holds the photos of {folder}: sort into a folder of its own")


def sort_faces(
    top: Path,
    people: Sequence[Person],
    *,
    copy: bool = False,
    searched: Sequence[Path] = (),
    cache: SignatureCache | None = None,
    progress: Progress = silent,
) -> list[str]:
    """Add the faces that are not in a folder yet, and give each person's subfolder.

    A person without a label goes where their faces are. One with a label takes along those that
    still lie where an earlier run put them. `NOBODY` does only that, and gets no new files.

    Args:
        copy: make copies, also in place of the links that are there.
        searched: the files and folders in which the photos were found.
    """
    with needs_extra("photos"):
        from filelock import FileLock

    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(top / _LOCK):
        if not is_sorted_folder(top) and not files_below(top):
            (top / ONLY_SORTED).touch()
        run = _Sorting(SortedFolder(top, cache), cache)
        subfolders = run.plan(people)
        run.record.folders = searched_folders([*run.record.folders, *searched])
        run.record.save(top)
        try:
            run.carry_out(copy, progress)
        finally:
            run.record.save(top)
    return subfolders


class _Sorting:
    """One run: `plan` decides what is to be done, and `carry_out` does it."""

    def __init__(self, folder: SortedFolder, cache: SignatureCache | None) -> None:
        self.record, self._top, self._cache = folder.record, folder.top, cache
        self._people, self._files = dict(folder.people), folder.files
        self._names = {file.name.casefold() for file in folder.files}
        self._variants = memoised(variants)  # so that a thousand files of one name go on counting
        self._new: list[Placed] = []
        self._moves: list[tuple[Placed, str, str]] = []  # with the new subfolder, and its label
        self._lost: set[Placed] = set()  # those whose picture is not at the path that we have
        self._found: dict[Placed, FaceKey] = {}  # those whose picture is at another path now
        self._misleading: dict[Placed, Path] = {}  # links that now lead to some other picture
        for origin in folder.unfinished:
            with suppress(OSError):  # it has files
                (self._top / origin).rmdir()
                self._people.pop(origin, None)

    def plan(self, people: Sequence[Person]) -> list[str]:
        """Give each person's subfolder."""
        everyone = [face for person in people for face in person.faces]
        faces, digests = keys_and_digests(everyone, self._cache)
        earlier = (one.face.path for one in self.record.placed)
        digests |= digests_of((path for path in earlier if path not in digests), self._cache)
        found = iter(self._recognise(faces, digests))
        self._check_reused_paths(digests)
        own = [list(islice(found, len(person.faces))) for person in people]
        placed = [[one for one in some if isinstance(one, Placed)] for some in own]
        subfolders = list(self._subfolders(people, placed))
        for person, subfolder, some in zip(people, subfolders, own, strict=True):
            label = None if person.label is None else str(person.label)
            for one in some:
                if isinstance(one, FaceKey) and label != NOBODY:
                    self._new.append(Placed(one, self._free_name(one.path), subfolder, label))
                elif isinstance(one, Placed) and label is not None and one.origin != subfolder:
                    self._moves.append((one, subfolder, label))
        self.record.placed += self._new
        return subfolders

    def carry_out(self, copy: bool, progress: Progress) -> None:
        for one, path in self._misleading.items():
            path.unlink()
            one.file = None
        self._move_to_labels()
        placer = Placer(self._top)
        make = placer.copy if copy else placer.link
        outdated = [p for p in self.record.placed if p not in self._lost] if copy else self._found
        links = [(one, link) for one in outdated if (link := self._link_of(one))]
        new = [(one, self._top.joinpath(one.origin, one.name)) for one in self._new]
        make_folder = memoised(partial(Path.mkdir, exist_ok=True))
        for one, target in progress([*links, *new], "Sorting"):
            face = self._found.get(one, one.face)
            make_folder(target.parent)
            make(face.path, target, replace=one.file is not None)
            one.face, one.stamp = face, stamp_of(target)
        for one, face in self._found.items():
            if one.file:
                one.face = face
        done = {one.file for one, _ in links}
        left = (
            sum((self._top / f).is_symlink() for f in self._files if f not in done) if copy else 0
        )
        if left:
            message = "%d of the files in %s are still links: their photos are gone, or not known"
            logger.warning(message, left, self._top)

    def _recognise(
        self, faces: Sequence[FaceKey], digests: Mapping[Path, Digests]
    ) -> list[Placed | FaceKey | None]:
        """Give each face's record; or the face if it is new; or None if it must get no file."""
        waiting: dict[Path | str, list[Placed]] = defaultdict(list)
        for one in self.record.placed:
            there = digests.get(one.face.path)
            if there and one.face.picture in pictures_in(there):
                one.face = one.face._replace(
                    picture=there.picture
                )  # of an older release, it differs
                waiting[one.face.path].append(one)
            else:
                self._lost.add(one)
                waiting[one.face.picture].append(one)
        deleted = defaultdict(list)
        for face in (*self.record.rejected, *self.record.deleted):
            deleted[face.picture].append(face)

        def recognise(face: FaceKey) -> Placed | FaceKey | None:
            pictures = pictures_in(digests.get(face.path))
            for candidates in (waiting.get(face.path, []), *(waiting.get(p, []) for p in pictures)):
                if one := next((one for one in candidates if one.face.is_at(face.box)), None):
                    candidates.remove(one)
                    if one in self._lost:
                        self._lost.remove(one)
                        self._found[one] = face
                    return one
            unwanted = any(old.is_at(face.box) for key in pictures for old in deleted.get(key, ()))
            return None if unwanted or not face.picture else face

        return list(map(recognise, faces))

    def _check_reused_paths(self, digests: Mapping[Path, Digests]) -> None:
        """Find the links whose target is another picture now, and where theirs has gone."""
        places = {
            picture: path for path, there in digests.items() for picture in pictures_in(there)
        }
        for one in [one for one in self._lost if one.face.path in digests]:
            if place := places.get(one.face.picture):
                self._lost.remove(one)
                self._found[one] = one.face._replace(path=place)
            elif link := self._link_of(one):
                self._misleading[one] = link
                one.stamp = None  # so that it is not taken for one that the user deleted

    def _link_of(self, one: Placed) -> Path | None:
        return link if one.file and (link := self._top / one.file).is_symlink() else None

    def _subfolders(
        self, people: Sequence[Person], placed: Sequence[Sequence[Placed]]
    ) -> Iterator[str]:
        homes = {person: name for name, person in self._people.items()}
        taken = {path.name.casefold() for path in self._top.iterdir()}
        # Using the number of a renamed subfolder again would make two groups look like one.
        taken |= {one.origin for one in self.record.placed if NUMBERED.fullmatch(one.origin)}
        spare = (f"group-{number}" for number in count(len(people)))
        # Counts of the files that were put in one subfolder, and are still together.
        lots = [Counter((o.file.parent, o.origin) for o in own if o.file) for own in placed]
        sizes = Counter(lot for own in lots for lot in own.elements())
        for person, own in zip(people, lots, strict=True):
            if person.label is not None:
                if (label := str(person.label)) not in homes:
                    homes[label] = take_free(variants(folder_name(label)), taken)
                yield homes[label]
            elif held := [lot for lot, faces in own.most_common() if 2 * faces > sizes[lot]]:
                yield held[0][0].as_posix()
            else:
                yield take_free(chain([f"group-{person.number}"], spare), taken)

    def _free_name(self, photo: Path) -> str:
        return take_free(self._variants(*file_name(photo)), self._names)

    def _move_to_labels(self) -> None:
        """Bring files to their labels' subfolders, but for those that the user has moved."""
        make_folder, emptied = memoised(partial(Path.mkdir, exist_ok=True)), set()
        for one, subfolder, label in self._moves:
            if one.file is None or one.file.parts[:-1] != (one.origin,):
                continue
            new = Path(subfolder, one.name)
            if new in self._files:
                new = new.with_name(self._free_name(new))
            make_folder((target := self._top / new).parent)
            (self._top / one.file).rename(target)
            self._files[new] = self._files.pop(one.file)
            emptied.add(one.origin)
            one.file, one.name, one.origin, one.label = new, new.name, subfolder, label
        for subfolder in emptied:
            with suppress(OSError):  # something is left in it
                (self._top / subfolder).rmdir()
