"""Times a table of calls on an adapter and on its original, after checking that they agree."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from _timing import seconds
from speed.race import close

Call = Callable[[], Any]
Setting = Callable[[], AbstractContextManager[object]]

_TURN = 0.01  # seconds


@dataclass
class Cell:
    """One job at one size. The original gets the best of its `settings`."""

    row: str
    size: int
    ours: Call
    theirs: Call
    agree: Callable[[Any, Any], None] = close
    settings: Sequence[Setting] = (nullcontext,)
    our_time: float = np.inf
    their_time: float = np.inf

    @property
    def gain(self) -> float:
        return self.their_time / self.our_time


def sweep(table: Iterable[Cell], rounds: int) -> list[Cell]:
    """Keep each side's best turn. A side does all cells at once, as idle threads spin a while."""
    cells = list(table)
    for cell in cells:
        cell.agree(cell.ours(), cell.theirs())
    for _ in range(rounds):
        time.sleep(0.15)
        for cell in cells:
            cell.our_time = min(cell.our_time, _turn(cell.ours))
        time.sleep(0.15)
        for cell in cells:
            times = {}
            for setting in cell.settings:
                with setting():
                    times[setting] = _turn(cell.theirs)
            cell.their_time = min(cell.their_time, *times.values())
            cell.settings = [one for one in times if times[one] < 1.5 * cell.their_time] or [
                min(times, key=times.__getitem__)
            ]
    return cells


def _turn(call: Call) -> float:
    times, end = [seconds(call)], time.perf_counter() + _TURN
    while time.perf_counter() < end and times[0] < 5 * _TURN:
        times.append(seconds(call))
    return median(times[1:] or times)
