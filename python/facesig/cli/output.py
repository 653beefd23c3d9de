"""Prints results to standard output, and messages and progress to standard error."""

import csv
import json
import logging
import math
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from facesig._text import csv_cell, printable

FormatName = Literal["table", "csv", "json"]
PaperFormatName = Literal["table", "csv", "json", "latex", "markdown"]
T = TypeVar("T")

_STATUS_STYLES = {"match": "green", "unknown": "yellow", "no-face": "dim", "unreadable": "red"}


def write_rows(
    rows: Iterable[Mapping[str, Any]],
    format: FormatName,
    columns: Sequence[str],
    *,
    title: str | None = None,
    widths: Sequence[int] | None = None,
) -> None:
    """Print `columns` of each row as a table or as CSV, or whole rows as lines of JSON.

    A table waits for its last row, unless its columns' `widths` are given.
    """
    if format == "json":
        for row in rows:
            print(json.dumps(_plain(row), allow_nan=False), flush=True)
    elif format == "csv":
        _write_csv(columns)
        for row in rows:
            _write_csv(_plain(row.get(name)) for name in columns)
    elif widths:
        for number, row in enumerate(rows):
            if not number:
                _write_line(columns, columns, widths, [False] * len(columns), "bold")
            cells = [_shown(_plain(row.get(name))) for name in columns]
            _write_line(cells, columns, widths, [False] * len(columns))
            sys.stdout.flush()
    else:
        values = [[_plain(row.get(name)) for name in columns] for row in rows]
        if title:
            Console(soft_wrap=True).print(Text(printable(title), "bold"))
        _write_table(values, columns)
        sys.stdout.flush()  # before any message that follows it


def write_record(record: Mapping[str, Any], format: FormatName) -> None:
    """Print one result. As a table, each key gets a line."""
    if format != "table":
        write_rows([record], format, list(record))
        return
    shown = {printable(key): value for key, value in _plain(record).items() if value is not None}
    width = max(map(len, shown), default=0)
    for key, value in shown.items():
        print(f"{key:<{width}}  {_shown(value)}")


def _write_csv(values: Iterable[Any]) -> None:
    # A new writer each time, since a progress bar replaces sys.stdout while it is shown.
    csv.writer(sys.stdout, lineterminator="\n").writerow(map(_csv_value, values))
    sys.stdout.flush()


def _write_table(values: list[list[Any]], columns: Sequence[str]) -> None:
    """Align columns. Rich's own table would cut long paths, and take a minute over 20,000 rows."""
    cells = [[printable(name) for name in columns], *([_shown(v) for v in row] for row in values)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(type(row[at]) in (int, float) for row in values) for at in range(len(columns))]
    console = Console(soft_wrap=True)
    for number, row in enumerate(cells):
        _write_line(row, columns, widths, numeric, "" if number else "bold", console)


def _write_line(
    cells: Sequence[str],
    columns: Sequence[str],
    widths: Sequence[int],
    numeric: Sequence[bool],
    weight: str = "",
    console: Console | None = None,
) -> None:
    console, line = console or Console(soft_wrap=True), Text(style=weight)
    for name, cell, width, right in zip(columns, cells, widths, numeric, strict=True):
        gap = " " * (width - cell_len(cell))
        style = _STATUS_STYLES.get(cell) if name == "status" else None
        line.append(f"{gap}{cell}  " if right else f"{cell}{gap}  ", style)
    line.rstrip()
    if console.is_terminal:
        console.print(line)
    else:
        print(line.plain)


def _plain(value: Any) -> Any:
    """Reduce a value to what strict JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return value


def _csv_value(value: Any) -> Any:
    if isinstance(value, list):
        return csv_cell(" ".join(map(str, value)))
    return csv_cell(json.dumps(value) if isinstance(value, bool | dict) else value)


def _shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    if isinstance(value, dict):
        return ", ".join(f"{printable(key)} {_shown(item)}" for key, item in value.items())
    return printable(str(value))


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    _say("", "", printable(text))


def error(text: str) -> None:
    _say("error: ", "bold red", "\n".join(map(printable, text.split("\n"))))


def _say(prefix: str, style: str, text: str) -> None:
    # A progress bar replaces sys.stderr, to keep messages above itself.
    Console(file=sys.stderr, soft_wrap=True).print(Text.assemble((prefix, style), text))


def track(items: Iterable[T], description: str, *, total: int | None = None) -> Iterator[T]:
    """Yield the items, with a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    # On a terminal, print results above the bar. If they are piped, leave standard output alone.
    with progress.Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        yield from bar.track(items, total=total, description=description)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        _say(prefix, "yellow", printable(record.getMessage()))


@contextmanager
def messages() -> Iterator[None]:
    """Show the library's log on standard error while the block runs."""
    logger, handler = logging.getLogger("facesig"), _Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            # Pillow remarks on odd metadata, and on sizes that are within our own limit.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
