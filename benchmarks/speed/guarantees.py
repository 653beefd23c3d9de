"""Measures what search promises beside speed: its worst case, its memory and its growth."""

import multiprocessing
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from _tables import print_table
from _timing import seconds
from speed.race import Row, race
from speed.search_peers import K, same_hits
from speed.search_rows import gallery_of, random_signatures

import facesig as fs
from facesig import _core
from facesig.gallery.segments import Rows

Line = tuple[str, float, float]  # what, measured, limit


def show(rounds: int) -> None:
    rows = (
        [what, f"{measured:.3g}", f"{limit:.3g}{', **missed**' if measured > limit else ''}"]
        for what, measured, limit in chain(_unprunable(rounds), _growth(rounds), _memory())
    )
    print_table("Guarantees", ["guarantee", "measured", "limit"], rows)


def _unprunable(rounds: int) -> Iterator[Line]:
    face, noise = (
        random_signatures(seed, n, 1, 512).features for seed, n in ((0, 1), (1, 100_000))
    )
    for name, spread in (("all scores equal", 0), ("near-duplicates", 1e-2)):
        rows = face + np.float32(spread) * noise
        table = Rows.empty(_core.Layout(1, 512, 0)).appended((rows, None, None)).table()
        for count in (1, 256):

            def search(screen: bool, table: Any = table, probes: Any = rows[:count]) -> Any:
                return lambda _: table.top((probes, None, None), K, screen=screen)[:2]

            result = race(
                Row(name, search(True), {"plain": search(False)}, agree=same_hits), rounds
            )
            yield f"{name}, {count} at once: time over the plain scan's", 1 / result.ratio, 1.5


def _growth(rounds: int) -> Iterator[Line]:
    signatures, probes = random_signatures(0, 1_000_000, 1, 512), random_signatures(1, 64, 1, 512)
    small, large = gallery_of(signatures[:100_000]), gallery_of(signatures)
    for batch in (probes[:1], probes):
        row = Row(
            "growth",
            lambda _, batch=batch: small.search(batch),
            {"large": lambda _, batch=batch: large.search(batch)},
            agree=lambda a, b: np.testing.assert_array_less(a.scores, b.scores + 1e-6),
        )
        yield f"search time, 1M over 100k, {len(batch)} at once", race(row, rounds).ratio, 10

    def adding(gallery: fs.Gallery) -> None:
        for signature in signatures[:50_000]:
            gallery.add(signature)

    ratio = seconds(adding, large) / seconds(adding, fs.Gallery())
    yield "50,000 single adds, to 1M over to none", ratio, 1.5


def _memory() -> Iterator[Line]:
    if not Path("/proc/self/clear_refs").exists():
        return
    # Each in a new process, whose allocator has nothing freed to reuse.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        yield pool.apply(_gallery_memory)
        yield pool.apply(_search_memory)


def _peak_growth(action: Callable[[], Any]) -> int:
    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    action()
    return 1024 * (kilobytes("VmHWM") - before)


def _gallery_memory() -> Line:
    signatures = random_signatures(0, 200_000, 8, 128, 40)
    size = 4 * (8 * 128 + 40)
    used = _peak_growth(lambda: gallery_of(signatures)) / len(signatures)
    return "gallery memory over its float32 data", used / size, 1.35 + 64 / size


def _search_memory() -> Line:
    gallery = gallery_of(random_signatures(0, 10_000, 8, 32, 40))
    probes = random_signatures(1, 200_000, 8, 32, 40)
    used = _peak_growth(lambda: gallery.search(probes, k=K)) - len(probes) * K * (4 + 8 + 8)
    return "MB beyond the result, 200,000 probes", used / 1e6, 256
