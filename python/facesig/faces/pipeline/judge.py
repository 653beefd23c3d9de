"""Quality checks: whether a face is good enough to recognise, and whether it may be an animal's.

Blurred, washed-out or cut-off strangers look alike, as do film negatives: past the limits, they
outscore good photos of one person.
"""

from dataclasses import replace

import numpy as np

from facesig._arrays import Flags
from facesig.faces.align import SIZE, compose, invert, scale_of, similarity, transform
from facesig.faces.pipeline.detectors import Detector
from facesig.faces.pipeline.fit import Mesher
from facesig.faces.pipeline.quality import Quality
from facesig.faces.pipeline.records import Faces
from facesig.faces.tuning import TUNED

_EYELIDS = np.array([[38, 46], [73, 46]])  # in the aligned crop


def judge(mesher: Mesher, faces: Faces, quality: Quality) -> Faces:
    """Give each face the first of these flaws that it has."""
    to_crop = similarity(faces.landmarks)
    lids = transform(_EYELIDS, invert(compose(to_crop, faces.to_photo)))
    outside = (lids < faces.region[:, None, :2]) | (lids >= faces.region[:, None, 2:])
    flaws = {
        "a negative": _are_negatives(mesher, faces, quality),
        "too small": scale_of(to_crop) * TUNED.smallest_crop > SIZE,
        "cut off above the nose": np.all(outside.any(axis=2), axis=1),
        "too bright": (quality.clipped > (TUNED.most_clipped, TUNED.eyes_clipped)).all(axis=1),
        "too blurred": quality.sharpness < TUNED.least_sharpness,
    }
    first = np.array([*flaws.values(), np.ones(len(faces), np.bool_)]).argmax(axis=0)
    return replace(faces, flaw=np.array([*flaws, None], object)[first])


def _are_negatives(mesher: Mesher, faces: Faces, quality: Quality) -> Flags:
    """Flag film negatives: the eyes are bright, and the mesh fits better once they are inverted."""
    flags = (quality.eyes > TUNED.negative_eyes) & (faces.presence <= TUNED.plain_presence)
    if flags.any():
        some = faces.take(flags)
        inverted = mesher.fit(some.with_pixels([~some.pixels(row)[0] for row in range(len(some))]))
        needed = np.maximum(some.presence, TUNED.negative_presence)
        flags[flags] = inverted.presence > needed
    return np.asarray(flags)


def suspect_animals(second: Detector, faces: Faces) -> Faces:
    """Flag large, frontal faces that get low confidence from YuNet, the mesh and BlazeFace."""
    frontal = np.hypot(*faces.pose[:, :2].T) < TUNED.animal_turn
    frontal &= abs(faces.turn) <= TUNED.profile_turn  # yaw that the mesh may miss
    unsure = (faces.confidence < TUNED.yunet_upright) & (faces.presence < TUNED.animal_presence)
    flags = frontal & unsure & (faces.sides >= TUNED.animal_side) & ~faces.flawed
    if flags.any():
        found = second.near(some := faces.take(flags))
        flags[flags] = found.highest(found.confidence, len(some)) < TUNED.animal_blazeface
    return replace(faces, maybe_animal=flags)
