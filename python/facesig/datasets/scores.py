"""Score files in bob's formats: text of 2, 4 or 5 columns, and CSV."""

import itertools
import logging
import re
from array import array
from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig.datasets._lists import Place, lines, person_name, table
from facesig.datasets._paths import existing
from facesig.datasets.records import Pairs, Sample, Scores, as_rows
from facesig.errors import FormatError

logger = logging.getLogger(__name__)

# bob has renamed these, and a file may have several. The first that is filled names the sample.
_NAME_COLUMNS = {
    "bio_ref": ("bio_ref_template_id", "bio_ref_reference_id", "bio_ref_key"),
    "probe": ("probe_template_id", "probe_key", "probe_reference_id"),
}
_REQUIRED = ("score", "probe_subject_id", "bio_ref_subject_id")
_SHAPES = {
    2: "1 or -1, and a score",
    4: "the claimed person, the real person, the probe and a score",
    5: "the claimed person, the model, the real person, the probe and a score",
}
# A file of two columns names nobody, so its lines are dealt out to this many stand-in people.
# Resampling those gives the same intervals as resampling the lines.
_STAND_INS = 5000


class _Line(NamedTuple):
    reference: tuple[str, str]  # name, person
    probe: tuple[str, str]
    same: bool
    score: float
    fold: int | None = None


def read_scores(path: StrPath, *, pairs: Pairs | None = None) -> Scores:
    """Read similarity scores: higher means more alike. NaN marks a pair that had no face.

    Args:
        pairs: the list that the file follows line by line. It then gives the names and the folds,
            and a line may hold its score alone.
    """
    path = existing(path)
    if path.is_dir():
        raise FormatError(f"{path} is a folder: give a score file")
    if pairs is not None and all(
        len(_word_pattern(line).findall(line)) == 1 for line in _head(path)
    ):
        return _of_list(
            path, pairs, [place.number(line, "the score") for place, line in lines(path)]
        )
    is_csv = any("subject" in line.lower() and "score" in line.lower() for line in _head(path))
    rows: dict[tuple[str, str], int] = {}
    sides, same, scores, folds = array("i"), array("b"), array("d"), array("i")
    for line in _with_distinct_probes(path, _csv(path) if is_csv else _columns(path)):
        sides.append(rows.setdefault(line.reference, len(rows)))
        sides.append(rows.setdefault(line.probe, len(rows)))
        same.append(line.same)
        scores.append(line.score)
        if line.fold is not None:
            folds.append(line.fold)
    if not scores:
        raise FormatError(f"{path} holds no scores")
    found = Scores(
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
    if pairs is None:
        return found
    listed = _of_list(path, pairs, found.scores)
    if (at := next(_out_of_order(found, pairs), None)) is not None:
        raise FormatError(
            f"{path} does not follow the list of {pairs.name}, as pair {at + 1} shows: put it "
            "in that order, or if it names its photos, use the protocol `scores`"
        )
    return listed


def _of_list(path: Path, pairs: Pairs, scores: Collection[float]) -> Scores:
    if len(scores) != len(pairs.same):
        raise FormatError(
            f"{path} has {len(scores):,} scores, but {pairs.name} has {len(pairs.same):,} pairs: "
            "give a line for each pair, with nan where there was no face"
        )
    listed = {field.name: getattr(pairs, field.name) for field in fields(Pairs)}
    listed["settings"] = {**pairs.settings, "scores": str(path)}
    return Scores(**listed, scores=np.asarray(scores, float))


def _out_of_order(found: Pairs, pairs: Pairs) -> Iterator[int]:
    """Yield the pairs that contradict the list. The file may use other names for its people."""
    yield from np.flatnonzero(found.same != pairs.same).tolist()
    if not found.samples[0].name:
        return
    ours: dict[str, str] = {}
    # Genuine pairs come first: they tell who is who, whichever side the file takes as the probe.
    for at in np.argsort(~pairs.same, kind="stable").tolist():
        theirs, own = (
            {one.samples[side[at]].person for side in (one.probe, one.reference)}
            for one in (found, pairs)
        )
        if pairs.same[at]:
            ours.setdefault(min(theirs), min(own))
        if not {ours[name] for name in theirs if name in ours} <= own:
            yield at


def _head(path: Path) -> list[str]:
    return [line for _, line in itertools.islice(lines(path), 20)]


def _with_distinct_probes(path: Path, found: Iterable[_Line]) -> Iterator[_Line]:
    """Number the probes that have only a person's name: a repeated pair means a new probe."""
    met, repeats = set(), 0
    for line in found:
        name, person = line.probe
        if name == person and (line.reference, person) in met:
            repeats += 1
            line = line._replace(probe=(f"{person} #{repeats}", person))
        elif name == person:
            met.add((line.reference, person))
        yield line
    if repeats:
        logger.warning(
            "%s does not tell a person's probes apart, so it gives no rank-1: name each probe, "
            "as in a column probe_template_id",
            path,
        )


def _csv(path: Path) -> Iterator[_Line]:
    for place, row in table(path, {}, required=_REQUIRED):
        reference, probe = _sample(row, "bio_ref"), _sample(row, "probe")
        yield _Line(
            reference,
            probe,
            reference[1] == probe[1],
            place.number(row["score"], "the score"),
            place.integer(row["fold"], "the fold") % 2**31 if "fold" in row else None,
        )


def _sample(row: dict[str, str], side: str) -> tuple[str, str]:
    person = person_name(row[f"{side}_subject_id"])
    return next(filter(None, map(row.get, _NAME_COLUMNS[side])), person), person


def _columns(path: Path) -> Iterator[_Line]:
    word, width = None, 0
    for number, (place, line) in enumerate(lines(path)):
        word = word or _word_pattern(line)
        row = word.findall(line)
        width = width or len(row)
        if width not in _SHAPES:
            raise place.error(
                f"expected 2, 4 or 5 columns or bob's CSV header, not {width} values"
                + ": for scores alone, evaluate their protocol with --from-scores" * (width == 1)
            )
        if len(row) != width:
            raise place.error(f"expected {_SHAPES[width]}, but there are {len(row)} values")
        score = place.number(row[-1], "the score")
        if width == 2:
            nobody = "", str(number % _STAND_INS)
            yield _Line(nobody, nobody, _is_genuine(place, row[0]), score)
        else:
            claimed, model, real, probe = row[0], row[width - 4], row[-3], row[-2]
            yield _Line((model, claimed), (probe, real), claimed == real, score)


def _word_pattern(line: str) -> re.Pattern[str]:
    """Commas separate the columns only if nothing else does. Otherwise they are decimal marks."""
    by_commas = ", " in line or not re.search(r"[\s;]", line)
    return re.compile(r'[^\s,"]+' if by_commas else r'[^\s;"]+')


def _is_genuine(place: Place, word: str) -> bool:
    if (label := place.integer(word, "the label")) not in (1, 0, -1):
        raise place.error(f"the label must be 1 for the same person, or else -1, not {word}")
    return label == 1
