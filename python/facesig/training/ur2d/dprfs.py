"""Trains the dprfs recipe's eight networks with softmax and centre loss."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from facesig.datasets import Sample
from facesig.networks.memory import Halver, needs_memory
from facesig.networks.weights import save_weights
from facesig.recipes.trained import RECORD, write_record
from facesig.recipes.ur2d import dprfs
from facesig.recipes.ur2d.patch_networks import NUMBERS, PatchNetworks
from facesig.signatures import Signatures
from facesig.training.loop import TO_TRAIN, Schedule, fit, seeded
from facesig.training.run import calibrate_into, recognition, unfinished
from facesig.training.samples import hold_out, name_of
from facesig.training.ur2d.augment import jitter
from facesig.training.ur2d.textures import Textures, lift_for_training
from facesig.workflows.progress import Progress, silent

_LOGIT_SCALE = 0.1  # or the classifiers overfit before the networks have learnt anything
_CENTRE_WEIGHT = 0.003
_CENTRE_RATE = 0.5
_BATCH = 128


def train_dprfs(
    photos: Sequence[Sample],
    out: Path,
    schedule: Schedule,
    *,
    size: int = 80,
    width: int = 32,
    calibrate_on: Sequence[Sample] | None = None,
    device: str = "cpu",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train into `out`, resuming if it holds a checkpoint, and give the record written there.

    `size` is the texture's side, and `width` the channels of each network's first layer.
    Thresholds come from the held-out people, or from those in `calibrate_on`.
    """
    if size < 32 or size % 16 or width < 1:
        raise ValueError(
            f"size must be a multiple of 16 from 32 on, and width positive, not {size} and {width}"
        )
    training, unseen = hold_out(photos)
    with unfinished(out, RECORD, dprfs.WEIGHTS) as scratch:
        faces, tested, strangers = lift_for_training(
            (training, unseen, calibrate_on),
            partial(dprfs.texture_of, size=size),
            size,
            store=scratch / f"dprfs-{size}",
            progress=progress,
        )
        people = int(faces.people.max()) + 1
        with seeded(schedule.seed):
            networks = PatchNetworks(list(dprfs.CORNERS.values()), size=size, width=width)
            objective = SoftmaxAndCentreLoss(networks, people)
        with needs_memory(device, TO_TRAIN):
            untrained = _with_batch_statistics(copy.deepcopy(networks).to(device), faces)
        losses = fit(
            objective,
            partial(_batch, faces),
            len(faces),
            schedule,
            folder=scratch,
            settings={"size": size, "width": width, "photos": name_of(training)},
            device=device,
            progress=progress,
        )
        save_weights(_with_batch_statistics(networks, faces), out / dprfs.WEIGHTS)
        record = {
            "recipe": "dprfs",
            "size": size,
            "width": width,
            "training_people": people,
            "training_photos": len(faces),
            "losses": losses,
            "unseen_people": int(tested.people.max()) + 1,
            "unseen_photos": len(tested),
            "untrained": recognition(_describe(untrained, tested), tested.people),
            "trained": recognition(_describe(networks, tested), tested.people),
            "calibrated": calibrate_into(out, _describe(networks, strangers), strangers.people),
        }
        write_record(out / RECORD, record)
    return record


class SoftmaxAndCentreLoss(nn.Module):
    """Wen, Zhang, Li and Qiao (2016), for each patch alone. A hidden patch adds no loss."""

    centres: Tensor

    def __init__(self, networks: PatchNetworks, people: int) -> None:
        super().__init__()
        self.networks = networks
        patches = len(networks.corners)
        self.classifiers = nn.Parameter(torch.zeros(patches, NUMBERS, people))
        self.register_buffer("centres", torch.zeros(people, patches, NUMBERS))

    def forward(self, textures: Tensor, seen: Tensor, people: Tensor) -> Tensor:
        features = self.networks(textures)
        logits = _LOGIT_SCALE * (features.transpose(0, 1) @ self.classifiers).float()
        softmax = nn.functional.cross_entropy(
            logits.flatten(0, 1), people.repeat(len(logits)), reduction="none"
        )
        gaps = (features - self.centres[people]) * seen[..., None]
        with torch.no_grad():
            mates = ((people[:, None] == people)[..., None] & seen).sum(dim=1)
            self.centres.index_add_(0, people, _CENTRE_RATE * gaps / (1 + mates[..., None]))
        total = (softmax * seen.T.flatten()).sum() + _CENTRE_WEIGHT / 2 * gaps.square().sum()
        loss: Tensor = total / seen.sum().clamp(min=1)
        return loss


def _batch(faces: Textures, rows: NDArray[np.intp], rng: np.random.Generator) -> tuple[Any, ...]:
    pixels, visible = faces.pixels[rows], faces.visible[rows]
    mirror = rng.random(len(rows)) < 0.5  # the UV map is symmetric
    pixels[mirror], visible[mirror] = pixels[mirror, :, ::-1], visible[mirror, :, ::-1]
    moved = [jitter(texture, rng, amount=0.025, flip=0) for texture in pixels]
    return np.stack(moved), dprfs.seen(visible), faces.people[rows]


def _with_batch_statistics(networks: PatchNetworks, faces: Textures) -> PatchNetworks:
    """Recompute the batch norms on unaugmented faces, so that an untrained network has some too."""
    rows = np.random.default_rng(0).permutation(len(faces))[: 8 * _BATCH]
    device = next(networks.parameters()).device

    def measure(size: int) -> None:
        parts = np.array_split(rows, -(-len(rows) // size))
        batches = (torch.from_numpy(faces.pixels[part]) for part in parts)
        torch.optim.swa_utils.update_bn(batches, networks, device)

    # Below 3, a part could be one face, and batch norm needs two.
    Halver(str(device), _BATCH).run(measure, most=len(rows), least=3)
    return networks.eval()


def _describe(networks: PatchNetworks, faces: Textures) -> Signatures:
    halver = Halver(str(next(networks.parameters()).device), _BATCH)
    features = list(halver.map(lambda rows: networks.describe(faces.pixels[rows]), len(faces)))
    return Signatures(np.concatenate(features), visible=dprfs.seen(faces.visible))
