"""Runs the detector over a video's frames: at full size only where there are small faces."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from facesig.faces.align import compose, invert
from facesig.faces.boxes import Detection
from facesig.media.picture import reduced
from facesig.media.video import Frame
from facesig.recipes import Extractor
from facesig.workflows.find.stream import ROUNDING

Detected = tuple[Frame, list[Detection]]
_Result = TypeVar("_Result")

_QUICK = (320, 640)  # pixels along the longer side, for the quick looks
_PLAIN = 22  # pixels of a face that the detector is sure to see
_SMALLEST = 14  # pixels; a smaller face can never be told
_LIKELY = 0.7  # the confidence from which a small face is worth a larger look
_UPRIGHT = 0.9  # the confidence that a bare, upright face reaches, and one on its side does not
_TURN_GAIN = 0.02  # in confidence, so that chance alone turns no video
_SETTLED = 3  # key frames with a sure face, after which the video's sides are searched no more
_LIVE_KEY_FRAMES = 0.6  # seconds apart, so that a small face is still named within a second


class _KeyFrame(NamedTuple):
    """A frame that was searched at full size.

    Attributes:
        turns: the quarter turns, anticlockwise, that set the video's faces upright.
        confirmed: how many key frames have shown a sure face with those turns.
    """

    detected: Detected
    turns: int
    confirmed: int


class FrameDetector:
    """Searches one key frame a second at full size, and the frames between them reduced.

    They are reduced only so far that the smallest face of the nearest key frames stays detectable.
    The key frames also settle whether the camera was on its side.
    """

    def __init__(self, extractor: Extractor, workers: Executor) -> None:
        self._extractor, self._workers = extractor, workers
        self._detects = extractor.detect and extractor.recipe.detector is not None

    def __call__(self, runs: Iterable[list[Frame]]) -> Iterator[Detected]:
        """Search each run while the caller decodes the next. Its last frame is the key frame."""
        keys: list[Future[_KeyFrame]] = []
        earlier: Iterable[Detected] = ()
        for *frames, last in runs:
            keys = [*keys[-1:], self._workers.submit(self._key_frame, last, _results(keys[-1:]))]
            # These wait only for jobs that were queued before them, so they can't all be stuck.
            jobs = [self._workers.submit(self._between, one, _results(keys)) for one in frames]
            yield from earlier
            earlier = chain(_results(jobs), (key.detected for key in _results(keys[-1:])))
        yield from earlier

    def live(self, frames: Iterable[Frame]) -> Iterator[Detected]:
        """Search each frame as soon as it comes."""
        keys: list[_KeyFrame] = []
        for frame in frames:
            if keys and frame.start - keys[0].detected[0].start + ROUNDING < _LIVE_KEY_FRAMES:
                yield self._between(frame, keys)
            else:
                keys = [self._key_frame(frame, keys)]
                yield keys[0].detected

    def _key_frame(self, frame: Frame, previous: Iterable[_KeyFrame]) -> _KeyFrame:
        """Search at full size. With no sure face, try the orientations not yet ruled out."""
        turns, confirmed = next(((key.turns, key.confirmed) for key in previous), (0, 0))
        found = self._spot(frame, turns)
        if self._detects and _surest(found) < _UPRIGHT:
            # Upright is never ruled out: the faces so far may have been of someone lying down.
            others = {0, 1, 3} - {turns} if confirmed < _SETTLED else {0} - {turns}
            tried = {other: _surest(self._spot(frame, other, _QUICK[-1])) for other in others}
            if max(tried.values(), default=0) >= max(_UPRIGHT, _surest(found) + _TURN_GAIN):
                turns, confirmed = max(tried, key=tried.__getitem__), 0
                found = self._spot(frame, turns)
        return _KeyFrame((frame, found), turns, confirmed + (_surest(found) >= _UPRIGHT))

    def _between(self, frame: Frame, nearest: Iterable[_KeyFrame]) -> Detected:
        keys = list(nearest)
        seen = [face.side for key in keys for face in key.detected[1] if face.confidence >= _LIKELY]
        for size in _QUICK if seen else _QUICK[-1:]:  # someone may pass by an empty scene, far off
            scale = size / max(frame.pixels.shape[:2])
            if self._detects and min(seen, default=math.inf) * scale >= _PLAIN:
                return frame, self._spot(frame, keys[-1].turns, size)
        return frame, self._spot(frame, keys[-1].turns)

    def _spot(self, frame: Frame, turns: int, size: float = math.inf) -> list[Detection]:
        """Search the frame turned, and reduced to `size`. The boxes are in its own pixels."""
        image, matrix = reduced(frame.pixels, size / max(frame.pixels.shape[:2]))
        for _ in range(turns):
            quarter_turn = np.array([[0.0, 1, 0], [-1, 0, image.shape[1] - 1]])
            image, matrix = np.rot90(image), compose(quarter_turn, matrix)
        found = self._extractor.spot(np.ascontiguousarray(image))
        if image is not frame.pixels:
            found = [face.moved(invert(matrix)) for face in found]
        return [face for face in found if face.side >= _SMALLEST]


def _results(jobs: list[Future[_Result]]) -> Iterator[_Result]:
    """Wait for the jobs lazily, so on the thread that reads the results."""
    return (job.result() for job in jobs)


def _surest(found: list[Detection]) -> float:
    return max((face.confidence for face in found), default=0.0)
