"""Spreads work over threads, lazily and in order, and keeps forks safe."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FIRST_PROCESS = os.getpid()
_this_thread = threading.local()


def ordered_map(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """Map on threads, reading only a few items ahead of the caller."""
    stopped = threading.Event()
    pool = ThreadPoolExecutor(workers, "facesig", stop_with, (stopped,))
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def one_torch_thread() -> None:
    """Keep this thread's torch calls on this thread. Other threads keep their setting."""
    if not sys.modules.get("torch"):  # no network that has been loaded runs on it
        return
    import torch  # which waits, if another thread is still importing it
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


def once(make: Callable[[], R]) -> Callable[[], R]:
    """Give a function that makes its value at the first call, however many threads call it."""
    made, lock = list[R](), ForkSafeLock()

    def value() -> R:
        if not made:
            with lock:
                if not made:
                    made.append(make())
        return made[0]

    return value


class _ForkGate:
    """Delays a fork until no thread is inside, where it may hold a lock that the child needs."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._close, after_in_parent=self._open, after_in_child=self._reset
            )

    def __enter__(self) -> None:
        with self._entry:
            self._inside.append(None)

    def __exit__(self, *exception: object) -> None:
        self._inside.pop()

    def _reset(self) -> None:
        self._entry, self._inside = threading.Lock(), list[None]()

    def _close(self) -> None:
        self._entry.acquire()
        while self._inside:  # forks are rare, so they poll, which keeps `__exit__` cheap
            time.sleep(0.001)

    def _open(self) -> None:
        self._entry.release()


delaying_forks = _ForkGate()


def stop_with(event: threading.Event) -> None:
    """Have `raise_if_stopped` raise on this thread once the event is set."""
    _this_thread.stopped = event


def raise_if_stopped() -> None:
    """Let a long job on a worker end early, when nobody waits for its result any more."""
    if (event := getattr(_this_thread, "stopped", None)) and event.is_set():
        raise CancelledError


def fork_safe(function: Callable[[T], R], item: T) -> R:
    """Call on a new thread in a forked child, where OpenMP would wait for its parent's threads."""
    if os.getpid() == _FIRST_PROCESS:
        return function(item)
    with ThreadPoolExecutor(1, "facesig") as pool:
        return pool.submit(function, item).result()
