"""The ONNX operators that face networks use, each as a torch function.

A function takes the node's inputs in order and its attributes by their ONNX names.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from facesig.networks.graphs.onnx_file import FLOAT


def _padded(x: Tensor, pads: Sequence[int], fill: float = 0) -> tuple[Tensor, tuple[int, int]]:
    """Torch pads both sides alike, so uneven pads are applied beforehand."""
    top, left, bottom, right = pads
    if (top, left) == (bottom, right):
        return x, (top, left)
    return functional.pad(x, (left, right, top, bottom), value=fill), (0, 0)


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    group: int = 1,
    kernel_shape: Any = None,
) -> Tensor:
    x, padding = _padded(x, pads)
    return functional.conv2d(x, weight, bias, tuple(strides), padding, tuple(dilations), group)


def convolve_by_products(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, group: int = 1, **how: Any
) -> Tensor:
    """Convolve without cuDNN, which plans each new size of input, and may compile for seconds.

    Torch has a kernel of its own for a depthwise convolution of contiguous float32. A dense one is
    a matrix product with the input's patches.
    """
    if group > 1:
        return _conv(x.contiguous(), weight.contiguous(), bias, group=group, **how)
    top, left, bottom, right = how.get("pads", (0, 0, 0, 0))
    if top or left or bottom or right:
        x = functional.pad(x, (left, right, top, bottom))
    steps = zip(
        weight.shape[2:], how.get("strides", (1, 1)), how.get("dilations", (1, 1)), strict=True
    )
    for axis, (size, stride, dilation) in enumerate(steps, 2):
        x = x.unfold(axis, dilation * (size - 1) + 1, stride)[..., ::dilation]
    count, _, height, width = x.shape[:4]
    patches = x.permute(0, 1, 4, 5, 2, 3).reshape(count, -1, height * width)
    y = torch.bmm(weight.flatten(1).expand(count, -1, -1), patches)
    return (y if bias is None else y.add_(bias[:, None])).view(count, -1, height, width)


def _max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Tensor:
    x, padding = _padded(x, pads, -math.inf)
    return torch.max_pool2d(x, [*kernel_shape], [*strides], padding, [*dilations], bool(ceil_mode))


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    training_mode: int = 0,
    **unused: Any,
) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, bias, bool(training_mode), eps=epsilon)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    if x.requires_grad and not slope.requires_grad:  # torch's own gradient is 5x slower on a CPU
        return x * x.detach().relu().sign_().mul_(1 - slope).add_(slope)
    return functional.prelu(x, slope.flatten())


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **how: float) -> Tensor:
    product = (a.T if how.get("transA") else a) @ (b.T if how.get("transB") else b)
    return how.get("alpha", 1) * product + (0 if c is None else how.get("beta", 1) * c)


def _resize(
    x: Tensor,
    region: Any,
    scales: Tensor,
    *,
    mode: bytes = b"nearest",
    coordinate_transformation_mode: bytes = b"half_pixel",
    nearest_mode: bytes = b"round_prefer_floor",
    cubic_coeff_a: float = 0,
) -> Tensor:
    how = mode, coordinate_transformation_mode, nearest_mode
    if how != (b"nearest", b"asymmetric", b"floor") and how[:2] != (b"linear", b"half_pixel"):
        raise ValueError(f"torch has no resizing like {how}")
    kind = "nearest" if mode == b"nearest" else "bilinear"
    return functional.interpolate(x, scale_factor=scales.tolist()[2:], mode=kind)


def _depth_to_space(x: Tensor, *, blocksize: int, mode: bytes = b"DCR") -> Tensor:
    if mode != b"CRD":
        raise ValueError("torch has only the mode CRD")
    return functional.pixel_shuffle(x, blocksize)


def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = enumerate(shape.tolist())
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in sizes])


def _unsqueeze(x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] = ()) -> Tensor:
    for axis in sorted(axes if given is None else given.tolist()):
        x = x.unsqueeze(axis)
    return x


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis %= x.ndim
    chosen = x[(slice(None),) * axis + (indices.flatten(),)]  # a scalar index would sync the GPU
    return chosen.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def _reducing(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(
        x: Tensor, given: Tensor | None = None, *, axes: Any = None, keepdims: int = 1, **_: int
    ) -> Tensor:
        return function(x, dim=axes if given is None else given.tolist(), keepdim=bool(keepdims))

    return reduce


def _clip(x: Tensor, low: Any = None, high: Any = None, **bounds: float) -> Tensor:
    return x.clamp(bounds.get("min", low), bounds.get("max", high))


OPERATORS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, to, **_: x.float() if to == FLOAT else x.long(),
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "DepthToSpace": _depth_to_space,
    "Div": torch.div,
    "Dropout": lambda x, *training, **ratio: x,
    "Expand": lambda x, shape: x * x.new_ones(shape.tolist()),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "MatMul": torch.matmul,
    "MaxPool": _max_pool,
    "Mul": torch.mul,
    "PRelu": _prelu,
    "ReduceL2": _reducing(torch.linalg.vector_norm),
    "ReduceMean": _reducing(torch.mean),
    "ReduceSum": _reducing(torch.sum),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], device=x.device),
    "Sigmoid": torch.sigmoid,
    "Softmax": lambda x, axis: x.softmax(axis),
    "Split": lambda x, *, num_outputs, axis=0: x.chunk(num_outputs, axis),
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
