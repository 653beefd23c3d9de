"""Asks the rule whose a track is, and whether two faces in a video are one person's."""

import logging
from contextlib import suppress
from dataclasses import replace

import numpy as np

from facesig._arrays import Flags
from facesig.calibration import Calibration
from facesig.decision.rule import ONE_PLACE, Rule, Side, decisive_matcher
from facesig.gallery import Decision, Gallery
from facesig.matcher import BaseMatcher, only_patches
from facesig.signatures import Signatures

logger = logging.getLogger(__name__)

_NEW_FACE = 10  # seconds of video that count as one more stranger
_EARLY_TRIES = 4  # the chances that a stranger is taken to gain from repeated decisions


class TrackMatcher:
    """Decides as the gallery does, for all of a search's strangers together.

    Args:
        calibration: the recipe's, for a gallery that has none.
        patches: `(m,)` flags: compare with the gallery on these alone.
    """

    def __init__(
        self,
        gallery: Gallery,
        calibration: Calibration | None,
        matcher: BaseMatcher,
        threshold: float | None,
        patches: Flags | None,
    ) -> None:
        self._gallery, self._matcher, self._patches = gallery, matcher, patches
        self._threshold, self._scorer = threshold, decisive_matcher(matcher)
        entry = gallery.get(gallery.ids[:1])
        gallery.decide(entry.with_calibration(calibration), threshold=threshold, matcher=matcher)
        known = gallery.calibration or calibration
        # The caller's threshold decides names only. The calibration still tells tracks apart.
        rule = Rule.of(known, self._scorer, entry, threshold)
        with suppress(ValueError):
            rule = Rule.of(known, self._scorer, entry)
        self._in_video = replace(rule, same_camera=ONE_PLACE)
        whole = Side(np.ones(entry.space.patches, np.bool_), np.zeros(()))
        self._lenient = threshold is not None and threshold < rule.lowest(whole)
        if threshold is None:
            chosen = whole if patches is None else whole._replace(visible=patches)
            needed = self._in_video.thresholds(chosen, whole)
            if needed > self._in_video.highest:
                logger.warning(
                    "no face can reach the %.2f that keeps strangers out of a video with this "
                    "recipe and these patches: use others, or give a threshold",
                    needed,
                )

    def track(
        self, pooled: Signatures, seconds: float, strangers: int, *, early: bool = False
    ) -> Decision:
        """Decide on a track, in a video of this length that has shown so many strangers.

        An `early` decision is made again as the track grows, so it needs a higher score.
        """
        count = max(ONE_PLACE, seconds / _NEW_FACE, strangers + 1) * (_EARLY_TRIES if early else 1)
        return self._decide(pooled, count, count)[0]

    def photo(self, faces: Signatures, photos: int) -> list[Decision]:
        """Decide on the faces in one of so many photos, of which only some share a camera."""
        count = max(photos, len(faces))
        return self._decide(faces, count, min(count, ONE_PLACE))

    def margins(self, face: Signatures, tracks: Signatures) -> list[float]:
        """Give the margin by which a face is each track's person; below 0 for a stranger's."""
        return list(self._in_video.margins(self._scorer.scores(face, tracks), face, tracks)[0])

    def one_person(self, a: Signatures, b: Signatures) -> bool:
        """Say whether two tracks that matched the same person may be joined.

        A very low threshold of the caller's passes strangers too, and those must stay apart.
        """
        return not self._lenient or self.margins(a, b)[0] >= 0

    def _decide(self, probes: Signatures, strangers: float, same_camera: float) -> list[Decision]:
        return self._gallery.decide(
            probes if self._patches is None else only_patches(probes, self._patches),
            threshold=self._threshold,
            matcher=self._matcher,
            strangers=strangers,
            same_camera=same_camera,
            photos=[0] * len(probes),
        )
