"""Fits the vlad recipe's thresholds on people whom the codebook and the PCA have not seen.

All the photos train the recipe that is kept, so none of them is a stranger to it. It is therefore
trained again without each of a few groups of people, who then stand in for strangers.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from facesig.calibration import Calibration
from facesig.recipes.vlad.aggregation import Aggregator
from facesig.recipes.vlad.akaze import Packed
from facesig.training.calibrate import SIZES
from facesig.training.progress import Progress

Values = NDArray[np.float64]

# A few people say little about strangers, so no threshold is lower than what strangers reached on
# the development sets. `python benchmarks/vlad_strangers.py` measures that.
LOWEST = 0.56

_AIM = 0.005  # of strangers named: aiming at 1% itself would miss it half the time
_GROUPS = 4
_MOST_PHOTOS = 1000
_MOST_A_PERSON = 20
_FEWEST_SCORES = 20
_USUAL = (0.0, 0.35)


def cross_fitted(
    sets: Sequence[Packed],
    people: NDArray[np.intp],
    learn: Callable[[Sequence[Packed], NDArray[np.intp]], Aggregator],
    progress: Progress,
) -> Calibration:
    """Take each photo's descriptors and person, in a random order, and a way to train on some."""
    sets, people = _sample(sets, people)
    count = int(people.max()) + 1
    groups = min(_GROUPS, count if count < 4 else count // 2)
    # A stranger meets people who were trained on, and people who were enrolled later.
    trained, later, pairs = [np.empty(0)], [np.empty(0)], [np.empty(0)]
    for group in range(groups):
        unseen = people % groups == group
        if (~unseen).sum() > 1:
            seen = np.flatnonzero(~unseen)
            vectors = learn([sets[row] for row in seen], people[seen])(sets)
            scores = (vectors[unseen] @ vectors.T).astype(np.float64)
            best = np.maximum.reduceat(scores, people.searchsorted(np.arange(count)), axis=1)
            held = np.arange(count) % groups == group
            trained.append(best[:, ~held].ravel())
            later.append(best[held & (people[unseen, None] != np.arange(count))])
            pairs.append(scores[people[unseen, None] != people])
        progress("Trying strangers", group + 1, groups)
    gallery_people = np.maximum(np.array(SIZES) * (count / len(people)) ** 0.5, 1)
    rows = [_reached(np.concatenate(kind), _AIM / gallery_people) for kind in (trained, later)]
    row = np.maximum(np.max(rows, axis=0), LOWEST)
    every = np.concatenate(pairs)
    usual = np.quantile(every, [0.54, 0.97]).round(4).tolist() if count > 3 else _USUAL
    table = (tuple((np.ceil(row * 1e4) / 1e4).tolist()),)
    return Calibration(SIZES, {"patches": table}, usual={"patches": tuple(usual)})


def _sample(
    sets: Sequence[Packed], people: NDArray[np.intp]
) -> tuple[list[Packed], NDArray[np.intp]]:
    """Keep whole people, one after another, up to a number of photos that trains in a second."""
    own = [np.flatnonzero(people == one)[:_MOST_A_PERSON] for one in dict.fromkeys(people.tolist())]
    rows = np.concatenate(own)[:_MOST_PHOTOS]
    return [sets[row] for row in rows], np.repeat(range(len(own)), list(map(len, own)))[: len(rows)]


def _reached(scores: Values, rates: Values) -> Values:
    """Give what these shares of cosines exceed, taking Fisher's transform of them as normal.

    The line is drawn through the upper half alone, where look-alikes widen the spread.
    """
    if len(scores) < _FEWEST_SCORES:
        return np.full(len(rates), scores.max(initial=-1))
    last = max(0.01, 2 / len(scores))
    middle, high = np.arctanh(np.quantile(scores, [0.5, 1 - last]).clip(-0.9999, 0.9999))
    deviates = np.array([-NormalDist().inv_cdf(rate) for rate in (*rates, last)])
    return np.asarray(np.tanh(middle + (high - middle) * deviates[:-1] / deviates[-1]))
