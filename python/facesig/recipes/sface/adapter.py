"""Small changes to SFace's later layers that fit it to faces whose hidden pixels are greyed out."""

import torch
from torch import Tensor, nn

from facesig.networks.graph import Graph

FIRST = "conv_9_relu"  # the layers up to here are left as they are
GREY = 128
_LAYERS = tuple(f"conv_{layer}_batchnorm" for layer in range(10, 15))
_RANK = 48


class Adapter(nn.Module):
    """A low-rank change to each pointwise convolution, and a shift to its bias."""

    def __init__(self, trunk: Graph) -> None:
        super().__init__()
        shapes = [trunk.constants[f"{layer}/weight"].shape for layer in _LAYERS]
        self.up = nn.ParameterList(torch.zeros(shape[0], _RANK) for shape in shapes)
        self.down = nn.ParameterList(torch.randn(_RANK, shape[1]) for shape in shapes)
        self.shift = nn.ParameterList(torch.zeros(shape[0]) for shape in shapes)

    def changed(self, trunk: Graph) -> dict[str, Tensor]:
        """Give the new constants. A change is scaled by what it changes, so one rate suits all."""
        constants, result = trunk.constants, {}
        for layer, up, down, shift in zip(_LAYERS, self.up, self.down, self.shift, strict=True):
            weight, bias = constants[f"{layer}/weight"], constants[f"{layer}/bias"]
            size = weight.abs().mean((1, 2, 3))[:, None] / _RANK**0.5
            result[f"{layer}/weight"] = weight + ((up * size) @ down).reshape(weight.shape)
            result[f"{layer}/bias"] = bias + shift * bias.abs().mean()
        return result
