"""Races the four kernels with NumPy, from a few numbers to millions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from _tables import print_table
from speed.kernel_rows import normal
from speed.race import Races, Row
from speed.search_peers import Array, Prepared, Raw, scores_of, unit

from facesig import kernels

SIZES = ((1, 1), (1, 100), (1, 10_000), (16, 100), (16, 10_000), (256, 100), (256, 10_000))


def _cosines(a: Array, b: Array) -> Array:
    scores = unit(a) @ b.T
    scores /= np.sqrt(np.vecdot(b, b))
    return scores


def _patch_cosines(a: Array, b: Array, a_visible: Array, b_visible: Array) -> Any:
    return scores_of(Prepared.of(Raw(a, a_visible)), Prepared.of(Raw(b, b_visible)))


def _rbf(a: Array, b: Array) -> Array:
    gamma = 1 / a.shape[1]
    out = (2 * gamma * a) @ b.T
    out -= gamma * np.vecdot(a, a)[:, None]
    out -= gamma * np.vecdot(b, b)
    return np.exp(out, out=out)


def _vlad(sets: list[Array], words: Array) -> Array:
    out, halves = np.empty((len(sets), words.size), np.float32), np.vecdot(words, words) / 2
    for row, x in zip(out, sets, strict=True):
        members = ((x @ words.T - halves).argmax(axis=1) == np.arange(len(words))[:, None]).astype(
            "f"
        )
        row[:] = (members @ x - members.sum(axis=1, keepdims=True) * words).ravel()
    return unit(np.copysign(np.sqrt(np.abs(out)), out))


def _mostly_close(ours: Array, theirs: Array) -> None:
    # float32 gives the odd descriptor that lies between two words to the other one.
    np.testing.assert_array_less(np.median(np.abs(ours - theirs)), 1e-5)


def _rows(few: int, many: int, seed: int) -> Iterator[Row]:
    def row(name: str, ours: Any, theirs: Any, *arrays: Any) -> Row:
        peer = {"NumPy": lambda _: theirs(*arrays)}
        return Row(name, lambda _: ours(*arrays), peer, agree=_mostly_close)

    def sides(*shape: int) -> tuple[Array, Array]:
        return normal(seed, few, *shape), normal(seed + 1, many, *shape)

    flags = np.ones((few, 8), bool), np.ones((many, 8), bool)
    for numbers in (67, 512):
        yield row(f"patch_cosine, {numbers}", kernels.patch_cosine, _cosines, *sides(numbers))
    yield row("patch_cosine, 8 x 128", kernels.patch_cosine, _patch_cosines, *sides(8, 128), *flags)
    yield row("attribute_cosine, 40", kernels.attribute_cosine, _cosines, *sides(40))
    yield row("gram rbf, 131", kernels.gram, _rbf, *sides(131))
    linear = partial(kernels.gram, kernel="linear")
    yield row("gram linear, 131", linear, lambda a, b: a @ b.T, *sides(131))
    sets = list(normal(seed, few, many // 10 + 1, 61))
    yield row("vlad, sets x a tenth as many of 61", kernels.vlad, _vlad, sets, normal(2, 64, 61))


def show(rounds: int, seed: int) -> None:
    factor = np.random.default_rng(seed).uniform(1, 1.2) if seed else 1
    sizes = [(int(few * factor), int(many * factor)) for few, many in SIZES]
    races = Races(rounds, turn=0.02)
    columns = [races.run(list(_rows(few, many, seed))) for few, many in sizes]
    rows = ([row[0].name, *(f"{r.ratio:.1f}" for r in row)] for row in zip(*columns, strict=True))
    head = ["kernel, numbers", *(f"{few} x {many:,}" for few, many in sizes)]
    print_table("Times NumPy's speed, by the rows of each side", head, rows)
