"""Fine-tunes the networks on some people, with a penalty for drifting from their start."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from facesig._blocks import slices
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import MARKS, Chip, Layout, cut
from facesig.training.components.augment import COVERED, view_of
from facesig.training.loop import Schedule, fit
from facesig.workflows.progress import Progress

_SCALE, _MARGIN = 12.0, 0.2
_DRIFT_WEIGHT = 2.0
_BATCH = 128


def tuned(
    start: Networks,
    chips: Sequence[Chip],
    people: NDArray[np.intp],
    schedule: Schedule,
    *,
    folder: Path,
    settings: Mapping[str, Any],
    device: str,
    progress: Progress,
) -> tuple[Networks, list[float]]:
    """Give new networks, on the CPU, and each epoch's loss. `people` count from 0."""
    objective = _Classification(start, _class_means(start, chips, people))
    batches = partial(_batch, chips, people, start.layout)
    losses = fit(
        objective,
        batches,
        len(chips),
        schedule,
        folder=folder,
        settings=settings,
        device=device,
        progress=progress,
    )
    return objective.networks.cpu(), losses


class _Classification(nn.Module):
    """For each component, a softmax over the people's cosines (equation 11), with a margin."""

    def __init__(self, start: Networks, centres: Tensor) -> None:
        super().__init__()
        self.networks = copy.deepcopy(start)
        self.start = copy.deepcopy(start).requires_grad_(False)
        self.centres = nn.Parameter(centres)

    def train(self, mode: bool = True) -> Self:
        """Keep the batch norms' statistics, which came from far more faces."""
        return super().train(False)

    def forward(self, windows: Tensor, usable: Tensor, people: Tensor) -> Tensor:
        (vectors, logits), (before, old_logits) = self.networks(windows), self.start(windows)
        centres = functional.normalize(self.centres, dim=2)
        cosines = torch.einsum(
            "nmd,pmd->npm", functional.normalize(vectors, dim=2), centres
        ).float()
        own = (people[:, None] == torch.arange(len(centres), device=people.device))[..., None]
        wrong = -((_SCALE * (cosines - _MARGIN * own)).log_softmax(dim=1) * own).sum(dim=1)
        drift = 1 - functional.cosine_similarity(vectors, before, dim=2)
        logit_drift = functional.smooth_l1_loss(logits, old_logits)
        return (wrong * usable + _DRIFT_WEIGHT * drift).mean() + logit_drift


def _class_means(networks: Networks, chips: Sequence[Chip], people: NDArray[np.intp]) -> Tensor:
    """Start each person's class at their mean vector, so that no step is spent finding it."""
    layout = networks.layout
    sums = torch.zeros(int(people.max()) + 1, len(layout.windows), layout.numbers)
    for block in slices(len(chips), _BATCH):
        windows = np.array([cut(chip, layout) for chip in chips[block]])
        vectors = functional.normalize(torch.tensor(networks.describe(windows)[0]), dim=2)
        sums.index_add_(0, torch.from_numpy(people[block]), vectors)
    return functional.normalize(sums, dim=2)


def _batch(
    chips: Sequence[Chip],
    people: NDArray[np.intp],
    layout: Layout,
    rows: NDArray[np.intp],
    rng: Generator,
) -> tuple[Any, ...]:
    # Never mirrored: a face's asymmetry helps to identify it.
    views = [view_of(chips[row], layout, rng) for row in rows]
    usable = np.array([view.hidden < COVERED for view in views])
    if len(layout.windows) > MARKS:
        usable[:, MARKS] &= [len(chips[row].marks) > 0 for row in rows]
    return np.array([view.windows for view in views]), usable, people[rows]
