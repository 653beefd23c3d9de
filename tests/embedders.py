"""Small face networks of today's architectures, with random weights."""

import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn
from torch.nn import functional


class Transformer(nn.Module):
    """As InsightFace's ViT: patches of 9 pixels, and two linear layers over all of their tokens."""

    def __init__(self, width=16):
        super().__init__()
        self.patches, self.places = nn.Conv2d(3, width, 9, 9), nn.Parameter(torch.randn(144, width))
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.head = nn.Sequential(nn.Linear(144 * width, 32), nn.BatchNorm1d(32), nn.Linear(32, 64))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2) + self.places
        query, key, value = self.qkv(self.norm(x)).chunk(3, 2)
        x = x + (query @ key.transpose(1, 2) / 4).softmax(2) @ value
        return self.head((x + self.mlp(x)).flatten(1))


class EdgeFace(nn.Module):
    """EdgeNeXt's blocks with low-rank layers: a convolution, then attention over channels."""

    def __init__(self, width=16):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 4, 4)
        self.wide = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.half_ = nn.Conv2d(width // 2, width // 2, 3, padding=1, groups=width // 2)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.mlp = nn.Sequential(low_rank(width, 4 * width), nn.GELU(), low_rank(4 * width, width))
        self.qkv, self.head = low_rank(width, 3 * width), low_rank(width, 64)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.mlp(self.norms[0](self.wide(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
        first, second = x.chunk(2, 1)
        tokens = torch.cat([self.half_(first), second], 1).flatten(2).transpose(1, 2)
        query, key, value = self.qkv(self.norms[1](tokens)).transpose(1, 2).chunk(3, 1)
        query, key = functional.normalize(query, dim=2), functional.normalize(key, dim=2)
        mixed = (query @ key.transpose(1, 2)).softmax(2) @ value
        return self.head(self.norms[2]((tokens + mixed.transpose(1, 2)).mean(1)))


def low_rank(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8, bias=False), nn.Linear(8, outputs))


def export(network, path):
    with warnings.catch_warnings(action="ignore"):  # the newer exporter needs another package
        torch.onnx.export(network, (torch.zeros(1, 3, 112, 112),), path, dynamo=False)
    return path


class Plain:
    """Two convolutions and a linear layer, to which a test adds first and last nodes."""

    def __init__(self, *, first=(), last=(), batch="n", side=112):
        self.nodes, self.constants, rng = [], [], np.random.default_rng(0)
        self.shape = batch, 3, side, side
        for step in first:
            self.add(*step)
        self.add("Conv", rng.normal(0, 0.2, (8, 3, 4, 4)), {"strides": [4, 4]})
        self.add("Relu")
        self.add("Conv", rng.normal(0, 0.1, (8, 8, 4, 4)), {"strides": [4, 4]})
        self.add("Reshape", np.int64([-1 if batch == "n" else batch, 8 * (side // 16) ** 2]))
        self.add("Gemm", rng.normal(0, 0.05, (32, 8 * (side // 16) ** 2)), {"transB": 1})
        for step in last:
            self.add(*step)

    def add(self, op, *given):
        """`given` are constants, and perhaps a dict of attributes."""
        inputs, attributes = [f"v{len(self.nodes)}"], {}
        for value in given:
            if isinstance(value, dict):
                attributes = value
                continue
            array = value if getattr(value, "dtype", None) == np.int64 else np.float32(value)
            inputs.append(f"c{len(self.constants)}")
            self.constants.append(numpy_helper.from_array(np.asarray(array), inputs[-1]))
        self.nodes.append(helper.make_node(op, inputs, [f"v{len(self.nodes) + 1}"], **attributes))

    def model(self):
        ends = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("v0", self.shape), (f"v{len(self.nodes)}", [self.shape[0], 32]))
        ]
        graph = helper.make_graph(self.nodes, "plain", *ends, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def save(self, path, **how):
        onnx.save(self.model(), path, **how)
        return path
