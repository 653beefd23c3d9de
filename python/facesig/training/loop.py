"""Gradient descent with checkpoints: a resumed run ends where an unbroken one would."""

import logging
import math
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save
from torch import nn

from facesig._files import replacing
from facesig.errors import FormatError, ModelError
from facesig.networks.devices import is_out_of_memory
from facesig.networks.memory import needs_memory, too_little_memory
from facesig.workflows.progress import Progress, silent

CHECKPOINT = "checkpoint.pt"
TO_TRAIN = "to train this network"
_SECONDS_BETWEEN_CHECKPOINTS = 60
_WARM_UP_SHARE = 0.1

_log = logging.getLogger(__name__)

Batches = Callable[[NDArray[np.intp], np.random.Generator], tuple[NDArray[Any], ...]]
"""Gives the objective's arguments for some examples, a row each, augmented with the generator."""


@dataclass(frozen=True)
class Schedule:
    """AdamW, with a linear warm-up and then a cosine decay."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.batch_size < 2 or not 0 < self.learning_rate < math.inf:
            raise ValueError(
                "training needs at least 1 epoch, batches of at least 2 and a positive "
                f"learning rate, not {self.epochs}, {self.batch_size} and {self.learning_rate}"
            )

    def rate(self, step: int, steps: int) -> float:
        warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / steps)) / 2


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fix the initial weights of networks made in the block, and restore torch's random state."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def packed_weights(network: nn.Module) -> bytes:
    """Give a safetensors file of the weights, in half precision."""
    state = network.state_dict().items()
    return save({name: v.half().contiguous() if v.ndim else v for name, v in state})


def half_precision(device: torch.device) -> torch.dtype | None:
    """Give the 16-bit type that the device has instructions for. Emulating one is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    has: Any = getattr(torch.cpu, "get_capabilities", dict)()  # absent from older torch
    return torch.bfloat16 if device.type == "cpu" and has.get("avx512_bf16") else None


def fit(
    objective: nn.Module,
    batches: Batches,
    count: int,
    schedule: Schedule,
    *,
    folder: Path,
    settings: Mapping[str, Any],
    device: str,
    progress: Progress = silent,
) -> list[float]:
    """Minimise `objective(*batch)` over `count` examples, and give each epoch's mean loss.

    A checkpoint in `folder` is resumed if it was made with the same schedule and `settings`.
    """
    target = torch.device(device)
    half = half_precision(target)
    with needs_memory(device, TO_TRAIN):
        objective.to(target).train()
    optimiser = _optimiser(objective, schedule)
    scaler = torch.amp.GradScaler(target.type, enabled=half is torch.float16)
    parts: dict[str, Any] = {"objective": objective, "optimiser": optimiser, "scaler": scaler}
    run = {**asdict(schedule), **settings}
    with needs_memory(device, TO_TRAIN):
        losses = _resume(folder / CHECKPOINT, run, parts)

    size = min(schedule.batch_size, count)
    per_epoch = count // size
    steps = schedule.epochs * per_epoch
    saved_at = time.monotonic()
    order, pieces = None, 1
    seed = torch.default_generator.manual_seed if target.type == "cpu" else torch.manual_seed
    with torch.random.fork_rng([target] if target.type == "cuda" else []):
        for step in progress(range(len(losses), steps), "Training"):
            # Each step is seeded by its number, so a checkpoint needs no random state.
            epoch, at = divmod(step, per_epoch)
            if order is None or not at:
                order = np.random.default_rng([schedule.seed, epoch]).permutation(count)
            generator = np.random.default_rng([schedule.seed, epoch, at + 1])
            seed(int(generator.integers(1 << 62)))
            batch = batches(order[at * size : (at + 1) * size], generator)
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate(step, steps)
            while (loss := _gradients(objective, batch, pieces, target, half, scaler)) is None:
                if 4 * pieces > size:  # batch norm needs two examples
                    raise too_little_memory(device, TO_TRAIN)
                pieces *= 2
                _log.warning(
                    "%s ran out of memory: each batch now goes in %d parts", device, pieces
                )
            losses.append(loss)
            if not math.isfinite(loss):
                raise ModelError(f"training diverged at step {step + 1}: lower the learning rate")
            with needs_memory(device, TO_TRAIN):  # the first step makes the optimiser's state
                scaler.step(optimiser)
            scaler.update()
            if at + 1 == per_epoch or time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                states = {name: part.state_dict() for name, part in parts.items()}
                with replacing(folder / CHECKPOINT) as file:
                    torch.save({"run": run, "losses": losses, **states}, file)
                saved_at = time.monotonic()
    objective.eval()
    return [float(epoch.mean()) for epoch in np.reshape(losses, (schedule.epochs, -1))]


def _gradients(
    objective: nn.Module,
    batch: tuple[NDArray[Any], ...],
    pieces: int,
    target: torch.device,
    half: torch.dtype | None,
    scaler: torch.amp.GradScaler,
) -> float | None:
    """Sum a batch's gradients over its pieces, and give its loss; None if memory ran out."""
    objective.zero_grad()
    total = 0.0
    try:
        for piece in zip(*(np.array_split(part, pieces) for part in batch), strict=True):
            with torch.enable_grad(), torch.autocast(target.type, half, enabled=half is not None):
                loss = objective(*(torch.from_numpy(part).to(target) for part in piece))
                loss = loss * (len(piece[0]) / len(batch[0]))
                scaled = scaler.scale(loss)
            torch.autograd.backward(scaled)
            total += loss.item()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return None
    return total


def _optimiser(objective: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    weights = [p for p in objective.parameters() if p.ndim > 1]
    offsets = [p for p in objective.parameters() if p.ndim <= 1]
    groups: list[dict[str, Any]] = [{"params": weights}, {"params": offsets, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)


def _resume(path: Path, run: Mapping[str, Any], parts: Mapping[str, Any]) -> list[float]:
    """Load the checkpoint into `parts`, if there is one, and give the loss of each step so far."""
    if not path.exists():
        return []
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        before, losses = dict(saved["run"]), list(saved["losses"])
    except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError, OSError) as error:
        raise FormatError(f"{path} is not a whole checkpoint: delete it to start again") from error
    if changed := [name for name in run if before.get(name) != run[name]]:
        name = changed[0]
        raise ValueError(
            f"{path} is from a run with other {name.replace('_', ' ')} ({before.get(name)}, not "
            f"{run[name]}): repeat that run's options to resume it, or delete it to start again"
        )
    for name, part in parts.items():
        if saved[name]:  # a scaler that was off has no state
            part.load_state_dict(saved[name])
    _log.info("resuming from %s, after step %d", path, len(losses))
    return losses
