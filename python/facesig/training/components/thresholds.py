"""Adapts the starting recipe's thresholds to the fine-tuned networks."""

from dataclasses import replace
from typing import Any

import numpy as np

from facesig.calibration import Calibration
from facesig.matcher import PATCH_SCORE
from facesig.recipes.components.networks import Networks
from facesig.training.components.faces import Faces

_TUNED_FACES = 700
_NEARLY_1 = 1 - 1e-6
# Tuned to n people, strangers' top scores rise by up to this over n, in Fisher's z.
# `./run bench components_tuning` measures that.
_STRANGER_RISE = 0.5


def after_tuning(
    start: Calibration | None, before: Networks, after: Networks, faces: Faces
) -> Calibration | None:
    """Raise the starting thresholds by as much as fine-tuning raises strangers' scores.

    The offsets are kept, since the networks stay near their start, whose cohort was far larger.
    Training pushes its own people apart but not strangers. A gallery of those people would then
    understate how alike one camera makes faces, so the `usual` scores are lowered to match.
    """
    if start is None:
        return None
    some = faces.some(_TUNED_FACES)
    was, now = (np.quantile(_strangers(some, nets), [0.5, 0.99]) for nets in (before, after))
    rise = max(_STRANGER_RISE / (faces.people.max() + 1), _fisher_z(now[1]) - _fisher_z(was[1]))
    drop = max(0.0, float(was[0] - now[0]))
    usual = {
        key: (round(low - drop, 4), round(high - drop, 4))
        for key, (low, high) in start.usual.items()
    }
    rows = {
        key: np.maximum(np.tanh(_fisher_z(start.rows(key)) + rise), start.rows(key)).round(4)
        for key in start.tables
    }
    return replace(start.with_rows(rows), usual=usual)


def _strangers(faces: Faces, networks: Networks) -> Any:
    signatures = faces.signatures(networks)
    scores = PATCH_SCORE.scores(signatures, signatures)
    return scores[faces.people[:, None] != faces.people].clip(-1)


def _fisher_z(cosines: Any) -> Any:
    """Fisher's z, in which a rise moves a cosine less the nearer it is to 1."""
    return np.arctanh(np.clip(np.asarray(cosines, np.float64), -_NEARLY_1, _NEARLY_1))
