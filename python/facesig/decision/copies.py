"""The one definition of "the same picture".

A re-saved or resized copy of a photo, or the next frame of a burst, says nothing new about who is
in it. So wherever faces vote or vouch for each other, copies count once.
"""

import numpy as np

from facesig._arrays import Flags
from facesig.matcher import PATCH_SCORE
from facesig.signatures import Signatures

SAME_PICTURE = 0.93  # a patch score that two separate photos of one person seldom reach


def are_copies(first: Signatures, second: Signatures) -> Flags:
    """Flag the `(q, n)` pairs of faces that are copies of one picture.

    >>> are_copies(Signatures([[1, 0]]), Signatures([[9, 1], [1, 1]])).tolist()
    [[True, False]]
    """
    return np.asarray(PATCH_SCORE.scores(first, second) >= SAME_PICTURE)
