"""Measure a sharded gallery on Ray against one gallery on the same cores.

    ./run bench sharded search [--entries 1000000] [--shards 3] [--folder DIR]
    ./run bench sharded enrol PHOTOS [--limit 1000]

A million entries take 11 GB of disk, for the two galleries. `search` exits with 1 if its target is
missed. With --folder, it keeps what it built, and a later run uses that.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from _timing import in_turn, seconds, timed
from disk_gallery import BATCH, Ratio, print_ratios, signatures

import facesig as fs
from facesig.distributed import ShardedGallery
from facesig.gallery.sharded.store import ShardedStore

MOST_OVERHEAD = 1.15
PROBE_SETS = 3


def fill(galleries: list[fs.Gallery], count: int) -> None:
    for start in range(min(map(len, galleries)) // BATCH * BATCH, count, BATCH):
        rows = signatures(start, min(BATCH, count - start))
        names = [f"Person {(start + n) // 4}" for n in range(len(rows))]
        for gallery in galleries:
            if len(gallery) == start:
                gallery.add(rows, labels=names, sources=[f"/photos/{name}.jpg" for name in names])


def searches(pair: list[fs.Gallery], count: int, rounds: int, limit: float | None) -> Ratio:
    probes = [signatures(10**9 + number, count) for number in range(PROBE_SETS)]
    for some in probes:  # this also brings what they read into the page cache
        ours, theirs = (gallery.search(some) for gallery in pair)
        if (ours.ids != theirs.ids).any() or ours.scores.tobytes() != theirs.scores.tobytes():
            raise SystemExit("the two galleries disagree")
    first, second = (lambda n, g=g: g.search(probes[n % PROBE_SETS]) for g in pair)
    times = in_turn([first, rest, second, rest], rounds)[::2]
    return Ratio(f"search, {count} probes, {len(pair[1]):,}", times, limit)


def rest(_: int) -> None:
    """Let the threads of the last search stop spinning, so that they don't slow the next."""
    time.sleep(0.02)


def ratios(sharded: ShardedGallery, one: fs.Gallery, folder: Path) -> Iterator[Ratio]:
    yield searches([sharded, one], 256, 15, MOST_OVERHEAD)
    yield searches([sharded, one], 1, 51, None)
    with (
        tempfile.TemporaryDirectory(dir=folder) as name,
        ShardedGallery.open(Path(name, "sharded"), create=True, shards=sharded.shards) as small,
    ):
        pair = [small, fs.Gallery.open(Path(name, "one"), create=True)]
        fill(pair, 1000)
        yield searches(pair, 1, 51, None)
        row, rows = signatures(0, 1), signatures(0, BATCH)
        for what, new, rounds in (("add 1", row, 31), (f"add {BATCH:,}", rows, 3)):
            adds = [lambda _, gallery=gallery, new=new: gallery.add(new) for gallery in pair]
            yield Ratio(what, in_turn(adds, rounds))


def search(folder: Path, entries: int, shards: int) -> bool:
    ShardedStore.open(folder / "sharded", create=True, shards=shards).reshard(shards)
    one = fs.Gallery.open(folder / "one", create=True)
    fill([fs.Gallery.open(folder / "sharded"), one], entries)
    sharded, starting = timed(ShardedGallery.open, folder / "sharded")
    with sharded:
        title = f"{shards} shards on Ray against one gallery, {fs.runtime()}"
        met = print_ratios(title, ratios(sharded, one, folder))
        driver = seconds(sharded.search, signatures(10**9, 256), cpu=True)
    print(f"\nstarting Ray and opening: {starting:.1f} s")
    print(f"the driver's own time, 256 probes: {1e3 * driver:.1f} ms of CPU")
    for part in ("coarse", "fine", "vectors", "*"):
        size = sum(file.stat().st_size for file in folder.glob(f"sharded/*/{part}.*.bin"))
        print(f"bytes an entry, {part}: {size / entries:.0f}")
    return met


def print_rate(what: str, results: Iterable[object]) -> None:
    start = time.perf_counter()
    times = [time.perf_counter() - start for _ in results]
    later = times[len(times) // 4 :]
    print(
        f"{what:8}{len(times)} photos in {times[-1]:.1f} s, the first after {times[0]:.1f} s; "
        f"{len(later) / (later[-1] - later[0]):.1f} a second over the last three quarters"
    )


def enrol(folder: Path, photos: Path, limit: int, shards: int) -> bool:
    from facesig.datasets.folders import named_photos
    from facesig.distributed import enrolling
    from facesig.workflows.enrolment import enrol

    named, extractor = named_photos([photos])[:limit], fs.Extractor()
    one = fs.Gallery.open(folder / "one", create=True)
    read = []

    def kept(paths: Sequence[Path]) -> Iterator[object]:
        for photo in extractor.extract_many(paths):
            read.append(photo)
            yield photo

    print_rate("plain", enrol(one, named, extractor, extract=kept))
    with ShardedGallery.open(folder / "sharded", create=True, shards=shards) as sharded:
        print_rate("on Ray", enrolling.enrol(sharded, named, extractor))
        held = [(g.labels.tolist(), g.get(g.ids).features.tobytes()) for g in (one, sharded)]
        # With the faces found beforehand: what one writer could take from any number of workers.
        with ShardedGallery.open(folder / "again", create=True, shards=shards) as again:
            print_rate(
                "writer", enrol(again, named, extractor, extract=lambda _: (p for p in read))
            )
    print(f"the galleries are {'the same' if held[0] == held[1] else 'DIFFERENT'}")
    return held[0] == held[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["search", "enrol"])
    parser.add_argument("photos", nargs="?", type=Path, help="a folder of Name/*.jpg")
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--limit", type=int, default=1000)
    parser.add_argument("--shards", type=int, default=3)
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    if given.job == "enrol" and given.photos is None:
        parser.error("enrol needs a folder of photos")
    with tempfile.TemporaryDirectory(dir=given.folder) as name:
        if given.job == "search":
            met = search(given.folder or Path(name), given.entries, given.shards)
        else:
            met = enrol(Path(name), given.photos, given.limit, given.shards)
    sys.exit(not met)


if __name__ == "__main__":
    main()
