"""A cell of the sweep: one job at one size, on an adapter and on its original."""

from collections.abc import Callable
from typing import Any, NamedTuple

from speed.race import Row

Call = Callable[[], Any]


class Cell(NamedTuple):
    size: int
    row: Row


def cell(name: str, size: int, ours: Call, theirs: Call) -> Cell:
    return Cell(size, Row(name, lambda _: ours(), {"original": lambda _: theirs()}))
