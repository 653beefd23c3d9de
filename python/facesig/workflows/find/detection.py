"""Runs the detector over a video's frames: at full size only where there are small faces."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future

from facesig.faces.align import invert
from facesig.faces.detect import Detection, reduced
from facesig.media.video import Frame
from facesig.recipes import Extractor

Detected = tuple[Frame, list[Detection]]

_QUICK = (320, 640)  # pixels along the longer side, for the quick looks
_PLAIN = 22  # pixels of a face that the detector is sure to see
_SMALLEST = 14  # pixels; a smaller face can never be told
_LIKELY = 0.7  # the confidence from which a small face is worth a larger look


class FrameDetector:
    """Looks at the last frame of each run at full size, and at the others reduced.

    They are reduced only so far that the smallest face at either end of their run stays plain.
    """

    def __init__(self, extractor: Extractor, workers: Executor) -> None:
        self._extractor, self._workers = extractor, workers
        self._detects = extractor.detect and extractor.recipe.detector is not None

    def __call__(self, runs: Iterable[list[Frame]], *, live: bool = False) -> Iterator[Detected]:
        """The workers search one run while the caller decodes the next, unless that is `live`."""
        ends: list[Future[Detected]] = []
        earlier: list[Future[Detected]] = []
        for *frames, last in runs:
            ends = [*ends[-1:], self._workers.submit(self._at_full_size, last)]
            # These wait only for jobs that were queued before them, so they can't all be stuck.
            jobs = [self._workers.submit(self._between, frame, ends) for frame in frames]
            jobs.append(ends[-1])
            ready, earlier = (jobs, []) if live else (earlier, jobs)
            yield from (job.result() for job in ready)
        yield from (job.result() for job in earlier)

    def _at_full_size(self, frame: Frame) -> Detected:
        found = self._extractor.spot(frame.pixels)
        return frame, [face for face in found if face.side >= _SMALLEST]

    def _between(self, frame: Frame, ends: list[Future[Detected]]) -> Detected:
        seen = [face.side for end in ends for face in end.result()[1] if face.confidence >= _LIKELY]
        for size in _QUICK if seen else _QUICK[-1:]:  # someone may pass by an empty scene, far off
            scale = size / max(frame.pixels.shape[:2])
            if self._detects and scale < 1 and min(seen, default=math.inf) * scale >= _PLAIN:
                small, reduction = reduced(frame.pixels, scale)
                found = self._extractor.spot(small)
                return frame, [face.moved(invert(reduction)) for face in found]
        return self._at_full_size(frame)
