"""A folder with a subfolder for each person, of links to their photos or of copies.

Each file there has a name of its own, by which a hidden record knows its face. So the user may
rename subfolders, and move or delete files, and what they did stands.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache as memoised
from itertools import accumulate, chain, count, pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from facesig import _formats
from facesig._files import replacing
from facesig.datasets._lists import person_name
from facesig.datasets.folders import ONLY_SORTED, NamedPhoto, files_below, named_photos
from facesig.errors import FacesigError, FormatError
from facesig.gallery.records import Label
from facesig.recipes import Face
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.bookmarks import Bookmark, NamedFaces, bookmarks
from facesig.workflows.progress import Progress, silent

logger = logging.getLogger(__name__)

_RECORD = ".facesig-sorted.json"
_NUMBERED = re.compile(r"group-\d+", re.IGNORECASE)
# What some file system refuses or reads as a path, and a name that would be hidden or trimmed.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|%(?=[0-9A-Fa-f]{2})|^[. ]|[. ]$')
_RESERVED = re.compile(r"group-\d+|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST = 200  # bytes of a name; most file systems take 255


class Pile(NamedTuple):
    """One person's faces. Without a label, their folder is numbered."""

    faces: Sequence[tuple[Path, Face]]
    label: Label | None
    number: int = 0


class _Placed(NamedTuple):
    """A face, the subfolder in which it was put, and the label for which it was."""

    face: Bookmark
    folder: str
    label: str | None


class _Every:
    def __contains__(self, suffix: object) -> bool:
        return True


def is_sorted_folder(path: Path) -> bool:
    return os.path.isfile(path / _RECORD)  # noqa: PTH113 - Path's raises on a refusal


def folder_name(label: str) -> str:
    """Spell a name so that it is one plain folder on any system. `unquote` gives it back.

    >>> folder_name("Zoë"), folder_name("../AC/DC"), folder_name("group-1")
    ('Zoë', '%2E.%2FAC%2FDC', '%67roup-1')
    """

    def escaped(text: str) -> str:
        return "".join(f"%{byte:02X}" for byte in text.encode(errors="surrogatepass"))

    name = _UNSAFE.sub(lambda found: escaped(found[0]), label) or "%20"
    name = escaped(name[0]) + name[1:] if _RESERVED.fullmatch(name) else name
    if len(whole := name.encode()) <= _LONGEST:
        return name
    return f"{whole[:_LONGEST].decode(errors='ignore')}~{hashlib.sha256(whole).hexdigest()[:8]}"


class SortedFolder:
    """Reads such a folder, if it exists. Nothing is written before `sort`."""

    def __init__(self, top: Path) -> None:
        self._top, self._placed = top, dict[str, _Placed]()
        if is_sorted_folder(top):
            self._placed = _read(top / _RECORD)
        self._folders = [p.name for p in sorted(top.glob("[!.]*")) if _is_real_folder(p)]
        self._files: dict[str, list[Path]] = defaultdict(list)  # by name, from `top`
        for folder in self._folders:
            for path in files_below(top / folder, _Every()):
                self._files[path.name].append(path.relative_to(top))
        labels = {p.folder: p.label for p in self._placed.values() if p.label}  # "ada (2)": "ada"
        self._people = {
            folder: labels.get(folder) or person_name(unquote(folder))
            for folder in self._folders
            if not _NUMBERED.fullmatch(folder)
        }

    def refuse_holding(self, photos: Sequence[Path]) -> None:
        """Raise FacesigError if the user's own photos are in it, and could be taken for ours."""
        top = self._top.resolve()
        for folder in {photo.parent for photo in photos}:
            if folder.resolve().is_relative_to(top):
                raise FacesigError(
                    f"{self._top} holds the photos of {folder}: sort into a folder of its own"
                )

    def sort(
        self,
        piles: Sequence[Pile],
        *,
        copy: bool = False,
        cache: SignatureCache | None = None,
        progress: Progress = silent,
    ) -> list[str]:
        """Add the faces that are not there yet, and give each pile's subfolder.

        A pile without a label goes where its faces are. One with a label takes along
        those that still lie where an earlier run put them.
        """
        self._top.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not is_sorted_folder(self._top) and not files_below(self._top):
            (self._top / ONLY_SORTED).touch()
        # A deleted file stays deleted, unless all that was put with it has gone too.
        alive = {placed.folder for name, placed in self._placed.items() if name in self._files}
        self._placed = {name: p for name, p in self._placed.items() if p.folder in alive}
        faces = bookmarks([face for pile in piles for face in pile.faces], cache)
        names = self._names_of(faces)
        spans = list(pairwise(accumulate((len(pile.faces) for pile in piles), initial=0)))
        folders = list(self._folders_for(piles, [names[start:end] for start, end in spans]))
        steps = [
            (names[at], _Placed(faces[at], folder, None if pile.label is None else str(pile.label)))
            for pile, folder, span in zip(piles, folders, spans, strict=True)
            for at in range(*span)
        ]
        taken = {name.casefold() for name in (*self._files, *self._placed)}
        variants = memoised(_variants)  # so that a thousand files of one name go on counting
        try:
            for name, placed in progress(steps, "Sorting"):
                if name is not None:
                    self._relink(name, placed.face)
                    self._follow(name, placed)
                elif placed.face.digest:  # or else the photo has gone since it was read
                    self._add(_free(variants(*_file_name(placed.face.path)), taken), placed, copy)
        finally:
            self._write()
        return folders

    def named(self, known: set[str]) -> list[NamedFaces]:
        """Give the faces of the subfolders that have names, as they were put together.

        Args:
            known: the labels for which what was sorted by the label itself is left out.
        """
        lots: dict[tuple[str, str], list[Bookmark]] = defaultdict(list)
        unclear = set()
        for name in filter(self._is_ours, self._files):
            path, placed = self._files[name][0], self._placed[name]
            folder, *below = path.parent.parts
            # `mv group-1 Ada` gives Ada/group-1, if Ada is there. But is Family/Al called Family?
            if not all(map(_NUMBERED.fullmatch, below)):
                unclear.add(self._top / path.parent)
            elif (person := self._people.get(folder)) and not (
                folder == placed.folder and placed.label in known
            ):
                here = placed.face._replace(path=self._top / path)  # a copy outlives its photo
                face = placed.face if placed.face.path.exists() else here
                lots[person, placed.folder].append(face)
        for place in sorted(unclear):
            logger.warning(
                "passed over %s: a person's folder must be right in %s", place, self._top
            )
        return [NamedFaces(name, faces, chosen=False) for (name, _), faces in lots.items()]

    def other_photos(self, exclude: Sequence[str] = ()) -> list[NamedPhoto]:
        """Give the user's own photos, and any others of which the record can't tell the face."""
        return [
            photo._replace(label=self._people.get(photo.label, photo.label))
            for photo in named_photos([self._top], exclude=exclude)
            if not self._is_ours(photo.path.name) and not _NUMBERED.fullmatch(photo.label)
        ]

    def _is_ours(self, name: str) -> bool:
        """Of two files with one name, either may be another photo, or be there for another face."""
        return name in self._placed and len(self._files.get(name, ())) == 1

    def _names_of(self, faces: Sequence[Bookmark]) -> list[str | None]:
        """Give the name of each face's file, if it has one. A moved photo is known by content."""
        olds: dict[Path | str, list[str]] = defaultdict(list)
        for name, (face, *_) in self._placed.items():
            olds[face.path if os.path.lexists(face.path) else face.digest].append(name)

        def claim(face: Bookmark) -> str | None:
            for names in (olds[face.path], olds[face.digest]):
                for name in names:
                    if self._placed[name].face.is_at(face.box):
                        names.remove(name)
                        return name
            return None

        return list(map(claim, faces))

    def _folders_for(
        self, piles: Sequence[Pile], names: Sequence[Sequence[str | None]]
    ) -> Iterator[str]:
        placed, homes = self._placed, {person: name for name, person in self._people.items()}
        taken = {path.name.casefold() for path in self._top.iterdir()}
        # The number of a folder that has been renamed would make two lots look like one.
        taken |= {p.folder for p in placed.values() if _NUMBERED.fullmatch(p.folder)}
        spare = (f"group-{number}" for number in count(len(piles)))
        # A lot is the files that were put in one subfolder, and are still together.
        lots = [
            Counter((self._files[n][0].parent, placed[n].folder) for n in own if n in self._files)
            for own in names
        ]
        sizes = Counter(lot for own in lots for lot in own.elements())
        for pile, own in zip(piles, lots, strict=True):
            if pile.label is not None:
                if (label := str(pile.label)) not in homes:
                    homes[label] = _free(_variants(folder_name(label)), taken)
                yield homes[label]
            elif held := [lot for lot, faces in own.most_common() if 2 * faces > sizes[lot]]:
                yield held[0][0].as_posix()
            else:
                yield _free(chain([f"group-{pile.number}"], spare), taken)

    def _add(self, name: str, placed: _Placed, copy: bool) -> None:
        target = self._top / placed.folder / name
        target.parent.mkdir(exist_ok=True)
        if copy:
            _copy(placed.face.path, target)
        else:
            try:
                target.symlink_to(placed.face.path)
            except OSError as error:
                cause = f"{target} can't be made: {error.strerror}"
                raise FacesigError(f"{cause}. If this disk has no links, add --copy") from error
        self._placed[name] = placed

    def _relink(self, name: str, face: Bookmark) -> None:
        """Note where a photo has moved to, and lead its links there."""
        old = self._placed[name]
        if old.face.path == face.path:
            return
        for link in (self._top / path for path in self._files.get(name, ())):
            if link.is_symlink() and link.readlink() == old.face.path:
                link.unlink()
                link.symlink_to(face.path)
        self._placed[name] = old._replace(face=face)

    def _follow(self, name: str, new: _Placed) -> None:
        """Bring a file to its label's subfolder, unless the user has put it somewhere."""
        old, target = self._placed[name], self._top / new.folder / name
        places = self._files.get(name, [])
        if Path(new.folder, name) in places:  # the photo's tags may have been edited
            self._placed[name] = old._replace(face=new.face)
        elif new.label is not None and places == [Path(old.folder, name)]:
            target.parent.mkdir(exist_ok=True)
            (self._top / places[0]).rename(target)
            self._placed[name] = new
            with suppress(OSError):  # it is not empty yet
                (self._top / old.folder).rmdir()

    def _write(self) -> None:
        files = {name: [str(p.face), p.folder, p.label] for name, p in self._placed.items()}
        with replacing(self._top / _RECORD) as file:
            file.write(json.dumps(_formats.SORTED.stamped({"files": files})).encode())


def _read(record: Path) -> dict[str, _Placed]:
    try:
        data = json.loads(record.read_bytes())
        _formats.SORTED.read(data, record)
        return {
            name: _Placed(Bookmark.parse(face), folder, label)
            for name, (face, folder, label) in data["files"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"{record} is damaged ({error}): sort into a new folder") from error


def _is_real_folder(path: Path) -> bool:
    """A link to a folder would lead out of ours."""
    return path.is_dir() and not path.is_symlink()


def _variants(stem: str, suffix: str = "") -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in count(2))


def _file_name(photo: Path) -> tuple[str, str]:
    stem = os.fsdecode(os.fsencode(photo.stem.lstrip("."))[:_LONGEST])
    return stem or "photo", photo.suffix


def _free(names: Iterator[str], taken: set[str]) -> str:
    """Take the first name that is free even where case does not count."""
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _copy(photo: Path, target: Path) -> None:
    with photo.open("rb") as source, target.open("xb") as copy:
        try:
            shutil.copyfileobj(source, copy)
            copy.flush()
        except BaseException:
            target.unlink()
            raise
    facts = photo.stat()
    os.utime(target, ns=(facts.st_atime_ns, facts.st_mtime_ns))
