"""The one model of how high strangers' scores go."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SIZES = (1, 3, 10, 30, 100, 300, 1000, 10**4, 10**6, 10**10)

_AIM = 0.5  # of the rate asked for: aiming at the rate itself would miss it half the time
_UNLIKELY = 0.2  # scores expected past the point from which a pair is taken for one person
_SUPPORT = 80  # scores above the last quantile that is read; most pairs come both ways round


def thresholds_for(
    scores: NDArray[Any], people: int, rate: float, sizes: Any = SIZES
) -> NDArray[np.float64]:
    """Give the scores that at most this share of strangers reach, in galleries of these sizes.

    Past what the sample supports, the tail is taken as exponential, with the slope of its last
    part. Bounded scores thin out faster than that, so the error is towards refusing.

    Args:
        scores: of pairs of different people, less their offsets.
        people: how many those are.
    """
    shares = _AIM * rate / np.asarray(sizes, np.float64)
    # Many photos of few people make many pairs, but only pairs of people are independent.
    last = min(0.1, max(_SUPPORT / len(scores), 4 / (people * (people - 1))))
    earlier = min(0.5, 30 * last)
    # Labelled sets list some people twice. Such pairs lie far past where a tail would end.
    (beyond,) = _quantiles(scores, np.array([_UNLIKELY / len(scores)]), last, earlier)
    if np.count_nonzero(scores > beyond) < _SUPPORT / 2:
        scores = scores[scores <= beyond]
    found = _quantiles(scores, shares, last, earlier)
    # Rounded up and past the quantile, so that scores tied with it don't pass.
    return np.asarray((np.floor(found * 1e4) + 1) / 1e4, np.float64)


def _quantiles(scores: NDArray[Any], shares: Any, last: float, earlier: float) -> NDArray[Any]:
    *read, high, low = np.quantile(scores, 1 - np.r_[np.maximum(shares, last), last, earlier])
    slope = (high - low) / np.log(earlier / last)
    return np.asarray(read + slope * np.log(np.maximum(last / shares, 1)))


def usual_scores(scores: NDArray[Any]) -> tuple[float, ...]:
    """Give a middling score, over the median lest chance raise a gallery, and a high one."""
    return tuple(np.quantile(scores.astype(np.float64), [0.54, 0.97]).round(4).tolist())
