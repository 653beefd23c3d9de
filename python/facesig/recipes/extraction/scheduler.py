"""Decodes photos on every core, and gathers them into batches for the stages that they go to."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar

from facesig import runtime
from facesig._threads import one_torch_thread, raise_if_stopped, stop_with
from facesig.errors import PhotoError
from facesig.media.picture import Picture
from facesig.media.pixels import Channels, opened, picture_of

_Result = TypeVar("_Result")

# Takes a batch of pictures and each one's job argument, and gives a result for each.
Stage = Callable[[Sequence[Picture], Sequence[Any]], Sequence[_Result]]

_MOST_WORKERS = 32  # more would only wait for the GIL
_MOST_PIXELS = 500_000_000  # of all the photos that are decoded at one time
_MOST_BYTES = 1 << 28  # of the caller's own arrays and bytes that wait their turn
_GATHERING = 0.005  # seconds for which photos are drawn from a source before they are handed on


class Limits(NamedTuple):
    """The most that a batch holds, and how many batches run at once: by default, one a worker."""

    photos: int
    pixels: int
    at_once: int | None = None


ON_CPU = Limits(16, 4_000_000)  # enough to amortise Python's overhead
ON_GPU = Limits(256, 100_000_000, 3)  # while one batch waits for the GPU, two others use the CPU


@dataclass(eq=False)
class Job(Generic[_Result]):
    """One photo for a stage. Jobs for the same stage are batched together.

    Attributes:
        photo: whatever `picture_of` takes, or a function that gives it.
        refused: makes the result of a photo that can't be read. Without it, that is an error.
    """

    stage: Stage[_Result]
    photo: Any
    given: Any = None
    channels: Channels = "rgb"
    refused: Callable[[Any, PhotoError], _Result] | None = None
    future: Future[_Result] = field(default_factory=Future)


class _Decoded(NamedTuple):
    job: Job[Any]
    picture: Picture
    pixels: int


class Scheduler:
    """Any worker decodes, and the one that completes a batch runs it. Any thread may submit.

    A batch waits only for photos that have been submitted, so a lone photo is never delayed.

    Args:
        limits: called before each batch, since a job may move to a GPU.
    """

    def __init__(self, limits: Callable[[], Limits] = lambda: ON_CPU) -> None:
        self.workers, self._limits = min(runtime().threads, _MOST_WORKERS), limits
        self._stopped = threading.Event()
        self._pool = ThreadPoolExecutor(self.workers, "facesig", stop_with, (self._stopped,))
        self._this_worker = threading.local()
        self._changed, self._ready = threading.Condition(), list[_Decoded]()
        self._queued = self._reading = self._running = self._pixels = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the batches that are running, and fail the jobs that are left."""
        self._stopped.set()
        self._pool.shutdown()

    def submit(self, jobs: Sequence[Job[_Result]]) -> list[Future[_Result]]:
        with self._changed:
            for job in jobs:
                self._pool.submit(self._work, job)
                self._queued += 1
        return [job.future for job in jobs]

    def in_order(self, jobs: Iterable[Job[_Result]]) -> Iterator[_Result]:
        """Give the results lazily, drawing only as many jobs ahead as keep the workers busy.

        A job whose future is done already just keeps its place.
        """
        pending, new = deque[Job[_Result]](), list[Job[_Result]]()
        held, since = 0, 0.0
        for drawn, job in enumerate(jobs):
            pending.append(job)
            held += _bytes(job.photo)
            if not job.future.done():
                new.append(job)
                since = since or time.monotonic()
            heavy = held > _MOST_BYTES and len(pending) > self.workers
            full = heavy or len(pending) >= self._room(drawn)
            if new and (full or time.monotonic() - since > _GATHERING):
                self.submit(new)
                new, since = [], 0.0
            while pending and (full or pending[0].future.done()):
                held, full = held - _bytes(pending[0].photo), False
                yield pending.popleft().future.result()
        self.submit(new)
        while pending:
            yield pending.popleft().future.result()

    def _room(self, drawn: int) -> int:
        """Give how many jobs may be under way. A CPU starts with few, for an early first result."""
        limits = self._limits()
        if limits.at_once:
            return 2 * limits.photos * limits.at_once
        return min(2 * limits.photos * self.workers, 2 * self.workers + drawn // 3)

    def _work(self, job: Job[Any]) -> None:
        with self._changed:
            self._queued, self._reading = self._queued - 1, self._reading + 1
        decoded = self._decode(job) if job.future.set_running_or_notify_cancel() else None
        with self._changed:
            self._reading -= 1
            if decoded:
                self._ready.append(decoded)
                self._changed.notify_all()
        del decoded  # or this photo would outlive its batch
        while self._run_next():
            pass

    def _decode(self, job: Job[Any]) -> _Decoded | None:
        pixels = 0
        try:
            raise_if_stopped()
            if not hasattr(self._this_worker, "set_up"):
                self._this_worker.set_up = True
                one_torch_thread()
            source, pixels = opened(job.photo() if callable(job.photo) else job.photo, job.channels)
            self._reserve(pixels)
            raise_if_stopped()
            return _Decoded(job, picture_of(source), pixels)
        except BaseException as error:
            _fail(job, error)
            self._release(pixels)
            return None

    def _reserve(self, pixels: int) -> None:
        """Wait until the pixel budget allows a decode. Meanwhile run ready batches to free it."""
        while True:
            with self._changed:
                if not self._pixels or self._pixels + pixels <= _MOST_PIXELS:
                    self._pixels += pixels
                    return
                if not self._can_run():
                    self._changed.wait()
            self._run_next(now=True)

    def _release(self, pixels: int, batches: int = 0) -> None:
        with self._changed:
            self._pixels, self._running = self._pixels - pixels, self._running - batches
            self._changed.notify_all()

    def _can_run(self) -> bool:
        return bool(self._ready) and self._running < (self._limits().at_once or self.workers)

    def _run_next(self, now: bool = False) -> bool:
        with self._changed:
            if not (self._can_run() and (batch := self._next_batch(now))):
                return False
            self._running += 1
        pixels = sum(one.pixels for one in batch)
        _run(batch)
        del batch
        self._release(pixels, 1)
        return True

    def _next_batch(self, now: bool) -> list[_Decoded]:
        """Take the oldest photo and those for the same stage, unless more would soon join them."""
        limits, coming, stage = self._limits(), self._queued, self._ready[0].job.stage
        most = limits.photos
        if limits.at_once:
            coming += self._reading
        else:  # towards a job's end, smaller batches keep every core busy
            most = min(most, math.ceil((coming + len(self._ready)) / self.workers))
        batch, rest, pixels = list[_Decoded](), list[_Decoded](), 0
        for one in self._ready:
            joins = len(batch) < most and pixels < limits.pixels and one.job.stage == stage
            (batch if joins else rest).append(one)
            pixels += joins * one.pixels
        if coming and not (now or rest) and len(batch) < most and pixels < limits.pixels:
            return []
        self._ready = rest
        return batch


def _run(batch: Sequence[_Decoded]) -> None:
    """If a batch fails, each photo is retried alone, so that only the one at fault fails."""
    try:
        raise_if_stopped()
        pictures, given = [one.picture for one in batch], [one.job.given for one in batch]
        results = list(zip(batch, batch[0].job.stage(pictures, given), strict=True))
    except BaseException as error:
        if len(batch) == 1:
            _fail(batch[0].job, error)
            return
    else:
        for one, result in results:
            one.job.future.set_result(result)
        return
    for one in batch:  # outside the `except`, no traceback holds the batch's arrays
        _run([one])


def _fail(job: Job[Any], error: BaseException) -> None:
    if job.refused and isinstance(error, PhotoError):
        job.future.set_result(job.refused(job.given, error))
    else:
        job.future.set_exception(error)


def _bytes(photo: Any) -> int:
    if hasattr(photo, "getbands"):  # a Pillow image
        return int(4 * photo.width * photo.height)
    return len(photo) if isinstance(photo, bytes) else int(getattr(photo, "nbytes", 0))
