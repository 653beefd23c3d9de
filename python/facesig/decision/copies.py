"""The one definition of "the same picture".

A re-saved or resized copy of a photo, or the next frame of a burst, says nothing new about who is
in it. So wherever faces vote or vouch for each other, copies count once.
"""

from typing import Any

import numpy as np

from facesig._arrays import Flags
from facesig.calibration import Calibration
from facesig.decision.offsets import Values, offsets_of, pair_offsets
from facesig.matcher import PATCH_SCORE
from facesig.signatures import Signatures

# A patch score. Re-saved copies reach it unless the face is tiny; two separate photos seldom do.
SAME_PICTURE = 0.92
SAME_PIXELS = 0.999  # of copies that were not even re-saved: only rounding tells them apart
_SURELY_SAME = 0.98
_NEARER = 5  # copies are so many times nearer to each other than two faces that just match


def copy_threshold(match: Any) -> Values:
    """Give the patch score from which two faces are one picture, given that from which they match.

    It rises with that, since two infants, or any two faces in some embeddings, can score as high.
    """
    return np.asarray(np.minimum(np.maximum(1 - (1 - match) / _NEARER, SAME_PICTURE), _SURELY_SAME))


def copy_thresholds(calibration: Calibration | None, offsets: Values) -> Values:
    """Give `copy_threshold` for pairs with these offsets."""
    if calibration is None or PATCH_SCORE.key not in calibration.tables:
        return copy_threshold(offsets)
    return copy_threshold(calibration.lowest(PATCH_SCORE.key, 1) + offsets)


def are_copies(first: Signatures, second: Signatures, threshold: float | None = None) -> Flags:
    """Flag the `(q, n)` pairs of faces that are copies of one picture.

    Args:
        threshold: the patch score of a match, in place of the signatures' calibration.

    >>> are_copies(Signatures([[1, 0]]), Signatures([[9, 1], [1, 1]])).tolist()
    [[True, False]]
    """
    if threshold is None:
        calibration = second.calibration or first.calibration
        model = calibration.offsets if calibration else None
        offsets = pair_offsets(offsets_of(model, first)[:, None], offsets_of(model, second))
        needed = copy_thresholds(calibration, offsets)
    else:
        needed = np.maximum(copy_threshold(threshold), threshold)
    return np.asarray(PATCH_SCORE.scores(first, second) >= needed)


def is_one_picture(faces: Signatures, threshold: float | None = None) -> bool:
    """Tell whether all these faces are copies of each other.

    The first face and the one that is least like it stand for all pairs, which may be millions.
    """
    farthest = int(PATCH_SCORE.scores(faces[:1], faces).argmin())
    return bool(are_copies(faces[[0, farthest]], faces, threshold).all())


def copy_weights(copies: Flags) -> Values:
    """Take `(..., n, n)` flags of copies, and share a weight of 1 among each picture's faces."""
    return np.asarray(1 / np.maximum(copies.sum(axis=-1), 1))
