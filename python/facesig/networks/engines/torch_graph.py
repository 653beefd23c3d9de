"""Runs a graph as a torch module: on a GPU, in training, and where ONNX Runtime is missing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from facesig._threads import fork_safe
from facesig.errors import ModelError
from facesig.networks.engines.operators import OPERATORS, convolve_by_products
from facesig.networks.graphs.graph import Array, Graph, Node

# Torch reads their later inputs as Python numbers, which on a GPU would wait for the device.
_SETTINGS = ("Expand", "ReduceL2", "ReduceMean", "ReduceSum", "Reshape", "Resize", "Unsqueeze")


class TorchGraph(nn.Module):
    """Its constants are buffers, so they follow `.to`, but are no part of a state dict.

    With `any_size`, convolutions avoid cuDNN, for inputs whose size changes from call to call.
    """

    def __init__(self, graph: Graph, *, any_size: bool = False) -> None:
        super().__init__()
        if unknown := sorted({node.op for node in graph.nodes} - OPERATORS.keys()):
            raise ModelError(f"facesig can't run the ONNX operator {', '.join(unknown)} on torch")
        self._nodes, self._inputs, self._outputs = graph.nodes, graph.inputs, graph.outputs
        self._operators = dict(OPERATORS)
        if any_size:
            self._operators["Conv"] = convolve_by_products
        self._layout = torch.contiguous_format if any_size else torch.channels_last
        self._last_use = {name: node for node in graph.nodes for name in node.inputs}
        self._names = list(graph.constants)
        for index, value in enumerate(graph.constants.values()):
            self.register_buffer(f"constant{index}", torch.tensor(value), persistent=False)
        settings = {n for node in graph.nodes if node.op in _SETTINGS for n in node.inputs[1:]}
        self._on_host = {name: x for name, x in self.constants.items() if name in settings}

    @property
    def constants(self) -> dict[str, Tensor]:
        return dict(zip(self._names, cast(Iterable[Tensor], self._buffers.values()), strict=True))

    def forward(self, *inputs: Tensor, weights: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        """Give every output. To train, pass `weights`, which take the place of its constants."""
        values = {**self.constants, **(weights or {})}
        for name, x in zip(self._inputs, inputs, strict=True):
            values[name] = x.contiguous(memory_format=self._layout) if x.ndim == 4 else x
        for node in self._nodes:
            values.update(zip(node.outputs, self._results(node, values), strict=False))
            for name in node.inputs:  # free them early, so that the next layer reuses cached memory
                if self._last_use[name] is node and name not in self._outputs:
                    values.pop(name, None)
        return [values[name] for name in self._outputs]

    def _results(self, node: Node, values: Mapping[str, Tensor]) -> Iterable[Tensor]:
        inputs = [values[name] if name else None for name in node.inputs]
        if node.op in _SETTINGS:
            inputs[1:] = map(self._on_host.get, node.inputs[1:], inputs[1:])
        try:
            result = self._operators[node.op](*inputs, **node.attributes)
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"facesig can't run this form of {node.op} on torch: {error}"
            ) from error
        return [result] if isinstance(result, Tensor) else result


def on_torch(graph: Graph, device: str) -> Callable[..., list[Array]]:
    module = TorchGraph(graph, any_size=device != "cpu").to(device)

    @torch.no_grad()
    def run(inputs: Sequence[Array]) -> list[Array]:
        return [y.cpu().numpy() for y in module(*(torch.from_numpy(x).to(device) for x in inputs))]

    return lambda *inputs: fork_safe(run, inputs)
