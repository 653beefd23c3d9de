"""Pools the signatures of one face as they come, in memory that does not grow."""

import numpy as np

from facesig.matchers.base import unit_patches
from facesig.signatures import Signatures

_SELDOM = 0.25  # of the most often seen patch's count


class Pool:
    """The mean of each patch, at unit length, over the signatures in which it is visible.

    A patch that was seldom visible stays hidden: it is more likely a cover that went unnoticed in
    a frame or two than a sight of the face.

    >>> pool = Pool(Signatures([[[2, 0], [9, 9]], [[0, 5], [0, 3]]], visible=[[1, 0], [1, 1]]))
    >>> pool.signature().features.astype(float).round(2).tolist()
    [[[0.71, 0.71], [0.0, 1.0]]]
    """

    def __init__(self, signatures: Signatures) -> None:
        self._space, self._calibration = signatures.space, signatures.calibration
        self._patches = np.zeros(signatures.features.shape[1:])
        self._seen = np.zeros(self._space.patches, np.int64)
        self._logits = np.zeros(self._space.attributes)
        self.count = 0
        self.add(signatures)

    def add(self, signatures: Signatures) -> None:
        self._patches += unit_patches(signatures).features.sum(axis=0)
        self._seen += signatures.visible.sum(axis=0)
        if signatures.attributes is not None:
            self._logits += signatures.attributes.sum(axis=0)
        self.count += len(signatures)

    def absorb(self, other: "Pool") -> None:
        self._patches += other._patches
        self._seen += other._seen
        self._logits += other._logits
        self.count += other.count

    def signature(self) -> Signatures:
        mean = Signatures(
            self._patches[None],
            visible=self._seen[None] >= max(1, _SELDOM * self._seen.max()),
            attributes=self._logits[None] / self.count if self._space.attributes else None,
            recipe=self._space.recipe,
            calibration=self._calibration,
        )
        return unit_patches(mean)
