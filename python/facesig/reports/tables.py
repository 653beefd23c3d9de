"""Writes a comparison's table in LaTeX, with booktabs, and in Markdown. Names are escaped."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from facesig._text import printable
from facesig.evaluation import Comparison
from facesig.evaluation.comparison import PairedTest
from facesig.evaluation.metrics.trials import is_rate, lower_is_better
from facesig.reports import wording

logger = logging.getLogger(__name__)

_MOST_ACROSS = 4  # with more sets than this, and than methods, each set gets a row
_IN_A_COLUMN, _ACROSS_A_PAGE = 4, 5  # of a table's columns
_SHORT_NAME, _LONG_NAME = 18, 30  # letters

_TEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # or they would belong to the row before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "\N{MINUS SIGN}": "$-$",
    "λ": r"$\lambda$",  # which Unicode spells otherwise
    "Λ": r"$\Lambda$",
}
_GREEK = "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΥΦΨΩ"
# What pdfLaTeX sets with no package: these signs, and Latin letters with these accents.
_TEX_SIGNS = "ßøØæÆœŒłŁı°±×µ§©®™…†–—‘’“”"  # noqa: RUF001
_TEX_LETTER = re.compile("[ -~]|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_UNICODE_ENGINE = r"\ifdefined\Umathchar"
_LAST_LATIN = "\u017f"


class _Markup(NamedTuple):
    """How a language writes text, and templates for the rest."""

    text: Callable[[str], str]
    number: Callable[[str], str]
    best: str
    interval: str
    differs: str
    lower: str
    higher: str


class _Table(NamedTuple):
    head: list[str]
    rows: list[list[str]]
    caption: str


def latex(comparison: Comparison) -> str:
    """Give a `table` that needs only `\\usepackage{booktabs}`."""
    markup = _Markup(
        tex_text,
        lambda number: re.sub("[-+<]", r"$\g<0>$", number),
        r"\textbf{%s}",
        "\n{\\scriptsize (%s, %s)}",
        r"$^\dagger$",
        r"$\downarrow$",
        r"$\uparrow$",
    )
    head, rows, caption = _table(comparison, markup)
    for name in (*comparison.methods, *comparison.table):
        if _UNICODE_ENGINE in tex_text(name):
            logger.warning("pdfLaTeX lacks letters of %s, and will show their codes", name)
    # Where intervals beside their figures would overrun a column or the page, they go below them.
    longest = max(len(re.sub(r"\\[A-Za-z]+|[{}$]", "", row[0])) for row in rows)
    narrow = len(head) <= _IN_A_COLUMN and longest <= _SHORT_NAME
    if len(head) > (2 if narrow else _ACROSS_A_PAGE):
        rows = [line for row in rows for line in _stacked(row)]
    kind, names = "table" if narrow else "table*", "p{14em}" if longest > _LONG_NAME else "l"
    lines = [f"  {' & '.join(row)} \\\\".replace("\n", " ") for row in (head, *rows)]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}",
            rf"\begin{{{kind}}}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{caption}}}\smallskip",
            rf"\begin{{tabular}}{{{names}{'r' * (len(head) - 1)}}}",
            r"  \toprule",
            lines[0],
            r"  \midrule",
            *lines[1:],
            r"  \bottomrule",
            r"\end{tabular}",
            rf"\end{{{kind}}}",
        ]
    )


def markdown(comparison: Comparison) -> str:
    markup = _Markup(markdown_text, str, "**%s**", " (%s, %s)", " †", "↓", "↑")
    head, rows, caption = _table(comparison, markup)
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in (head, rule, *rows)), "", caption])


def tex_text(text: str) -> str:
    r"""Escape a name. A letter that pdfLaTeX lacks gives its code there, and itself in XeLaTeX.

    >>> print(tex_text("50% a_b -- β"))
    50\% a\_b -{}- $\beta$
    """
    spelt = "".join(map(_tex_letter, unicodedata.normalize("NFC", printable(text))))
    return re.sub(r"([-',])(?=\1)", r"\1{}", spelt)  # which would join into one sign


def markdown_text(text: str) -> str:
    r"""Escape a name, so that it makes no emphasis, link, tag, formula or cell.

    >>> print(markdown_text("a|b_c <i> www.x"))
    a\|b\_c \<i\> www\.x
    """
    return re.sub(r"[\\`*_\[\]<>|~$&@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text))


def _stacked(row: list[str]) -> list[list[str]]:
    above, _, below = map(list, zip(*(cell.partition("\n") for cell in row), strict=True))
    return [above, below] if any(below) else [above]


def _tex_letter(letter: str) -> str:
    if letter in _TEX:
        return _TEX[letter]
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1]
        return f"$\\{name.lower() if letter.islower() else name.title()}$"
    parts = unicodedata.normalize("NFD", letter)
    if letter in _TEX_SIGNS or (letter <= _LAST_LATIN and _TEX_LETTER.fullmatch(parts)):
        return letter
    return rf"{_UNICODE_ENGINE}{{{letter}}}\else{{[U+{ord(letter):04X}]}}\fi{{}}"


def _table(comparison: Comparison, markup: _Markup) -> _Table:
    methods, keys = comparison.methods, list(comparison.table)
    tests = {(test.set, test.metric, test.method): test for test in comparison.paired}

    def test_of(key: str, method: str) -> PairedTest | None:
        return tests.get((*comparison.headings[key], method))

    columns = [list(_column(comparison, key, markup, test_of)) for key in keys]
    found = [test_of(key, method) for key in keys for method in methods]
    marked = any(test and test.p < comparison.alpha for test in found)
    caption = _caption(comparison, markup, marked=marked)
    if len(keys) == 1 and any(found):
        columns.append(["Difference", *(_difference(test, markup) for test in found)])
        columns.append(["p", *(markup.number(wording.p_value(t.p)) if t else "" for t in found)])
        against = f"{comparison.control}, with their {wording.confidence(comparison)} intervals."
        caption += markup.text(f" Differences are from {against}")
    if comparison.tests:
        ranks = [comparison.mean_ranks[method] for method in methods]
        cells = (markup.best % f"{r:.2f}" if r == min(ranks) else f"{r:.2f}" for r in ranks)
        columns.append([f"Mean rank {markup.lower}", *cells])
    lines = [["Method", *map(markup.text, methods)], *columns]
    if len(keys) > max(len(methods), _MOST_ACROSS):
        return _Table(["", *lines[0][1:]], lines[1:], caption)
    head, *rows = map(list, zip(*lines, strict=True))
    return _Table(head, rows, caption)


def _column(
    comparison: Comparison,
    key: str,
    markup: _Markup,
    test_of: Callable[[str, str], PairedTest | None],
) -> Iterator[str]:
    """Yield the heading of a set and a metric, and then each method's cell."""
    row, metric = comparison.table[key], comparison.headings[key].metric
    lower = lower_is_better(metric)
    arrow = markup.lower if lower else markup.higher
    alone = len(comparison.table) == 1
    name = wording.metric_name(metric) if alone else wording.row_name(comparison, key)
    yield f"{markup.text(name)} {arrow}"
    best = (min if lower else max)(cell.value for cell in row.values())
    for method in comparison.methods:
        if (cell := row.get(method)) is None:
            yield ""
            continue
        value, *ends = (
            wording.value_of(metric, v).rstrip("%") for v in (cell.value, *(cell.interval or ()))
        )
        test = test_of(key, method)
        yield (
            (markup.best % value if abs(cell.value - best) < 1e-12 and len(row) > 1 else value)
            + (markup.differs if test and test.p < comparison.alpha else "")
            + (markup.interval % tuple(ends) if ends else "")
        )


def _difference(test: PairedTest | None, markup: _Markup) -> str:
    if test is None:
        return ""
    value, *ends = map(markup.number, wording.difference(test))
    return value + (markup.interval % tuple(ends) if ends else "")


def _caption(comparison: Comparison, markup: _Markup, *, marked: bool) -> str:
    sets, metrics = map(set, zip(*comparison.headings.values(), strict=True))
    words, by_person = wording.metrics_of(comparison), not comparison.nameless
    words += f" on {min(sets)}" if len(sets) == 1 else ""
    words += ", in per cent" if all(map(is_rate, metrics)) else ""
    if any(cell.interval for row in comparison.table.values() for cell in row.values()):
        words += ", with 95% intervals from resampling" + " people" * by_person
    caption = markup.text(f"{words}.{' The best is in bold.' * (len(comparison.methods) > 1)}")
    if marked:
        level = f"in a paired test{' by person' * by_person}, at {comparison.alpha:g}."
        caption += (
            f" {markup.differs.strip()} {markup.text(f'Differs from {comparison.control} {level}')}"
        )
    return " ".join([caption, *map(markup.text, wording.caveats(comparison))])
