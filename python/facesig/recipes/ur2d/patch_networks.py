"""DPRFS's networks: one small residual network for each patch of the lifted texture."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

NUMBERS = 512
_STAGES = 3


class PatchNetworks(nn.Module):
    """uint8 textures `(n, size, size, 3)` to features `(n, patches, 512)`.

    The networks share no weights. They run side by side, as the groups of one convolution.
    `corners` are the patches' top left corners, as fractions; each patch is half the texture wide.
    """

    def __init__(self, corners: Sequence[tuple[float, float]], *, size: int, width: int) -> None:
        super().__init__()
        self.side = size // 2
        self.corners = [(round(x * size), round(y * size)) for x, y in corners]
        count = len(corners)
        self.trunk = nn.Sequential()
        channels, cells = 3, self.side
        for stage in range(_STAGES):
            self.trunk.append(_convolution(channels, width << stage, count, stride=2))
            channels, cells = width << stage, (cells + 1) // 2
            if stage:  # at full resolution a block costs most and adds least
                self.trunk.append(_Residual(channels, count))
        self.project = nn.ModuleList(
            nn.Linear(channels * cells * cells, NUMBERS, bias=False) for _ in corners
        )
        self.centre = nn.BatchNorm1d(count * NUMBERS, affine=False)
        self.trunk.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, textures: Tensor) -> Tensor:
        cuts = [textures[:, y : y + self.side, x : x + self.side] for x, y in self.corners]
        patches = torch.stack(cuts, dim=1).float()
        # Each patch is standardised alone, so that one in shadow reads like one in light.
        spread, mean = torch.std_mean(patches, dim=(2, 3, 4), keepdim=True)
        stacked = ((patches - mean) / (spread + 4)).permute(0, 2, 3, 1, 4).flatten(3)
        maps = self.trunk(stacked.permute(0, 3, 1, 2)).chunk(len(cuts), dim=1)
        joined = [layer(part.flatten(1)) for layer, part in zip(self.project, maps, strict=True)]
        features: Tensor = self.centre(torch.cat(joined, dim=1).float())
        return features.reshape(len(textures), len(cuts), NUMBERS)

    def describe(self, textures: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Run on an array, wherever the weights are."""
        with torch.inference_mode():
            features = self(torch.tensor(textures, device=next(self.parameters()).device))
        return np.asarray(features.cpu())


class _Residual(nn.Module):
    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.branch = _convolution(channels, channels, groups, stride=1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.branch(x))


def _convolution(inputs: int, outputs: int, groups: int, *, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(groups * inputs, groups * outputs, 3, stride, 1, groups=groups, bias=False),
        nn.BatchNorm2d(groups * outputs),
        nn.ReLU(inplace=True),
    )
