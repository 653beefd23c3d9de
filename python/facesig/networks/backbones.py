"""ResNet and VGG, with the parameter names that their published weights use.

torchvision has both, and timm needs it. But it imports only beside the very build of torch that it
was compiled for, so installing it can break, or replace, a user's CPU or CUDA build of torch.
"""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from facesig.networks.pooling import average_pool

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """uint8 RGB `(n, h, w, 3)` to `(n, outputs)` logits. `fc` is the layer that a task replaces."""

    fc: nn.Linear
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("mean", _IMAGENET_MEAN), ("std", _IMAGENET_STD)):
            self.register_buffer(name, 255 * torch.tensor(values), persistent=False)

    def embed(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        scaled = ((images - self.mean) / self.std).permute(0, 3, 1, 2)
        logits: Tensor = self.fc(self.embed(scaled))
        return logits

    def load_trunk(self, weights: Mapping[str, Tensor]) -> None:
        """Take all but the last layer from weights named as timm or torchvision name them."""
        given = {_our_name(name): tensor for name, tensor in weights.items()}
        ours = self.state_dict()
        wanted = [name for name in ours if _in_trunk(name)]
        if missing := [name for name in wanted if name not in given]:
            raise ValueError(f"they lack {missing[0]} and {len(missing) - 1} more")
        if extra := [name for name in given if _in_trunk(name) and name not in ours]:
            raise ValueError(f"they hold {extra[0]}, which this network does not have")
        for name in wanted:
            # timm stores VGG's two hidden layers as convolutions.
            tensor = given[name].flatten(1) if ours[name].ndim == 2 else given[name]
            if tensor.shape != ours[name].shape:
                raise ValueError(f"{name} is {tuple(tensor.shape)}, not {tuple(ours[name].shape)}")
            ours[name].copy_(tensor)


def _in_trunk(name: str) -> bool:
    return not name.startswith("fc.") and not name.endswith("num_batches_tracked")


def _our_name(name: str) -> str:
    for theirs, ours in (
        ("pre_logits.fc1.", "classifier.0."),
        ("pre_logits.fc2.", "classifier.3."),
        ("classifier.6.", "fc."),
        ("head.fc.", "fc."),
    ):
        if name.startswith(theirs):
            return ours + name.removeprefix(theirs)
    return name


class _Residual(nn.Module):
    """Two 3 x 3 convolutions, or a bottleneck of three, beside a shortcut."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        layers = (
            [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            if bottleneck
            else [(width, 3, stride), (width, 3, 1)]
        )
        self.depth, self.outputs = len(layers), inputs
        for at, (outputs, kernel, step) in enumerate(layers, 1):
            conv = nn.Conv2d(self.outputs, outputs, kernel, step, kernel // 2, bias=False)
            self.add_module(f"conv{at}", conv)
            self.add_module(f"bn{at}", nn.BatchNorm2d(outputs))
            self.outputs = outputs
        self.downsample = nn.Sequential()
        if stride > 1 or inputs != self.outputs:
            self.downsample.append(nn.Conv2d(inputs, self.outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(self.outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for at in range(1, self.depth + 1):
            y = getattr(self, f"bn{at}")(getattr(self, f"conv{at}")(y.relu() if at > 1 else y))
        return torch.relu(y + self.downsample(x))


class ResNet(Backbone):
    """He, Zhang, Ren and Sun (2016)."""

    def __init__(self, outputs: int, *, blocks: tuple[int, ...], bottleneck: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        channels = 64
        for stage, count in enumerate(blocks):
            layer = nn.Sequential()
            for at in range(count):
                block = _Residual(channels, 64 << stage, 2 if stage and not at else 1, bottleneck)
                layer.append(block)
                channels = block.outputs
            self.add_module(f"layer{stage + 1}", layer)
        self.fc = nn.Linear(channels, outputs)

    def embed(self, images: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(images)).relu(), 3, 2, 1)
        for stage in range(1, 5):
            x = getattr(self, f"layer{stage}")(x)
        return x.mean((2, 3))


class VGG(Backbone):
    """Simonyan and Zisserman (2015), which is also VGG-Face's architecture."""

    def __init__(self, outputs: int, *, blocks: tuple[int, ...], width: int = 64) -> None:
        super().__init__()
        self.features = nn.Sequential()
        channels = 3
        for stage, count in enumerate(blocks):
            for _ in range(count):
                self.features.append(nn.Conv2d(channels, width << min(stage, 3), 3, padding=1))
                self.features.append(nn.ReLU())
                channels = width << min(stage, 3)
            self.features.append(nn.MaxPool2d(2))
        hidden = 64 * width
        self.classifier = nn.Sequential(
            nn.Linear(channels * 7 * 7, hidden),
            nn.ReLU(),
            nn.Dropout(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Dropout(),
        )
        self.fc = nn.Linear(hidden, outputs)

    def embed(self, images: Tensor) -> Tensor:
        pooled = average_pool(self.features(images), 7, 7)
        hidden: Tensor = self.classifier(pooled.flatten(1))
        return hidden


BACKBONES: dict[str, Callable[[int], Backbone]] = {
    "resnet18": partial(ResNet, blocks=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(ResNet, blocks=(3, 4, 6, 3), bottleneck=True),
    "vgg16": partial(VGG, blocks=(2, 2, 3, 3, 3)),
}
