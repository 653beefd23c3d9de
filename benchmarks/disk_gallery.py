"""Measure a large gallery on disk against a small one, and against the same one in memory.

    ./run bench disk_gallery [--entries 1000000] [--folder DIR]

A million entries take 5.7 GB of disk, and twice that of memory. It exits with 1 if a target is
missed. With --folder, a run that was stopped goes on from what it had built.
"""

import argparse
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from _tables import print_table
from _timing import in_turn, seconds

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


class Ratio(NamedTuple):
    """Two times of one job, and the most that the first may be over the second."""

    what: str
    times: Sequence[float]
    limit: float | None = None

    @property
    def met(self) -> bool:
        return self.limit is None or self.times[0] / self.times[1] <= self.limit


def print_ratios(title: str, ratios: Iterable[Ratio]) -> bool:
    """Print them as they come, and say whether all met their limits."""
    met = []

    def cells(ratio: Ratio) -> list[str]:
        (first, second), limit = ratio.times, ratio.limit
        met.append(ratio.met)
        times = f"{1e3 * first:.2f}", f"{1e3 * second:.2f}", f"{first / second:.2f}"
        return [ratio.what, *times, f"{limit or ''}{'' if ratio.met else ', **missed**'}"]

    print_table(title, ["work", "ms", "against, ms", "ratio", "limit"], map(cells, ratios))
    return all(met)


def compare_searches(
    what: str, pair: Sequence[fs.Gallery], count: int, rounds: int, limit: float | None
) -> Ratio:
    probes = [signatures(10**9 + number, count) for number in range(rounds + 1)]
    first, second = (gallery.search(probes[0]) for gallery in pair)
    np.testing.assert_array_equal(first.ids, second.ids)
    searches = [lambda n, gallery=gallery: gallery.search(probes[n]) for gallery in pair]
    return Ratio(what, in_turn(searches, rounds), limit)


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
    opening = float(subprocess.check_output([sys.executable, "-c", OPENING, str(folder)]))
    share = cached_share(folder, "vectors")
    print(f"open, cold: {1e3 * opening:.0f} ms; read {share:.2%} of the vectors")
    with fs.Gallery.open(folder) as gallery:
        elapsed = seconds(gallery.search, signatures(10**9, 1))
    shares = ", ".join(
        f"{cached_share(folder, p):.2%} of {p}" for p in ("coarse", "fine", "vectors")
    )
    print(f"first search, cold: {elapsed:.2f} s; read {shares}")
    return opening < 1


def measure_changes(pair: Sequence[fs.Gallery]) -> Iterator[Ratio]:
    new, sizes = signatures(10**9, 101), f"{len(pair[0]):,} / {len(pair[1]):,} entries"
    added: list[list[int]] = [[], []]
    both = list(zip(pair, added, strict=True))
    adds = [lambda n, g=g, ids=ids: ids.extend(g.add(new[n], labels="Ada")) for g, ids in both]
    removals = [lambda n, g=g, ids=ids: g.remove(ids[n]) for g, ids in both]
    yield Ratio(f"one add, {sizes}", in_turn(adds, 100), 1.25)
    yield Ratio(f"one remove, {sizes}", in_turn(removals, 100), 1.25)


def measure_compaction(gallery: fs.Gallery) -> None:
    """Single removals take a fifth of the gallery's size to cause this, and share its cost."""
    leaving = gallery.ids[::4]
    taken = seconds(gallery.remove, leaving)
    each = 1e3 * taken / len(leaving)
    print(f"remove {len(leaving):,} at once, and compact: {taken:.2f} s = {each:.3f} ms each")


def first_probe(folder: Path) -> Ratio:
    """A gallery that has just been opened verifies every block of codes that it reads."""

    def read_codes(_: int) -> None:
        buffer = bytearray(1 << 20)
        for file in [*folder.glob("coarse.*"), *folder.glob("fine.*")]:
            with file.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass

    def search(number: int) -> None:
        fs.Gallery.open(folder).search(signatures(10**9 + number, 1))

    return Ratio(
        "open and a first probe / reading the codes", in_turn([search, read_codes], 5), 1.5
    )


def warm_ratios(folder: Path, large: fs.Gallery, small: fs.Gallery) -> Iterator[Ratio]:
    yield first_probe(folder / "large")
    pair = large, in_memory(large)
    yield compare_searches("search, 1 probe, disk / memory", pair, 1, 100, 1.1)
    yield compare_searches("search, 256 probes, disk / memory", pair, 256, 7, 1.1)
    pair = small, in_memory(small)
    yield compare_searches(f"search of {SMALL:,}, 1 probe, disk / memory", pair, 1, 500, None)
    yield from measure_changes([large, small])

    pair = filled(folder / "singles", SINGLES, 1), filled(folder / "batch", SINGLES, BATCH)
    yield compare_searches(f"search, {SINGLES:,} single adds / one batch", pair, 1, 500, 1.1)


def measure(folder: Path, entries: int) -> bool:
    print(fs.runtime())
    filled(folder / "large", entries, BATCH).close()
    size = sum(file.stat().st_size for file in (folder / "large").iterdir())
    print(f"{entries:,} entries: {size / 1e9:.2f} GB")
    met = [measure_cold(folder / "large")] if sys.platform == "linux" else []

    large, small = fs.Gallery.open(folder / "large"), filled(folder / "small", SMALL, BATCH)
    met.append(print_ratios("Warm", warm_ratios(folder, large, small)))
    print()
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
