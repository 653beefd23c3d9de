"""Fits the vlad recipe to labelled photos."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facesig._arrays import Image
from facesig._files import StrPath
from facesig.calibration import Calibration
from facesig.datasets import list_people
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.sighting import Sighting
from facesig.recipes import vlad
from facesig.recipes.recipe import Recipe
from facesig.recipes.trained import RECORD, write_calibration, write_record
from facesig.recipes.vlad.aggregation import Aggregator
from facesig.recipes.vlad.akaze import Describer, Packed, grey_of
from facesig.recipes.vlad.encoder import VladEncoder
from facesig.training.run import unfinished
from facesig.training.samples import warn_left_out
from facesig.training.vlad.thresholds import cross_fitted
from facesig.workflows.photos.locating import Reader, map_main_faces, readers_of
from facesig.workflows.progress import Progress, silent


class _Fit(NamedTuple):
    describer: Describer
    aggregator: Aggregator
    calibration: Calibration | None
    used: list[int]
    failures: dict[int, str]


def train_vlad(
    folder: StrPath,
    out: StrPath,
    *,
    crop: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Train on a folder of people into `out`, and give the record that is written there.

    Args:
        crop: describe each face alone. With the whole image, as in the paper, a stranger before
            someone's own background may get their name.
        options: those of `VladEncoder`.
    """
    samples, out = list_people(folder), Path(out)
    encoder, (photos, labels) = VladEncoder(random_state=seed, **options), readers_of(samples)
    encoder.begin()
    with unfinished(out, RECORD, vlad.WEIGHTS):
        fit = _fit(encoder, photos, labels, crop=crop, calibrate=True, progress=progress)
        warn_left_out([sample.name for sample in samples], fit.failures)
        assert fit.calibration is not None
        vlad.save(fit.describer, fit.aggregator, out)
        write_calibration(out, fit.calibration)
        record = {
            "recipe": "vlad",
            "size": encoder.size,
            "words": encoder.words,
            "denoise": encoder.denoise,
            "crop": crop,
            "seed": seed,
            "training_people": len({labels[row] for row in fit.used}),
            "training_photos": len(fit.used),
            "left_out": len(fit.failures),
            "calibrated": True,
        }
        write_record(out / RECORD, record)
    return record


def fit_recipe(
    photos: Sequence[Reader],
    labels: Sequence[str],
    *,
    detect: bool = True,
    crop: bool = False,
    calibrate: bool = True,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
    **options: Any,
) -> Recipe:
    """Train for a benchmark: in memory, and by default on whole images, as the paper does.

    Each photo gives RGB when it is called. It runs on the CPU, whatever the `device`.
    """
    encoder = VladEncoder(random_state=seed, **options)
    fit = _fit(
        encoder, photos, labels, crop=crop and detect, calibrate=calibrate, progress=progress
    )
    recipe = vlad.in_memory(encoder.remembering(fit.describer), fit.aggregator, crop=crop)
    return replace(recipe, calibration=fit.calibration)


def _fit(
    encoder: VladEncoder,
    photos: Sequence[Reader],
    labels: Sequence[str],
    *,
    crop: bool,
    calibrate: bool,
    progress: Progress,
) -> _Fit:
    rng, locator = encoder.begin(), locator_for("cascade" if crop else None)
    rows = rng.permutation(len(photos))[: encoder.max_images].tolist()
    chosen, failures = [photos[row] for row in rows], dict[int, str]()

    def images() -> Iterator[Image]:
        found = map_main_faces(lambda face: face.image, locator, chosen)
        for row, image in zip(rows, found, strict=True):
            if isinstance(image, str):
                failures[row] = image
            else:
                yield image

    if encoder.denoise and next(images(), None) is None:
        raise _too_few(0, failures)
    describer = encoder.learn_describer(images(), rng)
    describe = encoder.remembering(describer)

    def described(face: Sighting) -> Packed | str:
        found = describe(grey_of(face.image), None)
        return found if len(found) else vlad.NO_KEYPOINT

    results = map_main_faces(described, locator, chosen, "Describing photos", progress)
    by_row = dict(zip(rows, results, strict=True))
    failures |= {row: found for row, found in by_row.items() if isinstance(found, str)}
    sets = {row: found for row, found in by_row.items() if not isinstance(found, str)}
    names, people = np.unique([labels[row] for row in sets], return_inverse=True)
    if len(names) < 2:
        raise _too_few(len(names), failures)
    if len({found.tobytes() for found in sets.values()}) < 2:
        raise ValueError("vlad learns what tells people apart, but all have one and the same photo")
    learn = partial(encoder.learn_aggregator, rng=rng)
    aggregator, calibration = learn(list(sets.values()), people), None
    if calibrate:
        calibration = cross_fitted(list(sets.values()), people, aggregator, learn, progress)
    return _Fit(describer, aggregator, calibration, list(sets), failures)


def _too_few(people: int, failures: dict[int, str]) -> ValueError:
    first = failures[min(failures)] if failures else None
    why = f". {len(failures)} photos were left out, the first for: {first}" if failures else ""
    hint = ". For photos that are cropped already, give --whole-image" if first == "no face" else ""
    return ValueError(
        "vlad learns what tells people apart, so it needs usable photos of two or more, "
        f"not of {people}{why}{hint}"
    )
