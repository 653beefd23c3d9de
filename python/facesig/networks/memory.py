"""Copes with a device that runs out of memory: by smaller batches, or else with a clear error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from facesig.errors import ModelError
from facesig.networks.devices import is_out_of_memory

T = TypeVar("T")

logger = logging.getLogger(__name__)


def too_little_memory(device: str, purpose: str) -> ModelError:
    return ModelError(
        f"{device} has too little free memory {purpose}: free some, or use the device 'cpu'"
    )


@contextmanager
def needs_memory(device: str, purpose: str) -> Iterator[None]:
    """Explain a lack of memory in a block that no smaller batch would help."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise too_little_memory(device, purpose) from error


class Halver:
    """A batch size. It is halved when the device runs out of memory, and stays so."""

    def __init__(self, device: str, size: int) -> None:
        self.device, self.size = device, size

    def map(self, work: Callable[[slice], T], count: int) -> Iterator[T]:
        """Give `work`'s result for each batch of `count` rows, in order."""
        done = 0

        def batch(size: int) -> tuple[int, T]:
            return done + size, work(slice(done, done + size))

        while done < count:
            done, result = self.run(batch, most=count - done)
            yield result

    def run(self, work: Callable[[int], T], *, most: int, least: int = 1) -> T:
        """Call `work` with a batch size, and again with half of it for as long as that fails."""
        while True:
            size = min(self.size, most)
            try:
                return work(size)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size // 2 < least:
                    faces = "one face" if size == 1 else f"{size} faces"
                    raise too_little_memory(self.device, f"for even {faces}") from error
            # Retry outside the `except`, where no traceback holds the batch's tensors.
            self.size = size // 2
            logger.info("%s ran out of memory, so batches are now of %d", self.device, self.size)
