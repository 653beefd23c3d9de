"""Decides whose a track is, and whether two faces in a video are one person's."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facesig._arrays import Flags, as_number
from facesig.calibration import Calibration
from facesig.faces.detect import Box, side_of
from facesig.gallery import Decision, Gallery
from facesig.matcher import Matcher, Scorer, key_of, only_patches
from facesig.recipes.filming import ONE_PLACE, SMALL, Filming, filming
from facesig.signatures import Signatures

logger = logging.getLogger(__name__)

_NEW_FACE = 10  # seconds of video that count as one more stranger


class Judge:
    """Decides as the gallery does, but allows for one camera, pooling and many comparisons.

    Args:
        calibration: the recipe's, for a gallery that has none.
        patches: `(m,)` flags: compare with the gallery on these alone.
    """

    def __init__(
        self,
        gallery: Gallery,
        calibration: Calibration | None,
        matcher: Scorer,
        threshold: float | None,
        patches: Flags | None,
    ) -> None:
        self._gallery, self._matcher, self._patches = gallery, matcher, patches
        self._fixed = None if threshold is None else as_number(threshold, "threshold")
        # A fitted matcher only picks the person: it is the patch score that meets a threshold.
        picks = getattr(matcher, "picks", False)
        self._scorer = Matcher(attribute_weight=0) if picks else matcher
        entry = gallery.get(gallery.ids[:1])
        gallery.decide(entry.with_calibration(calibration), threshold=threshold, matcher=matcher)
        self._key, self._filming = key_of(self._scorer, entry), filming(entry.recipe)
        self._if_small = filming(entry.recipe, small=True)
        known = gallery.calibration or calibration
        self._calibration = known if known and self._key in known.tables else None
        if threshold is None and isinstance(self._scorer, Matcher):
            whole = np.ones(entry.space.patches, np.bool_)
            flags = whole if patches is None else patches
            needed = self._needed(flags, whole, self._filming.one_camera * ONE_PLACE)
            if needed > 1 + self._scorer.attribute_weight * bool(entry.space.attributes):
                logger.warning(
                    "no face can reach the %.2f that keeps strangers out of a video with this "
                    "recipe and these patches: use others, or give a threshold",
                    needed,
                )

    def track(self, pooled: Signatures, box: Box, seconds: float, strangers: int) -> Decision:
        """Decide on a track, in a video of this length that has shown so many strangers."""
        count, factors = max(ONE_PLACE, seconds / _NEW_FACE, strangers + 1), self._factors(box)
        return self._decide(pooled, [count * factors.one_camera], count * factors.pooling)[0]

    def photo(self, faces: Signatures, boxes: Sequence[Box], photos: int) -> list[Decision]:
        """Decide on the faces in one of so many photos, of which only some share a camera."""
        count = max(photos, len(faces))
        nearby = [min(count, ONE_PLACE) * self._factors(box).one_camera for box in boxes]
        return self._decide(faces, nearby, count)

    def sameness(self, face: Signatures, tracks: Signatures) -> list[float]:
        """Give the margin by which a face is each track's person; below 0 for a stranger's."""
        scores = self._scorer.scores(face, tracks)[0]
        if self._calibration is None:
            return list(scores - self._fixed)
        size = round(self._filming.one_camera * ONE_PLACE)
        needed = self._calibration.thresholds(self._key, face.visible, tracks.visible, size)
        return list(scores - needed)

    def one_person(self, a: Signatures, b: Signatures) -> bool:
        """Say whether two tracks that matched the same person may be joined.

        A very low threshold of the caller's passes strangers too, and those must stay apart.
        """
        if self._fixed is None or self._calibration is None:
            return True
        return self._fixed >= self._calibration.lowest(self._key, 1) or self.sameness(a, b)[0] >= 0

    def _factors(self, box: Box) -> Filming:
        """If the known photo is from the same camera, its face is as small as this one."""
        return self._if_small if side_of(box) < SMALL else self._filming

    def _decide(
        self, probes: Signatures, nearby: Sequence[float], chances: float
    ) -> list[Decision]:
        """A probe's camera's strangers count as `nearby` entries; each entry has `chances`."""
        if self._patches is not None:
            probes = only_patches(probes, self._patches)
        decisions = self._gallery.decide(probes, threshold=self._fixed, matcher=self._matcher)
        if self._fixed is not None:
            return decisions
        size = len(self._gallery)
        for row, made in enumerate(decisions):
            if made.id < 0 or not math.isfinite(made.threshold):
                continue
            flags = probes.visible[row], self._gallery.get([made.id]).visible[0]
            needed = max(
                self._needed(*flags, nearby[row]),
                made.threshold + self._needed(*flags, size * chances) - self._needed(*flags, size),
            )
            match = made.match and made.score >= needed
            label = made.label if match else None
            decisions[row] = replace(made, label=label, threshold=needed, match=match)
        return decisions

    def _needed(self, probe: Flags, entry: Flags, size: float) -> float:
        assert self._calibration is not None  # or else the gallery has asked for a threshold
        return float(self._calibration.thresholds(self._key, probe, entry, round(size)))
