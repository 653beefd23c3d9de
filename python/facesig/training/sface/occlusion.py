"""Trains the occlusion head on faces with painted covers and disturbed alignments."""

import logging
from collections.abc import Iterator, Mapping

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from facesig._arrays import Flags, Image
from facesig.faces.align import SIZE, TEMPLATE, similarity, then, warp
from facesig.networks.engines.torch_graph import TorchGraph
from facesig.recipes.sface.heads import CELL_PLACES, TAPS
from facesig.recipes.sface.network import pretrained
from facesig.recipes.sface.regions import mirrored
from facesig.training.sface.corpus import Corpus
from facesig.training.sface.covers import random_shape
from facesig.training.sface.modules import OcclusionHead, as_batch, voted_similarity
from facesig.training.sface.paint import cover, degrade
from facesig.training.sface.teacher import PRECISION

logger = logging.getLogger(__name__)

_BATCH = 32
_FRESH = 8  # of each batch. SFace costs more than the head, so its activations are used 4 times.
_KEPT = 2048


def jitter(rng: Generator, strength: float) -> tuple[complex, complex]:
    """Give a random `turn * pixel + shift`. A `strength` of 1 is a detector's error on a mask."""
    turn = np.exp(strength * complex(rng.normal(0, 0.08), rng.normal(0, 0.07)))
    centre = 56 + 60j
    return turn, centre - turn * centre + strength * complex(*rng.normal(0, 3.5, 2))


def wears_sunglasses(corpus: Corpus, row: int) -> bool:
    """Tell dark lenses from clear ones, which CelebA's Eyeglasses label does not."""
    grey = warp(corpus.photo(row), similarity(corpus.landmarks(row)), SIZE).mean(axis=2)
    lenses = np.median(np.c_[grey[50:60, 31:45], grey[50:60, 67:81]])
    return bool(lenses < 0.55 * np.median(np.r_[grey[72:84, 32:80], grey[26:36, 32:80]]))


def chances(corpus: Corpus, labels: Mapping[str, Flags]) -> NDArray[np.float64]:
    """Give sampling weights: higher for beards, hats and clear glasses, and 0 for sunglasses."""
    chance = 1.0 + sum(labels[name] for name in ("Goatee", "Mustache", "Wearing_Hat", "Male"))
    chance += 2 * (abs(corpus.yaw) > 40)
    for row in np.flatnonzero(labels["Eyeglasses"]):
        chance[row] = 0 if wears_sunglasses(corpus, int(row)) else chance[row] + 5
    return np.asarray(chance / chance.sum())


def _example(corpus: Corpus, row: int, rng: Generator) -> tuple[Image, Image, complex, complex]:
    photo, mesh = corpus.photo(row), corpus.mesh[row]
    hidden = np.zeros(photo.shape[:2], np.uint8)
    for _ in range(rng.choice(3, p=[0.3, 0.66, 0.04])):
        photo, alpha = cover(photo, mesh, random_shape(rng), rng)
        hidden = np.maximum(hidden, alpha)
    photo = degrade(photo, mesh[1], rng)
    if rng.random() < 0.15:  # a tight crop, on black or on a plain margin
        low = (mesh.min(axis=0) - rng.uniform(-5, 25, 2)).clip(0).astype(int)
        high = (mesh.max(axis=0) + rng.uniform(-3, 15, 2)).astype(int)
        beyond = np.ones(hidden.shape, np.bool_)
        beyond[low[1] : high[1], low[0] : high[0]] = False
        photo[beyond], hidden[beyond] = rng.choice([0, 0, 128, 255]), 0
    matrix = similarity(corpus.landmarks(row))
    turn, shift = jitter(rng, rng.uniform(0.2, 1.7 if hidden.any() else 1))
    matrix = then(mirrored(matrix) if rng.random() < 0.5 else matrix, turn, shift)
    target = cv2.resize(warp(hidden, matrix, SIZE), (56, 56), interpolation=cv2.INTER_AREA)
    return warp(photo, matrix, SIZE), np.asarray(target, np.uint8), 1 / turn, -shift / turn


def _batches(corpus: Corpus, chance: NDArray[np.float64], rng: Generator) -> Iterator[list[Tensor]]:
    graph = pretrained().trunk
    trunk = TorchGraph(graph.between(graph.inputs, TAPS)).to(PRECISION)
    kept: list[list[Tensor]] = []
    while True:
        for row in rng.choice(len(corpus), _FRESH if kept else 8 * _BATCH, p=chance):
            crop, hidden, turn, shift = _example(corpus, row, rng)
            pixels = as_batch(crop[None]).to(PRECISION)
            with torch.no_grad():
                taps = trunk(pixels)
            fit = torch.tensor([[turn, shift]], dtype=torch.complex64)
            kept.append([torch.from_numpy(hidden[None]) / 255, fit, pixels, *taps])
        del kept[:-_KEPT]
        chosen = (kept[index] for index in rng.choice(len(kept), _BATCH, replace=False))
        yield [torch.cat(parts) for parts in zip(*chosen, strict=True)]


def train_occlusion(corpus: Corpus, chance: NDArray[np.float64], steps: int) -> OcclusionHead:
    """Train on photos drawn with these probabilities. They are taken to show no cover."""
    torch.manual_seed(0)
    head = OcclusionHead().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, steps, pct_start=0.08)
    five = torch.view_as_complex(torch.from_numpy(TEMPLATE))
    places, recent = torch.complex(*torch.from_numpy(CELL_PLACES)), []
    on_face = ((places - (56 + 64j)).abs() < 48).float()
    batches = _batches(corpus, chance, np.random.default_rng(0))
    for step in range(1, steps + 1):
        hidden, fit, pixels, *taps = next(batches)
        with torch.autocast("cpu", enabled=PRECISION is torch.bfloat16):
            logits, votes = head(pixels, taps)
        voted, turn, shift = voted_similarity(votes)
        true_turn, true_shift = fit[:, :1], fit[:, 1:]
        landed = turn[:, None] * (five - true_shift) / true_turn + shift[:, None]
        each = (voted - (true_turn * places + true_shift)).abs()
        counts = on_face * (1 - functional.avg_pool2d(hidden, 4).flatten(1))
        losses = torch.stack(
            [
                functional.binary_cross_entropy_with_logits(logits, hidden),
                (landed - five).abs().mean(),
                (each * counts).sum() / counts.sum(),
            ]
        )
        optimiser.zero_grad()
        (losses @ torch.tensor([1, 0.06, 0.03])).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        recent.append(losses.detach())
        if step % 100 == 0:
            means = torch.stack(recent[-100:]).mean(0).tolist()
            logger.info("step %d: mask loss %.3f, alignment %.2f px, cells %.2f px", step, *means)
    return head.eval()  # type: ignore[no-any-return]
