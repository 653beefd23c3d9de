"""The recipe's weights as torch parameters. The forward passes are the recipe's own graphs."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from facesig._arrays import Flags, Image
from facesig.networks.engines.runner import channels_first
from facesig.networks.engines.torch_graph import TorchGraph
from facesig.networks.graphs.graph import Builder, Graph
from facesig.recipes.sface import adapter, heads
from facesig.recipes.sface.regions import cell_weights


class PatchHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Parameter(torch.from_numpy(cell_weights()[:5]))
        self.offset = nn.Parameter(torch.zeros(3 + 49, 5, 128))
        self.projection = nn.Parameter(torch.eye(128).repeat(5, 1, 1))
        self._graph = TorchGraph(heads.patch_head())

    def forward(self, shares: Tensor, given: Tensor) -> Tensor:
        return self._graph.forward(shares, given, weights=dict(self.named_parameters()))[0]


class OcclusionHead(nn.Module):
    """For training only: its batch norms always use the batch's own statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.middle, self.context = nn.Module(), nn.Module()
        for name, (inputs, outputs, size, *_) in heads.LAYERS.items():
            owner, _, last = name.rpartition(".")
            conv = nn.Conv2d(inputs, outputs, size, bias=False)
            self.get_submodule(owner).add_module(last, nn.Sequential(conv, nn.BatchNorm2d(outputs)))
        self.votes, self.hidden = nn.Conv2d(64, 3, 1), nn.Conv2d(24, 4, 1)
        add = Builder()
        results = heads.occlusion_head(add, "pixels", heads.TAPS, training=True)
        self._graph = TorchGraph(add.graph(["pixels", *heads.TAPS], results))

    def forward(self, pixels: Tensor, taps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        logits, votes = self._graph(pixels, *taps, weights=self.state_dict(keep_vars=True))
        return logits[:, 0].float(), votes.float()


class Adapter(nn.Module):
    def __init__(self, trunk: Graph) -> None:
        super().__init__()
        shapes = [trunk.constants[f"{layer}/weight"].shape for layer in adapter.LAYERS]
        self.up = nn.ParameterList(torch.zeros(shape[0], adapter.RANK) for shape in shapes)
        self.down = nn.ParameterList(torch.randn(adapter.RANK, shape[1]) for shape in shapes)
        self.shift = nn.ParameterList(torch.zeros(shape[0]) for shape in shapes)


class Weights(nn.Module):
    """All that is trained for the recipe. Each pair is for bare faces, then for covered ones."""

    def __init__(self, trunk: Graph) -> None:
        super().__init__()
        self.occlusion = OcclusionHead()
        self.adapter = Adapter(trunk)
        self.patches = nn.ModuleList([PatchHead(), PatchHead()])
        self.attributes = nn.ModuleList([nn.Linear(heads.POOLED, 40) for _ in range(2)])


def as_batch(crops: Image) -> Tensor:
    return torch.from_numpy(channels_first(crops))


def conditioning(yaw: Tensor, hidden: Flags | None = None) -> Tensor:
    return torch.from_numpy(heads.conditioning(np.asarray(yaw), hidden))


def pooled(taps: Sequence[Tensor]) -> Tensor:
    return _pooling().forward(*(tap.float() for tap in taps))[0]


def voted_similarity(votes: Tensor) -> list[Tensor]:
    """Give the places, the turn and the shift, as complex numbers."""
    return [torch.complex(pair[:, 0], pair[:, 1]) for pair in _voting()(votes)]


@cache
def _pooling() -> TorchGraph:
    add = Builder()
    return TorchGraph(add.graph(heads.TAPS[1:], [heads.pooled(add, heads.TAPS[1:])]))


@cache
def _voting() -> TorchGraph:
    add = Builder()
    return TorchGraph(add.graph(["votes"], heads.voted_similarity(add, "votes")))
