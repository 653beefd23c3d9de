"""What FAISS's flat indexes are asked to do."""

import os
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
from migrating.cells import Call, Cell
from speed.race import Contestant, Row

import facesig
import facesig.compat.faiss as adapter

Job = Callable[[Any], Call]  # takes a library, does what is not timed, and gives the call that is

SIZES = (100, 1000, 10_000, 100_000)
KINDS = {"IP 512": ("IndexFlatIP", 512), "L2 128": ("IndexFlatL2", 128)}


@cache
def original() -> Any:
    # The OpenBLAS in FAISS's wheel is old, and gives a CPU that it doesn't know a poor kernel.
    if (simd := facesig.runtime().simd).startswith("avx"):
        os.environ["OPENBLAS_CORETYPE"] = "Haswell" if simd == "avx2" else "SkylakeX"
    import faiss

    return faiss


@cache
def settings() -> dict[str, tuple[int, int]]:
    """Give FAISS's threads, and the work from which it uses BLAS. Any of these may win."""
    threads, blas = (
        original().omp_get_max_threads(),
        original().cvar.distance_compute_blas_threshold,
    )
    return {
        "default": (threads, blas),
        "BLAS": (threads, 1),
        "one thread": (1, blas),
        "one thread, BLAS": (1, 1),
    }


@lru_cache(1)  # so only a change of setting takes time
def use(setting: str) -> None:
    faiss = original()
    threads, faiss.cvar.distance_compute_blas_threshold = settings()[setting]
    faiss.omp_set_num_threads(threads)


def at(setting: str, call: Call) -> Contestant:
    return lambda _: use(setting) or call()


@cache
def vectors(size: int, d: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).standard_normal((size, d), np.float32)


def filled(f: Any, kind: str, size: int, mapped: bool = False) -> Any:
    name, d = KINDS[kind]
    index = getattr(f, name)(d)
    if mapped:
        index = f.IndexIDMap2(index)
        index.add_with_ids(vectors(size, d), np.arange(size) * 7919)
    else:
        index.add(vectors(size, d))
    return index


kept = cache(filled)


def same_neighbours(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-4, atol=1e-3)
    assert (ours[1] == theirs[1]).mean() > 0.98  # rounding may swap near-ties


def same_counts(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-3, atol=2)


def near(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours[:9], theirs[:9], rtol=1e-4, atol=1e-3)


def cell(row: str, size: int, probes: int, job: Job, agree: Any = same_neighbours) -> Cell:
    ours, theirs = job(adapter), job(original())
    peers = {
        setting: at(setting, theirs)
        for setting in settings()
        if (probes > 1 or "BLAS" not in setting)
        and (size * probes <= 100_000 or "one" not in setting)
    }
    return Cell(size, Row(row, lambda _: ours(), peers, agree=agree))


def asking(kind: str, size: int, method: str, *arguments: Any, mapped: bool = False) -> Job:
    return lambda f: partial(getattr(kept(f, kind, size, mapped), method), *arguments)


def calling(function: str, *arguments: Any) -> Job:
    return lambda f: partial(getattr(f, function), *arguments)


def search() -> Iterator[Cell]:
    for kind, probes, k, size in product(KINDS, (1, 30, 1000), (1, 10, 100, 1000), SIZES):
        if k <= size:
            q = vectors(probes, KINDS[kind][1], 1)
            row = f"{kind}, {probes} probes, k {k}"
            yield cell(row, size, probes, asking(kind, size, "search", q, k))


def selectors() -> Iterator[Cell]:
    """A selector is kept between searches, or is made for each."""
    for size, probes in product(SIZES, (1, 100)):
        rng, q = np.random.default_rng(0), vectors(probes, 128, 1)
        few = rng.permutation(size)[: max(size // 100, 20)]
        bits = np.packbits(rng.random(size) < 0.5, bitorder="little")
        for name, (selector, *arguments) in {
            "a range of a tenth": ("IDSelectorRange", size // 2, size // 2 + size // 10),
            "an array of 1%": ("IDSelectorArray", few),
            "a bitmap of half": ("IDSelectorBitmap", bits),
            "a batch of 1% of an id map": ("IDSelectorBatch", few * 7919),
        }.items():
            for anew in (False, True) if probes == 1 else (True,):
                row = f"{name}, {probes} probes, {'new' if anew else 'kept'}"
                yield cell(
                    row, size, probes, partial(_selecting, size, q, selector, arguments, anew)
                )


def _selecting(size: int, q: Any, selector: str, arguments: Any, anew: bool, f: Any) -> Any:
    index = kept(f, "L2 128", size, selector == "IDSelectorBatch")

    def params() -> Any:
        return f.SearchParameters(sel=getattr(f, selector)(*arguments))

    if anew:
        return lambda: index.search(q, 10, params=params())
    return partial(index.search, q, 10, params=params())


def others() -> Iterator[Cell]:
    for size in SIZES:
        yield from _others(size)


def _others(size: int) -> Iterator[Cell]:
    kind, x = "L2 128", vectors(size, 128)
    for probes in (1, 100):
        q, many = vectors(probes, 128, 1), f"{probes} probes"
        for name, job, agree in (
            ("id map", asking(kind, size, "search", q, 10, mapped=True), same_neighbours),
            ("range_search", asking(kind, size, "range_search", q, 170), same_counts),
            ("knn", calling("knn", q, x, 10), same_neighbours),
            ("pairwise_distances", calling("pairwise_distances", q, x), near),
        ):
            yield cell(f"{name}, {many}", size, probes, job, agree)
    row, own = partial(cell, size=size, probes=1, agree=near), x.copy()
    yield row("normalize_L2", job=lambda f: lambda: f.normalize_L2(own) or own[0].copy())
    yield row("reconstruct", job=asking(kind, size, "reconstruct", 7))
    yield row("reconstruct_n", job=asking(kind, size, "reconstruct_n"))
    yield row("a new index", job=lambda f: lambda: [filled(f, kind, size).ntotal])
    yield row(
        "clone_index", job=lambda f: lambda: [f.clone_index(kept(f, kind, size, False)).ntotal]
    )
    yield row("add one, remove one", job=lambda f: partial(_turn_over, filled(f, kind, size), x))


def _turn_over(index: Any, x: Any) -> list[int]:
    index.add(x[:1])
    return [index.remove_ids(np.array([len(x) // 2]))]
