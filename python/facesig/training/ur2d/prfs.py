"""Trains the prfs recipe on a folder of people."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from facesig.datasets import Sample
from facesig.recipes.trained import RECORD, write_record
from facesig.recipes.ur2d import prfs
from facesig.recipes.ur2d.dfd import SIZE, Descriptor
from facesig.signatures import Signatures
from facesig.training.run import calibrate_into, recognition, unfinished
from facesig.training.samples import hold_out
from facesig.training.ur2d.dfd import learn_descriptor
from facesig.training.ur2d.textures import Textures, lift_for_training
from facesig.workflows.progress import Progress, silent


def train_prfs(
    photos: Sequence[Sample],
    out: Path,
    *,
    lifted: bool = True,
    calibrate_on: Sequence[Sample] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train into `out`, and give the record that is written there.

    Thresholds come from the held-out people, or from those in `calibrate_on`.
    """
    training, unseen = hold_out(photos)
    with unfinished(out, RECORD, prfs.WEIGHTS) as scratch:
        faces, tested, strangers = lift_for_training(
            (training, unseen, calibrate_on),
            partial(prfs.texture_of, lifted=lifted),
            SIZE,
            store=scratch / f"prfs-{lifted}",
            progress=progress,
        )
        learn_descriptor(faces, seed=seed, progress=progress).save(out / prfs.WEIGHTS)
        descriptor = Descriptor.load(out / prfs.WEIGHTS)  # test what was saved, rounding included
        record = {
            "recipe": "prfs",
            "lifted": lifted,
            "training_people": int(faces.people.max()) + 1,
            "training_photos": len(faces),
            "unseen_people": int(tested.people.max()) + 1,
            "unseen_photos": len(tested),
            "trained": recognition(_describe(descriptor, tested), tested.people),
            "calibrated": calibrate_into(out, _describe(descriptor, strangers), strangers.people),
        }
        write_record(out / RECORD, record)
    return record


def _describe(descriptor: Descriptor, faces: Textures) -> Signatures:
    features, visible = zip(*(descriptor(faces[row]) for row in range(len(faces))), strict=True)
    return Signatures(np.array(features), visible=np.array(visible))
