"""Distils SFace: each new network predicts the whole face's embedding from one component."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from facesig._arrays import Flags, Floats
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import MARKS, WHISKERS, Chip, Layout, mesh_anchors
from facesig.training.components.augment import CLEAR, COVERED, view_of
from facesig.training.loop import Schedule, fit, seeded
from facesig.training.sface.linear import MISLABELLED, bare_patches, fit_patch_head, others_mean
from facesig.training.sface.teacher import CelebaFaces, celeba_faces
from facesig.workflows.progress import Progress

_TEACHER = 128
_SHRINK = 1.0  # of the whitening; less helps on web photos, but harms on those from one camera
_WHITENING_FACES = 6000
_WAVES = np.random.default_rng(0).normal(0, 1 / 5, (2, _TEACHER // 2))  # radians a pixel


class TrainingSet(NamedTuple):
    chips: list[Chip]
    people: NDArray[np.intp]
    teacher: Floats  # (n, 128)
    whiskers: Flags


def celeba_training_set(celeba: Path, work: Path, photos: int) -> TrainingSet:
    """Read the training partition. `work` may be the one that the sface recipe was trained in."""
    faces = celeba_faces(celeba, "train", photos, work)
    corpus, has = faces.corpus, dict(zip(faces.names, faces.labels.T, strict=True))
    chips = [Chip.of(corpus.photo(at), mesh_anchors(mesh)) for at, mesh in enumerate(corpus.mesh)]
    for chip, glasses in zip(chips, has["Eyeglasses"], strict=True):
        eyes, cheeks = np.s_[31:44, 24:72], np.s_[52:64, 28:68]
        if glasses and np.percentile(chip.grey[eyes], 60) < 0.4 * np.median(chip.grey[cheeks]):
            chip.hidden[26:48, 16:80] = 255  # CelebA doesn't say which glasses are dark
    return TrainingSet(chips, faces.people.numpy(), _teacher(faces), ~has["No_Beard"])


def _teacher(faces: CelebaFaces) -> Floats:
    """Give SFace's embeddings, each averaged with those of the same person's other photos."""
    shares, yaw, who = faces.clean.shares, torch.from_numpy(faces.corpus.yaw).float(), faces.people
    own = functional.normalize(bare_patches(fit_patch_head(shares, yaw, who), shares, yaw)[:, 0])
    others = others_mean(own, who)
    agree = functional.cosine_similarity(own, others) > MISLABELLED
    return np.asarray(functional.normalize(own + 1.5 * others * agree[:, None]))


def distil(
    training: TrainingSet,
    layout: Layout,
    schedule: Schedule,
    *,
    folder: Path,
    device: str,
    progress: Progress,
) -> Networks:
    with seeded(schedule.seed):
        objective = _DistillationLoss(layout)
    fit(
        objective,
        partial(_batch, training, layout),
        len(training.chips),
        schedule,
        folder=folder,
        settings={"photos": len(training.chips), "windows": len(layout.windows)},
        device=device,
        progress=progress,
    )
    return objective.networks.cpu()


def whiten(networks: Networks, training: TrainingSet) -> None:
    """Centre each vector, and damp what varies among views of one person, in the last layer."""
    rng, layout = np.random.default_rng(0), networks.layout
    count = min(len(training.chips), _WHITENING_FACES)
    parts = np.array_split(np.arange(count), count // 128 + 1)
    batches = (_batch(training, layout, rows, rng)[:2] for rows in parts)
    described = [(networks.describe(windows)[0], hidden) for windows, hidden in batches]
    vectors, hidden = (torch.tensor(np.concatenate(part)) for part in zip(*described, strict=True))
    for at, network in enumerate(networks):
        clear = hidden[:, at] < CLEAR
        if at == WHISKERS:  # centre on bearded faces, or all of them would look alike
            clear &= torch.from_numpy(training.whiskers[:count])
        own, people = vectors[clear, at].double(), torch.from_numpy(training.people[:count])[clear]
        # Synthetic marks belong to nobody, so whiten their total variation instead.
        mean = own.mean(dim=0)
        spread = own - mean if at == MARKS else (own - others_mean(own, people))
        variances, axes = torch.linalg.eigh(spread[torch.bincount(people)[people] > 1].T.cov())
        matrix = (axes * (variances + _SHRINK * variances.mean()) ** -0.5 @ axes.T).float()
        full: Any = network.full
        full.bias.data[:-2] = matrix @ (full.bias.data[:-2] - mean.float())
        full.weight.data[:-2] = matrix @ full.weight.data[:-2]


def _cover_loss(logits: Tensor, hidden: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(
        logits, (hidden < CLEAR).float(), reduction="none"
    )
    return (losses * ((hidden < CLEAR) | (hidden > COVERED))).mean()


class _DistillationLoss(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.networks = Networks(layout)
        shape = len(layout.windows), layout.numbers, _TEACHER
        self.heads = nn.Parameter(torch.randn(shape) / layout.numbers**0.5)

    def forward(self, windows: Tensor, hidden: Tensor, targets: Tensor, whiskers: Tensor) -> Tensor:
        vectors, logits = self.networks(windows)
        guesses = torch.einsum("nmd,mdt->nmt", vectors, self.heads).float()
        misses = 1 - functional.cosine_similarity(guesses, targets, dim=2)
        clear = hidden < COVERED
        loss = (misses * clear).mean() + 0.15 * _cover_loss(logits[..., 0], hidden)
        if len(self.networks) > WHISKERS:
            wrong = functional.binary_cross_entropy_with_logits(
                logits[:, WHISKERS, 1], whiskers.float(), reduction="none"
            )
            loss = loss + 0.03 * (wrong * clear[:, WHISKERS]).mean()
        return loss


def _made_up_marks(rng: Generator) -> Floats:
    """Draw random marks to train on, since SFace ignores moles and few photos show one."""
    return rng.uniform((18, 14, 0.5), (78, 90, 2.5), (rng.geometric(0.5), 3)).astype("f4")


def _batch(
    training: TrainingSet, layout: Layout, rows: NDArray[np.intp], rng: Generator
) -> tuple[Any, ...]:
    chips = [training.chips[row]._replace(marks=_made_up_marks(rng)) for row in rows]
    views = [view_of(chip, layout, rng, mirror=0.5) for chip in chips]
    hidden = np.array([view.hidden for view in views])
    targets = training.teacher[rows, None].repeat(len(layout.windows), axis=1)
    if len(layout.windows) > MARKS:
        # Random Fourier features: their cosine is high when two faces' marks are in one place.
        phases = [np.exp(1j * chip.marks[:, :2] @ _WAVES).sum(axis=0) for chip in chips]
        targets[:, MARKS], hidden[:, MARKS] = np.c_[np.real(phases), np.imag(phases)], 0
    return np.array([view.windows for view in views]), hidden, targets, training.whiskers[rows]
