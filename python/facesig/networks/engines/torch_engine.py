"""The engine for a GPU: torch warps the crops and runs the networks, in batches.

A call waits for the device only to fetch its results, and no new size of batch or photo needs
anything to be compiled or planned: see `operators.convolve_by_products`.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from facesig._arrays import Floats, Ids
from facesig._threads import raise_if_stopped
from facesig.networks.devices import running_on
from facesig.networks.engines.engine import Peaks
from facesig.networks.engines.torch_graph import TorchGraph
from facesig.networks.engines.windows import GREY, Images, Windows
from facesig.networks.graphs.graph import Array, Graph
from facesig.networks.memory import Halver, needs_memory

_Result = TypeVar("_Result")

_UNIT = 1 << 14  # pixels, about those of one aligned face
_UNITS = 256  # in a block, at first. SFace's maps then take about 3 GB.


class _Uploaded(NamedTuple):
    """A batch's images on the device: all their `(pixels, 3)`, and each one's start and size."""

    device: str
    pixels: Tensor
    layout: Ids


class TorchEngine:
    def __init__(self, device: str) -> None:
        self._device, self._block = device, Halver(device, _UNITS)

    def load(self, graph: Graph, *fewer: int, int8: bool = False) -> list[TorchGraph]:
        parts = [graph, *(graph.between(graph.inputs, graph.outputs[:count]) for count in fewer)]
        with needs_memory(self._device, "for the recipe's networks"), running_on(self._device):
            return [TorchGraph(part, any_size=True).to(self._device) for part in parts]

    def run(self, network: TorchGraph, windows: Windows, *given: Floats) -> list[Array]:
        def outputs(blocks: Iterator[tuple[Ids, Tensor]]) -> list[Array]:
            found = [network(x, *(self._send(more[rows]) for more in given)) for rows, x in blocks]
            columns = [torch.cat(column) for column in zip(*found, strict=True)]
            flat = torch.cat([column.flatten() for column in columns]).cpu().numpy()  # one wait
            parts = np.split(flat, np.cumsum([column.numel() for column in columns])[:-1])
            return [part.reshape(y.shape) for part, y in zip(parts, columns, strict=True)]

        return self._on_blocks(outputs, windows)

    def peaks(self, network: TorchGraph, windows: Windows, least: float) -> Peaks:
        def best(blocks: Iterator[tuple[Ids, Tensor]]) -> Peaks:
            tables, order, counts = [], [], []
            for rows, x in blocks:
                scores, values = network(x)
                tables.append(torch.cat([scores[:, None], values], 1).transpose(1, 2).flatten(0, 1))
                order += rows.tolist()
                counts += [scores.shape[1]] * len(rows)
            table = torch.cat(tables)
            (places,) = (table[:, 0] >= least).nonzero().cpu().numpy().T
            found = table.index_select(0, self._send(places)).cpu().numpy()
            starts = np.cumsum([0, *counts])
            owner = np.searchsorted(starts, places, "right") - 1
            return Peaks(np.array(order)[owner], places - starts[owner], found[:, 0], found[:, 1:])

        return self._on_blocks(best, windows)

    def _on_blocks(
        self, work: Callable[[Iterator[tuple[Ids, Tensor]]], _Result], windows: Windows
    ) -> _Result:
        """Give `work` the windows in blocks, and in smaller ones if memory runs out."""

        def blocks(units: int) -> Iterator[tuple[Ids, Tensor]]:
            for rows, height, width in windows.blocks(units * _UNIT):
                raise_if_stopped()
                yield rows, self._cut(windows, rows, height, width)

        with torch.no_grad(), running_on(self._device):
            return self._block.run(lambda units: work(blocks(units)), most=_UNITS)

    def _send(self, array: Array) -> Tensor:
        # CUDA takes its own copy of the array before it returns, and MPS does not.
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        return tensor.to(self._device, non_blocking=not self._device.startswith("mps"))

    def _uploaded(self, images: Images) -> _Uploaded:
        held: _Uploaded | None = images.on_device
        if held is None or held.device != self._device:
            held = _Uploaded(self._device, self._send(np.empty((0, 3), np.uint8)), np.empty(0, int))
        if new := images[len(held.layout) :]:
            more = self._send(np.concatenate([image.reshape(-1, 3) for image in new]))
            sizes = np.array([image.shape[:2] for image in images])
            counts = sizes.prod(axis=1)
            layout = np.c_[counts.cumsum() - counts, sizes]
            held = images.on_device = _Uploaded(
                self._device, torch.cat([held.pixels, more]), layout
            )
        return held

    def _cut(self, windows: Windows, rows: Ids, height: int, width: int) -> Tensor:
        """Give `(n, 3, height, width)`, as the core's `cut_windows` would."""
        held, back = self._uploaded(windows.images), windows.back[rows]
        samples = windows.samples[rows]
        crops = torch.empty((len(rows), 3, height, width), device=self._device)
        for count in np.unique(samples).tolist():
            (same,) = (samples == count).nonzero()
            for some in np.array_split(same, math.ceil(len(same) / max(len(rows) // count**2, 1))):
                layout = self._send(held.layout[windows.image[rows[some]]])
                x, y = _places(self._send(back[some]), height, width, count)
                fine = _sampled(held.pixels, layout, x, y, windows.replicate).permute(0, 3, 1, 2)
                mean = torch.nn.functional.avg_pool2d(fine, count) if count > 1 else fine
                crops[self._send(some)] = mean
        if windows.painted is not None:
            crops.masked_fill_(self._send(windows.painted[rows, None]), GREY)
        return crops


def _places(back: Tensor, height: int, width: int, samples: int) -> tuple[Tensor, Tensor]:
    """Give the x and the y, in its image, of each of a window's samples."""
    rows, columns = (
        (torch.arange(side * samples, device=back.device) - (samples - 1) / 2) / samples
        for side in (height, width)
    )
    across, down, shift = back[..., None, None].unbind(2)
    x, y = (across * columns + (down * rows[:, None] + shift)).unbind(1)
    return x, y


def _sampled(pixels: Tensor, layout: Tensor, x: Tensor, y: Tensor, replicate: bool) -> Tensor:
    """Interpolate bilinearly. Unlike `grid_sample`, this takes images of many sizes at once."""
    start, height, width = layout[..., None, None].unbind(1)

    def neighbours(at: Tensor, length: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        before = at.floor()
        for index, weight in ((before.long(), before + 1 - at), (before.long() + 1, at - before)):
            inside = torch.minimum(index.clamp_min(0), length - 1)
            yield inside, weight if replicate else weight * (inside == index)

    total, columns = x.new_zeros((*x.shape, 3)), list(neighbours(x, width))
    for row, row_weight in neighbours(y, height):
        first = start + row * width
        for column, weight in columns:
            total += pixels[first + column] * (row_weight * weight)[..., None]
    return total
