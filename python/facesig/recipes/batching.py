"""Feeds faces to a recipe's encoder, in batches as large as its device has memory for."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from facesig.errors import ModelError
from facesig.faces.locate import Sighting
from facesig.recipes.devices import full_precision, is_out_of_memory
from facesig.recipes.recipe import Encoded, Recipe
from facesig.signatures import Signatures

BATCH = 32  # faces

logger = logging.getLogger(__name__)


class Batcher:
    """A loaded encoder. A batch that runs out of memory is halved, and later ones stay so."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        self.device, self.size = device, BATCH
        self._encode = recipe.load(device)
        self._turn: AbstractContextManager[object] = (
            nullcontext() if recipe.concurrent and device == "cpu" else threading.RLock()
        )

    def __call__(self, faces: Sequence[Sighting]) -> Iterator[tuple[Signatures, tuple[str, ...]]]:
        """Give each face's signature, and the parts of it that something hides."""
        done = 0
        while batch := faces[done : done + self.size]:
            if (encoded := self._attempt(batch)) is None:
                continue
            features, visible, attributes, covered = encoded
            made = Signatures(features, visible=visible, attributes=attributes)
            if len(made) != len(batch):
                raise ModelError(f"the recipe gave {len(made)} rows for {len(batch)} faces")
            yield from zip(made, covered or [()] * len(made), strict=True)
            done += len(batch)

    def _attempt(self, batch: Sequence[Sighting]) -> Encoded | None:
        """Return to try again: until then, the error's traceback holds the batch's tensors."""
        try:
            with self._turn, full_precision(self.device):
                return self._encode(batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise ModelError(
                    f"{self.device} has too little free memory for even one face: "
                    "free some, or use the device 'cpu'"
                ) from error
        self.size = len(batch) // 2
        logger.info("%s ran out of memory, so batches are now of %d", self.device, self.size)
        return None
