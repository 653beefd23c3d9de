"""Works out the range of pixel values that an ONNX embedder takes, from what it does to them first.

The nodes between the input and the first layer amount to `gain * x + offset`. They are there to
bring pixels near zero, so their gain, and the value that they send to zero, reveal the range.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from facesig.networks.graphs.graph import Array, Graph, Node

Range = tuple[float, float]  # the values of black and of white

BYTES, UNIT, CENTRED = (0.0, 255.0), (0.0, 1.0), (-1.0, 1.0)

# These move, select, round or average pixels, and leave their range alone.
_MOVES = frozenset(
    {"Identity", "Dropout", "Cast", "CastLike", "Round", "Floor", "Clip"}
    | {"QuantizeLinear", "DequantizeLinear", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
    | {"Transpose", "SpaceToDepth", "Expand", "Tile", "Pad", "Slice", "Split", "Concat"}
    | {"Gather", "GatherElements", "GatherND", "ReverseSequence"}
    | {"Resize", "Upsample", "GridSample", "AveragePool", "MaxPool", "ReduceMean"}
)
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "BatchNormalization"})
_CURVES = frozenset({"Pow", "Sqrt", "Log", "Exp", "Tanh", "Sigmoid", "Neg", "Sum", "ReduceSum"})


class _Scaling(NamedTuple):
    """The mean over the channels of what has been done to the input so far."""

    gain: float = 1.0
    offset: float = 0.0

    def then(self, gain: Array | float = 1.0, offset: Array | float = 0.0) -> "_Scaling":
        return _Scaling(
            float(np.mean(self.gain * gain)), float(np.mean(self.offset * gain + offset))
        )


def pixel_range(graph: Graph) -> Range | None:
    """Give the range, or None if the first nodes scale the input in a way that doesn't tell."""
    scalings, found = {graph.inputs[0]: _Scaling()}, set()
    for node in graph.nodes:
        reaching = [scalings[name] for name in node.inputs if name in scalings]
        if not reaching or node.op in ("Shape", "Size"):
            continue
        scaling = _Scaling(*np.mean(reaching, axis=0).tolist())
        if node.op in _MOVES:
            scalings.update(dict.fromkeys(node.outputs, scaling))
        elif node.op not in _ARITHMETIC | _CURVES:  # a layer
            found.add(_range_for(scaling))
        elif node.op in _CURVES or sum(name not in graph.constants for name in node.inputs) > 1:
            if not found:  # after a layer, it is part of the network, such as a residual
                return None
        elif statistics := _measured(node, graph.constants):
            mean, deviation = statistics
            standard = scaling.then(1 / deviation, -mean / deviation)
            centred = abs(standard.offset) < 0.5 and 0.8 < standard.gain < 4
            found.add(CENTRED if centred else _range_for(standard))
        elif after := _after(node, scaling, graph.constants):
            scalings[node.output] = after
        else:
            return None
    return found.pop() if len(found) == 1 else None


def _range_for(scaling: _Scaling) -> Range | None:
    gain = abs(scaling.gain)
    if not gain or not np.isfinite(scaling).all():
        return None
    if abs(gain - 1) < 0.02 and abs(scaling.offset) < 0.02:
        return CENTRED  # nothing is done, and this is what face networks are trained on
    middle = -scaling.offset / scaling.gain
    if 64 <= middle <= 192 or (gain < 1 / 32 and -8 <= middle <= 192):
        return BYTES
    return UNIT if 0.25 <= middle <= 0.75 and gain >= 1 else None


def _measured(node: Node, constants: Mapping[str, Array]) -> tuple[float, float] | None:
    """Give the mean and deviation that a batch norm saw in training, if it was trained."""
    if node.op != "BatchNormalization":
        return None
    mean, variance = (constants[name] for name in node.inputs[3:])
    if not mean.any() and np.allclose(variance, 1, atol=0.01):
        return None
    return float(mean.mean()), float(np.sqrt(variance + 1e-12).mean())


def _after(node: Node, scaling: _Scaling, constants: Mapping[str, Array]) -> _Scaling | None:
    given = [constants[name].astype(np.float64) for name in node.inputs if name in constants]
    pixels_first = node.inputs[0] not in constants
    match node.op:
        case "BatchNormalization":
            return scaling.then(given[0], given[1])
        case "Add":
            return scaling.then(offset=given[0])
        case "Sub":
            return scaling.then(offset=-given[0]) if pixels_first else scaling.then(-1, given[0])
        case "Mul":
            return scaling.then(given[0])
    return scaling.then(1 / given[0]) if pixels_first and given[0].all() else None
