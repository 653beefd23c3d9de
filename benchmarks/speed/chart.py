"""Draws the sweep as the README's heat map."""

from itertools import groupby
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from speed.search_rows import counted
from speed.sweep import Cell


def draw(cells: list[Cell], machine: str, path: Path) -> None:
    rows = sorted({(cell.entries, cell.shape) for cell in cells})
    columns = sorted({cell.column for cell in cells}, key=lambda c: (c.only, c.probes, c.k))
    figure = Figure(
        figsize=(2.4 + 0.36 * len(columns), 1.3 + 0.24 * len(rows)), layout="constrained"
    )
    axes = figure.subplots()
    shades, colours = TwoSlopeNorm(0, -1.5, 3.5), mpl.colormaps["RdBu"]
    for cell in cells:
        x, y = columns.index(cell.column), rows.index((cell.entries, cell.shape))
        ratio = cell.result.ratio
        shade = float(shades(np.log2(ratio)))
        axes.add_patch(
            Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colours(shade), edgecolor="white")
        )
        text, ink = f"{ratio:.{int(ratio < 9.95)}f}", "white" if abs(shade - 0.5) > 0.3 else "black"
        axes.text(x, y, text, ha="center", va="center_baseline", fontsize=8, color=ink)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), [f"{entries:,} of {shape}" for entries, shape in rows])
    axes.set_xticks(range(len(columns)), [f"{c.probes if c.only else c.k}" for c in columns])
    axes.tick_params(length=0, labelsize=8, labeltop=True, labelbottom=False)
    start = 0
    for title, group in groupby(
        columns, lambda c: f"{c.only}\nprobes" if c.only else f"{counted(c.probes)}\nk"
    ):
        width = len(list(group))
        axes.text(start + (width - 1) / 2, -1.4, title, ha="center", va="bottom", fontsize=8.5)
        axes.axvline(start - 0.5, color="white", linewidth=4)
        start += width
    axes.set_ylabel("entries, and numbers in each", fontsize=8.5)
    axes.set_xlabel(
        f"Exact search, as times the fastest of NumPy, torch, FAISS and USearch\n{machine}",
        fontsize=9,
    )
    axes.spines[:].set_visible(False)
    with mpl.rc_context({"svg.hashsalt": "facesig", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
