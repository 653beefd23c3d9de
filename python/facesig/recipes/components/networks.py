"""A seven-layer network for each component."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from facesig._arrays import Floats
from facesig.recipes.components.windows import Layout


class Network(nn.Module):
    """Six convolutions, then a full layer that gives the vector and two logits.

    The logits say that nothing covers the component, and that the face has it at all.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        first, second, third, fourth = layout.channels
        self.convolutions = nn.Sequential(*_layer(2, first, 4, 2))
        widths = first, second, third, third, fourth, fourth
        for (inputs, outputs), stride in zip(pairwise(widths), (1, 2, 1, 2, 1), strict=True):
            self.convolutions.extend(_layer(inputs, outputs, 3, stride))
        self.full = nn.Linear(
            fourth * (layout.rows // 8) * (layout.columns // 8), layout.numbers + 2
        )

    def forward(self, windows: Tensor) -> Tensor:
        maps = self.convolutions(windows.permute(0, 3, 1, 2))
        outputs: Tensor = self.full(maps.permute(0, 2, 3, 1).flatten(1))
        return outputs


class Networks(nn.ModuleList):
    """Windows `(n, m, rows, columns, 2)` to vectors `(n, m, d)` and logits `(n, m, 2)`."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(Network(layout) for _ in layout.windows)
        self.layout = layout
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        outputs = torch.stack([net(windows[:, at]) for at, net in enumerate(self)], dim=1).float()
        return outputs[..., :-2], outputs[..., -2:]

    def describe(self, windows: Floats) -> tuple[Floats, Floats]:
        """Run on an array, wherever the weights are."""
        with torch.inference_mode():
            vectors, logits = self(torch.from_numpy(windows).to(next(self.parameters()).device))
        return np.asarray(vectors.cpu()), np.asarray(logits.cpu())


def _layer(inputs: int, outputs: int, side: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, side, stride, 1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
