"""Times the contestants of some rows in turn, after checking that they agree."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
from _timing import seconds, timed

Contestant = Callable[[int], Any]  # takes the number of the call, so that probes can vary

OURS = "facesig"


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
    kind: Hashable = None  # the same for rows that differ only in size


@dataclass(frozen=True)
class Result:
    name: str
    ours: float
    peers: dict[str, float]

    @property
    def fastest(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest] / self.ours


@dataclass(frozen=True)
class Races:
    """A contestant's time is that of its best turn, and a turn's is the median of its calls."""

    rounds: int
    turn: float = 0.3  # seconds, but at least one call
    beaten: set[tuple[Hashable, str]] = field(default_factory=set)

    def run(self, rows: Sequence[Row]) -> list[Result]:
        """A peer that is far behind on a long row sits out later rows of that kind."""
        fields = [
            {OURS: row.ours}
            | {
                name: peer
                for name, peer in row.peers.items()
                if (row.kind, name) not in self.beaten
            }
            for row in rows
        ]
        times: list[dict[str, float]] = [{} for _ in rows]
        answers = [row.ours(0) for row in rows]
        for _ in range(self.rounds):
            for name in dict.fromkeys(name for contestants in fields for name in contestants):
                time.sleep(0.12)  # the last library's idle threads stop spinning
                for row, contestants, own, ours in zip(rows, fields, times, answers, strict=True):
                    if name not in contestants or _behind(own, name):
                        continue
                    if name not in own and name != OURS:
                        theirs, own[name] = timed(contestants[name], 0)
                        row.agree(ours, theirs)
                        if own[name] > 0.2:  # so long that warming up is no part of it
                            continue
                    own[name] = min(own.get(name, np.inf), self._turn(contestants[name]))
        for row, own in zip(rows, times, strict=True):
            slow = (name for name in own if row.kind and own[name] > 0.02 and _behind(own, name, 3))
            self.beaten.update((row.kind, name) for name in slow)
        return [Result(row.name, own.pop(OURS), own) for row, own in zip(rows, times, strict=True)]

    def ratio(self, row: Row) -> float:
        return self.run([row])[0].ratio

    def _turn(self, contestant: Contestant) -> float:
        times: list[float] = []
        left = self.turn
        while left > 0:
            times.append(seconds(contestant, len(times)))
            left -= times[-1]
        return median(times)


def _behind(times: dict[str, float], name: str, factor: float = 2) -> bool:
    """Tell whether more turns could not make this peer the fastest."""
    peers = {peer: time for peer, time in times.items() if peer != OURS}
    return name in peers and peers[name] > factor * min(peers.values())
