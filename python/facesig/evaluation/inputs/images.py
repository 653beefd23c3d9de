"""A sample's image as a recipe gets it: cut out by its box, and altered by a condition."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facesig.datasets import Sample
from facesig.evaluation.inputs.conditions import Condition, Pixels
from facesig.media.decode import decode
from facesig.workflows.cache.database import photo_digest

_BOX_CONTEXT = 0.8  # in box sides from its centre: enough to detect in, with few other faces


def pixels(sample: Sample, condition: Condition, *, probe: bool, detect: bool = True) -> Pixels:
    """Read a sample's image, and give it as `prepared` does."""
    assert sample.source is not None
    return prepared(sample, decode(sample.source), condition, probe, detect)


def prepared(
    sample: Sample, rgb: Pixels, condition: Condition, probe: bool, detect: bool
) -> Pixels:
    if sample.box:
        rgb = _cut_out(rgb, sample.box, detect)
    # Seed by the content, not the path, so that moving a data set changes no result.
    source, name = sample.source, ""
    if source and condition.alters(probe=probe):
        name = (
            photo_digest(source) if isinstance(source, Path) else hashlib.sha256(source).hexdigest()
        )
    return condition.apply(rgb, name, probe=probe)


def _cut_out(rgb: Pixels, box: Sequence[float], detect: bool) -> Pixels:
    """Cut out a box's face. It stays in the middle, which makes it the main one."""
    corners = np.reshape(box, (2, 2))[:, ::-1]
    sides = np.minimum(corners[1] - corners[0], max(rgb.shape))
    reach = np.full(2, sides.max() * _BOX_CONTEXT) if detect else sides / 2
    centre = corners.mean(axis=0).clip(0, rgb.shape[:2])
    start = np.floor(centre - reach).astype(int).clip(max=np.array(rgb.shape[:2]) - 1)
    end = np.maximum(np.ceil(centre + reach).astype(int), np.maximum(start, 0) + 1)
    inside = rgb[max(start[0], 0) : end[0], max(start[1], 0) : end[1]]
    padding = zip(np.maximum(-start, 0), np.maximum(end - rgb.shape[:2], 0), strict=True)
    return np.pad(inside, [*padding, (0, 0)])
