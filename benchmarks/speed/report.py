"""Runs the chosen rows, and prints a Markdown table as they finish."""

import platform
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from _tables import print_table
from speed import (
    guarantees,
    kernel_rows,
    kernel_sweep,
    limits,
    real_rows,
    search_rows,
    sweep,
    threads,
)
from speed.race import Races, Result, Row
from speed.search_rows import Shape

import facesig as fs

GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "search-1x512": partial(search_rows.large, 500_000, Shape(1, 512)),
    "search-8x128": partial(search_rows.large, 200_000, Shape(8, 128, 40)),
    "search-8x512": partial(search_rows.large, 50_000, Shape(8, 512, 40)),
    "search-64x1024": search_rows.long_signatures,
    "threshold": search_rows.at_threshold,
    "pairs": search_rows.pairs,
    "inexact": search_rows.approximate,
    "attribute": kernel_rows.attribute_cosine,
    "patch": kernel_rows.patch_cosine,
    "vlad": kernel_rows.vlad,
    "gram-rbf": kernel_rows.gram_rbf,
    "gram-distances": kernel_rows.gram_distances,
}


def run(options: Namespace) -> None:
    def chosen(name: str) -> bool:
        return not options.only or any(word in name for word in options.only)

    groups = GROUPS | ({"real": partial(real_rows.real, options.real)} if options.real else {})
    names = [*groups, "sweep", "threads", "kernel-sizes", "guarantees"]
    if not any(map(chosen, names)):
        raise SystemExit(
            f"no such group of rows; there are {', '.join(names)}. "
            "`./run bench --help` lists the other benchmarks"
        )
    machine, races = _machine(), Races(options.rounds)
    libraries = ("numpy", "torch", "faiss-cpu", "usearch", "scikit-learn")
    print(f"{machine}; {', '.join(f'{name} {version(name)}' for name in libraries)}")
    if chosen("sweep"):
        cells = sweep.run(options)
        if options.chart:
            from speed.chart import draw

            draw(cells, machine, options.chart)
    if makers := [groups[name] for name in filter(chosen, groups)]:
        _show(makers, races, options.avx2)
    if chosen("threads"):
        threads.show(races)
    if chosen("kernel-sizes"):
        kernel_sweep.show(options.rounds, options.seed)
    if chosen("guarantees") and not options.avx2:
        guarantees.show(races)


def _show(makers: list[Callable[[], Iterator[Row]]], races: Races, held: bool) -> None:
    peak = limits.measure()

    def rows() -> Iterator[list[str]]:
        for maker in makers:
            for row in maker():
                yield _cells(row, races.run([row])[0], peak, held)
                del row  # frees its gallery before the next is made

    title = (
        f"Limits: {peak.bytes_read / 1e9:.0f} GB/s, {peak.float_ops / 1e9:.0f} float32 and "
        f"{peak.int8_ops / 1e9:.0f} int8 GOP/s"
    )
    head = ["work", "facesig, ms", "peers, ms", "ratio", "target", "share of limit"]
    print_table(title, head, rows())


def _cells(row: Row, result: Result, peak: limits.Limits, held: bool) -> list[str]:
    ranked = sorted(result.peers.items(), key=lambda peer: peer[1])
    peers = ", ".join(f"{name} {_ms(seconds)}" for name, seconds in ranked)
    target = row.target and (min(row.target, 2.5 if row.int8_ops else 1) if held else row.target)
    goal = f"{target:g}x{', **missed**' * (result.ratio < target)}" if target else ""
    least, kind = peak.least_time(row)
    share = f"{least / result.ours:.0%} {kind}" if least else ""
    return [row.name, _ms(result.ours), peers, f"{result.ratio:.1f}x", goal, share]


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    runtime = fs.runtime()
    return f"{model[1] if model else platform.machine()}, {runtime.threads} threads, {runtime.simd}"
