"""Score files in bob's formats: text of 2, 4 or 5 columns, and CSV."""

import itertools
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig.datasets._lists import Place, lines, person_name, table
from facesig.datasets._paths import existing
from facesig.datasets.records import Sample, Scores, as_rows
from facesig.errors import FormatError

_COLUMNS = {"bio_ref_template_id": ("bio_ref_reference_id",), "probe_template_id": ("probe_key",)}
_REQUIRED = ("score", "probe_subject_id", "bio_ref_subject_id")
_SHAPES = {
    2: "1 or -1, and a score",
    4: "the claimed person, the real person, the probe and a score",
    5: "the claimed person, the model, the real person, the probe and a score",
}
# Two columns name nobody. Independent lines dealt into this many lots resample as the lines would.
_LOTS = 5000


class _Line(NamedTuple):
    reference: tuple[str, str]  # name, person
    probe: tuple[str, str]
    same: bool
    score: float
    fold: int | None = None


def read_scores(path: StrPath) -> Scores:
    """Read similarity scores: higher means more alike. NaN marks a pair that had no face."""
    path = existing(path)
    if path.is_dir():
        raise FormatError(f"{path} is a folder: give a score file")
    is_csv = any("subject" in line.lower() and "score" in line.lower() for line in _head(path))
    rows: dict[tuple[str, str], int] = {}
    sides, same, scores, folds = array("i"), array("b"), array("d"), array("i")
    for line in _csv(path) if is_csv else _columns(path):
        sides.append(rows.setdefault(line.reference, len(rows)))
        sides.append(rows.setdefault(line.probe, len(rows)))
        same.append(line.same)
        scores.append(line.score)
        if line.fold is not None:
            folds.append(line.fold)
    if not scores:
        raise FormatError(f"{path} holds no scores")
    return Scores(
        protocol="scores",
        name="scores",
        settings={"scores": str(path)},
        samples=tuple(Sample(name, person) for name, person in rows),
        reference=as_rows(sides)[::2],
        probe=as_rows(sides)[1::2],
        same=np.asarray(same).view(np.bool_),
        scores=np.asarray(scores),
        fold=as_rows(folds) if len(set(folds)) > 1 else None,
    )


def _head(path: Path) -> list[str]:
    return [line for _, line in itertools.islice(lines(path), 20)]


def _csv(path: Path) -> Iterator[_Line]:
    for place, row in table(path, _COLUMNS, required=_REQUIRED):
        claimed, real = person_name(row["bio_ref_subject_id"]), person_name(row["probe_subject_id"])
        yield _Line(
            (row.get("bio_ref_template_id") or claimed, claimed),
            (row.get("probe_template_id") or real, real),
            claimed == real,
            place.number(row["score"], "the score"),
            place.integer(row["fold"], "the fold") % 2**31 if "fold" in row else None,
        )


def _columns(path: Path) -> Iterator[_Line]:
    word, width = None, 0
    for number, (place, line) in enumerate(lines(path)):
        word = word or _word_pattern(line)
        row = word.findall(line)
        width = width or len(row)
        if width not in _SHAPES:
            raise place.error(f"expected 2, 4 or 5 columns or bob's CSV header, not {width} values")
        if len(row) != width:
            raise place.error(f"expected {_SHAPES[width]}, but there are {len(row)} values")
        score = place.number(row[-1], "the score")
        if width == 2:
            lot = "", str(number % _LOTS)
            yield _Line(lot, lot, _is_genuine(place, row[0]), score)
        else:
            claimed, model, real, probe = row[0], row[width - 4], row[-3], row[-2]
            yield _Line((model, claimed), (probe, real), claimed == real, score)


def _word_pattern(line: str) -> re.Pattern[str]:
    """Commas part the columns only where nothing else does: else they are decimal commas."""
    by_commas = ", " in line or not re.search(r"[\s;]", line)
    return re.compile(r'[^\s,"]+' if by_commas else r'[^\s;"]+')


def _is_genuine(place: Place, word: str) -> bool:
    if (label := place.integer(word, "the label")) not in (1, 0, -1):
        raise place.error(f"the label must be 1 for the same person, or else -1, not {word}")
    return label == 1
