"""Bounds the memory and the time that requests can take up."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request

MAX_BODY = 25_000_000  # bytes; takes a 50-megapixel JPEG
MAX_PHOTOS = 32  # in one request
MAX_WAITING = 128  # requests that have been read, and are not answered yet
MAX_HELD = 250_000_000  # bytes in the bodies of all unanswered requests
SEND_SECONDS = 10  # for a request's headers, and again for its body
WRITE_SECONDS = 5  # that a change waits for a command which is changing the gallery


class Load:
    """Counts the requests in progress. It is used on the event loop alone, so it has no lock."""

    def __init__(self) -> None:
        self._waiting = self._held = 0

    @contextmanager
    def body(self, request: Request) -> Iterator[AsyncGenerator[bytes, None]]:
        """Give a request's body in chunks, which count as held until the block ends."""
        size = 0

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal size
            async for chunk in request.stream():
                size += len(chunk)
                self._held += len(chunk)
                self._check(size)
                yield chunk

        self._check(int(request.headers.get("content-length", 0)))
        try:
            yield chunks()
        finally:
            self._held -= size

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count a request that has been read. So slow senders can't fill the queue."""
        self._check(0)
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    def _check(self, size: int) -> None:
        if size > MAX_BODY:
            raise HTTPException(413, f"the request is over the limit of {MAX_BODY // 10**6} MB")
        if self._waiting >= MAX_WAITING or self._held > MAX_HELD:
            raise HTTPException(429, "too many requests are waiting", {"Retry-After": "1"})
