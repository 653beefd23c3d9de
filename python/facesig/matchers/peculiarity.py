"""Peculiarity fusion (Li, Xie, Li, Liu and Yan, 2018): matching by distinctive features."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig import kernels
from facesig._arrays import Flags, Floats, Ids, as_number
from facesig._blocks import slices
from facesig._k_means import k_means
from facesig.matcher import PATCH_SCORE, Explanation
from facesig.matchers._linear import sums_by
from facesig.matchers.base import FittedMatcher, checked
from facesig.matchers.folder import Arrays
from facesig.signatures import Signatures, require_signatures

Doubles = NDArray[np.float64]

ORDINARY = -1  # the pattern of a component that is near none
_ROWS_AT_ONCE = 256
_K_MEANS_ROUNDS = 10


class Profile(NamedTuple):
    """How distinctive each component of each face is, as `(n, m)` arrays.

    Attributes:
        patterns: each component's nearest pattern; -1 if it is hidden or fits none.
        distances: to that pattern (equation 12); 1 if it fits none, and infinite if it is hidden.
        weights: equation 15's. A face's add up to 1.
    """

    patterns: Ids
    distances: Doubles
    weights: Doubles


@dataclass(frozen=True, eq=False)
class FusionExplanation(Explanation):
    """Shares that add up to the score, and what equation 17 made them of.

    Attributes:
        votes: `(m,)`, the terms of equation 17. `patches` has these plus the tie-break.
        probe: its `(m,)` patterns, distances and weights.
        entry: the same for the other face.
    """

    votes: Doubles
    probe: Profile
    entry: Profile

    @property
    def carrier(self) -> int | None:
        """The patch that gave most to the match; None if no pattern agrees."""
        return int(self.votes.argmax()) if self.votes.any() else None


def fuzzy_weights(distances: Any, fuzziness: float) -> Doubles:
    """Give equation 15 along the last axis. An infinite distance, a hidden component's, gets 0.

    Components at distance 0 share all the weight equally, which is the equation's limit.

    >>> fuzzy_weights([[1, 2, np.inf], [0, 0, 1]], 2).tolist()
    [[0.8, 0.2, 0.0], [0.5, 0.5, 0.0]]
    """
    distances = np.asarray(distances, np.float64)
    least = distances.min(axis=-1, keepdims=True)
    # Divide by the least distance, so that no power overflows as the fuzziness nears 1.
    ratios = np.divide(least, distances, out=np.ones_like(distances), where=distances > least)
    powers = np.where(np.isinf(distances), 0, ratios ** (2 / (_checked(fuzziness) - 1)))
    return np.asarray(powers / np.maximum(powers.sum(axis=-1, keepdims=True), 1))


class PeculiarityMatcher(FittedMatcher):
    """Scores two faces by the components that have the same pattern in both (equation 17).

    A pattern describes one component of one person: the sum of their `n` unit vectors over `n + 1`.
    A component is assigned the nearest pattern, or none if the origin is nearer still.
    Unfitted, the matcher takes each entry's own components as the only patterns.

    Args:
        fuzziness: the paper's `m`, above 1. Near 1, the closest component gets all the weight.
        patterns: the most for each component. With more people, k-means merges theirs.
        tie_break: the weight of the patch score that is added; 0 gives equation 17 alone.
    """

    name = "peculiarity"
    needs_fit = False

    def __init__(
        self, *, fuzziness: float = 3.0, patterns: int = 1000, tie_break: float = 0.001
    ) -> None:
        super().__init__()
        if not isinstance(patterns, Integral) or patterns < 1:
            raise ValueError(f"patterns must be a whole number from 1, not {patterns!r}")
        self._fuzziness: float = _checked(fuzziness)
        self._patterns: int = int(patterns)
        self._tie_break: float = as_number(tie_break, "tie_break", 0, 1e30)

    def settings(self) -> dict[str, Any]:
        return {
            "fuzziness": self._fuzziness,
            "patterns": self._patterns,
            "tie_break": self._tie_break,
        }

    @property
    def patterns(self) -> Floats:
        """The fitted patterns, `(m, patterns, d)`. A row of zeros stands for none."""
        return np.array(self._state().arrays["patterns"], np.float32)

    def profile(self, signatures: Signatures) -> Profile:
        """Give each face's patterns, distances and weights."""
        state = self._state()
        return self._profile(state.arrays, checked(signatures, state.space, "the signatures"))

    def paired(self, a: Signatures, b: Signatures) -> Floats:
        """Score row `i` of `a`, as the probe, against row `i` of `b`: `(n,)` float32."""
        a, b = self._pairs(a, b)
        similarity = _votes(*self._profiles(a, b)).sum(axis=1)
        return self._with_tie_break(similarity, PATCH_SCORE.paired(a, b))

    def explain(self, a: Signatures, b: Signatures) -> FusionExplanation:
        """Split the score of one probe and one signature among the components."""
        a, b = self._pairs(a, b)
        plain = PATCH_SCORE.explain(a, b)
        probe, entry = (Profile._make(part[0] for part in both) for both in self._profiles(a, b))
        votes = _votes(probe, entry)
        score, shares = float(self.paired(a, b)[0]), votes + self._tie_break * plain.patches
        return FusionExplanation(score, shares, plain.attributes, plain.shared, votes, probe, entry)

    def patch_votes(self, probe: Signatures, entry: Signatures) -> Doubles:
        return self.explain(probe, entry).votes

    def _fit(self, signatures: Signatures, people: Ids) -> Arrays:
        count = int(people.max()) + 1
        _, patches, numbers = signatures.features.shape
        patterns = np.zeros((patches, min(count, self._patterns), numbers), np.float32)
        for patch in range(patches):
            sums = sums_by(signatures.features[:, patch].astype(np.float64), people, count)
            faces = np.bincount(people, signatures.visible[:, patch], count)
            if count > self._patterns:
                kinds = _clustered(sums, self._patterns)
                sums = sums_by(sums, kinds, self._patterns)
                faces = np.bincount(kinds, faces, self._patterns)
            # Without the 1, a pattern from one photo would be at distance 0 from that photo, and
            # whiskers that were seen once would take all of its weight.
            patterns[patch] = sums / (faces[:, None] + 1)
        return {"patterns": patterns}

    def _scores(self, state: Arrays, probes: Signatures, signatures: Signatures) -> NDArray[Any]:
        similarity = np.zeros((len(probes), len(signatures)))
        if state:
            ours, theirs = self._profile(state, probes), self._profile(state, signatures)
            for row, probe in enumerate(zip(*ours, strict=True)):
                similarity[row] = _votes(Profile(*probe), theirs).sum(axis=1)
        else:
            for row in range(len(probes)):
                similarity[row] = _votes(*self._unfitted_profiles(probes[row], signatures)).sum(
                    axis=1
                )
        plain = kernels.patch_cosine(
            probes.features, signatures.features, probes.visible, signatures.visible
        )
        return self._with_tie_break(similarity, plain)

    def _with_tie_break(self, similarity: Doubles, plain: Floats) -> Floats:
        shared = np.isfinite(plain)
        scores = similarity + self._tie_break * np.where(shared, plain, 0).astype(np.float64)
        return np.where(shared, scores, -np.inf).astype(np.float32)

    def _pairs(self, a: Signatures, b: Signatures) -> tuple[Signatures, Signatures]:
        space = self.space or require_signatures(b, "signatures").space
        a, b = checked(a, space, "probes"), checked(b, space, "the signatures")
        if len(a) != len(b):
            raise ValueError(f"both sides need as many rows, not {len(a)} and {len(b)}")
        return a, b

    def _profiles(self, a: Signatures, b: Signatures) -> tuple[Profile, Profile]:
        if self._fitted is None:
            return self._unfitted_profiles(a, b)
        return self._profile(self._fitted.arrays, a), self._profile(self._fitted.arrays, b)

    def _profile(self, state: Arrays, signatures: Signatures) -> Profile:
        nearest = np.zeros(signatures.visible.shape, np.int64)
        gains = np.zeros(nearest.shape)
        for patch, patterns in enumerate(state["patterns"].astype(np.float64)):
            squares = np.square(patterns).sum(axis=1)
            for block in slices(len(signatures), _ROWS_AT_ONCE):
                at = block, patch
                each = 2 * signatures.features[at] @ patterns.T - squares
                nearest[at], gains[at] = each.argmax(axis=1), each.max(axis=1)
        return self._weighed(nearest, gains, signatures.visible)

    def _unfitted_profiles(
        self, probes: Signatures, entries: Signatures
    ) -> tuple[Profile, Profile]:
        """Profile each pair as if the matcher had been fitted on its entry alone."""

        def against_entries(faces: Signatures) -> Profile:
            dots = np.einsum("...d,...d", faces.features, entries.features, dtype=np.float64)
            return self._weighed(np.zeros(dots.shape, np.int64), dots - 0.25, faces.visible)

        return against_entries(probes), against_entries(entries)

    def _weighed(self, nearest: Ids, gains: Doubles, visible: Flags) -> Profile:
        """`gains` are `2 v.p - p.p`: how much the squared distance is under 1, the origin's."""
        distances = np.where(visible, np.sqrt(1 - gains.clip(0, 1)), np.inf)
        patterns = np.where(visible & (gains > 0), nearest, ORDINARY)
        return Profile(patterns, distances, fuzzy_weights(distances, self._fuzziness))


def _votes(probe: Profile, entry: Profile) -> Doubles:
    """Give the terms of equation 17."""
    agree = (probe.patterns == entry.patterns) & (probe.patterns != ORDINARY)
    return np.asarray(agree * probe.weights * entry.weights)


def _checked(fuzziness: float) -> float:
    value = as_number(fuzziness, "fuzziness", -np.inf, np.inf)
    if not 1 < value < np.inf:
        raise ValueError(f"fuzziness must be finite and above 1, not {fuzziness}")
    return value


def _clustered(sums: Doubles, count: int) -> Ids:
    """Cluster people by direction, starting from evenly spaced ones that are not zero."""
    centres = sums[np.argsort(~sums.any(axis=1), kind="stable")]
    having = max(count, int(sums.any(axis=1).sum()))
    centres = centres[np.linspace(0, having - 1, count).round().astype(int)]
    return k_means(sums, centres, _K_MEANS_ROUNDS, spherical=True).labels
