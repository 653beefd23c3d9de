"""The one rule that says whether a score is a match."""

import numpy as np
from numpy.typing import NDArray

from facesig.matcher import Matcher
from facesig.signatures import Signatures


def margins(probes: Signatures, entries: Signatures, *, size: float = 1) -> NDArray[np.float64]:
    """Give `(q, n)` patch scores less their thresholds in a gallery of `size`; 0 or more matches.

    Raises:
        ValueError: neither side has a calibration for the patch score.
    """
    calibration = entries.calibration or probes.calibration
    if calibration is None:
        raise ValueError("these signatures have no calibration")
    needed = calibration.thresholds("patches", probes.visible[:, None], entries.visible, int(size))
    return np.asarray(Matcher(attribute_weight=0).scores(probes, entries) - needed)
