"""Decides who is who in a file of signatures that is being imported."""

import csv
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sized
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.lib import format as npy

from facesig._text import csv_cell
from facesig.datasets._lists import Place, lines, person_name, table
from facesig.errors import FacesigError, FormatError
from facesig.gallery import Gallery
from facesig.gallery.archive import Archive
from facesig.gallery.records import Objects, as_labels
from facesig.workflows.twins import twins_in

logger = logging.getLogger(__name__)

_Names = TypeVar("_Names", bound=Sized)

_COLUMNS = {"label": ("name", "person")}
_HEADINGS = {"label", "labels", "name", "names", "person"}


def labels_for(archive: Archive, sheet: Path | None) -> Objects:
    """Give the archive's labels, but for those that a list gives."""
    labels = archive.entries.labels.copy()
    given = set() if sheet is None else _relabel(archive, labels, sheet)
    if not archive.is_export:  # `extract` labels every face of a photo by its folder
        faces = Counter(
            source
            for row, source in enumerate(archive.entries.sources)
            if source is not None and labels[row] is not None and row not in given
        )
        if crowded := [source for source, count in faces.items() if count > 1]:
            raise FacesigError(
                f"{archive.path} gives several faces in {crowded[0]} one name: "
                "extract with --main-only, or name each face with --labels"
            )
    return labels


def leave_out_held(gallery: Gallery, archive: Archive, labels: Objects) -> Objects:
    """Drop the archive's faces that the gallery has already, and give the labels of the rest.

    The gallery's name stands, so that an old export can't undo a correction.
    """
    digests = archive.entries.digests
    if not len(gallery) or all(digest is None for digest in digests):
        return labels
    kept, start = np.ones(len(labels), np.bool_), 0
    for batch in archive.batches():
        rows = np.flatnonzero([d is not None for d in digests[start : start + len(batch)]])
        twins = twins_in(gallery, batch[rows], digests[start + rows].tolist())
        kept[start + rows] = [not ids for ids in twins]
        start += len(batch)
    if held := np.count_nonzero(~kept):
        logger.warning("%d faces are in the gallery already, and keep the names they have", held)
    archive.keep(kept)
    return labels[kept]


def _relabel(archive: Archive, labels: Objects, sheet: Path) -> set[int]:
    """Change the labels that a list gives, and tell their rows."""
    if sheet.suffix.lower() == ".npy":
        labels[:] = _one_each(archive, sheet, _array(sheet))
        return set(range(len(labels)))
    seen: dict[int, tuple[Place, str]] = {}
    for place, row, label in _listed(archive, sheet):
        if row in seen and seen[row][1] != label:
            raise place.error(f"line {seen[row][0].line} gives this entry another label")
        seen[row] = place, label
        # A cell that is as `export` wrote it keeps the exact label, which a CSV can't hold.
        if label != ("" if labels[row] is None else str(csv_cell(labels[row])).strip()):
            labels[row] = person_name(label) or None
    return set(seen)


def _listed(archive: Archive, sheet: Path) -> Iterator[tuple[Place, int, str]]:
    """Yield a list's labels, each with its line and the archive's row."""
    if (names := _single_column(sheet)) is None:
        yield from _by_key(archive, sheet)
        return
    for row, (place, name) in enumerate(_one_each(archive, sheet, names)):
        yield place, row, name


def _by_key(archive: Archive, sheet: Path) -> Iterator[tuple[Place, int, str]]:
    ids = [] if archive.keys is None else archive.keys.tolist()
    rows: dict[tuple[str, str], list[int]] = defaultdict(list)
    for key, values in (("row", range(len(archive.entries.ids))), ("id", ids)):
        for row, value in enumerate(values):  # as text, since a float would round large ids
            rows[key, str(value)].append(row)
    for place, cells in table(sheet, _COLUMNS, required=["row|id"]):
        if "label" not in cells:
            raise FacesigError(f"{sheet} needs a column called label or name")
        key = "row" if "row" in cells else "id"
        value = str(place.integer(cells[key], "the row")) if key == "row" else cells[key]
        if not (found := rows.get((key, value.removesuffix(".0")))):
            hint = "" if key == "id" and ids else ": use a column called row, and count from 0"
            raise place.error(f"{archive.path} has no {key} {cells[key]!r}{hint}")
        # Rows shift from one export to the next. Spreadsheets round ids of over 15 digits.
        given, row = cells.get("id", ""), found[0]
        if archive.has_ids and given.isdecimal() and len(given) <= 15 and int(given) != ids[row]:
            raise place.error(
                f"row {row} of {archive.path} has id {ids[row]}, not {given}: if this sheet is of "
                "another export, delete its row column to go by ids"
            )
        yield from ((place, row, cells["label"]) for row in found)


def _single_column(sheet: Path) -> list[tuple[Place, str]] | None:
    """Give the names of a list that has one a line; or None, if it is a table."""
    names = []
    for place, line in lines(sheet):
        splits = [next(csv.reader([line], delimiter=delimiter)) for delimiter in ",;\t|"]
        if any(any(cells[1:]) for cells in splits):
            return None
        names.append((place, min((cells[0] for cells in splits), key=len).strip()))
    return names[1:] if names and names[0][1].casefold() in _HEADINGS else names


def _array(path: Path) -> Objects:
    try:
        with path.open("rb") as file:
            return as_labels(npy.read_array(file, allow_pickle=False))
    except (TypeError, ValueError, EOFError) as error:
        raise FormatError(f"{path} must hold strings or integers, one a row: {error}") from error


def _one_each(archive: Archive, sheet: Path, names: _Names) -> _Names:
    if len(names) != (count := len(archive.entries.ids)):
        raise FacesigError(
            f"{sheet} has {len(names):,} names, but {archive.path} has {count:,} rows: give one "
            "for each, or a CSV with the columns row and label"
        )
    return names
