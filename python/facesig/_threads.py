"""Spreads photos over threads, lazily and in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FIRST_PROCESS = os.getpid()


def ordered_map(
    function: Callable[[T], R],
    items: Iterable[T],
    workers: int,
    set_up: Callable[[], None] | None = None,
    ahead: int = 0,
) -> Iterator[R]:
    """Map on threads, reading only a few items ahead of the caller, or else `ahead`."""
    pool = ThreadPoolExecutor(workers, "facesig", set_up)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max(2 * workers, ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def one_torch_thread() -> None:
    """Keep this thread's torch calls on this thread. Other threads keep their setting."""
    import torch
    from threadpoolctl import threadpool_limits

    torch.get_num_threads()  # torch sets a new thread's count at its first call: let that be now
    threadpool_limits(1, user_api="openmp")


def fork_safe(function: Callable[[T], R], item: T) -> R:
    """Call on a new thread in a forked child, where OpenMP would wait for its parent's threads."""
    if os.getpid() == _FIRST_PROCESS:
        return function(item)
    with ThreadPoolExecutor(1, "facesig") as pool:
        return pool.submit(function, item).result()
