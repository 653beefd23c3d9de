"""Chooses the device that an extractor's next batch runs on."""

import logging
import threading

from facesig.errors import ModelError
from facesig.networks.devices import pick_device
from facesig.recipes.pipeline import Pipeline
from facesig.recipes.recipe import Recipe

logger = logging.getLogger(__name__)

_GPU_START = 8.0  # seconds; about what importing torch and starting CUDA take
_SAMPLE = 0.5  # seconds of work, from which the rest of a job can be estimated


class Placement:
    """With "auto", work starts on the CPU, and moves to a GPU once that will repay its start."""

    def __init__(self, recipe: Recipe, detect: bool, device: str) -> None:
        self._undecided = device == "auto" and recipe.uses_torch
        first = pick_device(device) if recipe.uses_torch and device != "auto" else "cpu"
        self.pipeline, self._detect = Pipeline(recipe, detect, first), detect
        self._lock, self._seconds = threading.Lock(), 0.0

    def worked(self, seconds: float, to_come: float = 1.0) -> None:
        """Count time on the CPU, and expect `to_come` times as much again as there has been.

        The thread that finds a GPU worth it loads that, while any others go on with the CPU.
        """
        if not self._undecided:
            return
        self._seconds += seconds
        worth_it = self._seconds > _SAMPLE and self._seconds * to_come > _GPU_START
        if worth_it and self._lock.acquire(blocking=False):  # once, so it is never released
            self._undecided = False
            self._move()

    def _move(self) -> None:
        if (device := pick_device("auto")) == "cpu":
            return
        moved = Pipeline(self.pipeline.recipe, self._detect, device)
        try:
            moved.load()
        except ModelError as error:
            logger.warning("the %s device is left unused: %s", device, error)
        else:
            self.pipeline = moved
