"""Reproduce tables 1 to 3 of the VLAD paper: ./run bench vlad_accuracy ../shared/data RESULTS

Prints the accuracy tables of docs/vlad.md. Each run's result is kept in the folder RESULTS, and a
run that is there already is not repeated.
"""

import argparse
import hashlib
import json
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np
from _tables import print_table

from facesig.datasets import Sample, list_people, split_people
from facesig.evaluation import Experiment, Untrained
from facesig.faces.pipeline.locator import locator_for
from facesig.matchers import DivergenceError
from facesig.media.decode import decode
from facesig.workflows.cache import SignatureCache

SETS = ("faces95", "faces96", "grimace")
SEEDS = (0, 1, 2)
BOOSTERS = ("xgboost", "lightgbm")
NEAREST = "patches"
PAPER = {"xgboost": (0.9214, 0.90, 0.9333), "lightgbm": (0.94, 0.9367, 0.9633)}


class Setup(NamedTuple):
    """One way to split a set and make its signatures."""

    recipe: str = "vlad"
    size: int = 200
    denoise: bool = False
    by_time: bool = False
    crop: bool = False


class Descriptors:
    """A `memory` for VladEncoder, so that AKAZE runs once on an image, and not once a run."""

    def __init__(self) -> None:
        self._kept: dict[bytes, Any] = {}

    def cache(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def remembered(*arguments: Any) -> Any:
            key = hashlib.sha256(pickle.dumps(arguments)).digest()
            if key not in self._kept:
                self._kept[key] = function(*arguments)
            return self._kept[key]

        return remembered


class Runs:
    """The runs on one set."""

    def __init__(self, root: Path, results: Path) -> None:
        self._root, self._results, self._memory = root, results, Descriptors()
        self._latest: tuple[Setup, int, Experiment] | None = None

    def result(self, setup: Setup, seed: int, matcher: str) -> dict[str, Any]:
        name = "-".join(map(str, (self._root.name, *setup, matcher.replace(":", "-"), seed)))
        if not (path := self._results / f"{name}.json").exists():
            try:
                self._experiment(setup, seed).evaluate(matcher=matcher, seed=seed).save(path)
            except DivergenceError:
                path.write_text("{}")
        return json.loads(path.read_bytes())

    def _experiment(self, setup: Setup, seed: int) -> Experiment:
        if self._latest is None or self._latest[:2] != (setup, seed):
            name, own = self._root.name, setup.recipe == "vlad"
            samples = crops(self._root) if setup.crop and own else list_people(self._root)
            split = split_people(
                samples, name=name, train_share=0.75, by_time=setup.by_time, seed=seed
            )
            options = {"size": setup.size, "denoise": setup.denoise, "memory": self._memory}
            recipe = Untrained("vlad", calibrate=False, **options) if own else setup.recipe
            self._latest = setup, seed, Experiment(split, recipe=recipe, cache=SignatureCache())
        return self._latest[2]


@cache
def crops(root: Path) -> list[Sample]:
    """Cut out each face as `--crop` does, but once. A missed face is blank, and so an error."""
    locator = locator_for("cascade")

    def cut(sample: Sample) -> Sample:
        faces = locator.locate(decode(sample.source), limit=1)
        rgb = faces[0].image if faces else np.zeros((64, 64, 3), np.uint8)
        return replace(sample, source=cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())

    return list(map(cut, list_people(root)))


def grid() -> Iterator[tuple[str, Setup, Sequence[int], Sequence[str]]]:
    """Yield each part's name, set-up, seeds and matchers."""
    matchers = (*BOOSTERS, NEAREST, "subspace")
    yield "main", Setup(), SEEDS, matchers
    yield "sface", Setup("sface"), SEEDS, ["combined"]
    yield "sface", Setup("sface", by_time=True), SEEDS[:1], ["combined"]
    yield "sizes", Setup(size=100), SEEDS, BOOSTERS
    for setup in (Setup(by_time=True), Setup(crop=True), Setup(by_time=True, crop=True)):
        yield "harder", setup, SEEDS, matchers
    for size in (200, 100):
        yield "denoised", Setup(size=size, denoise=True), SEEDS, BOOSTERS
    for preset in ("plain", "paper"):
        yield preset, Setup(), SEEDS[:1], [f"{booster}:{preset}" for booster in BOOSTERS]


def print_tables(found: dict[tuple[str, Setup, str], list[dict[str, Any]]]) -> None:
    def mean(name: str, setup: Setup, matcher: str, key: str = "rank1") -> str:
        runs = found.get((name, setup, matcher), [])
        if not runs or not all(runs):
            return "diverged" if runs else ""
        return f"{fmean(run[key] for run in runs):.4f}"

    def row(setup: Setup, matcher: str) -> list[str]:
        return [mean(name, setup, matcher) for name in SETS]

    rows = []
    for booster in BOOSTERS:
        for name, paper in zip(SETS, PAPER[booster], strict=True):
            if runs := found.get((name, Setup(), booster)):
                figures = [
                    mean(name, Setup(), booster, k) for k in ("rank1", "recall", "precision")
                ]
                ms = f"{1e5 * min(run['seconds_per_probe'] for run in runs):.1f}"
                rows.append([booster, name, paper, *figures, ms])
    head = ["matcher", "set", "paper", "accuracy", "recall", "precision", "ms for 100 probes"]
    print_table("Tables 1 and 3", head, rows)
    rows = [
        [
            booster,
            size,
            "yes" if denoise else "no",
            *row(Setup(size=size, denoise=denoise), booster),
        ]
        for booster in BOOSTERS
        for size in (200, 100)
        for denoise in (False, True)
    ]
    print_table("Table 2", ["matcher", "size", "denoised", *SETS], rows)
    presets = [f"{booster}:{preset}" for booster in BOOSTERS for preset in ("plain", "paper")]
    print_table("Trees alone, seed 0", ["matcher", *SETS], [[m, *row(Setup(), m)] for m in presets])
    rows = []
    for crop, by_time in np.ndindex(2, 2):
        setup = Setup(by_time=bool(by_time), crop=bool(crop))
        for name in SETS:
            cells = [mean(name, setup, matcher) for matcher in (*BOOSTERS, "subspace", NEAREST)]
            cells.append(mean(name, Setup("sface", by_time=setup.by_time), "combined"))
            failed = max((r["failed"] for r in found.get((name, setup, NEAREST), [])), default="")
            where = ("whole", "face")[crop], ("random", "by time")[by_time]
            rows.append([*where, name, *cells, failed])
    head = ["image", "split", "set", *BOOSTERS, "subspace", "nearest", "sface", "vlad failed"]
    print_table("Harder splits", head, rows)


def main() -> None:
    parts = list(dict.fromkeys(part for part, *_ in grid()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds {', '.join(SETS)}")
    parser.add_argument("results", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="use only the first few")
    given = parser.parse_args()
    given.results.mkdir(parents=True, exist_ok=True)
    found: dict[tuple[str, Setup, str], list[dict[str, Any]]] = {}
    runs = {name: Runs(given.data / name, given.results) for name in given.sets}
    for (part, setup, seeds, matchers), name in product(grid(), given.sets):
        if part in given.parts:
            for seed, matcher in product(seeds[: given.seeds], matchers):
                result = runs[name].result(setup, seed, matcher)
                found.setdefault((name, setup, matcher), []).append(result)
    print_tables(found)


if __name__ == "__main__":
    main()
