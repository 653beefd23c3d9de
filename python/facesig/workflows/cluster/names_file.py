"""The CSV file in which a user names groups. Each row points at its own faces to enrol."""

import csv
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

from facesig._files import replacing
from facesig._text import csv_cell, from_csv_cell
from facesig.datasets._lists import person_name, table
from facesig.errors import FormatError
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.bookmarks import Bookmark, NamedFaces, bookmarks
from facesig.workflows.cluster.exemplars import exemplars
from facesig.workflows.cluster.groups import Clustering, Group

_HEADER = ("group", "name", "faces", "best photo", "enrol")
_OTHER_NAMES = {"name": ("label", "person"), "enrol": ("enroll",)}


def read_names(path: Path) -> list[NamedFaces]:
    """Give the rows that have a name.

    Raises:
        FormatError: `write_names` did not write this file, or a row has lost its faces.
    """
    named = []
    try:
        for place, row in table(path, _OTHER_NAMES, required=("enrol",)):
            if "name" not in row:
                raise place.error("the column 'name' is missing")
            try:
                faces = [Bookmark.parse(word) for word in row["enrol"].split()]
            except ValueError:
                raise place.error("the column 'enrol' has been changed") from None
            if name := person_name(from_csv_cell(row["name"])):
                named.append(NamedFaces(name, faces, chosen=True))
    except FormatError as error:
        raise FormatError(
            f"{error}\nIt must be a file from `facesig cluster --names`, with the names filled in."
        ) from None
    return named


def typed_names(path: Path) -> list[NamedFaces]:
    """Give what a file that is to be written again holds, if there is one."""
    return read_names(path) if path.is_file() and path.stat().st_size else []


def write_names(path: Path, clustering: Clustering, cache: SignatureCache | None) -> int:
    """Write a row for each group without a label, and count those that still lack a name.

    A name that was typed there before stays until it is enrolled, with the faces that it had.
    """
    typed = typed_names(path)
    homes = _groups_of(typed, clustering, cache)
    rows = [_row(group, named.name, named.faces) for named, group in homes]
    started = {group for _, group in homes}
    waiting = [g for g in clustering.groups if g.label is None and g not in started]
    chosen = [[g.members[at] for at in exemplars([m.face for m in g.members])] for g in waiting]
    marks = iter(bookmarks([member[:2] for some in chosen for member in some], cache))
    rows += [
        _row(group, "", [next(marks) for _ in some])
        for group, some in zip(waiting, chosen, strict=True)
    ]
    rows.sort(key=lambda row: len(clustering.groups) if row[0] is None else row[0])
    text = io.StringIO()
    csv.writer(text).writerows([_HEADER, *([csv_cell(cell) for cell in row] for row in rows)])
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # or Excel would take it for ANSI
    return len(waiting)


def _groups_of(
    typed: list[NamedFaces], clustering: Clustering, cache: SignatureCache | None
) -> list[tuple[NamedFaces, Group | None]]:
    """Find the group that each row's faces are in now, and their photos' present places."""
    if not typed:
        return []
    members = [(group, member) for group in clustering.groups for member in group.members]
    by_digest = defaultdict(list)
    marks = bookmarks([member[:2] for _, member in members], cache)
    for mark, (group, member) in zip(marks, members, strict=True):
        by_digest[mark.digest].append((mark, group, member.enrolled))
    homes = []
    for named in typed:
        found = [
            next(
                (one for one in by_digest[old.digest] if old.is_at(one[0].box)), (old, None, False)
            )
            for old in named.faces
        ]
        faces, groups, enrolled = zip(*found, strict=True)
        if not any(enrolled):
            homes.append((named._replace(faces=list(faces)), next(filter(None, groups), None)))
    return homes


def _row(group: Group | None, name: str, faces: list[Bookmark]) -> tuple[Any, ...]:
    enrol = " ".join(map(str, faces))
    if group is None:
        return None, name, None, str(faces[0].path), enrol
    return group.number, name, len(group.members), str(group.members[0].path), enrol
