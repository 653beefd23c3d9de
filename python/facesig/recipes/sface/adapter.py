"""Small changes to SFace's later layers that fit it to faces whose hidden pixels are greyed out."""

from collections.abc import Mapping
from typing import Any

FIRST = "conv_9_relu"  # the layers up to here are left as they are
LAYERS = tuple(f"conv_{layer}_batchnorm" for layer in range(10, 15))
RANK = 48


def adapted(constants: Mapping[str, Any], adapter: Mapping[str, Any]) -> dict[str, Any]:
    """Give the trunk's new constants, as arrays or as tensors, whichever these are.

    Each pointwise convolution gets a low-rank change, and its bias a shift. A change is scaled by
    what it changes, so one learning rate suits all.
    """
    result = {}
    for at, layer in enumerate(LAYERS):
        up, down, shift = (adapter[f"{part}.{at}"] for part in ("up", "down", "shift"))
        weight, bias = constants[f"{layer}/weight"], constants[f"{layer}/bias"]
        size = abs(weight).mean((1, 2, 3))[:, None] / RANK**0.5
        result[f"{layer}/weight"] = weight + ((up * size) @ down).reshape(weight.shape)
        result[f"{layer}/bias"] = bias + shift * abs(bias).mean()
    return result
