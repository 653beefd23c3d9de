"""Points at a face of a photo from a file, so that a later run finds that very face or none."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote, unquote_to_bytes

from facesig.faces.boxes import Box, overlap
from facesig.recipes import Face
from facesig.workflows.cache import SignatureCache, photo_digest

DIGITS = 12
_SAME_BOX = 0.5  # another release's detector may draw it a little otherwise


class Bookmark(NamedTuple):
    """`digest` begins the SHA-256 of the photo, lest another take its place unnoticed."""

    path: Path
    digest: str
    box: Box

    def __str__(self) -> str:
        """Give one word, with nothing that a spreadsheet or a CSV file would change."""
        return ":".join([self.digest, *map(str, self.box), quote(os.fsencode(self.path))])

    @classmethod
    def parse(cls, word: str) -> Self:
        """Raises ValueError for what `str` did not give."""
        digest, x1, y1, x2, y2, path = word.split(":")
        box = int(x1), int(y1), int(x2), int(y2)
        return cls(Path(os.fsdecode(unquote_to_bytes(path))), digest, box)

    def is_at(self, box: Box) -> bool:
        return overlap(self.box, box) > _SAME_BOX


class NamedFaces(NamedTuple):
    """Faces that the user has named. If they are not `chosen` already, only a few are enrolled."""

    name: str
    faces: list[Bookmark]
    chosen: bool


def bookmarks(faces: Sequence[tuple[Path, Face]], cache: SignatureCache | None) -> list[Bookmark]:
    digests = digests_of((path for path, _ in faces), cache)
    marks = []
    for path, face in faces:
        x1, y1, x2, y2 = map(round, face.box)
        marks.append(
            Bookmark(path.parent.resolve() / path.name, digests[path][:DIGITS], (x1, y1, x2, y2))
        )
    return marks


def digests_of(paths: Iterable[Path], cache: SignatureCache | None) -> dict[Path, str]:
    """Give each photo's digest, or "" if it can't be read."""
    digests = dict.fromkeys(paths, "")
    files = [path for path in digests if os.path.isfile(path)]  # noqa: PTH113 - it never raises
    for path, known in zip(
        files, cache.digests(files) if cache else [None] * len(files), strict=True
    ):
        with suppress(OSError):
            digests[path] = known or photo_digest(path)
    return digests
