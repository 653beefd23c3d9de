"""Tests of whether methods differ: on one set's trials, and by their ranks over many sets.

The rank tests follow Demšar, "Statistical comparisons of classifiers over multiple data sets".
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # loads the slow scipy.stats at its first use
from numpy.typing import ArrayLike, NDArray

_FEWEST_HALVINGS = 30
_FLIPS = 9999
_FLIPS_AT_ONCE = 500


class RankTests(NamedTuple):
    """Friedman's test, Iman and Davenport's less conservative F, and Bonferroni-Dunn's distance.

    A method differs from the control if their mean ranks are `critical_difference` apart.
    """

    chi2: float
    chi2_p: float
    f: float
    f_p: float
    f_critical: float
    critical_difference: float


def mean_ranks(scores: ArrayLike) -> NDArray[np.float64]:
    """Rank the methods in each row of `(sets, methods)`: the highest is 1, and ties share."""
    return np.asarray(scipy.stats.rankdata(-np.asarray(scores, float), axis=1).mean(axis=0))


def rank_tests(ranks: ArrayLike, sets: int, *, alpha: float = 0.05) -> RankTests:
    """Test mean ranks over `sets` sets. There is no correction for ties, which is conservative.

    >>> round(rank_tests([1.73, 1.27], 30, alpha=0.1).f, 2)
    7.78
    """
    means = np.asarray(ranks, float)
    k = len(means)
    if k < 2 or sets < 2:
        raise ValueError(f"rank tests need two methods and two sets or more, not {k} and {sets}")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha}")
    chi2 = max(0.0, float(12 * sets / (k * (k + 1)) * ((means**2).sum() - k * (k + 1) ** 2 / 4)))
    freedom = k - 1, (k - 1) * (sets - 1)
    spare = sets * (k - 1) - chi2
    f = (sets - 1) * chi2 / spare if spare > 1e-9 else math.inf
    # If every set gives one order, F is infinite. The chance of that is known, and is not zero.
    f_p = (
        scipy.stats.f.sf(f, *freedom) if f < math.inf else math.exp((1 - sets) * math.lgamma(k + 1))
    )
    q = scipy.stats.norm.isf(alpha / (2 * (k - 1)))
    return RankTests(
        chi2,
        float(scipy.stats.chi2.sf(chi2, k - 1)),
        f,
        float(f_p),
        float(scipy.stats.f.isf(alpha, *freedom)),
        float(q * math.sqrt(k * (k + 1) / (6 * sets))),
    )


def paired_test(
    difference: float, contrasts: ArrayLike, *, people: int, step: float, alpha: float = 0.05
) -> tuple[tuple[float, float], float] | None:
    """Give the interval of a difference between two methods, and its two-sided p, by Student's t.

    The variance comes from half-sampling, as in surveys: it is the mean square of `contrasts`. That
    needs no formula for the metric, and keeps each person's trials together.

    Args:
        contrasts: the difference of the two methods' `Draws.contrasts`. In a search, errors cluster
            by the enrolled person too. The second row includes that but counts each error twice,
            and the third measures the excess. Together they give the two-way clustered variance.
        step: how much one trial moves the metric. One disagreement is added in each direction, as
            Bonett and Price do, so that nearly equal methods don't get an empty interval.

    Returns:
        None if there are too few people to halve.
    """
    gaps = np.asarray(contrasts, float)
    usable, *crossed = gaps[:, np.isfinite(gaps).all(axis=0)]
    if people < 2 or len(usable) < _FEWEST_HALVINGS:
        return None
    variance = np.mean(usable**2)
    if crossed:
        variance = max(variance, np.mean(crossed[0] ** 2) - np.var(crossed[1]))
    error = math.sqrt(variance + 2 * step**2)
    freedom = 1 / (1 / (people - 1) + 1 / len(usable))
    reach = float(scipy.special.stdtrit(freedom, 1 - alpha / 2)) * error
    t = abs(difference) / max(error, np.finfo(float).eps)
    return (difference - reach, difference + reach), float(2 * scipy.special.stdtr(freedom, -t))


def mcnemar(only_first: int, only_second: int) -> float:
    """Give the exact two-sided p, from the trials that only one of two methods got right."""
    either = only_first + only_second
    return float(scipy.stats.binomtest(only_first, either).pvalue) if either else 1.0


def sign_flips(differences: ArrayLike) -> float:
    """Give the two-sided p that each person's difference in errors could as well be reversed.

    Unlike McNemar's test, this does not take one person's trials as independent.
    """
    changed = np.asarray(differences, float)
    changed = changed[changed != 0]
    if len(changed) < 2:
        return 1.0
    test = scipy.stats.permutation_test(
        (changed,),
        np.sum,
        permutation_type="samples",
        n_resamples=_FLIPS,
        batch=_FLIPS_AT_ONCE,
        random_state=np.random.default_rng(0),
    )
    return float(test.pvalue)
