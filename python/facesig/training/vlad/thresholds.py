"""Fits the vlad recipe's thresholds on people whom the codebook and the PCA have not seen.

All the photos train the recipe that is kept, so none of them is a stranger to it. It is therefore
trained again without each of a few groups of people, who then stand in for strangers.
"""

from collections.abc import Callable, Sequence

import numpy as np

from facesig.calibration import Calibration
from facesig.decision.fit import DEFAULT_RATE
from facesig.decision.offsets import People, fit_offsets, offsets_of, pair_offsets
from facesig.decision.tail import SIZES, thresholds_for, usual_scores
from facesig.matcher import PATCH_SCORE
from facesig.recipes.vlad.aggregation import Aggregator
from facesig.recipes.vlad.akaze import Packed
from facesig.signatures import Signatures
from facesig.workflows.progress import Progress

# A few people say little about strangers, so no threshold is lower than what strangers reached on
# the development sets. `./run bench vlad_strangers` measures that.
LOWEST = 0.56

_GROUPS = 4
_MOST_PHOTOS = 1000
_MOST_A_PERSON = 20
_SUPPORT = 10  # fewer scores than usual support a quantile, since each is already a maximum
_FEWEST_SCORES = 20  # that a tail can be fitted to
_USUAL = (0.0, 0.35)


def cross_fitted(
    sets: Sequence[Packed],
    people: People,
    kept: Aggregator,
    learn: Callable[[Sequence[Packed], People], Aggregator],
    progress: Progress,
) -> Calibration:
    """Fit thresholds to shuffled photos' descriptors. `learn` trains on a subset of them."""
    sets, people = _sample(sets, people)
    count = int(people.max()) + 1
    groups = min(_GROUPS, count if count < 4 else count // 2)
    # Strangers' scores against people who were trained on, against those who were not, and all.
    trained, later, every = [np.empty(0)], [np.empty(0)], [np.empty(0)]
    for group in progress(range(groups), "Trying strangers"):
        unseen = people % groups == group
        if (~unseen).sum() > 1:
            seen = np.flatnonzero(~unseen)
            faces = Signatures(learn([sets[row] for row in seen], people[seen])(sets))
            offsets = offsets_of(fit_offsets(faces[seen], people[seen])[0], faces)
            pairs = pair_offsets(offsets[unseen, None], offsets)
            scores = PATCH_SCORE.scores(faces[unseen], faces) - pairs
            best = np.maximum.reduceat(scores, people.searchsorted(np.arange(count)), axis=1)
            held = np.arange(count) % groups == group
            trained.append(best[:, ~held].ravel())
            later.append(best[held & (people[unseen, None] != np.arange(count))])
            every.append(scores[people[unseen, None] != people])
    kinds = [kind for kind in map(np.concatenate, (trained, later)) if len(kind)]
    # These scores are the best of a person's photos. The rule adds for those, so take them out.
    chances = np.maximum(np.array(SIZES) * (count / len(people)) ** 0.5, 1)
    rows = [
        thresholds_for(kind, count, DEFAULT_RATE, chances, _SUPPORT)
        if len(kind) >= _FEWEST_SCORES
        else np.full(len(SIZES), kind.max())
        for kind in kinds
    ]
    row = np.max([*rows, np.full(len(SIZES), LOWEST)], axis=0)
    usual = usual_scores(np.concatenate(every)) if count > 3 else _USUAL
    model = fit_offsets(Signatures(kept(sets)), people)[0]
    return Calibration(SIZES, {}, usual={"patches": usual}, offsets=model).with_rows(
        {"patches": [row]}
    )


def _sample(sets: Sequence[Packed], people: People) -> tuple[list[Packed], People]:
    """Keep whole people, one after another, up to a number of photos that trains in a second."""
    own = [np.flatnonzero(people == one)[:_MOST_A_PERSON] for one in dict.fromkeys(people.tolist())]
    rows = np.concatenate(own)[:_MOST_PHOTOS]
    return [sets[row] for row in rows], np.repeat(range(len(own)), list(map(len, own)))[: len(rows)]
