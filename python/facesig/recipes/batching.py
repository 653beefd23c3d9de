"""Feeds faces to a recipe's encoder, in batches as large as its device has memory for."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from facesig.errors import ModelError
from facesig.faces.locate import Sighting
from facesig.networks.devices import full_precision
from facesig.networks.memory import Halver, needs_memory
from facesig.recipes.recipe import Recipe
from facesig.signatures import Signatures

BATCH = 32  # faces

EncodedFace = tuple[Signatures, tuple[str, ...] | None]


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
        """Give each face's signature, and the parts of it that something hides, if it can tell."""
        for encoded in self.map(lambda rows: self._encode_batch(faces[rows]), len(faces)):
            yield from encoded

    def _encode_batch(self, batch: Sequence[Sighting]) -> Iterator[EncodedFace]:
        with self._turn, full_precision(self.device):
            features, visible, attributes, covered = self._encode(batch)
        made = Signatures(features, visible=visible, attributes=attributes)
        if len(made) != len(batch):
            raise ModelError(f"the recipe gave {len(made)} rows for {len(batch)} faces")
        return zip(made, covered, strict=True) if covered else ((one, None) for one in made)
