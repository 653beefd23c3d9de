"""Runs the chosen rows, and prints a Markdown table as they finish."""

import platform
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from _tables import print_table
from speed import guarantees, kernel_rows, limits, search_rows
from speed.race import Result, Row, race

import facesig as fs

GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "search-1x512": partial(search_rows.large, 500_000, 1, 512, 0, 3.5),
    "search-8x128": partial(search_rows.large, 200_000, 8, 128, 40, 3.5),
    "search-8x512": partial(search_rows.large, 50_000, 8, 512, 40, 3),
    "search-64x1024": search_rows.long_signatures,
    "search-tiny": search_rows.tiny,
    "attribute": kernel_rows.attribute_cosine,
    "patch": kernel_rows.patch_cosine,
    "vlad": kernel_rows.vlad,
    "gram-rbf": kernel_rows.gram_rbf,
    "gram-distances": kernel_rows.gram_distances,
}


def run(options: Namespace) -> None:
    def chosen(name: str) -> bool:
        return not options.only or any(word in name for word in options.only)

    groups = GROUPS | ({"real": partial(search_rows.real, options.real)} if options.real else {})
    if not any(map(chosen, [*groups, "guarantees"])):
        raise SystemExit(
            f"no such group of rows; there are {', '.join(groups)} and guarantees. "
            "`./run bench --help` lists the other benchmarks"
        )
    machine, peak = _machine(), limits.measure()
    libraries = ("numpy", "torch", "faiss-cpu", "usearch", "scikit-learn")
    print(f"{machine}; {', '.join(f'{name} {version(name)}' for name in libraries)}")
    charted = []

    def rows() -> Iterator[list[str]]:
        for name in filter(chosen, groups):
            for row in groups[name]():
                result = race(row, options.rounds)
                yield _cells(row, result, peak, options.avx2)
                charted.extend([result] * row.charted)
                del row  # frees its gallery before the next is made

    title = (
        f"Limits: {peak.bytes_read / 1e9:.0f} GB/s, {peak.float_ops / 1e9:.0f} float32 and "
        f"{peak.int8_ops / 1e9:.0f} int8 GOP/s"
    )
    head = ["work", "facesig, ms", "peers, ms", "ratio", "target", "share of limit"]
    print_table(title, head, rows())
    if chosen("guarantees") and not options.avx2:
        guarantees.show(options.rounds)
    if options.chart:
        from speed.chart import draw

        draw(charted, machine, options.chart)


def _cells(row: Row, result: Result, peak: limits.Limits, held: bool) -> list[str]:
    ranked = sorted(result.peers.items(), key=lambda peer: peer[1])
    peers = ", ".join(f"{name} {_ms(seconds)}" for name, seconds in ranked)
    target = 1 if held else row.target
    if row.slack:
        goal, met = f"+{row.slack * 1e3:g} ms", result.ours <= ranked[0][1] + row.slack
    else:
        goal, met = (f"{target:g}x", result.ratio >= target) if target else ("", True)
    least, kind = peak.least_time(row)
    share = f"{least / result.ours:.0%} {kind}" if least else ""
    goal += "" if met else ", **missed**"
    return [row.name, _ms(result.ours), peers, f"{result.ratio:.1f}x", goal, share]


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    runtime = fs.runtime()
    return f"{model[1] if model else platform.machine()}, {runtime.threads} threads, {runtime.simd}"
