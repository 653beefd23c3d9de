"""Draws the benchmarks' plots: small enough for a paper's column, and legible without colour."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from facesig._text import printable
from facesig.errors import needs_extra

with needs_extra("evaluation"):
    from matplotlib import style
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
    from scipy.special import ndtri

Curves = Mapping[str, tuple[Any, Any]]  # (x, y) by method

WIDTH = 3.25  # inches: one column of most two-column papers
_HEIGHT, _LINE = 2.3, 0.135  # of the axes with their labels, and of a line of text
_LETTERS = 48  # that fit across
_INK, _MUTED, _GRID = "#1b2027", "#646c78", "#e0e0e0"
# Five dashes and nine markers give 45 methods each a different pair.
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2.2, 2.2))
# Each marker's size.
_MARKERS = {"o": 4, "s": 3.8, "^": 4.5, "D": 3.5, "x": 4.5, "v": 4.5, "*": 6.5, "p": 5, "+": 6}
_COLOURS = ("#0060a0", "#d55e00", "#000000", "#009e73", "#b8558f", "#a87000", "#3a97cf", "#666666")
_MARKS = 4  # on each curve
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:.6f}".rstrip("0").rstrip("."))
_DET_TICKS = np.array(
    [1e-2, 0.1, 1e-3, 0.4, 1e-4, 0.8, 1e-6, 0.95, 1e-5, 0.05, 0.2, 0.02, 0.6, 5e-3, 2e-3]
)
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": _GRID,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.markersize": 3.8,
    "lines.markeredgewidth": 0.7,
    "text.parse_math": False,  # a dollar in a name is a dollar
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@contextmanager
def styled() -> Iterator[None]:
    """Set aside the user's own settings of matplotlib while a figure is drawn and saved."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "(Glyph .* missing|Matplotlib currently does not support)"
        )
        yield


def rate_curve(x_label: str, y_label: str, curves: Curves, order: Sequence[str] = ()) -> Figure:
    """Draw a rate of success against a rate of false alarms: an ROC, or its open-set form."""
    axes = _axes(f"{x_label} (%)", f"{y_label} (%)")
    _draw(axes, curves, order, drawstyle="steps-post", clip_on=False)
    least = min(far[0] for far, _ in curves.values())
    axes.set(xscale="log", xlim=(least, 1))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if least > 0.005 else (1,), numticks=8))
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.xaxis.set_minor_locator(NullLocator())
    return _fit_rates(axes, curves)


def det(curves: Curves, order: Sequence[str] = ()) -> Figure:
    """Draw both errors on normal-deviate scales, which have no place for a rate of 0."""
    axes, points = _axes("False accept rate (%)", "False reject rate (%)"), {}
    for name, (far, tar) in curves.items():
        shown = (tar > 0) & (tar < 1) & (far <= 0.8)
        points[name] = ndtri(far[shown]), ndtri(1 - tar[shown])
    _draw(axes, points, order, drawstyle="steps-post")
    x, y = (np.concatenate(axis) for axis in zip(*points.values(), strict=True))
    if not len(x):
        x = y = ndtri([1e-3, 0.4])
        note = "Off the scale, which has\nno place for 0% or 100%"
        axes.text(0.5, 0.5, note, ha="center", va="center", transform=axes.transAxes)
    else:  # alone, the line of equal errors would pass for the curve
        axes.axline((0, 0), slope=1, color=_MUTED, linewidth=0.4, zorder=1)
    across, up = (x.min() - 0.05, max(x.max(), 0) + 0.05), (y.min() - 0.25, y.max() + 0.25)
    axes.set_xticks(*_det_ticks(*across, most=8))
    axes.set_yticks(*_det_ticks(*up, most=10))
    axes.set(xlim=across, ylim=up)
    return _figure(axes)


def cmc(curves: Curves, order: Sequence[str] = ()) -> Figure:
    axes = _axes("Rank", "Identification rate (%)")
    _draw(axes, curves, order, clip_on=False)
    last = max(2, *(ranks[-1] for ranks, _ in curves.values()))
    axes.set(xscale="log", xlim=(1, last))
    ticks = [rank for rank in (1, 2, 3, 5, 10, 20, 50, 100) if rank <= last]
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.xaxis.set_minor_locator(NullLocator())
    return _fit_rates(axes, curves)


def sweep(curve: tuple[Sequence[float], Sequence[float]], y_label: str) -> Figure:
    axes = _axes("Attribute weight", f"{y_label} (%)")
    axes.plot(*curve, color=_COLOURS[0], marker="o")
    axes.yaxis.set_major_formatter(_PERCENT)
    return _figure(axes)


def critical_difference(ranks: Mapping[str, float], control: str, distance: float) -> Figure:
    """Draw Demšar's diagram, a method a line. Those outside the control's band differ from it."""
    ordered, count = sorted(ranks, key=lambda name: ranks[name]), len(ranks)
    names = [wrapped(name, _LETTERS // 2) for name in ordered]
    lines = np.array([name.count("\n") + 1.5 for name in names])
    places = lines.cumsum() - lines / 2
    figure = Figure(figsize=(WIDTH, 0.6 + 0.9 * _LINE * lines.sum()), layout="constrained")
    axes = figure.add_subplot()
    axes.axvspan(ranks[control] - distance, ranks[control] + distance, color="#d4d4d4", linewidth=0)
    axes.set_yticks(places, names)
    for name, place, label in zip(ordered, places, axes.get_yticklabels(), strict=True):
        outside, left = abs(ranks[name] - ranks[control]) >= distance, ranks[name] < (count + 1) / 2
        axes.plot(ranks[name], place, "o", color=_INK, mfc=_INK if outside else "white", ms=4.5)
        aside: dict[str, Any] = {
            "xytext": (5 if left else -5, 0),
            "ha": "left" if left else "right",
        }
        axes.annotate(
            f"{ranks[name]:.2f}",
            (ranks[name], place),
            textcoords="offset points",
            va="center",
            size=7,
            **aside,
        )
        label.set_fontweight("bold" if name == control else "normal")
    gap = 0.06 * (count - 1)
    axes.set(xlim=(1 - gap, count + gap), ylim=(lines.sum(), 0), xlabel="Mean rank (1 is best)")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    figure.suptitle(
        f"Grey: within the critical difference ({distance:.2f}) of the name in bold", size=7
    )
    return figure


class Plot(NamedTuple):
    """A way to draw one kind of a result's curves."""

    title: str
    curve: str
    draw: Callable[..., Figure]


PLOTS = (
    Plot("CMC", "cmc", cmc),
    Plot(
        "Open set", "open_set", partial(rate_curve, "False alarm rate", "Detected and identified")
    ),
    Plot("ROC", "roc", partial(rate_curve, "False accept rate", "True accept rate")),
    Plot("DET", "roc", det),
)


def svg_uri(draw: Callable[..., Figure], *arguments: Any) -> str:
    """Draw a plot as a data URI, in which an SVG can run no script, and its ids stay its own."""
    file = io.BytesIO()
    with styled():
        draw(*arguments).savefig(file, format="svg", metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def wrapped(name: str, letters: int = _LETTERS) -> str:
    """Break a name into lines. One that is far too long loses its middle."""
    name, most = printable(name), 4 * letters
    name = name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 :]}"
    return textwrap.fill(name, letters)


def _draw(axes: Axes, curves: Curves, order: Sequence[str], **options: Any) -> None:
    """Draw each method, styled by its place in `order`. With an order, add a legend."""
    lines, names = [], []
    for turn, (name, (x, y)) in enumerate(curves.items()):
        at = order.index(name) if order else 0
        colour = _COLOURS[at % len(_COLOURS)]
        look: dict[str, Any] = {"color": colour, "linestyle": (0, _DASHES[at % len(_DASHES)])}
        if order or len(x) == 1:
            marker, size = list(_MARKERS.items())[at % len(_MARKERS)]
            look |= {"marker": marker, "ms": size, "mfc": "white" if at % 2 else colour}
        lines += axes.plot(
            x, y, markevery=_marked(x, (turn + 0.5) / len(curves)), **look, **options
        )
        names.append(name if len(x) else f"{name} (off the scale)")
    if order:
        _legend(_figure(axes), lines, names)


def _marked(x: Any, shift: float) -> list[int]:
    """Spread markers along a curve, shifted so that those of curves that meet don't cover it."""
    if not len(x):
        return []
    along = np.log(x) if x[0] > 0 else x  # every positive axis here is logarithmic
    wanted = along[0] + (along[-1] - along[0]) * (np.arange(_MARKS) + shift) / _MARKS
    return sorted(set(np.abs(along - wanted[:, None]).argmin(axis=1).tolist()))


def _legend(figure: Figure, lines: Sequence[Line2D], names: Sequence[str]) -> None:
    """Put it under the plot, where it hides no curve, and make room for it."""
    labels = [wrapped(name, _LETTERS - 6) for name in names]
    columns = 2 if max(map(len, labels)) <= _LETTERS // 2 - 7 else 1
    rows = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    figure.set_figheight(_HEIGHT + _LINE * rows + 0.1)
    options = {"frameon": False, "handlelength": 3.6, "labelspacing": 0.35, "columnspacing": 1.2}
    legend = figure.legend(
        lines, "x" * len(lines), loc="outside lower center", ncols=columns, **options
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # only now, or one that starts with "_" would be left out


def _det_ticks(low: float, high: float, *, most: int) -> tuple[list[float], list[str]]:
    """Choose ticks from `_DET_TICKS`, the most useful first, as long as there is room."""
    kept: dict[float, str] = {}
    for rate, place in zip(_DET_TICKS, ndtri(_DET_TICKS), strict=True):
        if low <= place <= high and all(abs(place - at) > (high - low) / most for at in kept):
            kept[float(place)] = _PERCENT(rate)
    return list(kept), list(kept.values())


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(WIDTH, _HEIGHT), layout="constrained").add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid()
    return axes


def _fit_rates(axes: Axes, curves: Curves) -> Figure:
    lowest = min(float(np.min(rate)) for _, rate in curves.values())
    axes.set_ylim(max(0, lowest - max(0.05 * (1 - lowest), 0.005)), 1)
    axes.yaxis.set_major_formatter(_PERCENT)
    return _figure(axes)


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure
