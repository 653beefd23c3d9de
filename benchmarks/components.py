"""Measure the components recipe: ./run bench components DATA WHOLE_FACE RESULTS

Prints the figures of docs/components.md, and draws the ROC into RESULTS. DATA holds orl, faces95,
pointing04 and lfw. WHOLE_FACE is the control's folder, which that page says how to train. Each
run's result is kept in RESULTS, and a run that is there already is not repeated.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib as mpl
from _tables import print_table
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from facesig import Extractor, datasets
from facesig.evaluation import Condition, Experiment, Untrained
from facesig.workflows.cache import SignatureCache

Run = dict[str, Any]

# Each column's networks and matcher.
METHODS = {
    "peculiarity": ("components", "peculiarity"),
    "plain average": ("components", "patches"),
    "whole face": ("whole face", "patches"),
    "sface": ("sface", "combined"),
}
# Each row's folder, side light, detection and seeds.
ROWS = {
    "ORL": ("orl", False, True, 3),
    "ORL, side light": ("orl", True, True, 3),
    "ORL, no detection": ("orl", False, False, 1),
    "ORL, no detection, side light": ("orl", True, False, 1),
    "Faces95": ("faces95", False, True, 1),
    "Pointing'04": ("pointing04", False, True, 1),
}


class Runs:
    def __init__(self, data: Path, whole_face: Path, results: Path) -> None:
        self._data, self._whole_face, self._results = data, whole_face, results
        self._fitted = cache(self._fit)
        self._experiments = cache(self._experiment)

    def search(self, row: str, method: str, strangers: float = 0) -> list[Run]:
        name, side_light, detect, seeds = ROWS[row]
        networks, matcher = METHODS[method]
        setups = (
            (name, networks, detect, seed, strangers, side_light)
            for seed in range(1 if strangers else seeds)
        )
        return [self._kept(s, matcher, partial(self._experiments, *s)) for s in setups]

    def pairs(self, method: str) -> Run:
        networks, matcher = METHODS[method]
        recipe = self._whole_face if networks == "whole face" else networks
        pairs = datasets.read_lfw(self._data / "lfw")
        made = partial(Experiment, pairs, recipe=recipe, cache=SignatureCache())
        return self._kept(("lfw", networks), matcher, made)

    def _kept(self, setup: Sequence[object], matcher: str, made: Callable[[], Experiment]) -> Run:
        path = self._results / f"{'-'.join(map(str, (*setup, matcher)))}.json"
        if not path.exists():
            made().evaluate(matcher=matcher).save(path)
        return json.loads(path.read_bytes())

    def _experiment(
        self, name: str, networks: str, detect: bool, seed: int, strangers: float, side_light: bool
    ) -> Experiment:
        # Side light falls on the probes alone, so one fit serves both conditions.
        split, extractor = self._fitted(name, networks, detect, seed, strangers)
        condition = Condition(side_light=side_light, seed=seed)
        return Experiment(split, recipe=extractor, condition=condition, cache=SignatureCache())

    def _fit(
        self, name: str, networks: str, detect: bool, seed: int, strangers: float
    ) -> tuple[datasets.Search, Extractor]:
        split = datasets.read_folder(self._data / name, strangers=strangers, seed=seed)
        if networks == "sface":
            return split, Extractor(detect=detect)
        start = {"start": self._whole_face} if networks == "whole face" else {}
        untrained = Untrained("components", detect=detect, **start)
        return split, Experiment(split, recipe=untrained).extractor


def percent(runs: Sequence[Run], key: str) -> str:
    return f"{100 * fmean(run[key] for run in runs):.1f}"


def rank_rows(runs: Runs) -> Iterator[list[str]]:
    for row in ROWS:
        yield [row, *(percent(runs.search(row, method), "rank1") for method in METHODS)]


def stranger_rows(runs: Runs) -> Iterator[list[str]]:
    for row in ("ORL", "ORL, side light", "Faces95"):
        found = runs.search(row, "peculiarity", strangers=0.5)
        yield [row, *(percent(found, key) for key in ("named", "misnamed", "strangers_named"))]


def draw_roc(found: dict[str, Run], path: Path) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for method, run in found.items():
        axes.plot(*run["curves"]["roc"], label=method, drawstyle="steps-post")
    axes.set(xscale="log", xlabel="False accept rate", ylabel="True accept rate", ylim=(0, 1.01))
    axes.margins(x=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    with mpl.rc_context({"svg.hashsalt": "facesig", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "whole_face", "results"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    given.results.mkdir(parents=True, exist_ok=True)
    runs = Runs(given.data, given.whole_face, given.results)
    print_table("Rank-1, %", ["set", *METHODS], list(rank_rows(runs)))
    head = ["set", "named rightly", "named wrongly", "strangers named"]
    print_table("Half of the people are strangers, %", head, list(stranger_rows(runs)))
    found = {method: runs.pairs(method) for method in METHODS}
    keys = ["accuracy", "auc", "eer", "tar_at_far_0.01"]
    rows = [[method, *(percent([run], key) for key in keys)] for method, run in found.items()]
    print_table("LFW, %", ["method", *keys], rows)
    draw_roc(found, given.results / "components-roc.svg")


if __name__ == "__main__":
    main()
