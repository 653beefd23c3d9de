"""Makes eight patch vectors from any network that ends in a linear layer over a map."""

from collections.abc import Sequence

import numpy as np

from facesig._arrays import Flags, Floats
from facesig.faces.align import SIZE
from facesig.faces.pipeline.records import Faces
from facesig.faces.sighting import Sighting
from facesig.networks.engines.engine import engine_for
from facesig.networks.engines.windows import Windows
from facesig.networks.graphs.graph import Builder
from facesig.recipes.recipe import Encoded
from facesig.recipes.sface import regions
from facesig.recipes.sface.network import Split

_OCCLUDED = 0.35  # the share of a patch that must be hidden for it not to count


class CellEncoder:
    """The embedding is a sum over the map's cells, so a region's share of it is a patch vector.

    The network's trunk takes RGB in 0..255.
    """

    def __init__(self, network: Split, device: str) -> None:
        add, cells = Builder(network.trunk), network.cells.shapes[network.cells.inputs[0]][-1]
        (shares,) = add.inline(network.cells, *network.trunk.outputs)
        weights = regions.cell_weights(cells).reshape(len(regions.PATCHES), -1)
        patches = add("MatMul", weights, add("Reshape", shares, [0, cells * cells, -1]))
        self._engine = engine_for(device)
        (self._network,) = self._engine.load(add.graph(network.trunk.inputs, [patches]))

    def __call__(self, sightings: Sequence[Sighting]) -> Encoded:
        faces = Faces.from_sightings(sightings)
        windows = (faces + faces).windows(np.concatenate(regions.alignments(faces)), SIZE)
        return Encoded(joined(self.embed(windows)), shown(faces))

    def embed(self, windows: Windows) -> Floats:
        """Give `(n, 8, d)`: each region's share of each crop's embedding."""
        return self._engine.run(self._network, windows)[0]


def joined(regions_of_crops: Floats) -> Floats:
    """Give each face's patches, from the regions of all the plain crops and then the mirrored."""
    plain, mirrored = np.split(regions_of_crops, 2)
    return np.where(np.array(regions.CROP_OF_PATCH)[:, None], mirrored, plain)


def shown(faces: Faces) -> Flags:
    """Flag the patches that neither the frame, the caller's mask nor a turn of the head hides."""
    flags, matrices = regions.facing(faces), regions.alignments(faces)[0]
    outlines = regions.outlines(faces, matrices)
    for row, hidden in regions.known_hidden(faces, matrices).items():
        flags[row] &= regions.coverage(hidden, outlines[row]) < _OCCLUDED
    return flags
