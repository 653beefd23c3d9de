"""The CSV file in which a user names groups. Each row points at its own faces to enrol."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from facesig._files import replacing
from facesig._text import csv_cell, from_csv_cell
from facesig.datasets._lists import Place, sheet
from facesig.decision.naming import NOBODY
from facesig.errors import FormatError
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.exemplars import exemplars
from facesig.workflows.cluster.groups import Clustering, Group
from facesig.workflows.tags.history import TagHistory
from facesig.workflows.tags.keys import (
    NOBODY_TYPED,
    FaceKey,
    Tag,
    face_keys,
    keys_and_digests,
    path_word,
    pictures_in,
    searched_folders,
    typed_name,
    word_path,
)

_HEADER = ("group", "name", "faces", "best photo", "enrol", "folders")
_OURS = {heading.replace(" ", "_") for heading in _HEADER}
_OTHER_NAMES = {"name": ("label", "person"), "enrol": ("enroll",)}


@dataclass
class _Row:
    """Faces, their name, and the cells of the user's own columns.

    Attributes:
        together: the cell `group`. Rows with the same one and the same name are one group, and
            without one each face is named singly.
        group: the one that its faces are in now.
    """

    faces: list[FaceKey]
    together: str
    name: str | None = None
    notes: Sequence[str] = ()
    group: Group | None = None


@dataclass
class NamesFile:
    """What a names file holds.

    Attributes:
        headings: of the user's own columns.
        folders: those that were clustered, where a photo that has moved may be.
    """

    rows: list[_Row] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)

    @property
    def tags(self) -> list[Tag]:
        named = (row for row in self.rows if row.name)
        return [Tag(face, row.name, row.together or None) for row in named for face in row.faces]


def read_names(path: Path) -> NamesFile:
    """Read a file that `write_names` or the page of `cluster --report` wrote.

    Raises:
        FormatError: it is some other file, or a row has lost its faces.
    """
    try:
        columns, headings, lines = sheet(path, _OTHER_NAMES, required=("enrol",))
        if "name" not in columns:
            raise Place(path, 1).error("the column 'name' is missing")
        own = [at for at, column in enumerate(columns) if column not in _OURS]
        found, words = NamesFile(headings=[headings[at] for at in own]), dict[str, None]()
        for place, cells in lines:
            ours = dict(zip(columns, cells, strict=True))
            try:
                faces = [FaceKey.parse(word) for word in ours["enrol"].split()]
            except ValueError:
                raise place.error("the column 'enrol' has been changed") from None
            name, notes = typed_name(from_csv_cell(ours["name"])), [cells[at] for at in own]
            found.rows.append(_Row(faces, ours.get("group", ""), name, notes))
            words |= dict.fromkeys(ours.get("folders", "").split())
    except FormatError as error:
        raise FormatError(
            f"{error}\nIt must be a file from `facesig cluster --names`, with the names filled in."
        ) from None
    found.folders = list(map(word_path, words))
    return found


def earlier_names(path: Path) -> NamesFile:
    """Read a file that is to be written again, if there is one."""
    return read_names(path) if path.is_file() and path.stat().st_size else NamesFile()


def folders_cell(searched: Iterable[Path]) -> str:
    """Give the cell `folders`, for the files and folders in which the photos were found."""
    return " ".join(map(path_word, searched_folders(searched)))


def write_names(
    path: Path,
    clustering: Clustering,
    cache: SignatureCache | None,
    *,
    gallery: Path | None = None,
    searched: Sequence[Path] = (),
) -> None:
    """Write a row for each group without a label.

    A name that was typed there stays until it is enrolled, and a row with notes stays for good.

    Args:
        gallery: the folder of the one that gave the labels.
        searched: the files and folders in which the photos were found.
    """
    old = earlier_names(path)
    rows = _kept(old.rows, clustering, TagHistory(gallery, str(path.resolve())), cache)
    listed = {row.group for row in rows if row.together}
    waiting = [g for g in clustering.groups if g.label is None and g not in listed]
    chosen = [[g.members[at] for at in exemplars([m.face for m in g.members])] for g in waiting]
    keys = iter(face_keys([(m.path, m.face) for some in chosen for m in some], cache))
    for group, some in zip(waiting, chosen, strict=True):
        rows.append(_Row(list(islice(keys, len(some))), str(group.number), group=group))
    rows.sort(key=lambda row: row.group.number if row.group else len(clustering.groups))
    folders, text = folders_cell([*old.folders, *searched]), io.StringIO()
    lines = ([*_cells(row), folders, *(row.notes or [""] * len(old.headings))] for row in rows)
    csv.writer(text).writerows([[*_HEADER, *old.headings], *lines])
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # or Excel would take it for ANSI


def _kept(
    rows: Sequence[_Row], clustering: Clustering, history: TagHistory, cache: SignatureCache | None
) -> list[_Row]:
    """Give the rows with work of the user's that would be lost, with their faces' new places."""

    def was_enrolled(face: FaceKey, name: str | None) -> bool:
        return any(history.said(id_, name) for id_ in history.ids_at(face))

    if not (rows := [row for row in rows if row.name or any(row.notes)]):
        return []
    now, kept = _present_faces(clustering, cache), []
    for row in rows:
        found = [
            next((one for one in now[old.picture] if old.is_at(one[0].box)), (old, None))
            for old in row.faces
        ]
        faces, groups = [face for face, _ in found], [group for _, group in found if group]
        labels = [None if group.label is None else str(group.label) for group in groups]
        row.faces, row.group = faces, groups[0] if groups else None
        if row.group and len(faces) > 1 and row.name != NOBODY and len(set(groups)) == 1:
            row.together = str(row.group.number)  # it has none after a run without its photos
        done = set(labels) == {row.name} or any(was_enrolled(face, row.name) for face in faces)
        if not (row.name and done):
            kept.append(row)
        elif any(row.notes):
            kept.append(replace(row, name=labels[0] if labels else row.name))
    return kept


def _present_faces(
    clustering: Clustering, cache: SignatureCache | None
) -> dict[str, list[tuple[FaceKey, Group | None]]]:
    """Give the faces of each picture, each with its group."""
    grouped = [(group, member) for group in clustering.groups for member in group.members]
    alone = [(None, member) for member in clustering.alone]
    members = [*grouped, *alone]
    keys, digests = keys_and_digests([(member.path, member.face) for _, member in members], cache)
    faces = defaultdict(list)
    for key, (group, _) in zip(keys, members, strict=True):
        for picture in pictures_in(digests.get(key.path)):
            faces[picture].append((key, group))
    return faces


def _cells(row: _Row) -> list[object]:
    name, enrol = NOBODY_TYPED if row.name == NOBODY else row.name, " ".join(map(str, row.faces))
    cells: list[object]
    if row.group is None or not row.together:
        cells = [None, name, None, str(row.faces[0].path), enrol]
    else:
        members = row.group.members
        cells = [row.group.number, name, len(members), str(members[0].path), enrol]
    return list(map(csv_cell, cells))
