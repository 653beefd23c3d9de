"""Fine-tunes SFace so that a face with greyed-out parts gives the bare face's patches."""

import logging
from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from facesig._arrays import Flags, Image
from facesig.faces.align import SIZE, outside, similarity, then, transform, warp
from facesig.networks.engines.torch_graph import TorchGraph
from facesig.networks.engines.windows import GREY
from facesig.recipes.sface import regions
from facesig.recipes.sface.adapter import FIRST, adapted
from facesig.recipes.sface.heads import TAPS, with_context
from facesig.recipes.sface.network import pretrained
from facesig.training.sface.corpus import Corpus
from facesig.training.sface.covers import BORDER, draw_shape, random_shape
from facesig.training.sface.linear import MISLABELLED, others_mean
from facesig.training.sface.modules import Adapter, PatchHead, as_batch, conditioning, pooled
from facesig.training.sface.occlusion import jitter
from facesig.training.sface.teacher import PRECISION

logger = logging.getLogger(__name__)

_BATCH = 32
_FRESH = 16  # new examples in each batch; the rest reuse cached activations of the frozen layers
_KEPT = 3000
_SHARPNESS, _MARGIN = 20.0, 0.25  # of the softmax over people


class Adapted(NamedTuple):
    adapter: Adapter
    patches: PatchHead
    pooled: Tensor  # the attribute head's inputs for the last examples
    rows: Tensor  # and their photos


def _example(corpus: Corpus, row: int, rng: Generator) -> tuple[Image, Flags, Flags]:
    """Give a greyed crop, its hidden pixels, and the five patches' flags."""
    photo = corpus.photo(row)
    true = similarity(corpus.landmarks(row))
    turn, shift = jitter(rng, 0.25)
    matrix = then(true, turn, shift)
    shape = draw_shape(random_shape(rng), transform(corpus.mesh[row], true), rng)
    shape = warp(shape, then(np.eye(2, 3) - [0, 0, BORDER], turn, shift), SIZE)
    hidden = cv2.GaussianBlur(shape, (0, 0), 1.5) > rng.uniform(30, 110)
    hidden |= outside(photo.shape, matrix)
    if rng.random() < 0.15:  # cut off by the frame
        edges = rng.integers(0, 18, 4)
        hidden[: edges[0]] = hidden[SIZE - edges[1] // 2 :] = True
        hidden[:, : edges[2]] = hidden[:, SIZE - edges[3] :] = True
    crop = warp(photo, matrix, SIZE)
    if rng.random() < 0.2:
        crop = np.asarray(cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.5, 1.5)), np.uint8)
    crop[hidden] = GREY
    flags = regions.usable(regions.coverage(hidden, transform(corpus.mesh[row], matrix)))[:5]
    if flags.all() or not flags.any():  # such a face would never reach the adapted network
        return _example(corpus, row, rng)
    return crop, hidden, flags


def _batches(corpus: Corpus, rng: Generator) -> Iterator[list[Tensor]]:
    trunk = pretrained()[0]
    earlier = TorchGraph(trunk.between(trunk.inputs, [TAPS[1], FIRST])).to(PRECISION)
    kept: list[list[Tensor]] = []
    while True:
        for rows in np.array_split(rng.permutation(len(corpus)), max(1, len(corpus) // _FRESH)):
            for row in rows:
                crop, hidden, flags = _example(corpus, row, rng)
                given = conditioning(torch.tensor([corpus.yaw[row]]), hidden[None])
                with torch.no_grad():
                    tap, maps = earlier(as_batch(crop[None]).to(PRECISION))
                bands = tap.mean(3, keepdim=True)
                kept.append(
                    [torch.tensor([row]), torch.tensor(flags[None]), given.float(), bands, maps]
                )
            del kept[:-_KEPT]
            again = [kept[index] for index in rng.integers(len(kept), size=_BATCH - _FRESH)]
            yield [torch.cat(parts) for parts in zip(*kept[-_FRESH:], *again, strict=True)]


def train_adapter(
    corpus: Corpus, targets: Tensor, people: Tensor, bare: PatchHead, steps: int
) -> Adapted:
    """Train towards `targets`, the `(n, 5, 128)` patches of the same photos when bare.

    Predicting those alone would give everybody a bit of the average face, and strangers would
    score high. So the whole-face patch must also pick its person, by their other photos.
    """
    torch.manual_seed(0)
    trunk, last_layer = pretrained()
    adapter, head = Adapter(trunk), deepcopy(bare).requires_grad_(True)
    middle = TorchGraph(trunk.between([FIRST], [TAPS[2], "conv_12_relu"])).to(PRECISION)
    # This layer's bfloat16 gradient is slow.
    strided = TorchGraph(trunk.between(["conv_12_relu"], ["conv_13_dw_relu"]))
    last = TorchGraph(trunk.between(["conv_13_dw_relu"], [TAPS[3], *trunk.outputs])).to(PRECISION)
    cells, unchanged = TorchGraph(last_layer).to(PRECISION), TorchGraph(trunk).constants
    targets = functional.normalize(targets, dim=2)
    own = functional.normalize(others_mean(targets[:, 0], people))
    trusted = ((own * targets[:, 0]).sum(1) > MISLABELLED).float()
    everybody = torch.zeros(int(people.max()) + 1, 128).index_add_(0, people, targets[:, 0])
    everybody = functional.normalize(everybody)
    groups: list[Iterable[Tensor]] = [
        adapter.up,
        adapter.down,
        adapter.shift,
        [head.cells],
        [head.offset],
        [head.projection],
    ]
    rates = [1.2e-2, 3e-2, 4e-3, 4e-3, 2e-3, 6e-4]
    optimiser = torch.optim.Adam([{"params": list(group)} for group in groups], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rates, steps, pct_start=0.06, anneal_strategy="linear", cycle_momentum=False
    )
    batches, recent, features, seen = _batches(corpus, np.random.default_rng(1)), [], [], []
    for step in range(1, steps + 1):
        rows, flags, given, bands, maps = next(batches)
        changed = adapted(unchanged, dict(adapter.named_parameters()))
        weights = {name: value.to(PRECISION) for name, value in changed.items()}
        tap, maps = middle(maps, weights=weights)
        late, maps = last(strided(maps.float())[0].to(PRECISION), weights=weights)
        vectors = head(cells(maps)[0].float(), given)
        vectors = functional.normalize(with_context(vectors, vectors[:, 0]), dim=2)
        likeness = ((vectors * targets[rows]).sum(2) * flags).sum(1) / flags.sum(1)
        whole = vectors[:, 0]
        right = (whole * own[rows]).sum(1, keepdim=True) - _MARGIN
        logits = (whole @ everybody.T).scatter(1, people[rows, None], right) * _SHARPNESS
        picking = functional.cross_entropy(logits, people[rows], reduction="none") * trusted[rows]
        strangers = (whole @ whole.T)[people[rows, None] != people[rows]]
        losses = torch.stack([1 - likeness.mean(), picking.mean(), strangers.square().mean()])
        optimiser.zero_grad()
        (losses @ torch.tensor([1, 0.05, 3])).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        recent.append(losses.detach())
        if step > steps // 2:
            features.append(pooled([bands, tap.detach(), late.detach()])[:_FRESH].half())
            seen.append(rows[:_FRESH])
        if step % 50 == 0:
            means = torch.stack(recent[-50:]).mean(0).tolist()
            logger.info("step %d: distance %.3f, picking %.2f, strangers %.4f", step, *means)
    return Adapted(adapter, head, torch.cat(features), torch.cat(seen))
