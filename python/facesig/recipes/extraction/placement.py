"""Chooses the device that an extractor's next batch runs on."""

import logging
import threading
from contextlib import suppress

import numpy as np

from facesig.faces.pipeline.photos import Photos
from facesig.media.picture import Picture
from facesig.networks.devices import pick_device
from facesig.recipes.extraction.pipeline import Pipeline
from facesig.recipes.recipe import Recipe

logger = logging.getLogger(__name__)

_GPU_START = 8.0  # seconds; about what importing torch and starting CUDA take


class Placement:
    """With "auto", work starts on the CPU, and moves to a GPU once that repays the start-up."""

    def __init__(self, recipe: Recipe, detect: bool, device: str) -> None:
        first = pick_device(device) if recipe.uses_torch and device != "auto" else "cpu"
        self.pipeline, self._detect = Pipeline(recipe, detect, first), detect
        self._moves = [self._move] if device == "auto" and recipe.uses_torch else []
        self._seconds = 0.0

    def worked(self, seconds: float, left: float = 0.0) -> None:
        """Count time on the CPU. `left` is the seconds that the present job is expected to need."""
        self._seconds += seconds
        if self._moves and max(self._seconds, left) > _GPU_START:
            with suppress(IndexError):  # another thread was first
                threading.Thread(target=self._moves.pop(), name="facesig").start()

    def _move(self) -> None:
        """Start a GPU while the work goes on, and use it only after a test detection."""
        if (device := pick_device("auto")) == "cpu":
            return
        moved = Pipeline(self.pipeline.recipe, self._detect, device)
        try:
            moved.load()
            moved.locator().find(Photos([Picture.of(np.zeros((64, 64, 3), np.uint8))]))
        except Exception as error:  # each backend has types of its own, and the CPU carries on
            logger.warning("the %s device is left unused: %s", device, error)
        else:
            self.pipeline = moved
