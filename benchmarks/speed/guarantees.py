"""Measures what search promises beside speed: its worst case, its memory and its growth."""

import multiprocessing
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from _tables import print_table
from _timing import seconds
from speed.race import Contestant, Races, Row
from speed.search_peers import same_hits
from speed.search_rows import PHOTOS, Shape, gallery_of, labels_for, random_raw

import facesig as fs
from facesig import _core
from facesig.gallery.segments import Rows

Line = tuple[str, float, float]  # what, measured, limit
K = 10


def random_signatures(seed: int, count: int, *shape: int) -> fs.Signatures:
    return random_raw(seed, count, Shape(*shape)).signatures()


def show(races: Races) -> None:
    rows = (
        [what, f"{measured:.3g}", f"{limit:.3g}{', **missed**' if measured > limit else ''}"]
        for what, measured, limit in chain(
            _beside_search(races), _unprunable(races), _growth(races), _memory()
        )
    )
    print_table("Guarantees", ["guarantee", "measured", "limit"], rows)


def _beside_search(races: Races) -> Iterator[Line]:
    def over(one: Contestant, other: Contestant) -> float:
        return 1 / races.ratio(Row("", one, {"other": other}, agree=lambda *_: None))

    for size, numbers in ((1000, 512), (250_000, 128)):
        people = random_raw(0, size // PHOTOS + 1, Shape(1, numbers)).features
        labels = labels_for(size)
        alike = people[np.unique(labels, return_inverse=True)[1]]
        rows = fs.Signatures(alike + random_raw(1, size, Shape(1, numbers)).features)
        gallery = gallery_of(rows, labels=labels)
        for count in (1, 64):
            probes = fs.Signatures(people[:count])
            search = partial(_call, gallery.search, probes, k=K)
            where = f"{size:,} x {numbers}, {count} at once"
            yield (
                f"rank over search, {where}",
                over(partial(_call, gallery.rank, probes, k=K), search),
                1.3,
            )
            if size > 1000:
                filtered = partial(search, labels=["person 1", "person 2"])
                yield f"two labels over all, {where}", over(filtered, search), 0.2
    raw, labels = random_raw(0, 200_000, Shape(1, 512)), labels_for(200_000)
    signatures, copy = raw.signatures(), partial(_call, raw.features.copy)
    for what, adding in (
        ("signatures", partial(_call, gallery_of, signatures)),
        ("a raw array with labels", lambda _: gallery_of(raw.signatures(), labels=labels)),
    ):
        over(adding, copy)  # a virtual machine's first use of a page costs more than all the rest
        yield f"adding 200,000 x 512 over a copy, {what}", over(adding, copy), 2


def _call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return function(*arguments[:-1], **options)  # without the number of the call


def _unprunable(races: Races) -> Iterator[Line]:
    face, noise = (random_signatures(n, n, 1, 512).features for n in (1, 50_000))
    for name, spread in (("all scores equal", 0), ("near-duplicates", 1e-2)):
        rows = face + np.float32(spread) * noise
        table = Rows.empty(_core.Layout(1, 512, 0)).appended((rows, None, None)).table()
        for count in (1, 256):

            def search(screen: bool, table: Any = table, probes: Any = rows[:count]) -> Any:
                return lambda _: table.top((probes, None, None), K, screen=screen)[:2]

            row = Row(name, search(True), {"plain": search(False)}, agree=same_hits)
            yield f"{name}, {count} at once: time over the plain scan's", 1 / races.ratio(row), 1.5


def _growth(races: Races) -> Iterator[Line]:
    signatures, probes = random_signatures(0, 1_000_000, 1, 512), random_signatures(1, 64, 1, 512)
    small, large = gallery_of(signatures[:100_000]), gallery_of(signatures)
    for batch in (probes[:1], probes):
        row = Row(
            "growth",
            lambda _, batch=batch: small.search(batch),
            {"large": lambda _, batch=batch: large.search(batch)},
            agree=lambda a, b: np.testing.assert_array_less(a.scores, b.scores + 1e-6),
        )
        yield f"search time, 1M over 100k, {len(batch)} at once", races.ratio(row), 10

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
