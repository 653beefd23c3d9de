"""The point distribution model: Procrustes alignment, and a PCA shape within its limits.

A point is the complex number `x + iy`, so that a turn and a scale are one multiplication.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats

Shape = NDArray[np.complex128]
Reals = NDArray[np.float64]

LIMIT = 3.0  # standard deviations that a shape may go along each mode
_EXPLAINED = 0.995
_MOST_MODES = 30
_ROUNDS = 5


def as_shape(points: Any) -> Shape:
    return np.asarray(np.asarray(points, np.float64) @ [1, 1j])


def as_points(shape: Shape) -> Floats:
    return np.stack([shape.real, shape.imag], axis=-1).astype(np.float32)


class Similarity(NamedTuple):
    """`pixels = turn * face + shift`. `turn` rotates and scales. The face's eyes are at ±0.5."""

    turn: complex
    shift: complex

    def to_pixels(self, face: Any) -> Any:
        return self.turn * face + self.shift

    def to_face(self, pixels: Any) -> Any:
        return (pixels - self.shift) / self.turn


def procrustes(reference: Shape, shape: Shape) -> Similarity:
    """Give the similarity that lays `reference` over `shape` with the least squared error."""
    middle = reference.mean()
    centred = reference - middle
    turn = np.vdot(centred, shape) / np.vdot(centred, centred).real
    return Similarity(complex(turn), complex(shape.mean() - turn * middle))


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """A shape is `mean + b @ modes` in face coordinates, with `|b| <= 3 sqrt(variances)`."""

    mean: Shape  # (m,)
    modes: Shape  # (t, m), orthonormal, and orthogonal to any turn, scale or shift of the mean
    variances: Reals  # (t,), the largest first

    @classmethod
    def learn(cls, shapes: Shape, start: Shape) -> "ShapeModel":
        """Align `(n, m)` shapes by generalised Procrustes analysis, and take their PCA.

        The mean keeps the size, turn and place of `start`.
        """
        mean = start
        for _ in range(_ROUNDS):
            aligned = np.array([procrustes(mean, shape).to_face(shape) for shape in shapes])
            mean = procrustes(start, aligned.mean(axis=0)).to_face(aligned.mean(axis=0))
        away = (aligned - aligned.mean(axis=0)).view(np.float64)
        variances, modes = np.linalg.eigh(away.T @ away / len(shapes))
        variances, modes = variances[::-1], modes.T[::-1]
        if variances[0] < 1e-12:
            raise ValueError("every face has the same shape, so there is nothing to learn")
        kept = min(
            np.searchsorted(variances.cumsum(), _EXPLAINED * variances.sum()) + 1, _MOST_MODES
        )
        return cls(mean, modes[:kept].copy().view(np.complex128), variances[:kept].copy())

    def split(self, shape: Shape) -> tuple[Similarity, Reals]:
        """Give a shape's pose and its weights `b`."""
        pose = procrustes(self.mean, shape)
        return pose, (self.modes.conj() @ (pose.to_face(shape) - self.mean)).real

    def limited(self, shape: Shape) -> Shape:
        """Give the nearest shape that the model allows."""
        pose, weights = self.split(shape)
        bound = LIMIT * np.sqrt(self.variances)
        return np.asarray(pose.to_pixels(self.mean + weights.clip(-bound, bound) @ self.modes))

    @cached_property
    def basis(self) -> Shape:
        """`(4 + t, m)`: a small scale, turn and shift of the mean, and then the modes."""
        centred, ones = self.mean - self.mean.mean(), np.ones_like(self.mean)
        return np.vstack([centred, 1j * centred, ones, 1j * ones, self.modes])

    def nearest(self, targets: Shape, trust: Reals) -> Shape:
        """Give the likeliest shape near the mean, if each target's variance is `1 / trust`."""
        weighted = self.basis.conj() * trust
        prior = np.r_[np.ones(4), 1 / self.variances]
        normal = (weighted @ self.basis.T).real + np.diag(prior)
        weights = np.linalg.solve(normal, (weighted @ (targets - self.mean)).real)
        return np.asarray(self.mean + weights @ self.basis)
