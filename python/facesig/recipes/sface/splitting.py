"""Makes eight patch vectors from any network that ends in a linear layer over a map."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from facesig._arrays import Flags, Image
from facesig.faces.align import transform
from facesig.faces.locate import Sighting
from facesig.networks.graph import Graph
from facesig.recipes.recipe import Encoded
from facesig.recipes.sface import regions

_SPOILT = 0.35  # the share of a patch that must be hidden for it not to count


class CellEncoder:
    """The embedding is a sum over the map's cells, so a region's share of it is a patch vector.

    The network gets `(pixels - mean) / std`, in RGB order unless `bgr`.
    """

    def __init__(
        self, graph: Graph, device: str, *, mean: float = 0, std: float = 1, bgr: bool = False
    ) -> None:
        trunk, head = graph.split_cells()
        self._trunk, self._head = trunk.to(device), head.to(device)
        self._weights = torch.from_numpy(regions.cell_weights(len(head.weight))).to(device)
        self._device, self._mean, self._std, self._bgr = device, mean, std, bgr

    @torch.no_grad()
    def __call__(self, faces: Sequence[Sighting]) -> Encoded:
        pixels = as_batch(np.concatenate([regions.two_crops(face) for face in faces]), self._device)
        pixels = ((pixels.flip(1) if self._bgr else pixels) - self._mean) / self._std
        shares = self._head(run(self._trunk, pixels)[0]).unflatten(0, (-1, 2))
        patches = torch.einsum("npyxd,pyx->npd", shares[:, regions.CROP_OF_PATCH], self._weights)
        return Encoded(patches.cpu().numpy(), [_shown(face) for face in faces])


def _shown(face: Sighting) -> Flags:
    matrix = regions.alignments(face)[0]
    hidden = regions.known_hidden(face, matrix)
    covered = regions.coverage(hidden, transform(face.mesh[:, :2], matrix))
    return (covered < _SPOILT) & regions.facing(face)


def as_batch(crops: Image, device: str) -> Tensor:
    """Turn `(n, h, w, 3)` uint8 into `(n, 3, h, w)` floats on the device."""
    return torch.from_numpy(crops).to(device).permute(0, 3, 1, 2).float()


def run(graph: Graph, batch: Tensor) -> list[Tensor]:
    """Run a batch. On a CPU its crops go one by one, so that each layer's map stays in cache."""
    if not batch.is_cpu or len(batch) == 1:
        return graph.run(batch)
    return [torch.cat(parts) for parts in zip(*map(graph.run, torch.split(batch, 1)), strict=True)]
