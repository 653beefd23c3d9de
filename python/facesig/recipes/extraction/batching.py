"""Feeds faces to a recipe's encoder, in batches as large as its device has memory for."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from facesig._arrays import Flags, Floats
from facesig._threads import ForkSafeLock, raise_if_stopped
from facesig.errors import ModelError
from facesig.faces.pipeline.records import Faces
from facesig.networks.devices import running_on
from facesig.networks.memory import Halver, needs_memory
from facesig.recipes.recipe import Encoded, Recipe
from facesig.signatures import Signatures

BATCH = 32  # faces for an encoder that takes a list of them
_ARRAYS = 512  # and for one that takes arrays, whose engine makes smaller blocks of its own


class EncodedFace(NamedTuple):
    """One face's part of an `Encoded`. Each array has one row."""

    features: Floats
    visible: Flags
    attributes: Floats | None
    covered: tuple[str, ...] | None
    distinct: bool | None


class Batcher(Halver):
    """A loaded encoder. A batch that runs out of memory is halved, and later ones stay so."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        shared = recipe.concurrent and (device == "cpu" or recipe.takes_arrays)
        # A shared encoder gets one face at a time, so that results do not depend on the batch.
        super().__init__(device, _ARRAYS if recipe.takes_arrays else 1 if shared else BATCH)
        with needs_memory(device, "for the recipe's networks"):
            self._encode, self._takes_arrays = recipe.load(device), recipe.takes_arrays
        self._turn: AbstractContextManager[object] = nullcontext() if shared else ForkSafeLock()

    def __call__(self, faces: Faces) -> list[EncodedFace]:
        given = faces if self._takes_arrays else list(faces)

        def encode(rows: slice) -> list[EncodedFace]:
            batch = given[rows]
            with self._turn, running_on(self.device):
                raise_if_stopped()
                said = Encoded(*self._encode(batch))
            made = Signatures(said.features, visible=said.visible, attributes=said.attributes)
            if len(made) != len(batch):
                raise ModelError(f"the recipe gave {len(made)} rows for {len(batch)} faces")
            return [  # copies, so that a face that is kept does not keep its whole batch
                EncodedFace(
                    made.features[row : row + 1].copy(),
                    made.visible[row : row + 1].copy(),
                    None if made.attributes is None else made.attributes[row : row + 1].copy(),
                    said.covered[row] if said.covered else None,
                    None if said.distinct is None else said.distinct[row],
                )
                for row in range(len(made))
            ]

        return [face for batch in self.map(encode, len(faces)) for face in batch]
