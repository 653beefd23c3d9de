"""Writes a result's scores in bob's formats, which `evaluate scores` and bob.measure read."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from facesig._files import StrPath, replacing
from facesig._text import csv_cell
from facesig.datasets import Templates
from facesig.datasets.records import items_of
from facesig.evaluation.protocols.identification import MOST_KEPT, SearchTrials
from facesig.evaluation.protocols.trials import Trials
from facesig.evaluation.protocols.verification import PairTrials
from facesig.evaluation.results.result import Result

_HEADER = ("bio_ref_subject_id", "bio_ref_template_id", "probe_subject_id", "probe_template_id")
_FIVE_COLUMNS = re.compile(r"(\S+ ){4}-?(\d+[.e]\S+|nan|inf)\n")
_AT_ONCE = 100_000

Label = tuple[str, str]  # person, name
Line = tuple[object, ...]


def write_scores(result: Result, path: StrPath) -> list[Path]:
    """Write bob's CSV if the name ends in `.csv`, else its five columns; one file for each split.

    A search gives each probe's score for each enrolled person. A pair without a face scores NaN.
    """
    path = Path(path)
    is_csv = path.suffix.lower() == ".csv"
    safe = csv_cell if is_csv else _one_word
    labels = [(safe(item.person), safe(item.name or "-")) for item in items_of(result.dataset)]
    files = [(path, result.trials[0])]
    if isinstance(result.dataset, Templates):
        names = [f"{s.protocol} {s.name.removeprefix(s.protocol)}" for s in result.dataset.splits]
        stems = ("-".join([path.stem, *name.replace(":", "").split()]) for name in names)
        files = list(zip(map(path.with_stem, stems), result.trials, strict=True))
    for target, trials in files:
        lines = _lines(trials, labels)
        with replacing(target) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            if is_csv:
                header = (*_HEADER, "score", *["fold"] * isinstance(trials, PairTrials))
                csv.writer(text, lineterminator="\n").writerows(itertools.chain([header], lines))
            else:
                text.writelines(f"{' '.join(map(str, line[:5]))}\n" for line in lines)
            text.detach()
    return [target for target, _ in files]


def is_score_file(path: Path) -> bool:
    """Tell whether a file starts as those that `write_scores` makes do."""
    with path.open(encoding="utf-8", errors="replace") as file:
        line = file.readline(10_000)
    return line.startswith(_HEADER[0]) or bool(_FIVE_COLUMNS.fullmatch(line))


def _one_word(name: str) -> str:
    return re.sub(r'[\s%,;"#\x00-\x1f\ud800-\udfff]', lambda m: quote(m[0], errors="replace"), name)


def _lines(trials: Trials, labels: Sequence[Label]) -> Iterator[Line]:
    if isinstance(trials, PairTrials):
        return _pair_lines(trials, labels)
    if not isinstance(trials, SearchTrials):
        raise ValueError("attributes are not compared, so there are no scores to write")
    if trials.matrix is None:
        raise ValueError(f"a score file holds at most {MOST_KEPT:,} scores of one search")
    names = {trials.people[item]: labels[item][0] for item in trials.search.gallery}
    return (
        (names[person], names[person], *labels[probe], score)
        for probe, scores in zip(trials.search.probes, trials.matrix, strict=True)
        for person, score in zip(trials.enrolled, scores.tolist(), strict=True)
    )


def _pair_lines(trials: PairTrials, labels: Sequence[Label]) -> Iterator[Line]:
    columns = trials.pairs.reference, trials.pairs.probe, trials.pairs.same, trials.scores
    for start in range(0, len(trials.scores), _AT_ONCE):
        some = (column[start : start + _AT_ONCE].tolist() for column in (*columns, trials.fold))
        for reference, probe, same, score, fold in zip(*some, strict=True):
            (claimed, model), (real, name) = labels[reference], labels[probe]
            if not same and claimed == real:  # only where the people were inferred
                claimed = f"not-{claimed}"
            yield claimed, model, real, name, score, fold + 1
