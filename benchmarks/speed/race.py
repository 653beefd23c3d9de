"""Times the contestants of one row in turn, after checking that they agree."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
from _timing import seconds, timed

Contestant = Callable[[int], Any]  # takes the number of the call, so that probes can vary


def close(ours: Any, theirs: Any) -> None:
    step = max(1, np.size(ours) // 1_000_000) | 1
    ours, theirs = (np.asarray(answer).ravel()[::step] for answer in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


@dataclass(frozen=True)
class Row:
    name: str
    ours: Contestant
    peers: dict[str, Contestant]
    target: float | None = None  # the fastest peer's time over ours
    agree: Callable[[Any, Any], None] = close
    # The least that this method must do, for the machine's limit.
    bytes_moved: float = 0
    int8_ops: float = 0
    float_ops: float = 0
    slack: float = 0  # seconds that we may be slower by, in place of a ratio
    charted: bool = True


@dataclass(frozen=True)
class Result:
    name: str
    ours: float
    peers: dict[str, float] = field(default_factory=dict)

    @property
    def fastest(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest] / self.ours


def race(row: Row, rounds: int) -> Result:
    """Give each contestant's best turn, where a turn's time is the median of its calls."""
    answer = row.ours(0)
    times: dict[str, float] = {}
    for name, peer in row.peers.items():
        theirs, times[name] = timed(peer, 0)
        row.agree(answer, theirs)
    answer = theirs = None
    ours = np.inf
    for turn in range(rounds):
        ours = min(ours, _turn(row.ours))
        for name, peer in row.peers.items():
            # More turns can't make a slow peer that is far behind the fastest one.
            if times[name] < max(2 * min(times.values()), 0 if turn else 0.5):
                times[name] = min(times[name], _turn(peer))
    return Result(row.name, ours, times)


def _turn(contestant: Contestant) -> float:
    time.sleep(0.12)  # the last library's idle threads stop spinning
    times: list[float] = []
    left = 0.3
    while left > 0:
        times.append(seconds(contestant, len(times)))
        left -= times[-1]
    return median(times)
