"""Points at one face of one picture, and finds that face again wherever its photo has gone."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cache as memoised
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote, unquote_to_bytes

from facesig.datasets._lists import person_name
from facesig.datasets.folders import files_below
from facesig.decision.naming import NOBODY
from facesig.faces.boxes import Box, overlap
from facesig.recipes import Face
from facesig.workflows.cache.database import Digests, SignatureCache, read_digests

NOBODY_TYPED = "nobody"  # in a names file, or as the name of a folder

_WORD = re.compile(r"([0-9a-f]*):(-?\d+):(-?\d+):(-?\d+):(-?\d+):([^:]*)")
_LEAST_OVERLAP = 0.2  # other programs draw a face's box up to twice as wide
_FILE_DIGITS = 12  # release 0.2 knew a photo by this much of its whole file's SHA-256


class FaceKey(NamedTuple):
    """One face of one picture.

    Attributes:
        picture: the digest of the photo's picture data, which its metadata does not change.
        box: in the upright photo. It is matched by overlap.
        path: where the photo was last seen, which is only a hint.
    """

    picture: str
    box: Box
    path: Path = Path()

    def __str__(self) -> str:
        """Give one word, with nothing that a spreadsheet or a CSV file would change."""
        edges = (str(round(edge)) for edge in self.box)
        return ":".join([self.picture, *edges, path_word(self.path)])

    @classmethod
    def parse(cls, word: str) -> Self:
        """Read what `str` gave, or raise ValueError."""
        if not (found := _WORD.fullmatch(word)):
            raise ValueError(f"{word[:40]!r} does not point at a face")
        x1, y1, x2, y2 = map(int, found.groups()[1:5])
        return cls(found[1], (x1, y1, x2, y2), word_path(found[6]))

    def is_at(self, box: Box) -> bool:
        """Tell whether a box in the same picture is round this face."""
        centred = _holds_centre(self.box, box) and _holds_centre(box, self.box)
        return centred and overlap(self.box, box) >= _LEAST_OVERLAP

    def among(self, faces: Iterable[Face]) -> Face | None:
        """Give this face, from those found in its picture."""
        near = (face for face in faces if self.is_at(face.box))
        return max(near, key=lambda face: overlap(self.box, face.box), default=None)


class Tag(NamedTuple):
    """Who the user said that a face is.

    Attributes:
        name: a person's, or `NOBODY`. None takes back what the same source said before.
        group: tags with the same name and group were given together, and a few faces can stand
            for them all. Without one, the user named this very face.
        guessed: facesig gave the name, and the user only left it. It corrects no entry.
    """

    face: FaceKey
    name: str | None
    group: Hashable = None
    guessed: bool = False


def typed_name(text: str) -> str | None:
    """Give the name that a user means by some text.

    >>> typed_name(" Ada  L "), typed_name(""), typed_name("Nobody") == NOBODY
    ('Ada L', None, True)
    """
    name = person_name(text)
    return NOBODY if name.casefold() == NOBODY_TYPED else name or None


def digests_of(paths: Iterable[Path], cache: SignatureCache | None) -> dict[Path, Digests]:
    """Give the digests of those photos that can be read."""
    files, digests = list(dict.fromkeys(paths)), {}
    cached = [None] * len(files) if cache is None else cache.pictures(files)
    for path, known in zip(files, cached, strict=True):
        with suppress(OSError):
            if known or path.is_file():
                digests[path] = known or read_digests(path)
    return digests


def pictures_in(digests: Digests | None) -> tuple[str, ...]:
    """Give what a `FaceKey` of a photo may have as its `picture`."""
    return () if digests is None else (digests.picture, digests.file[:_FILE_DIGITS])


def picture_digests(paths: Iterable[Path], cache: SignatureCache | None) -> dict[Path, str]:
    """Give each photo's picture digest, or "" if it can't be read."""
    pictures = dict.fromkeys(paths, "")
    return pictures | {path: found.picture for path, found in digests_of(pictures, cache).items()}


def face_keys(faces: Sequence[tuple[Path, Face]], cache: SignatureCache | None) -> list[FaceKey]:
    """Give the key of each face of a photo. Its picture is "" if the photo can't be read."""
    return keys_and_digests(faces, cache)[0]


def keys_and_digests(
    faces: Sequence[tuple[Path, Face]], cache: SignatureCache | None
) -> tuple[list[FaceKey], dict[Path, Digests]]:
    """Do as `face_keys`, and give the photos' digests too, by their keys' paths."""
    given, resolved = digests_of((path for path, _ in faces), cache), memoised(Path.resolve)
    keys, digests = [], {}
    for path, face in faces:
        place = resolved(path.parent) / path.name
        if found := given.get(path):
            digests[place] = found
        keys.append(FaceKey(found.picture if found else "", face.box, place))
    return keys, digests


def locate(
    keys: Sequence[FaceKey], folders: Sequence[Path], cache: SignatureCache | None
) -> list[tuple[Path, Digests] | None]:
    """Find each key's photo: at its path, or else anywhere under `folders`."""
    digests = digests_of((key.path for key in keys), cache)
    moved = {key for key in keys if key.picture not in pictures_in(digests.get(key.path))}
    for folder in folders if moved else ():
        with suppress(OSError):
            digests |= digests_of((p for p in files_below(folder) if p not in digests), cache)
    places = {one: path for path, found in reversed(digests.items()) for one in pictures_in(found)}
    paths = (places.get(key.picture) if key in moved else key.path for key in keys)
    return [None if path is None else (path, digests[path]) for path in paths]


def searched_folders(paths: Iterable[Path]) -> list[Path]:
    """Give the fewest folders that hold some files and folders, for `locate`."""
    folders = {path.resolve() for path in {p.parent if p.is_file() else p for p in paths}}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def path_word(path: Path) -> str:
    """Spell a path in ASCII, without spaces, commas or colons."""
    return quote(os.fsencode(path))


def word_path(word: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(word)))


def _holds_centre(outer: Box, inner: Box) -> bool:
    x, y = (inner[0] + inner[2]) / 2, (inner[1] + inner[3]) / 2
    return outer[0] <= x <= outer[2] and outer[1] <= y <= outer[3]
