"""How a long job tells its caller how far it has come."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    """Passes items through, and shows how far they have come."""

    def __call__(
        self, items: Iterable[T], description: str, /, *, total: int | None = None
    ) -> Iterator[T]: ...


def silent(items: Iterable[T], description: str, /, *, total: int | None = None) -> Iterator[T]:
    """Show nothing."""
    return iter(items)
