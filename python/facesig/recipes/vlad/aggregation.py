"""Turns an image's descriptors into one short vector: VLAD over a k-means++ codebook, then PCA."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from facesig import kernels
from facesig._arrays import Floats, unit_rows
from facesig._blocks import slices
from facesig.errors import needs_extra
from facesig.recipes.vlad.akaze import BITS, Packed, unpacked

_DESCRIPTORS_A_WORD = 400
_IMAGES_AT_ONCE = 32  # their bits, as floats, take about 1 MB each


@dataclass(frozen=True, eq=False)
class Aggregator:
    """`(words, 486)` codebook; `(words * 486,)` mean; `(size, words * 486)` projection."""

    codebook: Floats
    power: float
    mean: Floats
    projection: Floats

    @classmethod
    def learn(
        cls,
        sets: Sequence[Packed],
        rng: np.random.Generator,
        *,
        size: int,
        words: int,
        power: float,
        residual: float,
        people: NDArray[np.intp] | None = None,
    ) -> Self:
        """Learn from the descriptors of training images. Those without any are left out.

        With `people`, each person gets equal weight. Otherwise the mean could lie on one person
        with many photos, and after centring all other faces would look alike.
        """
        rows = np.flatnonzero([len(descriptors) for descriptors in sets])
        sets = [sets[row] for row in rows.tolist()]
        owners = rows if people is None else people[rows]
        if len(sets) < 2:
            raise ValueError(f"vlad needs two or more images with keypoints, but has {len(sets)}")
        codebook = _codebook(sets, owners, words, rng)
        vectors = _vlad(sets, codebook, power)
        mean = _centre(vectors, owners)
        vectors -= mean
        return cls(codebook, power, mean, _projection(vectors, size, residual, rng))

    def __call__(self, sets: Sequence[Packed]) -> Floats:
        """Give `(n, size)` unit rows, with zeros for an image without descriptors."""
        result = np.empty((len(sets), len(self.projection)), np.float32)
        for block in slices(len(sets), _IMAGES_AT_ONCE):
            vectors = _vlad(sets[block], self.codebook, self.power)
            result[block] = (vectors - self.mean) @ self.projection.T
        result[[not len(descriptors) for descriptors in sets]] = 0
        return unit_rows(result)


def _codebook(
    sets: Sequence[Packed], owners: NDArray[np.intp], words: int, rng: np.random.Generator
) -> Floats:
    with needs_extra("boosting"):
        from sklearn.cluster import KMeans

    pool = np.concatenate(sets)
    if len(pool) < 2 * words:
        raise ValueError(f"{words} words need {2 * words} keypoints, but there are {len(pool)}")
    some = rng.choice(len(pool), min(len(pool), _DESCRIPTORS_A_WORD * words), replace=False)
    means = KMeans(words, init="k-means++", n_init=1, max_iter=20, random_state=rng.integers(2**31))
    whose = owners.repeat(list(map(len, sets)))[some]
    means.fit(unpacked(pool[some]), sample_weight=1 / np.bincount(whose)[whose])
    return np.asarray(means.cluster_centers_, np.float32)


def _centre(vectors: Floats, owners: NDArray[np.intp]) -> Floats:
    """Give a weighted mean, in which each person's photos add up to the same length."""
    weights = np.empty(len(vectors), np.float32)
    for person in np.unique(owners):
        own = owners == person
        weights[own] = 1 / max(float(np.linalg.norm(vectors[own].sum(axis=0))), 1)
    return np.asarray(weights @ vectors / weights.sum())


def _vlad(sets: Sequence[Packed], codebook: Floats, power: float) -> Floats:
    vectors = np.empty((len(sets), len(codebook) * BITS), np.float32)
    for block in slices(len(sets), _IMAGES_AT_ONCE):
        vectors[block] = kernels.vlad(map(unpacked, sets[block]), codebook, power)
    return vectors


def _projection(centred: Floats, size: int, residual: float, rng: np.random.Generator) -> Floats:
    """Give the principal axes, and then random axes orthogonal to them.

    The principal axes span the training people. On them alone, any stranger becomes a blend of
    those people, and looks like one of them. The random axes keep what sets the stranger apart.
    """
    from facesig.kernel_svd import orthonormal_basis

    principal = size - size // 4 if residual else size
    alpha, _ = orthonormal_basis(centred @ centred.T, min(principal, len(centred) - 1))
    axes = alpha.T.astype(np.float32) @ centred
    others = rng.standard_normal((size - len(axes), centred.shape[1]), np.float32)
    others -= others @ axes.T @ axes
    return np.vstack([axes, others * np.float32(residual / max(len(others), 1) ** 0.5)])
