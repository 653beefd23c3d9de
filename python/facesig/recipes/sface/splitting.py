"""Makes eight patch vectors from any network that ends in a linear layer over a map."""

from collections.abc import Callable, Sequence

import numpy as np

from facesig._arrays import Flags, Floats, Image
from facesig.faces.align import transform
from facesig.faces.sighting import Sighting
from facesig.networks.runner import channels_first, load_network
from facesig.recipes.recipe import Encoded
from facesig.recipes.sface import regions
from facesig.recipes.sface.network import Split

_SPOILT = 0.35  # the share of a patch that must be hidden for it not to count


class CellEncoder:
    """The embedding is a sum over the map's cells, so a region's share of it is a patch vector.

    `prepare` turns RGB crops into what the network takes.
    """

    def __init__(
        self, network: Split, device: str, prepare: Callable[[Image], Floats] = channels_first
    ) -> None:
        self._trunk = load_network(network.trunk, device)
        self._cells, self._prepare = load_network(network.cells, device), prepare

    def __call__(self, faces: Sequence[Sighting]) -> Encoded:
        crops = np.concatenate([regions.two_crops(face) for face in faces])
        shares = self.shares(crops)
        by_patch = shares.reshape(len(faces), 2, *shares.shape[1:])[:, regions.CROP_OF_PATCH]
        patches = np.einsum("npyxd,pyx->npd", by_patch, regions.cell_weights(shares.shape[1]))
        return Encoded(patches, [shown(face) for face in faces])

    def shares(self, crops: Image) -> Floats:
        return self._cells(*self._trunk(self._prepare(crops)))[0]


def shown(face: Sighting) -> Flags:
    """Flag the patches that neither the frame, the caller's mask nor a turn of the head hides."""
    matrix = regions.alignments(face)[0]
    hidden = regions.known_hidden(face, matrix)
    covered = regions.coverage(hidden, transform(face.mesh[:, :2], matrix))
    return (covered < _SPOILT) & regions.facing(face)
