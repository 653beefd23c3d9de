"""Teaches new networks to tell, from one component, what SFace sees in the whole face."""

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
from facesig.datasets import read_celeba
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import MARKS, WHISKERS, Layout, Sheet, mesh_anchors
from facesig.training.components.augment import CLEAR, COVERED, view_of
from facesig.training.loop import Schedule, fit
from facesig.training.sface.corpus import Corpus
from facesig.training.sface.linear import MISLABELLED, bare_patches, fit_patch_head, others_mean
from facesig.training.sface.teacher import clean_activations
from facesig.workflows.progress import Progress

_TEACHER = 128
_SHRINK = 1.0  # less helps with photos from the web, and harms with those from one camera
_WHITENING_FACES = 6000
_WAVES = np.random.default_rng(0).normal(0, 1 / 5, (2, _TEACHER // 2))  # radians a pixel


class TrainingSet(NamedTuple):
    sheets: list[Sheet]
    people: NDArray[np.intp]
    teacher: Floats  # (n, 128)
    whiskers: Flags


def celeba_training_set(celeba: Path, work: Path, photos: int) -> TrainingSet:
    """Read the training partition. `work` may be the one that the sface recipe was trained in."""
    listed = read_celeba(celeba, partition="train")
    samples = listed.samples
    order = sorted(range(len(samples)), key=lambda row: (samples[row].person, samples[row].name))
    paths = [Path(str(samples[row].source)) for row in order[:photos]]
    corpus = Corpus.locate(paths, work / "train-faces.npz")
    rows = np.array(order)[corpus.rows]
    people = np.unique([samples[row].person for row in rows], return_inverse=True)[1]
    has = dict(zip(listed.names, listed.labels[rows].T, strict=True))
    sheets = [Sheet.of(corpus.photo(at), mesh_anchors(mesh)) for at, mesh in enumerate(corpus.mesh)]
    for sheet, glasses in zip(sheets, has["Eyeglasses"], strict=True):
        eyes, cheeks = np.s_[31:44, 24:72], np.s_[52:64, 28:68]
        if glasses and np.percentile(sheet.grey[eyes], 60) < 0.4 * np.median(sheet.grey[cheeks]):
            sheet.hidden[26:48, 16:80] = 255  # CelebA doesn't say which glasses are dark
    return TrainingSet(sheets, people, _teacher(corpus, people, work), ~has["No_Beard"])


def _teacher(corpus: Corpus, people: NDArray[np.intp], work: Path) -> Floats:
    """Give SFace's embeddings, each steadied by the same person's others."""
    shares = clean_activations(corpus, work / "train-clean.pt").shares
    yaw, who = torch.from_numpy(corpus.yaw).float(), torch.from_numpy(people)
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
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(schedule.seed)
        objective = _DistillationLoss(layout)
    fit(
        objective,
        partial(_batch, training, layout),
        len(training.sheets),
        schedule,
        folder=folder,
        settings={"photos": len(training.sheets), "windows": len(layout.windows)},
        device=device,
        progress=progress,
    )
    return objective.networks.cpu()


def whiten(networks: Networks, training: TrainingSet) -> None:
    """Centre each vector, and damp what varies among views of one person, in the last layer."""
    chance, layout = np.random.default_rng(0), networks.layout
    count = min(len(training.sheets), _WHITENING_FACES)
    parts = np.array_split(np.arange(count), count // 128 + 1)
    batches = (_batch(training, layout, rows, chance)[:2] for rows in parts)
    described = [(networks.describe(windows)[0], hidden) for windows, hidden in batches]
    vectors, hidden = (torch.tensor(np.concatenate(part)) for part in zip(*described, strict=True))
    for at, network in enumerate(networks):
        clear = hidden[:, at] < CLEAR
        if at == WHISKERS:  # or having any would make two men alike
            clear &= torch.from_numpy(training.whiskers[:count])
        own, people = vectors[clear, at].double(), torch.from_numpy(training.people[:count])[clear]
        # Drawn marks belong to nobody, so theirs is the variation among all faces.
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


def _made_up_marks(chance: Generator) -> Floats:
    """SFace can't see a mole, and few photos have one: so their network learns from drawn ones."""
    return chance.uniform((18, 14, 0.5), (78, 90, 2.5), (chance.geometric(0.5), 3)).astype("f4")


def _batch(
    training: TrainingSet, layout: Layout, rows: NDArray[np.intp], chance: Generator
) -> tuple[Any, ...]:
    sheets = [training.sheets[row]._replace(marks=_made_up_marks(chance)) for row in rows]
    views = [view_of(sheet, layout, chance, mirror=0.5) for sheet in sheets]
    hidden = np.array([view.hidden for view in views])
    targets = training.teacher[rows, None].repeat(len(layout.windows), axis=1)
    if len(layout.windows) > MARKS:
        # Random Fourier features: their cosine is high when two faces' marks are in one place.
        phases = [np.exp(1j * sheet.marks[:, :2] @ _WAVES).sum(axis=0) for sheet in sheets]
        targets[:, MARKS], hidden[:, MARKS] = np.c_[np.real(phases), np.imag(phases)], 0
    return np.array([view.windows for view in views]), hidden, targets, training.whiskers[rows]
