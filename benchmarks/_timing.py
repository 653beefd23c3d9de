"""The benchmarks' timer."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, TypeVar

T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: Any, cpu: bool = False) -> tuple[T, float]:
    """Give a call's result and its seconds: on the wall, or with `cpu` of this process's CPU."""
    clock = time.process_time if cpu else time.perf_counter
    start = clock()
    result = work(*arguments)
    return result, clock() - start


def seconds(work: Callable[..., object], *arguments: Any, cpu: bool = False) -> float:
    return timed(work, *arguments, cpu=cpu)[1]


def in_turn(contestants: Sequence[Callable[[int], object]], rounds: int) -> list[float]:
    """Give each one's median seconds a call, taking turns so that drift hits all alike.

    A contestant is given the round's number. The first round only warms up.
    """
    times = [[seconds(one, number) for one in contestants] for number in range(rounds + 1)]
    return [median(own) for own in zip(*times[1:], strict=True)]
