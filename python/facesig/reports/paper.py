"""Writes a comparison's plots as PDF files for a paper."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from facesig import _outputs
from facesig._files import StrPath
from facesig._text import printable
from facesig.errors import needs_extra
from facesig.evaluation import Comparison
from facesig.reports import plots

with needs_extra("evaluation"):
    from matplotlib import font_manager
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

_UNDATED = {"CreationDate": None, "Creator": None}  # so that the same results give the same bytes


def write_plots(comparison: Comparison, folder: StrPath) -> list[Path]:
    """Write `roc.pdf`, `det.pdf`, `cmc.pdf`, `open-set.pdf` and `critical-difference.pdf`.

    Each curve's file has a page for each set, with all methods on it. A file for which the results
    hold nothing is not written.
    """
    folder, written = Path(folder), []
    folder.mkdir(parents=True, exist_ok=True)
    with plots.styled():
        _warn_of_letters(comparison)
        for plot in plots.PLOTS:
            path = folder / f"{plot.title.lower().replace(' ', '-')}.pdf"
            if plot.curve in comparison.curves:
                written.append(_write(path, _pages(comparison, plot)))
            else:
                _skip(
                    path,
                    f"no result has such a curve{', which needs a search' * (plot.curve != 'roc')}",
                    quiet=plot.curve == "open_set",
                )
        path = folder / "critical-difference.pdf"
        if tests := comparison.tests:
            facts = comparison.mean_ranks, comparison.control, tests.critical_difference
            written.append(_write(path, [plots.critical_difference(*facts)]))
        else:
            _skip(path, "it needs one metric of two or more methods on two or more sets")
    drawn = {name for sets in comparison.curves.values() for row in sets.values() for name in row}
    if drawn and (absent := [name for name in comparison.methods if name not in drawn]):
        logger.warning("the plots lack %s, whose results have no curves", ", ".join(absent))
    return written


def _pages(comparison: Comparison, plot: plots.Plot) -> Iterator[Figure]:
    several = len({name for sets in comparison.curves.values() for name in sets}) > 1
    for name, curves in comparison.curves[plot.curve].items():
        figure = plot.draw(curves, comparison.methods)
        if several:
            figure.axes[0].set_title(plots.wrapped(name, 40))
        yield figure


def _write(path: Path, pages: Iterable[Figure]) -> Path:
    with _outputs.writing(path, _outputs.PLOT) as file, PdfPages(file, metadata=_UNDATED) as pdf:
        for page in pages:
            pdf.savefig(page)
    return path


def _skip(path: Path, reason: str, *, quiet: bool = False) -> None:
    if path.exists():
        logger.warning("%s is left from another run: %s", path, reason)
    elif not quiet:
        logger.info("there is no %s: %s", path.name, reason)


def _warn_of_letters(comparison: Comparison) -> None:
    letters = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    sets = (name for sets in comparison.curves.values() for name in sets)
    for name in dict.fromkeys([*comparison.methods, *sets]):
        if any(ord(letter) not in letters for letter in printable(name)):
            logger.warning("the plots' font lacks letters of %s: give it another name", name)
