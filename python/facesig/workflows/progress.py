"""How a long job tells its caller how far it has come."""

from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    """Passes items through, and shows how far they have come. A sequence needs no `total`."""

    def __call__(
        self, items: Iterable[T], description: str, /, *, total: int | None = None
    ) -> Iterator[T]: ...


def silent(items: Iterable[T], description: str, /, *, total: int | None = None) -> Iterator[T]:
    """Show nothing."""
    return iter(items)


def logged(
    items: Iterable[T],
    description: str,
    /,
    *,
    total: int | None = None,
    say: Callable[[str], None],
    lines: int = 4,
) -> Iterator[T]:
    """Report progress in a few lines, for a log in which a bar can't be drawn."""
    total = total or length_hint(items)
    for done, item in enumerate(items, 1):
        yield item
        if total and lines * done // total > lines * (done - 1) // total:
            say(f"{description}: {done} of {total}")
