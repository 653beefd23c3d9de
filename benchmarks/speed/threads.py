"""Races a search against NumPy with more and more threads, up to all that the machine has."""

from collections.abc import Iterator
from dataclasses import replace

from _tables import print_table
from speed.race import Races, Row
from speed.search_rows import Searched, Shape, counted, random_raw
from threadpoolctl import threadpool_limits

import facesig as fs
from facesig import _core

SHAPE = Shape(1, 512)
WORK = {10_000: (1, 256), 100_000: (1,), 500_000: (1, 256)}  # the numbers of probes, by entries
MANY_THREADS = 16
TARGETS = {(10_000, 1): 2, (100_000, 1): 4}  # from that many threads on


def show(races: Races) -> None:
    most = fs.runtime().threads
    counts = sorted({most, *(1 << power for power in range(most.bit_length()))})
    probes = random_raw(1, 256, SHAPE)

    def cell(row: Row, threads: int) -> str:
        with threadpool_limits(threads):
            _core.set_threads(threads)  # a build without OpenMP has a limit of its own
            result = races.run([row])[0]
        _core.set_threads(most)
        missed = threads >= MANY_THREADS and result.ratio < (row.target or 0)
        return f"{result.ours * 1e3:.3g} ({result.ratio:.1f}x{', **missed**' * missed})"

    def rows() -> Iterator[list[str]]:
        for entries, batches in WORK.items():
            searched = Searched(random_raw(0, entries, SHAPE))
            for count in batches:
                name = f"top 10 of {entries // 1000}k x {SHAPE}, {counted(count)}"
                row = searched.row(
                    name, probes, count, 10, {}, target=TARGETS.get((entries, count))
                )
                numpy = {peer: run for peer, run in row.peers.items() if "NumPy" in peer}
                yield [name, *(cell(replace(row, peers=numpy), threads) for threads in counts)]

    title = "By threads: facesig's ms, and its speed as times NumPy's on as many"
    print_table(title, ["work", *map(str, counts)], rows())
