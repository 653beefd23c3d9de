"""Races a search, from raw probes to sorted, labelled hits, over sizes, probes, k and filters."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from _tables import print_table
from speed.race import Races, Result
from speed.search_rows import Searched, Shape, random_raw

import facesig as fs

SHAPES = [Shape(1, 64), Shape(1, 131), Shape(1, 512), Shape(1, 1024), Shape(8, 128, 40)]
LARGEST = [1_000_000, 500_000, 200_000, 100_000, 100_000]  # of each shape
PROBES, KS = (1, 8, 64, 1000), (1, 10, 100, 1000)
FILTERS = ("2 labels", "10% by id")  # each is swept with the fewest probes and the most


class Column(NamedTuple):
    probes: int
    k: int
    only: str = ""


class Cell(NamedTuple):
    entries: int
    shape: Shape
    column: Column
    result: Result

    @property
    def target(self) -> float:
        """A filter's target is that of a gallery of the entries that it selects."""
        if self.entries < 1000:  # a few microseconds of Python decide these
            return 0
        probes, k, only = self.column
        entries = {"": self.entries, FILTERS[0]: 10, FILTERS[1]: self.entries // 10}[only]
        if entries >= 10_000 and k <= 100:
            return 2.5
        if entries >= 200_000:
            return 2.5 if probes == 1 else 2
        return 1.3 if entries >= 1000 else 1

    @property
    def missed(self) -> bool:
        return self.result.ratio < self.target


def run(options: Namespace) -> list[Cell]:
    probes = options.probes or ((1, 64) if options.quick else PROBES)
    columns = [
        Column(*pair)
        for pair in product(probes, options.k or ((10, 1000) if options.quick else KS))
    ]
    if not options.k:
        columns += [
            Column(n, 10, only) for only in FILTERS for n in sorted({min(probes), max(probes)})
        ]
    races, cells = Races(options.rounds, turn=0.01), list[Cell]()

    def rows() -> Iterator[list[str]]:
        for entries, shape in _galleries(options):
            # A noisy neighbour can spoil a whole short turn, so small galleries get more of them.
            rounds = options.rounds * (3 if entries < 5000 else 2 if entries < 50_000 else 1)
            found = _race(replace(races, rounds=rounds), entries, shape, columns, options)
            cells.extend(found.values())
            texts = {c: f"{x.result.ratio:.1f}{'!' * x.missed}" for c, x in found.items()}
            yield [f"{entries:,} of {shape}", *(texts.get(column, "") for column in columns)]

    title = "Times the fastest exact peer's speed, by probes/k. `!` marks a missed target."
    print_table(title, ["entries", *(f"{q}/{k} {only}".strip() for q, k, only in columns)], rows())
    worst = sorted(cells, key=lambda cell: -cell.target / cell.result.ratio)[: options.worst]
    print_table(
        "The worst cells",
        ["cell", "peer", "facesig, µs", "peer, µs", "ratio", "target"],
        map(_details, worst),
        text=2,
    )
    print(f"\n{sum(not cell.missed for cell in cells)} of {len(cells)} cells meet their targets.")
    return cells


def _galleries(options: Namespace) -> list[tuple[int, Shape]]:
    """Give the smallest first. A seed makes each size and length a little larger."""
    shapes = [Shape(*s) for s in options.shapes or (SHAPES[::2] if options.quick else SHAPES)]
    galleries = list(product(options.entries or (100, 1000, 10_000), shapes))
    if not (options.entries or options.quick):
        galleries += [
            (n, shape) for n, shape in zip(LARGEST, SHAPES, strict=True) if shape in shapes
        ][::-1]
    if not options.seed:
        return galleries
    factors = np.random.default_rng(options.seed).uniform(1, 1.2, (len(galleries), 2))
    return [
        (int(entries * a), shape._replace(numbers=int(shape.numbers * b)))
        for (entries, shape), (a, b) in zip(galleries, factors, strict=True)
    ]


def _race(
    races: Races, entries: int, shape: Shape, columns: list[Column], options: Namespace
) -> dict[Column, Cell]:
    columns = [column for column in columns if column.k <= entries]
    probes = random_raw(options.seed + 1, max(16, *(column.probes for column in columns)), shape)
    with tempfile.TemporaryDirectory() if options.disk else nullcontext() as folder:
        gallery = fs.Gallery.open(folder, create=True) if folder else None
        searched = Searched(random_raw(options.seed, entries, shape), gallery)
        filters: dict[str, dict[str, Any]] = {
            "": {},
            FILTERS[0]: {"labels": ["person 1", "person 2"]},
            FILTERS[1]: {"ids": np.sort(np.random.default_rng(0).permutation(entries)[::10])},
        }
        rows = [
            searched.row(
                f"{entries:,} of {shape}, {count}/{k} {only}".strip(),
                probes,
                count,
                k,
                filters[only],
                kind=(shape.patches, shape.numbers > 256, count, k, only),
            )
            for count, k, only in columns
        ]
        results = races.run(rows)
    return {c: Cell(entries, shape, c, result) for c, result in zip(columns, results, strict=True)}


def _details(cell: Cell) -> list[object]:
    result = cell.result
    times = (f"{seconds * 1e6:,.1f}" for seconds in (result.ours, result.peers[result.fastest]))
    return [result.name, result.fastest, *times, f"{result.ratio:.2f}", cell.target]
