"""Splits work into blocks, so that memory stays bounded however much there is."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")


def slices(count: int, size: int) -> Iterator[slice]:
    """Cover `range(count)` with slices of at most `size`. None reaches past `count`.

    >>> [(block.start, block.stop) for block in slices(5, 2)]
    [(0, 2), (2, 4), (4, 5)]
    """
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """Group the items into lists of at most `size`. Each list is read when it is asked for.

    >>> list(batches("abcde", 2))
    [['a', 'b'], ['c', 'd'], ['e']]
    """
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
