"""Reads a sorted folder as the user has left it, and the tags that its subfolders' names give."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from facesig.datasets.folders import files_below
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.sorting.record import RECORD, Placed, Record, Stamp, stamp_of
from facesig.workflows.cluster.sorting.spelling import NUMBERED, person_of
from facesig.workflows.tags.keys import FaceKey, Tag, digests_of, pictures_in

logger = logging.getLogger(__name__)


class _EverySuffix:
    def __contains__(self, suffix: object) -> bool:
        return True


def is_sorted_folder(path: Path) -> bool:
    return os.path.isfile(path / RECORD)  # noqa: PTH113 - Path's raises if access is denied


class SortedFolder:
    """A folder's record, brought up to date with its files. Nothing is written.

    Attributes:
        files: all that are in its subfolders, ours and the user's, by their paths below `top`.
        people: the name that each subfolder gives, or None.
        unfinished: the subfolders to which an interrupted run was going to add files.
    """

    def __init__(self, top: Path, cache: SignatureCache | None) -> None:
        self.top, self.record, self._cache = top, Record.load(top), cache
        # A link to a folder would lead out of ours.
        subfolders = [p for p in sorted(top.glob("[!.]*")) if p.is_dir() and not p.is_symlink()]
        depth = len(top.parts)
        self.files: dict[Path, Stamp] = {}
        for path in (p for folder in subfolders for p in files_below(folder, _EverySuffix())):
            with suppress(FileNotFoundError):
                self.files[Path(*path.parts[depth:])] = stamp_of(path)
        labels = {p.origin: p.label for p in self.record.placed if p.label}  # "ada (2)": "ada"
        self.people = {p.name: labels.get(p.name) or person_of(p.name) for p in subfolders}
        missing = self._match_by_picture(self._match_by_stamp())
        self.unfinished = {one.origin for one in missing if one.stamp is None}
        self._note_deletions(missing)

    def tags(
        self,
        files: Container[Path],
        known: Container[str],
        was_enrolled: Callable[[FaceKey], object],
    ) -> list[Tag]:
        """Give the tags that the user made by naming subfolders, and by moving and deleting files.

        Args:
            files: those to read.
            known: a gallery's names. What was sorted by one of them is a guess, and no tag.
            was_enrolled: tells whether a face has been enrolled from this folder before.
        """
        tags, nested = [Tag(face, None) for face in self.record.rejected], set()
        for file, one, face in self.faces(files):
            folder, *below = file.parent.parts
            name, moved = self.people[folder], folder != one.origin
            # `mv group-1 Ada` gives Ada/group-1, if Ada is there. But Family/Al is ambiguous.
            if not all(map(NUMBERED.fullmatch, below)):
                nested.add(self.top / file.parent)
            elif moved or (name and (one.label is None or was_enrolled(face))):
                tags.append(Tag(face, name, one.origin))
            elif name and one.label not in known:
                tags.append(Tag(face, name, one.origin, guessed=True))
        for place in sorted(nested):
            logger.warning("passed over %s: a person's folder must be right in %s", place, self.top)
        return tags

    def faces(self, files: Container[Path]) -> list[tuple[Path, Placed, FaceKey]]:
        """Give the files whose face is known. A copy stands in for a photo that has gone."""
        found = [
            (one.file, one, one.face)
            for one in self.record.placed
            if one.file and one.file in files
        ]
        digests = digests_of((face.path for *_, face in found), self._cache)
        for at, (file, one, face) in enumerate(found):
            gone = face.picture not in pictures_in(digests.get(face.path))
            if gone and not (self.top / file).is_symlink():
                found[at] = file, one, face._replace(path=self.top / file)
        return found

    def _match_by_stamp(self) -> list[Placed]:
        """Find the files that have at most been renamed or moved, and give the rest."""
        counts = Counter(self.files.values())
        files = {stamp: file for file, stamp in self.files.items() if counts[stamp] == 1}
        for one in self.record.placed:
            if one.stamp in files:
                self._settle(one, files.pop(one.stamp))
        return [one for one in self.record.placed if one.file is None]

    def _match_by_picture(self, unmatched: list[Placed]) -> list[Placed]:
        """Find files by what they show, as in a folder that was copied. Give those that are gone.

        The files for the several faces of one photo are alike, and may be left in doubt.
        """
        if not unmatched:
            return []
        records = defaultdict(list)
        for one in unmatched:
            records[one.face.picture].append(one)
        files = defaultdict(list)
        for path, pictures in self._pictures_of_spare_files(unmatched).items():
            for picture in filter(records.__contains__, pictures):
                files[picture].append(path.relative_to(self.top))
        for key, alike in files.items():
            self._match_by_name(records[key], alike)
        origins = _usual_origins(self.record.placed)
        doubtful = {
            one
            for key, alike in files.items()
            for one in self._match_by_subfolder(records[key], alike, origins)
        }
        return [one for one in unmatched if one.file is None and one not in doubtful]

    def _pictures_of_spare_files(self, unmatched: Sequence[Placed]) -> dict[Path, tuple[str, ...]]:
        known = {one.file for one in self.record.placed}
        spare = [self.top / file for file in self.files if file not in known]
        # A link stands for what its target held when we made it, which may since have changed.
        held = {one.face.path: one.face.picture for one in unmatched}
        made = {(one.name, one.face.path) for one in unmatched}
        pictures: dict[Path, tuple[str, ...]] = {}
        for link in filter(Path.is_symlink, spare):
            target = link.readlink()
            if (link.name, target) in made or (target in held and not link.exists()):
                pictures[link] = (held[target],)
        digests = digests_of((path for path in spare if path not in pictures), self._cache)
        return pictures | {path: pictures_in(found) for path, found in digests.items()}

    def _match_by_name(self, records: Sequence[Placed], files: list[Path]) -> None:
        """Match a photo's files if it has only one, or if none of them has been renamed."""
        named = {one.name: one for one in records if one.file is None}
        names = {file.name for file in files}
        if len(records) == len(files) == len(named) == 1:
            self._settle(records[0], files.pop())
        elif len(names) == len(files) and names <= named.keys():
            while files:
                self._settle(named[files[-1].name], files.pop())

    def _match_by_subfolder(
        self, records: Sequence[Placed], files: Sequence[Path], origins: dict[Path, str]
    ) -> list[Placed]:
        """Match files that lie among those they were sorted with. Give the records in doubt."""
        waiting, spare = defaultdict(list), 0
        for one in records:
            if one.file is None:
                waiting[one.origin].append(one)
        for file in files:
            if fitting := waiting[origins.get(file.parent, file.parts[0])]:
                self._settle(fitting.pop(), file)
            else:
                spare += 1
        return [one for one in records if one.file is None] if spare else []

    def _settle(self, one: Placed, file: Path) -> None:
        one.file, one.name, one.stamp = file, file.name, self.files[file]

    def _note_deletions(self, missing: Sequence[Placed]) -> None:
        record, gone = self.record, set(missing)
        record.placed = [one for one in record.placed if one not in gone]
        left = {one.origin for one in record.placed}
        for one in missing:
            if one.stamp is not None:  # or else it was never made
                faces = record.rejected if one.origin in left else record.deleted
                faces.append(FaceKey(one.face.picture, one.face.box))
        # A name goes from the record with its subfolder, even if some files were moved out first.
        numbers = (f"/{n}" for n in range(2 * len(left) + 1) if f"/{n}" not in left)
        nameless = {
            origin: next(numbers)
            for origin in sorted(left)
            if not (
                origin.startswith("/") or NUMBERED.fullmatch(origin) or (self.top / origin).exists()
            )
        }
        for one in record.placed:
            if one.origin in nameless:
                one.origin, one.label = nameless[one.origin], None


def _usual_origins(placed: Iterable[Placed]) -> dict[Path, str]:
    """Give, for each subfolder, where most of the files in it were first put."""
    counts = Counter((one.file.parent, one.origin) for one in placed if one.file)
    return dict(place for place, _ in reversed(counts.most_common()))
