"""Pools several signatures of one person into a template."""

from typing import Any

import numpy as np

from facesig.matchers.base import unit_patches
from facesig.signatures import Signatures

_SELDOM = 0.25  # a patch needs this share of the frames that show the most visible patch


class Pool:
    """The mean of each patch, at unit length, over the signatures in which it is visible.

    Each medium is averaged first, so that a video counts as one photo. A patch that is visible in
    few of its frames stays hidden, since those probably show an occlusion that was missed.

    Args:
        media: the photo or video of each signature; by default they are frames of one video.

    >>> pool = Pool(Signatures([[[2, 0], [9, 9]], [[0, 5], [0, 3]]], visible=[[1, 0], [1, 1]]))
    >>> pool.signature().features.astype(float).round(2).tolist()
    [[[0.71, 0.71], [0.0, 1.0]]]
    """

    def __init__(self, signatures: Signatures, media: Any = None) -> None:
        self._space, self._calibration = signatures.space, signatures.calibration
        media = np.zeros(len(signatures)) if media is None else np.asarray(media)
        member = (np.unique(media)[:, None] == media).astype(np.float64)
        logits = signatures.attributes
        self._patches = np.tensordot(member, unit_patches(signatures).features, 1)
        self._seen = member @ signatures.visible
        self._logits = member @ (np.empty((len(media), 0)) if logits is None else logits)
        self._frames = member.sum(axis=1, keepdims=True)

    @property
    def count(self) -> int:
        return int(self._frames.sum())

    def absorb(self, other: "Pool") -> None:
        """Add more frames of the same media. Memory does not grow with them."""
        self._patches += other._patches
        self._seen += other._seen
        self._logits += other._logits
        self._frames += other._frames

    def signature(self) -> Signatures:
        shown = self._seen >= np.maximum(1, _SELDOM * self._seen.max(axis=1, keepdims=True))
        logits = (self._logits / self._frames).sum(axis=0, keepdims=True) / max(len(shown), 1)
        mean = Signatures(
            np.einsum("kmd,km->md", self._patches, shown / np.maximum(self._seen, 1))[None],
            visible=shown.any(axis=0, keepdims=True),
            attributes=logits if self._space.attributes else None,
            recipe=self._space.recipe,
            calibration=self._calibration,
        )
        return unit_patches(mean)
