"""The one model of how high strangers' scores go."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIZES = (1, 3, 10, 30, 100, 300, 1000, 10**4, 10**6, 10**10)

_AIM = 0.5  # of the rate asked for: aiming at the rate itself would miss it half the time
_UNLIKELY = 0.2  # scores expected past the point from which a pair is taken for one person
_FIRST = 0.1  # the share of pairs at which the tail begins
_LOOK_ALIKES = 1e-3  # the share of pairs from which the tail is exponential
_SUPPORT = 80  # most pairs come both ways round, so this is 40 of them
_USUAL = 0.54, 0.97  # quantiles


def thresholds_for(
    scores: NDArray[Any], people: int, rate: float, sizes: Any = SIZES, support: int = _SUPPORT
) -> NDArray[np.float64]:
    """Give the scores that at most this share of strangers reach, in galleries of these sizes.

    Past what the sample supports, the tail goes on with the slope of its last part: at first a
    little heavier than a normal one, and from where look-alikes rule it, exponential. Bounded
    scores thin out faster than that, so the error is towards refusing.

    Args:
        scores: of pairs of different people, less their offsets.
        people: how many those are.
        support: how many scores lie above the last quantile that is read.
    """
    shares = _AIM * rate / np.asarray(sizes, np.float64)
    # Many photos of few people make many pairs, but only pairs of people are independent.
    last = min(_FIRST, max(support / len(scores), 4 / (people * (people - 1))))
    earlier = min(0.5, 30 * last)
    # Labelled sets list some people twice. Such pairs lie far past where a tail would end.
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
        """The scale on which the tail is a straight line: a root, and then its tangent."""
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
