"""Draws the benchmark reports' plots as SVG. It uses neither pyplot nor its global settings."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from facesig._text import printable
from facesig.errors import needs_extra

with needs_extra("evaluation"):
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
    from scipy.special import ndtri

_INK, _MUTED, _GRID, _ACCENT = "#1b2027", "#646c78", "#e8e6e0", "#2859b8"
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:.6g}%")
_DET_TICKS = np.array([1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.05, 0.2, 0.5, 0.8, 0.95])
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def rate_curve(far: Any, rate: Any, x_label: str, y_label: str) -> str:
    """Draw a rate of success against a rate of false alarms: an ROC, or its open-set form."""
    axes = _axes(x_label, y_label)
    axes.plot(far, rate, color=_ACCENT, drawstyle="steps-post", clip_on=False)
    axes.set(xscale="log", xlim=(far[0], 1))
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.xaxis.set_minor_locator(NullLocator())
    _fit_rates(axes, rate)
    return _uri(axes)


def det(far: Any, tar: Any) -> str | None:
    """Draw both errors on normal-deviate scales. There is no plot if no genuine pair is missed."""
    missed = 1 - np.asarray(tar)
    shown = (missed > 0) & (missed < 1) & (far <= 0.8)
    if shown.sum() < 2:
        return None
    axes = _axes("False accept rate", "False reject rate")
    x, y = ndtri(far[shown]), ndtri(missed[shown])
    axes.plot(x, y, color=_ACCENT, drawstyle="steps-post")
    labels = [_PERCENT(tick) for tick in _DET_TICKS]
    axes.set_xticks(ndtri(_DET_TICKS), labels)
    axes.set_yticks(ndtri(_DET_TICKS), labels)
    axes.axline((0, 0), slope=1, color=_MUTED, linewidth=0.7, linestyle=":")
    axes.set(xlim=(x[0] - 0.1, max(x[-1], 0) + 0.1), ylim=(y.min() - 0.6, y.max() + 0.8))
    return _uri(axes)


def cmc(ranks: Any, rate: Any) -> str:
    axes = _axes("Rank", "Identification rate")
    marker = "o" if len(ranks) <= 30 else ""
    axes.plot(ranks, rate, color=_ACCENT, marker=marker, markersize=3, clip_on=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _fit_rates(axes, rate)
    return _uri(axes)


def sweep(weights: Sequence[float], values: Sequence[float], y_label: str) -> str:
    axes = _axes("Attribute weight", y_label)
    axes.plot(weights, values, color=_ACCENT, marker="o", markersize=3)
    axes.yaxis.set_major_formatter(_PERCENT)
    return _uri(axes)


def critical_difference(ranks: Mapping[str, float], control: str, distance: float) -> str:
    """Draw Demšar's diagram. Methods outside the band round the control differ from it."""
    ordered, count = sorted(ranks, key=lambda name: ranks[name]), len(ranks)
    rows = (count + 1) // 2
    axes = Figure(figsize=(6, 0.9 + 0.3 * rows)).add_axes((0, 0, 1, 0.85))
    axes.set(xlim=(1, count), ylim=(-rows - 0.8, 0), yticks=[], xticks=range(1, count + 1))
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.set_title(f"Mean rank, best on the left. Critical difference {distance:.2f}", size=10)
    axes.axvspan(ranks[control] - distance, ranks[control] + distance, color=_ACCENT, alpha=0.12)
    gap = (count - 1) * 0.03
    for place, name in enumerate(ordered):
        left = place < rows
        y, edge = (-place - 1, 1 - gap) if left else (place - count, count + gap)
        colour = _ACCENT if name == control else _INK
        x = [ranks[name], ranks[name], edge]
        axes.plot(x, [0, y, y], color=colour, linewidth=1, clip_on=False)
        axes.plot(x[0], 0, "o", color=colour, markersize=4, clip_on=False, zorder=3)
        label = f" {printable(name)[:60]} ({ranks[name]:.2f}) "
        side = "right" if left else "left"
        axes.text(edge, y, label, ha=side, va="center", size=9, color=colour, parse_math=False)
    return _uri(axes, bbox_inches="tight")


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.8, 3.2), layout="constrained").add_subplot()
    axes.set_xlabel(x_label, color=_INK)
    axes.set_ylabel(y_label, color=_INK)
    axes.grid(color=_GRID)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_MUTED)
    axes.tick_params(colors=_MUTED, labelsize=9)
    return axes


def _fit_rates(axes: Axes, rate: Any) -> None:
    lowest = float(np.min(rate))
    axes.set_ylim(max(0, lowest - max(0.1 * (1 - lowest), 0.005)), 1)
    axes.yaxis.set_major_formatter(_PERCENT)


def _uri(axes: Axes, **options: Any) -> str:
    """As an image's address, an SVG can run nothing, and its ids can't clash with another's."""
    figure, file = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    FigureCanvasSVG(figure).print_figure(file, format="svg", metadata=_NO_METADATA, **options)
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
