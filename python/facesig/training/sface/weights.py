"""Trains every weight of the recipe from CelebA's training partition, stage by stage."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from facesig._files import replacing
from facesig.recipes.sface import WEIGHTS
from facesig.recipes.sface.network import pretrained
from facesig.recipes.trained import digest, write_record
from facesig.training.loop import packed_weights
from facesig.training.sface.adapt import train_adapter
from facesig.training.sface.linear import bare_patches, fit_attribute_head, fit_patch_head
from facesig.training.sface.modules import Weights
from facesig.training.sface.occlusion import chances, train_occlusion
from facesig.training.sface.teacher import celeba_faces

logger = logging.getLogger(__name__)


def train_weights(
    celeba: Path, out: Path, work: Path, *, photos: int, occlusion_steps: int, adapter_steps: int
) -> None:
    """Write the weights and their record into `out`. Finished stages are kept in `work`."""
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    corpus, clean, people, names, labels = celeba_faces(celeba, "train", photos, work)
    yaw, answers = torch.from_numpy(corpus.yaw).float(), torch.from_numpy(labels)
    weights: Any = Weights(pretrained()[0])
    bare = weights.patches[0] = fit_patch_head(clean.shares, yaw, people)
    weights.attributes[0] = fit_attribute_head(clean.pooled, answers)

    def adapted() -> Any:
        targets = bare_patches(bare, clean.shares, yaw)
        adapter, head, features, rows = train_adapter(corpus, targets, people, bare, adapter_steps)
        attributes = fit_attribute_head(features, answers[rows])
        return [module.state_dict() for module in (adapter, head, attributes)]

    def occlusion() -> Any:
        chance = chances(corpus, dict(zip(names, labels.T, strict=True)))
        return train_occlusion(corpus, chance, occlusion_steps).state_dict()

    covered = weights.adapter, weights.patches[1], weights.attributes[1]
    for module, state in zip(covered, _stage(work / "adapter.pt", adapted), strict=True):
        module.load_state_dict(state)
    weights.occlusion.load_state_dict(_stage(work / "occlusion.pt", occlusion))

    # The accuracy-weighted matcher's weights come from people used neither to train nor to report.
    held_out = celeba_faces(celeba, "test", min(photos, 5000), work)
    guesses = weights.attributes[0](held_out.clean.pooled.float()) > 0
    accuracy = (guesses.numpy() == held_out.labels).mean(axis=0).round(4).tolist()
    logger.info("attributes: %.2f%% right on the test partition", 100 * np.mean(accuracy))
    out.mkdir(parents=True, exist_ok=True)
    with replacing(out / WEIGHTS) as file:
        file.write(packed_weights(weights))
    record = {"recipe": "sface", "weights": digest(out / WEIGHTS), "photos": len(corpus)}
    write_record(
        out / "recipe.json", record | {"accuracy": dict(zip(names, accuracy, strict=True))}
    )


def _stage(path: Path, train: Callable[[], Any]) -> Any:
    if not path.exists():
        state = train()
        with replacing(path) as file:
            torch.save(state, file)
    return torch.load(path, weights_only=True)
