"""Chooses the few faces of a group that are worth enrolling."""

from collections.abc import Sequence

import numpy as np

from facesig.decision import Rule
from facesig.decision.copies import are_copies
from facesig.decision.grouping import support
from facesig.matcher import PATCH_SCORE
from facesig.recipes import Face
from facesig.signatures import Signatures

MOST = 5
_TYPICAL = 0.75  # the share of a group to choose from: a wrong face would be among the rest


def exemplars(faces: Sequence[Face]) -> list[int]:
    """Give the most typical face, and then each time the one least like those chosen."""
    signatures = Signatures.concat(face.signature for face in faces)
    calibration = signatures.calibration
    rule = Rule.of(calibration, PATCH_SCORE, signatures, None if calibration else 0)
    margins = support(signatures, rule.corroborated())
    typical = np.argsort(-margins, kind="stable")[: int(np.ceil(_TYPICAL * len(faces)))]
    typical = typical[: max(1, np.count_nonzero(margins[typical] >= 0))]
    candidates, chosen = signatures[typical], [0]
    while len(chosen) < MOST:
        farthest = int(PATCH_SCORE.scores(candidates[chosen], candidates).max(axis=0).argmin())
        if farthest in chosen or are_copies(candidates[chosen], candidates[farthest]).any():
            break
        chosen.append(farthest)
    return [int(row) for row in typical[chosen]]
