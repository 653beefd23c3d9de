"""Check the size and the coverage of compare's tests by simulation: ./run bench paired_tests

Each round draws new people, and scores them by two equal methods and by two equal better ones. A
person is easy or hard, and resembles others more or less, partly for all methods and partly for
each. The true difference is taken as the mean over the rounds.
"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np
from _tables import print_table
from numpy.random import Generator

from facesig.datasets import Sample, Scores
from facesig.datasets.records import Rows, as_rows
from facesig.evaluation import compare, evaluate
from facesig.evaluation.comparison import PairedTest
from facesig.evaluation.metrics.resampling import Resampler

PHOTOS = 4
GAPS = {"a": 3.0, "a again": 3.0, "b": 3.4, "b again": 3.4}  # of genuine over impostor scores
PAIRS = ["accuracy", "eer", "auc", "tar_at_far_0.1", "tar_at_far_0.01", "fmr", "fnmr", "precision"]
DESIGNS = {
    "1,200 listed pairs of 300 people": (300, PAIRS),
    "all pairs of 25 people": (25, PAIRS),
    "a search for 40 people and 20 strangers": (60, ["rank1", "rank5", "dir_at_far_0.1", "eer"]),
}


def trials(design: str, people: int, rng: Generator) -> tuple[Rows, Rows]:
    """Give the rows of the references and of the probes. Each person has `PHOTOS` rows."""
    rows = np.arange(people * PHOTOS)
    if "all pairs" in design:
        reference, probe = np.triu_indices(len(rows), 1)
    elif "search" in design:
        sides = np.meshgrid(rows[::PHOTOS][: 2 * people // 3], rows[rows % PHOTOS > 0])
        reference, probe = (side.ravel() for side in sides)
    else:
        own = rows[::2]
        others = (own + PHOTOS * rng.integers(1, people, len(own))) % len(rows)
        reference, probe = np.r_[own, own], np.r_[own + 1, others]
    return as_rows(reference), as_rows(probe)


def one_round(design: str, rng: Generator) -> Iterator[tuple[bool, PairedTest]]:
    """Yield tests, each with whether its two methods are equal."""
    people, metrics = DESIGNS[design]
    names = [f"p{number}" for number in rng.integers(1 << 60, size=people)]
    samples = tuple(Sample(f"{photo}.jpg", name) for name in names for photo in range(PHOTOS))
    reference, probe = trials(design, people, rng)
    first, second = reference // PHOTOS, probe // PHOTOS
    same = first == second

    def luck() -> np.ndarray:
        ease, likeness = rng.normal(size=(2, people))
        personal = np.where(same, 0.7 * ease[first], 0.4 * (likeness[first] + likeness[second]))
        return np.asarray(personal + 0.7 * rng.normal(size=len(same)))

    scored = partial(Scores, protocol="scores", name="", samples=samples, same=same)
    shared, results = luck(), {}
    for name, gap in GAPS.items():
        scores = gap * same + 0.8 * shared + 0.6 * luck()
        dataset = scored(reference=reference, probe=probe, scores=scores)
        results[name] = evaluate(dataset, name=name).to_dict()
    for a, b in (("a", "a again"), ("b", "b again"), ("a", "b"), ("a again", "b again")):
        for test in compare([results[a], results[b]], metric=metrics).paired:
            yield GAPS[a] == GAPS[b], test


def rows(design: str, rounds: int) -> Iterator[list[str]]:
    rng, tests = np.random.default_rng(2), defaultdict(list)
    for _ in range(rounds):
        for equal, test in one_round(design, rng):
            tests[test.metric, equal].append(test)
    for metric in DESIGNS[design][1]:
        null, real = tests[metric, True], tests[metric, False]
        truth = np.mean([test.difference for test in real])
        shares = [
            [test.p < 0.05 for test in null],
            [test.interval[0] <= truth <= test.interval[1] for test in real],
            [test.p < 0.05 for test in real],
            [test.mcnemar_p < 0.05 for test in null if test.mcnemar_p is not None],
        ]
        yield [metric, *(f"{np.mean(share):.1%}" if share else "" for share in shares)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="each gives two tests of a kind")
    rounds = parser.parse_args().rounds
    logging.disable(logging.WARNING)
    head = ["metric", "size", "coverage", "power", "McNemar's size"]
    # Each method's own interval takes most of the time, and the paired tests don't use it.
    with mock.patch("facesig.evaluation.run.Resampler", partial(Resampler, resamples=0)):
        for design in DESIGNS:
            print_table(design, head, rows(design, rounds))


if __name__ == "__main__":
    main()
