"""Runs the detector over a video's frames: at full size only where there are small faces."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import chain
from typing import NamedTuple

import numpy as np

from facesig.faces.align import invert
from facesig.faces.boxes import Detection
from facesig.faces.pipeline.photos import Photos
from facesig.faces.tuning import TUNED
from facesig.media.picture import Picture, reduced
from facesig.media.video import Frame
from facesig.recipes import Extractor
from facesig.recipes.extraction.scheduler import Job, Scheduler
from facesig.workflows.find.stream import ROUNDING

Detected = tuple[Frame, list[Detection]]
_Spotted = Future[list[Detection]]

_QUICK = (320, 640)  # pixels along the longer side, for the frames between key frames
_PLAIN = 22  # pixels; the detector reliably finds a face of this size
_SMALLEST = 14  # pixels; a smaller face can never be recognised
_LIKELY = 0.7  # the confidence from which a small face calls for a higher resolution
_SETTLED = 3  # key frames with a confident face, after which sideways rotations are not tried
_LIVE_KEY_FRAMES = 0.6  # seconds apart, so that a small face is still named within a second


class _KeyFrame(NamedTuple):
    """A frame that was searched at full size.

    Attributes:
        turns: the quarter turns, anticlockwise, that set the video's faces upright.
        confirmed: how many key frames have shown a confident face with those turns.
    """

    detected: Detected
    turns: int
    confirmed: int


class FrameDetector:
    """Searches one key frame a second at full size, and the frames between them reduced.

    They are reduced only so far that the smallest face of the nearest key frames stays detectable.
    The key frames also settle whether the camera was on its side.
    """

    def __init__(self, extractor: Extractor, scheduler: Scheduler) -> None:
        self._extractor, self._scheduler = extractor, scheduler
        self._detects = extractor.detect and extractor.recipe.detector is not None

    def __call__(self, runs: Iterable[list[Frame]]) -> Iterator[Detected]:
        """Search each run while the caller tracks the last one. Its last frame is the key frame."""
        keys: list[_KeyFrame] = []
        earlier: Iterable[Detected] = ()
        for *frames, last in runs:
            (job,) = self._spot([last], keys[-1].turns if keys else 0)
            yield from earlier
            keys = [*keys[-1:], self._key_frame(last, job.result(), keys[-1:])]
            found = (job.result() for job in self._between(frames, keys))
            earlier = chain(zip(frames, found, strict=True), [keys[-1].detected])
        yield from earlier

    def live(self, frames: Iterable[Frame]) -> Iterator[Detected]:
        """Search each frame as soon as it comes."""
        keys: list[_KeyFrame] = []
        for frame in frames:
            if keys and frame.start - keys[0].detected[0].start + ROUNDING < _LIVE_KEY_FRAMES:
                yield frame, self._between([frame], keys)[0].result()
            else:
                (job,) = self._spot([frame], keys[0].turns if keys else 0)
                keys = [self._key_frame(frame, job.result(), keys)]
                yield keys[0].detected

    def _key_frame(
        self, frame: Frame, found: list[Detection], previous: list[_KeyFrame]
    ) -> _KeyFrame:
        """If a search at full size has no confident face, try the rotations not yet ruled out."""
        turns, confirmed = next(((key.turns, key.confirmed) for key in previous), (0, 0))
        if self._detects and _top_confidence(found) < TUNED.yunet_upright:
            # Upright is never ruled out: the faces so far may have been of someone lying down.
            others = {0, 1, 3} - {turns} if confirmed < _SETTLED else {0} - {turns}
            jobs = {other: self._spot([frame], other, _QUICK[-1])[0] for other in others}
            tried = {other: _top_confidence(job.result()) for other, job in jobs.items()}
            needed = max(TUNED.yunet_upright, _top_confidence(found) + TUNED.yunet_rotation_gain)
            if max(tried.values(), default=0) >= needed:
                turns, confirmed = max(tried, key=tried.__getitem__), 0
                found = self._spot([frame], turns)[0].result()
        confident = _top_confidence(found) >= TUNED.yunet_upright
        return _KeyFrame((frame, found), turns, confirmed + confident)

    def _between(self, frames: list[Frame], keys: list[_KeyFrame]) -> list[_Spotted]:
        seen = [face.side for key in keys for face in key.detected[1] if face.confidence >= _LIKELY]
        for size in _QUICK if seen else _QUICK[-1:]:  # someone may pass by an empty scene, far off
            scale = size / max(keys[-1].detected[0].pixels.shape[:2])
            if self._detects and min(seen, default=math.inf) * scale >= _PLAIN:
                return self._spot(frames, keys[-1].turns, size)
        return self._spot(frames, keys[-1].turns)

    def _spot(self, frames: list[Frame], turns: int, size: float = math.inf) -> list[_Spotted]:
        """Detect in frames rotated and reduced to `size`. Boxes are in the original pixels."""
        return self._scheduler.submit([Job(self._stage, f.pixels, (turns, size)) for f in frames])

    def _stage(
        self, frames: Sequence[Picture], ways: Sequence[tuple[int, float]]
    ) -> list[list[Detection]]:
        turns, sizes = zip(*ways, strict=True)
        small = [
            reduced(f.pixels, size / max(f.shape)) for f, size in zip(frames, sizes, strict=True)
        ]
        photos = Photos([Picture.of(image) for image, _ in small])
        found = self._extractor.run(
            lambda pipeline: pipeline.locator().spot(photos, np.array(turns)),
            self._scheduler.workers,
        )
        found = found.moved(invert(np.array([matrix for _, matrix in small]))[found.photo])
        found = found.take(found.sides >= _SMALLEST)
        return [found.take(found.photo == at).listed() for at in range(len(frames))]


def _top_confidence(found: list[Detection]) -> float:
    return max((face.confidence for face in found), default=0.0)
