"""Runs a graph as a torch module: on a GPU, in training, and where ONNX Runtime is missing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from facesig._threads import fork_safe
from facesig.errors import ModelError
from facesig.networks.graph import Array, Graph, Node
from facesig.networks.operators import OPERATORS


class TorchGraph(nn.Module):
    """Its constants are buffers, so they follow `.to`, but are no part of a state dict."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        if unknown := sorted({node.op for node in graph.nodes} - OPERATORS.keys()):
            raise ModelError(f"facesig can't run the ONNX operator {', '.join(unknown)} on torch")
        self._nodes, self._inputs, self._outputs = graph.nodes, graph.inputs, graph.outputs
        self._last_use = {name: node for node in graph.nodes for name in node.inputs}
        self._names = list(graph.constants)
        for index, value in enumerate(graph.constants.values()):
            self.register_buffer(f"constant{index}", torch.tensor(value), persistent=False)

    @property
    def constants(self) -> dict[str, Tensor]:
        return dict(zip(self._names, cast(Iterable[Tensor], self._buffers.values()), strict=True))

    def forward(self, *inputs: Tensor, weights: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        """Give every output. To train, pass `weights`, which take the place of its constants."""
        values = {**self.constants, **(weights or {})}
        for name, x in zip(self._inputs, inputs, strict=True):
            values[name] = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
        for node in self._nodes:
            values.update(zip(node.outputs, _results(node, values), strict=False))
            for name in node.inputs:  # freed at once, the next layer reuses memory that is cached
                if self._last_use[name] is node and name not in self._outputs:
                    values.pop(name, None)
        return [values[name] for name in self._outputs]


def _results(node: Node, values: Mapping[str, Tensor]) -> Iterable[Tensor]:
    inputs = (values[name] if name else None for name in node.inputs)
    try:
        result = OPERATORS[node.op](*inputs, **node.attributes)
    except (TypeError, ValueError) as error:
        raise ModelError(f"facesig can't run this form of {node.op} on torch: {error}") from error
    return [result] if isinstance(result, Tensor) else result


def on_torch(graph: Graph, device: str) -> Callable[..., list[Array]]:
    module = TorchGraph(graph).to(device)

    @torch.no_grad()
    def run(inputs: Sequence[Array]) -> list[Array]:
        return [y.cpu().numpy() for y in module(*(torch.from_numpy(x).to(device) for x in inputs))]

    return lambda *inputs: fork_safe(run, inputs)
