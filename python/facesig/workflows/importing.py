"""Decides who is who in a file of signatures that is being imported."""

from collections import Counter
from pathlib import Path

from facesig._text import csv_cell
from facesig.datasets._lists import Place, table
from facesig.errors import FacesigError
from facesig.gallery.archive import Archive
from facesig.gallery.records import Objects

_COLUMNS = {"label": ("name", "person")}


def labels_for(archive: Archive, sheet: Path | None) -> Objects:
    """Give the archive's labels, but for those that a CSV file gives by `row` or by `id`."""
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


def _relabel(archive: Archive, labels: Objects, sheet: Path) -> set[int]:
    ids = archive.entries.ids.tolist() if archive.has_ids else ()
    rows = {
        "row": {str(n): n for n in range(len(labels))},
        "id": {str(i): n for n, i in enumerate(ids)},
    }
    seen: dict[int, tuple[Place, str]] = {}
    for place, cells in table(sheet, _COLUMNS, required=["row|id"]):
        if "label" not in cells:
            raise FacesigError(f"{sheet} needs a column called label or name")
        key, label = "row" if "row" in cells else "id", cells["label"]
        # Large ids are matched as text, since a float would round them.
        row = rows[key].get(
            cells[key].partition(".0")[0] if cells[key].endswith(".0") else cells[key]
        )
        if row is None:
            raise place.error(f"{archive.path} has no {key} {cells[key]!r}")
        # Rows shift from one export to the next. Spreadsheets round ids of over 15 digits.
        given = cells.get("id", "")
        if ids and given.isdecimal() and len(given) <= 15 and int(given) != ids[row]:
            raise place.error(
                f"row {row} of {archive.path} has id {ids[row]}, not {given}: if this sheet is of "
                "another export, delete its row column to go by ids"
            )
        if row in seen and seen[row][1] != label:
            raise place.error(f"line {seen[row][0].line} gives this {key} another label")
        seen[row] = place, label
        # A cell that is as `export` wrote it keeps the exact label, which a CSV can't hold.
        if label != ("" if labels[row] is None else str(csv_cell(labels[row])).strip()):
            labels[row] = label or None
    return set(seen)
