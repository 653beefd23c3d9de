"""Writes a result's scores in bob's formats, which `evaluate scores` and bob.measure read."""

import csv
import io
import itertools
import re
from pathlib import Path
from urllib.parse import quote

from facesig import _outputs
from facesig._files import StrPath
from facesig._text import csv_cell
from facesig.datasets import Templates
from facesig.evaluation.results.result import Result

_HEADER = ("bio_ref_subject_id", "bio_ref_template_id", "probe_subject_id", "probe_template_id")


def write_scores(result: Result, path: StrPath) -> list[Path]:
    """Write bob's CSV if the name ends in `.csv`, else its five columns; one file for each split.

    A search gives each probe's score for each enrolled person. A pair without a face scores NaN.
    """
    path = Path(path)
    is_csv = path.suffix.lower() == ".csv"
    safe = csv_cell if is_csv else _one_word
    labels = [(safe(item.person), safe(item.name or "-")) for item in result.dataset.items]
    files = [(path, result.trials[0])]
    if isinstance(result.dataset, Templates):
        names = [f"{s.protocol} {s.name.removeprefix(s.protocol)}" for s in result.dataset.splits]
        stems = ("-".join([path.stem, *name.replace(":", "").split()]) for name in names)
        files = list(zip(map(path.with_stem, stems), result.trials, strict=True))
    for target, trials in files:
        lines = trials.score_lines(labels)
        with _outputs.writing(target, _outputs.SCORES) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            if is_csv:
                header = (*_HEADER, "score", *["fold"] * trials.has_folds)
                csv.writer(text, lineterminator="\n").writerows(itertools.chain([header], lines))
            else:
                text.writelines(f"{' '.join(map(str, line[:5]))}\n" for line in lines)
            text.detach()
    return [target for target, _ in files]


def _one_word(name: str) -> str:
    return re.sub(r'[\s%,;"#\x00-\x1f\ud800-\udfff]', lambda m: quote(m[0], errors="replace"), name)
