"""Sorts faces into a folder.

The record is written before any file, and again at the end. So after an interruption the next run
knows each file that was made, and makes the rest.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache as memoised
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

from facesig.datasets.folders import ONLY_SORTED, files_below
from facesig.errors import FacesigError, needs_extra
from facesig.gallery.deciding import NOBODY
from facesig.gallery.records import Label
from facesig.recipes import Face
from facesig.workflows.cache import SignatureCache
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
    face_keys,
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
    """One run: first what is to be done, and then the doing."""

    def __init__(self, folder: SortedFolder, cache: SignatureCache | None) -> None:
        self.record, self._top, self._cache = folder.record, folder.top, cache
        self._people = dict(folder.people)
        self._names = {file.name.casefold() for file in folder.files}
        self._files = set(folder.files)
        self._variants = memoised(variants)  # so that a thousand files of one name go on counting
        self._new: list[Placed] = []
        self._moves: list[tuple[Placed, str, str]] = []  # with the new subfolder, and its label
        self._relinked: dict[Placed, FaceKey] = {}  # with the face, at its photo's new path
        self._stale: set[Placed] = set()  # its photo is no longer at the path that we have
        self._replaced: set[Placed] = set()  # and another picture is
        for origin in folder.unfinished:
            with suppress(OSError):  # it has files
                (self._top / origin).rmdir()
                self._people.pop(origin, None)

    def plan(self, people: Sequence[Person]) -> list[str]:
        faces = face_keys([face for person in people for face in person.faces], self._cache)
        found = iter(self._recognise(faces))
        own = [list(islice(found, len(person.faces))) for person in people]
        placed = [[one for one in some if isinstance(one, Placed)] for some in own]
        subfolders = list(self._subfolders(people, placed))
        for person, subfolder, some in zip(people, subfolders, own, strict=True):
            label = None if person.label is None else str(person.label)
            for one in some:
                if isinstance(one, Placed):
                    untouched = one.file is not None and one.file.parent.as_posix() == one.origin
                    if label is not None and untouched and one.origin != subfolder:
                        self._moves.append((one, subfolder, label))
                elif one is not None and label != NOBODY:
                    self._new.append(Placed(one, self._free_name(one.path), subfolder, label))
        self.record.placed += self._new
        return subfolders

    def carry_out(self, copy: bool, progress: Progress) -> None:
        placer = Placer(self._top)
        for one, subfolder, label in self._moves:
            self._move(one, subfolder, label)
        old = [(one, self._top / one.file) for one in self.record.placed if one.file]
        links = [(one, file) for one, file in old if file.is_symlink()]
        misleading = {one: link for one, link in links if one in self._replaced}
        self.record.placed = [one for one in self.record.placed if one not in misleading]
        for link in misleading.values():  # it would show somebody else under this name
            link.unlink()
        remade = [
            (o, link) for o, link in links if o in self._relinked or (copy and o not in self._stale)
        ]
        new = [(one, self._top / one.origin / one.name) for one in self._new]
        make, made = placer.copy if copy else placer.link, set()
        for one, target in progress([*remade, *new], "Sorting"):
            if one.file is None and one.origin not in made:
                target.parent.mkdir(exist_ok=True)
                made.add(one.origin)
            face = self._relinked.get(one, one.face)
            make(face.path, target, replace=one.file is not None)
            one.face, one.stamp = face, stamp_of(target)
        for one, face in self._relinked.items():
            one.face = face
        if copy and (left := sum((self._top / f).is_symlink() for f in self._files)):
            message = (
                "%d of the files in %s are still links: their photos are gone, or you made them"
            )
            logger.warning(message, left, self._top)

    def _recognise(self, faces: Sequence[FaceKey]) -> list[Placed | FaceKey | None]:
        """Give each face's record; or the face if it is new; or None if it must get no file."""
        placed = self.record.placed
        paths = [one.face.path for one in placed]
        digests = digests_of(
            [*paths, *(face.path for face in faces)]
            if placed or self.record.deleted or self.record.rejected
            else [],
            self._cache,
        )
        waiting: dict[Path | str, list[Placed]] = defaultdict(list)
        for one in placed:
            there = digests.get(one.face.path)
            if there and one.face.picture in pictures_in(there):
                one.face = one.face._replace(picture=there.picture)
                waiting[one.face.path].append(one)
            else:
                self._stale.add(one)
                waiting[one.face.picture].append(one)
        deleted = defaultdict(list)
        for face in (*self.record.rejected, *self.record.deleted):
            deleted[face.picture].append(face)

        def recognise(face: FaceKey) -> Placed | FaceKey | None:
            pictures = pictures_in(digests.get(face.path))
            for candidates in (waiting.get(key, []) for key in (face.path, *pictures)):
                for one in candidates:
                    if one.face.is_at(face.box):
                        candidates.remove(one)
                        if one in self._stale:
                            self._stale.remove(one)
                            self._relinked[one] = face
                        return one
            unwanted = any(old.is_at(face.box) for key in pictures for old in deleted.get(key, ()))
            return None if unwanted or not face.picture else face

        found = list(map(recognise, faces))
        self._replaced = {one for one in self._stale if one.face.path in digests}
        return found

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

    def _move(self, one: Placed, subfolder: str, label: str) -> None:
        old, new = Path(one.origin, one.name), Path(subfolder, one.name)
        if os.path.lexists(self._top / new):
            new = new.with_name(self._free_name(new))
        (self._top / subfolder).mkdir(exist_ok=True)
        (self._top / old).rename(self._top / new)
        self._files ^= {old, new}
        one.file, one.name, one.origin, one.label = new, new.name, subfolder, label
        with suppress(OSError):  # it is not empty yet
            (self._top / old.parent).rmdir()
