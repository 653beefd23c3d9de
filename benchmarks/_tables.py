"""The benchmarks' table writer: Markdown, ready for the docs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

Rows = Iterable[Sequence[object]]


def lines(head: Sequence[str], rows: Rows, text: int = 1) -> Iterator[str]:
    """The first `text` columns are aligned left, and the others, which hold numbers, right."""
    rule = ["---"] * text + ["--:"] * (len(head) - text)
    return (f"| {' | '.join(map(str, row))} |" for row in chain([head, rule], rows))


def table(head: Sequence[str], rows: Rows, *, text: int = 1) -> str:
    return "\n".join(lines(head, rows, text))


def print_table(title: str, head: Sequence[str], rows: Rows, *, text: int = 1) -> None:
    """Print each row as soon as it comes, since one may take minutes."""
    print(f"\n{title}\n")
    for line in lines(head, rows, text):
        print(line, flush=True)
