"""Models the upper tail of impostor scores, from which the thresholds are read."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIZES = (1, 3, 10, 30, 100, 300, 1000, 10**4, 10**6, 10**10)

_AIM = 0.5  # of the rate asked for: aiming at the rate itself would miss it half the time
_UNLIKELY = 0.2  # where only so many impostor scores are expected, a pair is taken as mislabelled
_FIRST = 0.1  # the share of pairs at which the tail begins
_LOOK_ALIKES = 1e-3  # the share of pairs from which the tail is exponential
_SUPPORT = 80  # scores above the highest quantile that is read. Most pairs appear twice
_USUAL = 0.54, 0.97  # quantiles


def thresholds_for(
    scores: NDArray[Any], people: int, rate: float, sizes: Any = SIZES, support: int = _SUPPORT
) -> NDArray[np.float64]:
    """Give the scores that at most this share of strangers reach, in galleries of these sizes.

    Quantiles that the sample is too small for are extrapolated: first as a tail a little heavier
    than a normal one, and then, where look-alikes dominate, as an exponential one. Cosines are
    bounded and thin out faster, so the thresholds err on the high side.

    Args:
        scores: of pairs of different people, less their offsets.
        people: how many those are.
        support: how many scores lie above the last quantile that is read.
    """
    shares = _AIM * rate / np.asarray(sizes, np.float64)
    # Many photos of few people make many pairs, but only pairs of people are independent.
    last = min(_FIRST, max(support / len(scores), 4 / (people * (people - 1))))
    earlier = min(0.5, 30 * last)
    # Labelled sets list some people under two names. Drop those pairs, if they are few.
    (beyond,) = _quantiles(scores, np.array([_UNLIKELY / len(scores)]), last, earlier)
    if np.count_nonzero(scores > beyond) < support / 2:
        scores = scores[scores <= beyond]
    found = _quantiles(scores, shares, last, earlier)
    # Rounded up and past the quantile, so that scores tied with it don't pass.
    return np.asarray((np.floor(found * 1e4) + 1) / 1e4, np.float64)


def _quantiles(scores: NDArray[Any], shares: Any, last: float, earlier: float) -> NDArray[Any]:
    *read, high, low = np.quantile(scores, 1 - np.r_[np.maximum(shares, last), last, earlier])
    # A sample too small to show any tail gets the heaviest one throughout.
    bend = -np.log(_LOOK_ALIKES if last < _FIRST else earlier)

    def depth(share: Any) -> Any:
        """Map a tail probability to the scale on which the scores rise in a straight line."""
        logs = -np.log(share)
        return np.sqrt(np.minimum(logs, bend)) + np.maximum(logs - bend, 0) / (2 * np.sqrt(bend))

    slope = (high - low) / (depth(last) - depth(earlier))
    return np.asarray(read + slope * (depth(np.minimum(shares, last)) - depth(last)))


def usual_scores(scores: NDArray[Any]) -> tuple[float, ...]:
    """Give a middling score, a little over the median, and a high one."""
    return tuple(np.quantile(scores.astype(np.float64), _USUAL).round(4).tolist())


@lru_cache(maxsize=64)
def best_of_strangers(usual: tuple[float, ...], people: int, count: int) -> tuple[float, ...]:
    """Give the `count` best scores that a face is expected to have against unrelated people.

    These are the order statistics of the normal curve through the `usual_scores`, by Blom's
    approximation. Unlike a threshold, they lie where the tail is still normal.
    """
    from statistics import NormalDist  # slow to import

    z = NormalDist().inv_cdf
    deviation = (usual[1] - usual[0]) / (z(_USUAL[1]) - z(_USUAL[0]))
    shares = ((rank + 0.625) / (people + 0.25) for rank in range(min(count, people)))
    return tuple(usual[0] + deviation * (-z(share) - z(_USUAL[0])) for share in shares)
