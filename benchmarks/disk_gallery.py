"""Measures a large gallery on disk against a small one, and against the same one in memory.

    python benchmarks/disk_gallery.py [--entries 1000000] [--folder DIR]

A million entries take 5.5 GB of disk, and twice that of memory. It exits with 1 if a target is
missed. With --folder, a run that was stopped goes on from what it had built.
"""

import argparse
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

import facesig as fs

PATCHES, NUMBERS, ATTRIBUTES = 8, 128, 40
SMALL, SINGLES, BATCH = 1000, 10_000, 20_000
OPENING = """
import sys, time, facesig
start = time.perf_counter()
len(facesig.Gallery.open(sys.argv[1]))
print(time.perf_counter() - start)
"""


def signatures(seed: int, count: int) -> fs.Signatures:
    rng = np.random.default_rng(seed)
    return fs.Signatures(
        rng.standard_normal((count, PATCHES, NUMBERS), np.float32),
        attributes=rng.standard_normal((count, ATTRIBUTES), np.float32),
    )


def filled(path: Path, count: int, batch: int) -> fs.Gallery:
    gallery = fs.Gallery.open(path, create=True)
    for start in range(len(gallery) // BATCH * BATCH, count, BATCH):
        rows = signatures(start, min(BATCH, count - start))
        while (done := len(gallery) - start) < len(rows):
            some = rows[done : done + batch]
            names = [f"Person {(start + done + n) // 4}" for n in range(len(some))]
            gallery.add(some, labels=names, sources=[f"/photos/{name}.jpg" for name in names])
    return gallery


def in_memory(disk: fs.Gallery) -> fs.Gallery:
    memory, entries = fs.Gallery(), disk.entries()
    for start in range(0, len(disk), BATCH):
        some = entries.take(slice(start, start + BATCH))
        memory.add(disk.get(some.ids), ids=some.ids, labels=some.labels)
    return memory


def in_turn(contestants: Sequence[Callable[[int], object]], rounds: int) -> list[float]:
    """Give each one's median seconds a call, taking turns so that drift hits all alike."""
    times: list[list[float]] = [[] for _ in contestants]
    for number in range(rounds + 1):
        for own, contestant in zip(times, contestants, strict=True):
            start = time.perf_counter()
            contestant(number)
            own.append(time.perf_counter() - start)
    return [median(own[1:]) for own in times]


def compare(what: str, times: Sequence[float], limit: float | None) -> bool:
    ratio = times[0] / times[1]
    met = limit is None or ratio <= limit
    verdict = "" if limit is None else f"  at most {limit}: {'met' if met else 'MISSED'}"
    print(f"{what:52}{1e3 * times[0]:9.2f} /{1e3 * times[1]:9.2f} ms = {ratio:.2f}{verdict}")
    return met


def compare_searches(
    what: str, pair: Sequence[fs.Gallery], count: int, rounds: int, limit: float | None
) -> bool:
    probes = [signatures(10**9 + number, count) for number in range(rounds + 1)]
    first, second = (gallery.search(probes[0]) for gallery in pair)
    np.testing.assert_array_equal(first.ids, second.ids)
    searches = [lambda n, gallery=gallery: gallery.search(probes[n]) for gallery in pair]
    return compare(what, in_turn(searches, rounds), limit)


def evict(folder: Path) -> None:
    for file in folder.iterdir():
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cached_share(folder: Path, part: str) -> float:
    """Give the share of a file that is in the page cache."""
    (file,) = folder.glob(f"{part}.*.bin")
    words = ["fincore", "--noheadings", "--output", "PAGES", str(file)]
    return int(subprocess.check_output(words)) * mmap.PAGESIZE / file.stat().st_size


def measure_cold(folder: Path) -> bool:
    """Open and search with nothing in the page cache, and see what that reads."""
    evict(folder)
    seconds = float(subprocess.check_output([sys.executable, "-c", OPENING, str(folder)]))
    share = cached_share(folder, "vectors")
    print(f"open, cold: {1e3 * seconds:.0f} ms; read {share:.2%} of the vectors")
    with fs.Gallery.open(folder) as gallery:
        start = time.perf_counter()
        gallery.search(signatures(10**9, 1))
        elapsed = time.perf_counter() - start
    shares = ", ".join(
        f"{cached_share(folder, p):.2%} of {p}" for p in ("coarse", "fine", "vectors")
    )
    print(f"first search, cold: {elapsed:.2f} s; read {shares}")
    return seconds < 1


def measure_changes(pair: Sequence[fs.Gallery]) -> bool:
    new, sizes = signatures(10**9, 101), f"{len(pair[0]):,} / {len(pair[1]):,} entries"
    added: list[list[int]] = [[], []]
    both = list(zip(pair, added, strict=True))
    adds = [lambda n, g=g, ids=ids: ids.extend(g.add(new[n], labels="Ada")) for g, ids in both]
    removals = [lambda n, g=g, ids=ids: g.remove(ids[n]) for g, ids in both]
    met = compare(f"one add, {sizes}", in_turn(adds, 100), 1.25)
    return compare(f"one remove, {sizes}", in_turn(removals, 100), 1.25) and met


def measure_compaction(gallery: fs.Gallery) -> None:
    """Single removals take a fifth of the gallery's size to cause this, and share its cost."""
    leaving = gallery.ids[::4]
    start = time.perf_counter()
    gallery.remove(leaving)
    seconds = time.perf_counter() - start
    each = 1e3 * seconds / len(leaving)
    print(f"remove {len(leaving):,} at once, and compact: {seconds:.2f} s = {each:.3f} ms each")


def measure(folder: Path, entries: int) -> bool:
    print(fs.runtime())
    filled(folder / "large", entries, BATCH).close()
    size = sum(file.stat().st_size for file in (folder / "large").iterdir())
    print(f"{entries:,} entries: {size / 1e9:.2f} GB")
    met = [measure_cold(folder / "large")] if sys.platform == "linux" else []

    large, small = fs.Gallery.open(folder / "large"), filled(folder / "small", SMALL, BATCH)
    pair = large, in_memory(large)
    met.append(compare_searches("search, 1 probe, disk / memory", pair, 1, 100, 1.1))
    met.append(compare_searches("search, 256 probes, disk / memory", pair, 256, 7, 1.1))
    pair = small, in_memory(small)
    compare_searches(f"search of {SMALL:,}, 1 probe, disk / memory", pair, 1, 500, None)
    met.append(measure_changes([large, small]))

    pair = filled(folder / "singles", SINGLES, 1), filled(folder / "batch", SINGLES, BATCH)
    met.append(compare_searches(f"search, {SINGLES:,} single adds / one batch", pair, 1, 500, 1.1))
    measure_compaction(small)
    measure_compaction(large)
    for name in ("large", "small", "singles", "batch"):
        shutil.rmtree(folder / name)
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path, help="where to build the galleries")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # /tmp may be in memory
        return 0 if measure(options.folder or Path(scratch), options.entries) else 1


if __name__ == "__main__":
    sys.exit(main())
