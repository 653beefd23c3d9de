"""Keeps users' names and paths as mere text in a terminal, a page or a spreadsheet."""

import re
from typing import Any

# Terminal controls, line breaks, text-direction overrides, and a file name's undecodable bytes.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Where a comma is the decimal mark, spreadsheets also start a new cell at each semicolon.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')
_QUOTED = re.compile(r"""(^|;)'(?=[\s"]*[=+\-@])""")


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would obey.

    >>> printable("Zoë\x1b[2J")
    'Zoë\\x1b[2J'
    """
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def csv_cell(value: Any) -> Any:
    """Put a quote before text that a spreadsheet would run as a formula.

    >>> csv_cell("=1+1"), csv_cell(-0.5)
    ("'=1+1", -0.5)
    """
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value


def from_csv_cell(text: str) -> str:
    """Take away the quote that `csv_cell` put there."""
    return _QUOTED.sub(r"\1", text)
