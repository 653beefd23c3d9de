"""Spreads photos over threads, lazily and in order, and keeps forks safe."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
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
    if not (torch := sys.modules.get("torch")):  # no network that has been loaded runs on it
        return
    from threadpoolctl import threadpool_limits

    torch.get_num_threads()  # torch sets a new thread's count at its first call: let that be now
    threadpool_limits(1, user_api="openmp")


class ForkSafeLock:
    """A reentrant lock that is free in a forked child, where the thread that held it is gone.

    A copy or a pickle of it is a new lock.
    """

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ForkSafeLock, ()

    def __enter__(self) -> None:
        self._own().acquire()

    def __exit__(self, *exception: object) -> None:
        self._own().release()

    def _own(self) -> "threading.RLock":
        process = os.getpid()
        locks = self._by_process
        return locks.get(process) or locks.setdefault(process, threading.RLock())


class _ForkGate:
    """Counts the threads that a fork must wait for, and holds back new ones while it waits."""

    def __init__(self) -> None:
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._close, after_in_parent=self._open, after_in_child=self.reset
            )

    def reset(self) -> None:
        self.entry, self.changed, self.inside = threading.Lock(), threading.Condition(), 0

    def _close(self) -> None:
        self.entry.acquire()
        with self.changed:
            self.changed.wait_for(lambda: not self.inside)

    def _open(self) -> None:
        self.entry.release()


_gate = _ForkGate()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Make any thread's fork wait for this block, which takes locks that a child would need."""
    with _gate.entry, _gate.changed:
        _gate.inside += 1
    try:
        yield
    finally:
        with _gate.changed:
            _gate.inside -= 1
            _gate.changed.notify_all()


def fork_safe(function: Callable[[T], R], item: T) -> R:
    """Call on a new thread in a forked child, where OpenMP would wait for its parent's threads."""
    if os.getpid() == _FIRST_PROCESS:
        return function(item)
    with ThreadPoolExecutor(1, "facesig") as pool:
        return pool.submit(function, item).result()
