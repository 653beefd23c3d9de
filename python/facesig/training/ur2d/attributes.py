"""Fine-tunes a pretrained ResNet or VGG on CelebA's attributes, with sigmoid cross-entropy."""

import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from facesig._arrays import Image
from facesig._files import StrPath
from facesig.datasets import Sample, read_celeba
from facesig.errors import ModelError, PhotoError
from facesig.media.decode import decode
from facesig.networks.backbones import BACKBONES, Backbone
from facesig.networks.memory import Halver
from facesig.networks.models import hub_weights
from facesig.networks.weights import read_weights, save_weights
from facesig.recipes.trained import digest, write_record
from facesig.recipes.ur2d.attributes import CELEBA_FRAME, RECORD, WEIGHTS, network_input
from facesig.training.loop import Schedule, fit, seeded
from facesig.training.run import unfinished
from facesig.training.samples import name_of
from facesig.training.ur2d.augment import jitter
from facesig.workflows.progress import Progress, silent

PRETRAINED = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "vgg16": "timm/vgg16.tv_in1k",
}
_SMALLEST_INPUT = 32  # both architectures halve it five times


def fine_tune(
    celeba: StrPath,
    out: Path,
    schedule: Schedule,
    *,
    network: str = "resnet18",
    weights: str | None = None,
    size: int = 128,
    device: str = "cpu",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train into `out`, resuming if it holds a checkpoint, and give the record written there.

    `weights` is a file or a repository on the hub; by default, ImageNet weights for `network`.
    """
    if network not in BACKBONES:
        raise ValueError(f"there is no network {network!r}: choose from {', '.join(BACKBONES)}")
    if size < _SMALLEST_INPUT:
        raise ValueError(f"the input must be at least {_SMALLEST_INPUT} pixels wide, not {size}")
    training = read_celeba(celeba, partition="train")
    validation = read_celeba(celeba, partition="validation")
    frequency = (training.labels.sum(axis=0) + 1) / (len(training.labels) + 2)
    with (
        unfinished(out, RECORD, WEIGHTS) as scratch,
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):

        def read(samples: Iterable[Sample]) -> Iterator[Image]:
            return pool.map(partial(_read, size=size), samples)

        def batches(rows: NDArray[np.intp], rng: np.random.Generator) -> tuple[Any, ...]:
            images = read(training.samples[row] for row in rows)
            moved = [jitter(image, rng, amount=0.04, flip=0.5) for image in images]
            return np.stack(moved), training.labels[rows].astype(np.float32)

        file = fetch_weights(weights or PRETRAINED[network])
        model = _pretrained(network, file, frequency, schedule.seed)
        losses = fit(
            _CrossEntropy(model),
            batches,
            len(training.samples),
            schedule,
            folder=scratch,
            settings={
                "network": network,
                "size": size,
                "weights": digest(file),
                "photos": name_of(training.samples),
                "labels": zlib.crc32(training.labels.tobytes()),
            },
            device=device,
            progress=progress,
        )

        def guess(rows: slice) -> NDArray[np.bool_]:
            images = np.stack(list(read(validation.samples[rows])))
            with torch.inference_mode():
                return np.asarray((model(torch.from_numpy(images).to(device)) > 0).cpu())

        count = len(validation.samples)
        parts = Halver(device, schedule.batch_size).map(guess, count)
        guesses = list(progress((row for rows in parts for row in rows), "Validating", total=count))

        def accuracy(said: NDArray[np.bool_]) -> dict[str, float]:
            right = (said == validation.labels).mean(axis=0).tolist()
            return dict(zip(training.names, right, strict=True))

        record = {
            "network": network,
            "size": size,
            "training_images": len(training.samples),
            "validation_images": len(validation.samples),
            "losses": losses,
            "accuracy": accuracy(np.array(guesses)),
            "majority": accuracy(frequency > 0.5),
        }
        save_weights(model, out / WEIGHTS)
        write_record(out / RECORD, record)
    return record


def _pretrained(network: str, file: Path, frequency: NDArray[np.float64], seed: int) -> Backbone:
    """Give the network in `file`, with a new last layer that has a logit for each attribute."""
    with seeded(seed):
        model = BACKBONES[network](len(frequency))
    try:
        model.load_trunk(read_weights(file))
    except ValueError as error:
        raise ModelError(f"the weights in {file} are not {network}'s: {error}") from error
    # Starting from each attribute's frequency spares the first steps from learning it.
    model.fc.bias.data.copy_(torch.from_numpy(np.log(frequency / (1 - frequency))))
    return model


class _CrossEntropy(nn.Module):
    def __init__(self, network: Backbone) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self.network(images).float(), labels)


def fetch_weights(source: str) -> Path:
    """Give the file that `source` names, or download that repository's from the hub."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.suffix in (".safetensors", ".pt", ".pth", ".bin") or path.exists():
        raise ModelError(f"{source} is not a file of weights")
    try:
        return hub_weights(source)
    except OSError as error:
        raise ModelError(
            f"could not download {source} from the hub ({error}): "
            "get its model.safetensors, and pass that file as --weights"
        ) from error


def _read(sample: Sample, size: int) -> Image:
    try:
        image = decode(sample.source or b"")
    except PhotoError as error:
        raise PhotoError(f"{sample.name}: {error}") from error
    if image.shape[1::-1] != CELEBA_FRAME:
        raise PhotoError(
            f"{sample.name} is {image.shape[1]} x {image.shape[0]} pixels: fine-tuning needs "
            f"CelebA's aligned images, which are {CELEBA_FRAME[0]} x {CELEBA_FRAME[1]}"
        )
    return network_input(image, size)
