"""Pools a map to a fixed size on any device."""

import torch
from torch import Tensor


def average_pool(maps: Tensor, height: int, width: int) -> Tensor:
    """Give what `adaptive_avg_pool2d` does, which MPS refuses unless the sizes divide."""
    for axis, parts in ((-1, width), (-2, height)):
        cells = maps.shape[axis]
        spans = [(at * cells // parts, -(-(at + 1) * cells // parts)) for at in range(parts)]
        means = [maps.narrow(axis, start, end - start).mean(axis) for start, end in spans]
        maps = torch.stack(means, axis)
    return maps
