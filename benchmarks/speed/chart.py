"""Draws the README's chart."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from speed.race import Result


def draw(results: list[Result], machine: str, path: Path) -> None:
    figure = Figure(figsize=(8.6, 0.9 + 0.27 * len(results)), layout="constrained")
    axes = figure.subplots()
    colours = ["#1f6feb" if result.name.startswith("top") else "#8b949e" for result in results]
    bars = axes.barh([r.name for r in results], [r.ratio for r in results], color=colours)
    axes.bar_label(bars, [f"{r.ratio:.1f}x {r.fastest}" for r in results], padding=4, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlim(0, 1.22 * max(result.ratio for result in results))
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.set_xlabel(f"times as fast as the fastest peer\n{machine}", fontsize=9)
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.hashsalt": "facesig", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
