"""Times `fs.cluster` on made-up signatures of `sface`'s shape, each case in its own process."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
from _pipelines import peak_megabytes
from _timing import timed
from numpy.typing import NDArray

import facesig as fs
from facesig.calibration import shipped_calibration
from facesig.signatures import trusted

People = NDArray[np.int64]


def _archive(count: int) -> People:
    """A few people are in most photos, and a fifth of the faces are strangers."""
    often = np.random.default_rng(0).zipf(1.2, count) % (count // 10)
    return np.where(np.arange(count) % 5, often, count + np.arange(count))


# Each gives the faces' people, and how far a face is from its person's mean.
CASES: dict[str, tuple[Callable[[int], People], float, int]] = {
    "an archive: a few people in most photos": (_archive, 0.7, 100_000),
    "10 photos of each person": (lambda count: np.arange(count) // 10, 0.7, 100_000),
    "one person's near-identical frames": (lambda count: np.zeros(count, np.int64), 0.02, 20_000),
    "half as many of those": (lambda count: np.zeros(count, np.int64), 0.02, 10_000),
}


def made_up(people: People, noise: float) -> fs.Signatures:
    """A face's eight patches are strongly correlated, as real ones are."""
    rng, people = np.random.default_rng(1), np.unique(people, return_inverse=True)[1]
    faces = rng.standard_normal((people.max() + 1, 128), np.float32)[people]
    faces += noise * rng.standard_normal(faces.shape, np.float32)
    features = rng.standard_normal((len(people), 8, 128), np.float32)
    features *= noise / 2
    features += faces[:, None]
    attributes = rng.standard_normal((len(people), 40), np.float32)
    visible = np.ones((len(people), 8), np.bool_)
    return trusted(features, visible, attributes, "made-up", shipped_calibration("sface"))


def _measure(case: str) -> list[Any]:
    make, noise, count = CASES[case]
    people = make(count)
    groups, seconds = timed(fs.cluster, made_up(people, noise))
    megabytes = peak_megabytes()
    from facesig.evaluation.clustering import pairwise

    shares = (f"{share:.3f}" for share in pairwise(groups, people)[:2])
    return [case, f"{count:,}", f"{seconds:.1f}", f"{megabytes:,.0f}", *shares]


def rows() -> Iterator[list[Any]]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        yield from pool.map(_measure, CASES)
