"""Tunes the shipped networks to labelled photos, and gives the result its thresholds."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import load

from facesig._files import StrPath
from facesig.datasets import Sample
from facesig.decision.fit import FEWEST_PEOPLE, fit_calibration
from facesig.networks.devices import pick_device
from facesig.recipes import components
from facesig.recipes.components import WEIGHTS
from facesig.recipes.components.encoder import encode
from facesig.recipes.components.locator import ComponentLocator
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import Layout
from facesig.recipes.recipe import Encoder, Recipe
from facesig.recipes.trained import RECORD, read_record, write_calibration
from facesig.training.components.faces import Faces, find_faces
from facesig.training.components.saving import save_recipe
from facesig.training.components.thresholds import after_tuning
from facesig.training.components.tune import tuned
from facesig.training.loop import Schedule, packed_weights
from facesig.training.run import unfinished
from facesig.training.samples import name_of
from facesig.workflows.photos.locating import Reader, readers_of
from facesig.workflows.progress import Progress, silent

SCHEDULE = Schedule(epochs=20, batch_size=32, learning_rate=0.001)


def train_components(
    photos: Sequence[Sample],
    out: Path,
    schedule: Schedule = SCHEDULE,
    *,
    start: Path = components.SHIPPED,
    landmarks: StrPath = "asm",
    detect: bool = True,
    calibrate_on: Sequence[Sample] | None = None,
    device: str = "cpu",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train into `out`, resuming if it holds a checkpoint, and give the record written there.

    Args:
        start: the recipe whose networks and thresholds training starts from.
        landmarks: "asm", "mesh" or a trained shape model's folder, which is then copied to `out`.
        calibrate_on: other people, on whom the thresholds' level is then fitted.
    """
    locator, first = components.component_locator(landmarks), components.networks_in(start)
    if {s.person for s in photos} & {s.person for s in calibrate_on or ()}:
        raise ValueError("thresholds must come from other people than those trained on")
    count = len({s.person for s in calibrate_on or ()})
    if calibrate_on is not None and count < FEWEST_PEOPLE:
        raise ValueError(
            f"thresholds need the photos of at least {FEWEST_PEOPLE} people, not {count}"
        )
    located_by = f"{locator.model.version if locator.model else 'mesh'}-{detect}"
    with unfinished(out, RECORD, WEIGHTS) as scratch:
        store = scratch / f"components-{name_of(photos)}-{located_by}.npz"
        if not store.exists():
            found = find_faces(*readers_of(photos), locator, detect=detect, progress=progress)
            found.save(store)
        faces = Faces.load(store)
        settings = {
            "photos": name_of(photos),
            "landmarks": located_by,
            "start": read_record(start / RECORD, weights=str)["weights"],
        }
        networks, losses = tuned(
            first,
            faces.chips,
            faces.people,
            schedule,
            folder=scratch,
            settings=settings,
            device=device,
            progress=progress,
        )
        calibration = after_tuning(components.recipe(start).calibration, first, networks, faces)
        if calibrate_on:
            stage, given = "Finding components for thresholds", readers_of(calibrate_on)
            others = find_faces(*given, locator, detect=detect, stage=stage, progress=progress)
            signatures = others.signatures(networks).with_calibration(calibration)
            calibration = fit_calibration(signatures, others.people)
        if calibration:
            write_calibration(out, calibration)
        own_model = locator.model if landmarks not in ("asm", "mesh") else None
        if own_model:
            own_model.save(out)
        details = {
            "landmarks": "own asm" if own_model else landmarks,
            **({"shape_model": own_model.version} if own_model else {}),
            "training_people": int(faces.people.max()) + 1,
            "training_photos": len(faces.chips),
            "losses": losses,
            "calibrated": calibration is not None,
        }
        return save_recipe(out, networks, details)


def fit_recipe(
    photos: Sequence[Reader],
    labels: Sequence[str],
    *,
    detect: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    start: StrPath = components.SHIPPED,
    landmarks: StrPath = "asm",
    epochs: int = SCHEDULE.epochs,
    device: str = "auto",
) -> Recipe:
    """Train as `train_components` does, but leave no file. Each of `photos` gives RGB pixels."""
    start, locator = Path(start), components.component_locator(landmarks)
    first, untuned = components.networks_in(start), components.recipe(start, landmarks=landmarks)
    faces = find_faces(photos, labels, locator, detect=detect, progress=progress)
    with tempfile.TemporaryDirectory() as scratch:
        networks, _ = tuned(
            first,
            faces.chips,
            faces.people,
            replace(SCHEDULE, epochs=epochs, seed=seed),
            folder=Path(scratch),
            settings={},
            device=pick_device(device),
            progress=progress,
        )
    weights = packed_weights(networks)
    return replace(
        untuned,
        name=f"components-{hashlib.sha256(weights).hexdigest()[:12]}",
        load=partial(_load, weights, networks.layout, locator),
        calibration=after_tuning(untuned.calibration, first, networks, faces),
    )


def _load(weights: bytes, layout: Layout, locator: ComponentLocator, device: str) -> Encoder:
    networks = Networks(layout)
    networks.load_state_dict(load(weights))
    return partial(encode, networks.to(device).eval(), locator)
