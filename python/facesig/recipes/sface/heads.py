"""The small networks that read SFace's activations: patches, attributes and occlusion.

Each adds its steps to a graph, and names its weights as `weights.safetensors` does, less the
prefix. The encoder makes those constants, and training gives them as parameters.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from facesig._arrays import Flags, Floats
from facesig.networks.graphs.graph import Builder, Graph

# SFace's values that the heads read: maps of 28, 14, 14 and 7 cells a side.
TAPS = ("conv_5_relu", "conv_8_relu", "conv_11_relu", "conv_14_relu")
POOLED = 4 * 512 + 4 * 512 + 1024
# The centres of the voting cells: (2, 196) pixels, x and then y.
CELL_PLACES = 8 * np.indices((14, 14), np.float32)[::-1].reshape(2, -1)

# The occlusion head's convolutions that have a batch norm: inputs, outputs, size, stride, dilation.
LAYERS = {
    "early": (256, 24, 1, 1, 1),
    "late": (1024, 64, 1, 1, 1),
    "middle.0": (512, 64, 1, 1, 1),
    "middle.1": (512, 64, 1, 1, 1),
    "context.0": (64, 64, 3, 1, 1),
    "context.1": (64, 64, 3, 1, 2),
    "colour": (3, 24, 7, 4, 1),
    "coarse": (64, 24, 1, 1, 1),
    "fine": (24, 24, 3, 1, 1),
}
_NORM = ("weight", "bias", "running_mean", "running_var")
_BANDS = ((0, 4), (3, 7), (7, 11), (10, 14))  # rows of a map


def pooled(add: Builder, taps: Sequence[str]) -> str:
    """Give the attribute head's `(n, POOLED)` input: means over bands from the hair to the chin.

    `taps` are the last three of `TAPS`.
    """
    bands = np.array([[(a <= row < b) / (b - a) for a, b in _BANDS] for row in range(14)])
    means = [add("MatMul", add("ReduceMean", tap, [3], keepdims=0), bands) for tap in taps[:2]]
    means.append(add("GlobalAveragePool", taps[2]))
    return add("Concat", *(add("Flatten", mean) for mean in means), axis=1)


def patch_head() -> Graph:
    """Turn the cells' shares of each crop into five vectors: the whole face and its four halves.

    The offset takes out what all faces have in common, given the same yaw and the
    same hidden cells. Without it, two strangers in masks look alike.
    """
    add = Builder()
    sums = add("MatMul", add("Flatten", "cells"), add("Reshape", "shares", [0, 49, -1]))
    offset = add("Reshape", add("MatMul", "given", add("Flatten", "offset")), [0, 5, -1])
    by_patch = add("Transpose", add("Sub", sums, offset), perm=[1, 0, 2])
    vectors = add("Transpose", add("MatMul", by_patch, "projection"), perm=[1, 0, 2])
    return add.graph(["shares", "given"], [vectors])


def conditioning(yaw: Any, hidden: Flags | None = None) -> Floats:
    """Give the patch head's conditioning, from yaw and `(n, 112, 112)` occlusion flags."""
    turn = np.minimum(np.abs(np.asarray(yaw, np.float32)) / 60, 1.25)
    given = np.zeros((len(turn), 3 + 49), np.float32)
    given[:, :3] = turn[:, None] ** np.arange(3)
    if hidden is not None:
        given[:, 3:] = hidden.reshape(-1, 7, 16, 7, 16).mean((2, 4)).reshape(-1, 49)
    return given


def with_context(vectors: Any, whole: Any) -> Any:
    """Add some of the whole face to each region, whose own share is too noisy to match alone."""
    return vectors + 0.5 * whole[..., None, :]


def occlusion_head(
    add: Builder, pixels: str, taps: Sequence[str], *, training: bool = False
) -> tuple[str, str]:
    """Segment a crop's occluded pixels, and predict its alignment from the visible ones.

    Occlusion misleads the detector and the mesh, and poor alignment costs more accuracy than the
    lost pixels do. So each cell votes for its own position in a well-aligned crop.

    It gives `(n, 1, 56, 56)` logits, and `(n, 3, 14, 14)` votes: an x and y shift, and a weight.
    """

    def layer(name: str, x: str) -> str:
        size, stride, dilation = LAYERS[name][2:]
        pads, dilations = [size // 2 * dilation] * 4, [dilation] * 2
        x = add("Conv", x, f"{name}.0.weight", strides=[stride] * 2, pads=pads, dilations=dilations)
        norm = (f"{name}.1.{part}" for part in _NORM)
        return add("BatchNormalization", x, *norm, training_mode=int(training))

    def doubled(x: str) -> str:
        how: dict[str, Any] = {"coordinate_transformation_mode": b"asymmetric"}
        return add("Resize", x, "", [1.0, 1, 2, 2], nearest_mode=b"floor", **how)

    x = add("Add", layer("middle.0", taps[1]), layer("middle.1", taps[2]))
    x = add("Relu", add("Add", x, doubled(layer("late", taps[3]))))
    for name in ("context.0", "context.1"):
        x = add("Add", x, add("Relu", layer(name, x)))
    colour = layer("colour", add("Sub", add("Mul", pixels, 1 / 64), 2.0))
    y = add("Add", add("Add", layer("early", taps[0]), colour), doubled(layer("coarse", x)))
    y = add("Conv", add("Relu", layer("fine", add("Relu", y))), "hidden.weight", "hidden.bias")
    logits = add("DepthToSpace", y, blocksize=2, mode=b"CRD")
    return logits, add("Conv", x, "votes.weight", "votes.bias")


def voted_similarity(add: Builder, votes: str) -> tuple[str, str, str]:
    """Fit `place = turn * pixel + shift` to the votes by weighted least squares.

    It gives the `(n, 2, 196)` places, and the turn and the shift as `(n, 2)` complex numbers.
    """
    flat = add("Reshape", votes, [0, 3, -1])
    places = add("Add", add("Mul", add("Gather", flat, [0, 1], axis=1), 8.0), CELL_PLACES)
    weights = add("Softmax", add("Gather", flat, [2], axis=1), axis=2)

    def mean(x: Any) -> str:
        return add("ReduceSum", add("Mul", x, weights), [2])

    def product(a: str, b: str, sign: float) -> str:
        """Sum `a * b` over the cells, with `a` conjugated if `sign` is -1."""
        pairs = add("Flatten", add("MatMul", a, add("Transpose", b, perm=[0, 2, 1])))
        return add("MatMul", pairs, [[1.0, 0], [0, 1], [0, sign], [-sign, 0]])

    centre = mean(CELL_PLACES)
    centred = add("Sub", CELL_PLACES, centre)
    weighted = add("Mul", centred, weights)
    spread = add("ReduceSum", add("Flatten", add("Mul", weighted, centred)), [1])
    # The small prior towards no change keeps the fit finite if one cell takes all the weight.
    turn = add("Div", add("Add", product(weighted, places, -1), [1.0, 0]), add("Add", spread, 1.0))
    turned_centre = product(add("Unsqueeze", turn, [2]), centre, 1)
    return places, turn, add("Sub", add("Flatten", mean(places)), turned_centre)
