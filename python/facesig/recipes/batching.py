"""Feeds faces to a recipe's encoder, in batches as large as its device has memory for."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from facesig.errors import ModelError
from facesig.faces.sighting import Sighting
from facesig.networks.devices import full_precision
from facesig.networks.memory import Halver, needs_memory
from facesig.recipes.recipe import Encoded, Recipe
from facesig.signatures import Signatures

BATCH = 32  # faces

EncodedFace = tuple[Signatures, tuple[str, ...] | None, bool | None]


class Batcher(Halver):
    """A loaded encoder. A batch that runs out of memory is halved, and later ones stay so."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        super().__init__(device, BATCH)
        with needs_memory(device, "for the recipe's networks"):
            self._encode = recipe.load(device)
        self._turn: AbstractContextManager[object] = (
            nullcontext() if recipe.concurrent and device == "cpu" else threading.RLock()
        )

    def __call__(self, faces: Sequence[Sighting]) -> Iterator[EncodedFace]:
        """Give each face's signature, its hidden parts if it can tell, and if it is distinct."""
        for encoded in self.map(lambda rows: self._encode_batch(faces[rows]), len(faces)):
            yield from encoded

    def _encode_batch(self, batch: Sequence[Sighting]) -> Iterator[EncodedFace]:
        with self._turn, full_precision(self.device):
            features, visible, attributes, covered, distinct = Encoded(*self._encode(batch))
        made = Signatures(features, visible=visible, attributes=attributes)
        if len(made) != len(batch):
            raise ModelError(f"the recipe gave {len(made)} rows for {len(batch)} faces")
        parts: Sequence[tuple[str, ...] | None] = covered or [None] * len(batch)
        sure: Sequence[bool | None] = [None] * len(batch) if distinct is None else distinct
        return zip(made, parts, sure, strict=True)
