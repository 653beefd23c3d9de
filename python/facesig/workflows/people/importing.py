"""Labels the signatures of an import, and checks them against the gallery."""

import csv
import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sized
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.lib import format as npy

from facesig._arrays import Flags
from facesig._blocks import slices
from facesig._text import csv_cell
from facesig.datasets._lists import Place, lines, person_name, table
from facesig.decision import margins
from facesig.decision.naming import NOBODY
from facesig.errors import FacesigError, FormatError
from facesig.gallery import Gallery
from facesig.gallery.archive import Archive
from facesig.gallery.records import Label, Objects, as_labels
from facesig.signatures import Signatures
from facesig.workflows.enrolment.agreement import SLACK
from facesig.workflows.people.same_face import entries_holding

logger = logging.getLogger(__name__)

_Names = TypeVar("_Names", bound=Sized)

_FACES_AT_ONCE = 256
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


def admit(gallery: Gallery, archive: Archive, labels: Objects) -> Objects:
    """Drop the archive's faces that the gallery has already, and give the labels of the rest.

    The gallery's name stands, so that an old export can't undo a correction.

    Raises:
        FacesigError: a name is in both, and its faces are of two people.
    """
    if not len(gallery):
        return labels
    kept = _not_held(gallery, archive)
    if strangers := _namesakes(gallery, archive, labels, set(labels[kept]) - {None, NOBODY}):
        raise _two_people(gallery, archive, strangers)
    if held := np.count_nonzero(~kept):
        logger.warning("%d faces are in the gallery already, and keep the names they have", held)
        archive.keep(kept)
    return labels[kept]


def _not_held(gallery: Gallery, archive: Archive) -> Flags:
    digests = archive.entries.digests
    kept, start = np.ones(len(digests), np.bool_), 0
    if all(digest is None for digest in digests):
        return kept
    for batch in archive.batches():
        rows = np.flatnonzero([d is not None for d in digests[start : start + len(batch)]])
        same = entries_holding(gallery, batch[rows], digests[start + rows].tolist())
        kept[start + rows] = [not ids for ids in same]
        start += len(batch)
    return kept


def _namesakes(
    gallery: Gallery, archive: Archive, labels: Objects, arriving: set[Label]
) -> list[Label]:
    """Give the arriving names that the gallery has too, if no face of theirs matches one there."""
    entries = gallery.readable_entries()
    unmatched: dict[Label, list[int]] = {}
    for id_, label in zip(entries.ids.tolist(), entries.labels, strict=True):
        if label in arriving:
            unmatched.setdefault(label, []).append(id_)
    counts, start = Counter(labels), 0
    for batch in archive.batches() if unmatched else ():
        rows = defaultdict(list)
        for row, label in enumerate(labels[start : start + len(batch)]):
            if label in unmatched:
                rows[label].append(row)
        start += len(batch)
        for label, theirs in rows.items():
            held = gallery.get(unmatched[label])
            try:
                if _any_match(batch[theirs], held, counts[label] - 1 + len(held)):
                    del unmatched[label]
            except ValueError:  # there is no calibration, or the import will refuse the recipe
                if batch.space == gallery.space:
                    message = "names that are in both, such as %r, are joined unchecked: %s"
                    logger.warning(message, label, "there is no calibration to compare faces by")
                return []
    return list(unmatched)


def _any_match(faces: Signatures, held: Signatures, size: int) -> bool:
    """Judge as `enroll` judges a person's new photos, with the same lowered threshold."""
    pieces = (faces[block] for block in slices(len(faces), _FACES_AT_ONCE))
    return any((margins(some, held, size=size, lenient=True) >= -SLACK).any() for some in pieces)


def _two_people(gallery: Gallery, archive: Archive, names: list[Label]) -> FacesigError:
    listed = ", ".join(map(repr, names[:10]))
    if len(names) > 10:
        listed += f" and {len(names) - 10:,} more"
    rename = shlex.join(["facesig", "rename", str(gallery.path or "GALLERY"), str(names[0])])
    return FacesigError(
        f"{archive.path} and the gallery both have {listed}, but with faces that don't match. "
        "Nothing was imported.\n"
        f"Rename the gallery's first, as in: {rename} NEW. Or give the file's other names with "
        "--labels. If the two are one person, join them afterwards with rename --merge."
    )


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
