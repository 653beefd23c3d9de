"""The small networks that read SFace's activations: patches, attributes and occlusion."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from facesig.networks.pooling import average_pool
from facesig.recipes.sface.regions import cell_weights

# SFace's values that the heads read: maps of 28, 14, 14 and 7 cells a side.
TAPS = ("conv_5_relu", "conv_8_relu", "conv_11_relu", "conv_14_relu")
POOLED = 4 * 512 + 4 * 512 + 1024


def pooled(taps: Sequence[Tensor]) -> Tensor:
    """Give the attribute head's `(n, POOLED)` input: means over bands from the hair to the chin."""
    bands = [average_pool(tap.float(), 4, 1).flatten(1) for tap in taps[1:3]]
    return torch.cat([*bands, taps[3].float().mean((2, 3))], 1)


class PatchHead(nn.Module):
    """Turns the cells' shares of one crop into five vectors: the whole face and its four halves.

    The offset takes out what all faces have in common, given the same turn of the head and the
    same hidden cells. Without it, two strangers in masks look alike.
    """

    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Parameter(torch.from_numpy(cell_weights()[:5]))
        self.offset = nn.Parameter(torch.zeros(3 + 49, 5, 128))
        self.projection = nn.Parameter(torch.eye(128).repeat(5, 1, 1))

    def forward(self, shares: Tensor, given: Tensor) -> Tensor:
        sums = torch.einsum("nyxd,pyx->npd", shares, self.cells)
        centred = sums - (given @ self.offset.flatten(1)).reshape(sums.shape)
        return (centred.transpose(0, 1) @ self.projection).transpose(0, 1)


def circumstances(yaw: Tensor, hidden: Tensor | None = None) -> Tensor:
    """Give what a `PatchHead`'s offset depends on. `hidden` is `(n, 112, 112)` flags."""
    turn = (yaw.abs() / 60).clamp(max=1.25)
    cells = turn.new_zeros(len(turn), 49)
    if hidden is not None:
        cells = functional.avg_pool2d(hidden.float(), 16).flatten(1)
    return torch.cat([torch.stack([torch.ones_like(turn), turn, turn**2], 1), cells], 1)


def with_context(vectors: Tensor, whole: Tensor) -> Tensor:
    """Add some of the whole face to each region, whose own share is too noisy to match alone."""
    return vectors + 0.5 * whole.unsqueeze(-2)


def _layer(inputs: int, outputs: int, size: int, dilation: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2 * dilation, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class OcclusionHead(nn.Module):
    """Says which pixels of a crop are hidden, and where the visible ones belong.

    A cover misleads the detector and the mesh, and the poor alignment costs more accuracy than the
    lost pixels do. So each cell votes for its own place in a well aligned crop.
    """

    def __init__(self) -> None:
        super().__init__()
        self.early, self.late = _layer(256, 24, 1), _layer(1024, 64, 1)
        self.middle = nn.ModuleList([_layer(512, 64, 1), _layer(512, 64, 1)])
        self.context = nn.ModuleList([_layer(64, 64, 3), _layer(64, 64, 3, dilation=2)])
        self.votes = nn.Conv2d(64, 3, 1)
        self.colour, self.coarse = _layer(3, 24, 7, stride=4), _layer(64, 24, 1)
        self.fine = _layer(24, 24, 3)
        self.hidden = nn.Conv2d(24, 4, 1)

    def forward(self, pixels: Tensor, taps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Give `(n, 56, 56)` logits, and `(n, 3, 14, 14)` votes: an x and y shift, and a weight."""
        x = self.middle[0](taps[1]) + self.middle[1](taps[2]) + _doubled(self.late(taps[3]))
        x = x.relu()
        for layer in self.context:
            x = x + layer(x).relu()
        y = self.early(taps[0]) + self.colour(pixels / 64 - 2) + _doubled(self.coarse(x))
        logits = functional.pixel_shuffle(self.hidden(self.fine(y.relu()).relu()), 2)
        return logits[:, 0].float(), self.votes(x).float()


def cell_places() -> Tensor:
    """Give the centres of the voting cells, in pixels, as complex numbers."""
    steps = torch.arange(14) * 8.0
    return torch.complex(*torch.meshgrid(steps, steps, indexing="xy")).flatten()


def voted_places(votes: Tensor) -> Tensor:
    shifts = torch.complex(votes[:, 0], votes[:, 1]).flatten(1)
    return cell_places().to(votes.device) + 8 * shifts


def voted_similarity(votes: Tensor) -> tuple[Tensor, Tensor]:
    """Fit `place = turn * pixel + shift` to the votes by weighted least squares."""
    weights, source = votes[:, 2].flatten(1).softmax(1), cell_places().to(votes.device)
    target = voted_places(votes)
    source_mean, target_mean = (weights * source).sum(1), (weights * target).sum(1)
    centred = source - source_mean[:, None]
    # The small prior towards no change keeps the fit finite if one cell takes all the weight.
    turn = ((weights * centred.conj() * target).sum(1) + 1) / (
        (weights * (centred * centred.conj()).real).sum(1) + 1
    )
    return turn, target_mean - turn * source_mean
