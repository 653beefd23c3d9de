"""Re-detects each candidate in a crop round it, to confirm it and to correct its rotation."""

from dataclasses import replace

import numpy as np

from facesig._arrays import Flags, Ids
from facesig.faces.pipeline.detectors import Detector, YuNet
from facesig.faces.pipeline.records import Detections, Faces
from facesig.faces.tuning import TUNED

_TURNED = 96  # pixels across each rotated crop
_ROLLS = np.arange(0.0, 360, 45)


def confirm(detector: Detector, faces: Faces) -> tuple[Faces, Flags]:
    """Re-detect each candidate in a crop round it, and flag those that are faces.

    The new box and landmarks replace the old, unless their confidence is much lower.
    """
    close = detector.redetect(faces)
    close = close.take(close.confidence > faces.confidence[close.photo] - TUNED.redetection_slack)
    faces = with_detections(faces, close.photo, close)
    return faces, faces.confidence >= TUNED.candidate


def correct_roll(detector: Detector, faces: Faces, unsure: Flags) -> tuple[Faces, Ids]:
    """Re-detect these faces at every 45 degrees of roll. Also give the rows that changed.

    YuNet puts upright landmarks on a face that is tilted far or upside down, and strangers who
    are aligned on those look alike. BlazeFace does not detect such a face at all.
    """
    unsure = unsure & ((faces.confidence < TUNED.yunet_upright) | (abs(faces.roll) >= 45))
    rows = np.flatnonzero(unsure & isinstance(detector, YuNet))
    if not len(rows):
        return faces, rows
    tries = rows.repeat(len(_ROLLS))
    rolls = np.tile(_ROLLS, len(rows))
    found = detector.redetect(faces.take(tries), rolls, _TURNED)
    upright, found = rolls[found.photo] == 0, replace(found, photo=tries[found.photo])
    to_beat = np.maximum(faces.confidence, found.highest(found.confidence * upright, len(faces)))
    needed = np.maximum(to_beat + TUNED.yunet_rotation_gain, TUNED.yunet_upright)
    best = found.take(found.best_rows(found.confidence * (found.confidence >= needed[found.photo])))
    return with_detections(faces, best.photo, best), best.photo


def with_detections(faces: Faces, rows: Ids, found: Detections) -> Faces:
    return faces.put(rows, replace(found, photo=faces.photo[rows]))
