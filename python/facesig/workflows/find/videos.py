"""Runs videos and live streams through the detector and the tracker."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np

from facesig import runtime
from facesig._blocks import batches
from facesig._text import printable
from facesig.errors import VideoError
from facesig.faces.boxes import Detection
from facesig.faces.pipeline.photos import Photos
from facesig.faces.pipeline.records import Detections
from facesig.faces.tuning import TUNED
from facesig.media.picture import Picture
from facesig.media.video import Frame, Video
from facesig.recipes import Extractor, Face
from facesig.recipes.extraction.pipeline import Pipeline
from facesig.recipes.extraction.scheduler import Job
from facesig.workflows.find.detection import FrameDetector
from facesig.workflows.find.matching import TrackMatcher
from facesig.workflows.find.reporting import Reporter
from facesig.workflows.find.results import Appearance, Searched
from facesig.workflows.find.stream import SAMPLES, Stream
from facesig.workflows.find.track import Observation
from facesig.workflows.find.tracking import Encode, Tracker
from facesig.workflows.progress import Progress

_Encoded = tuple[Face | None, str | None]  # a face, and any flaw that rules it out

# A new track's first faces are encoded one after another, so one short clip can't use every core.
_CLIP = 10.0  # seconds; videos up to this length are searched in parallel
_MOST_CLIPS = 4  # read at once; each holds a few seconds' frames
_CLIPS_AHEAD = 32  # searched before the caller asks for their results
_LIVE_CHECK = 0.5  # the most seconds between a track's encodings, so that it is named promptly


class VideoSearch:
    """Searches videos and streams for a gallery's people. `close` stops its threads."""

    def __init__(self, extractor: Extractor, matcher: TrackMatcher) -> None:
        self._extractor, self._matcher = extractor, matcher
        self._scheduler = extractor.scheduler()
        self._readers = ThreadPoolExecutor(min(runtime().threads, _MOST_CLIPS), "facesig")
        self._detector = FrameDetector(extractor, self._scheduler)

    def close(self) -> None:
        self._scheduler.close()  # first, since that stops the readers too
        self._readers.shutdown(cancel_futures=True)

    def live(self, stream: Stream, reporter: Reporter) -> Iterator[Appearance]:
        tracker = Tracker(self._encoder(set()), self._matcher.margins, _LIVE_CHECK)
        return reporter.appearances(tracker, self._detector.live(stream))

    def files(
        self, paths: Sequence[Path], progress: Progress | None
    ) -> Iterator[Appearance | Searched]:
        """Search short clips in parallel, and a long video alone, so that its results stream."""
        for short, group in groupby(paths, _is_clip):
            for some in batches(group, _CLIPS_AHEAD if short else 1):
                if len(some) == 1:
                    yield from self._file(some[0], progress)
                    continue
                done = self._readers.map(lambda path: list(self._file(path, None)), some)
                shown = progress(done, "Searching clips", total=len(some)) if progress else done
                for results in shown:
                    yield from results

    def _file(self, path: Path, progress: Progress | None) -> Iterator[Appearance | Searched]:
        try:
            video = Video(path)
        except VideoError as error:
            yield Searched(path, error=str(error))
            return
        flaws: set[str] = set()
        tracker = Tracker(self._encoder(flaws), self._matcher.margins)
        reporter = Reporter(path, self._matcher, seconds=video.duration or 0.0)
        with video, ThreadPoolExecutor(1, "facesig") as decoder:
            runs = batches(video.frames(1 / SAMPLES), SAMPLES)
            if path.is_file():  # a thread that waits on a pipe could not be stopped
                runs = _one_ahead(runs, decoder)
            if progress:
                total = math.ceil(video.duration) if video.duration else None
                runs = progress(runs, printable(path.name), total=total)
            yield from reporter.appearances(tracker, self._detector(runs))
        flaws |= reporter.ties
        yield Searched(path, reporter.now, reporter.closest, video.damage, tuple(sorted(flaws)))

    def _encoder(self, flaws: set[str]) -> Encode:
        """Give the tracker's encoder. It adds to `flaws` why any face could not be recognised."""

        def encode(observations: Sequence[Observation]) -> list[Face | None]:
            jobs = [Job(self._stage, one.frame.pixels, one.detection) for one in observations]
            results = [job.result() for job in self._scheduler.submit(jobs)]
            flaws.update(flaw for _, flaw in results if flaw)
            return [face for face, _ in results]

        return encode

    def _stage(self, frames: Sequence[Picture], candidates: Sequence[Detection]) -> list[_Encoded]:
        def encode(pipeline: Pipeline) -> list[_Encoded]:
            spotted = Detections.of(candidates, np.arange(len(frames)))
            found = pipeline.locator().sight(Photos(frames), spotted)
            # Skip very weak detections: most are clothes, and a face is sampled again in 0.2 s.
            weak = found.flawed | (found.confidence < TUNED.covered_sure)
            found = found.take(~(found.doubtful & weak))
            results: list[_Encoded] = [(None, None)] * len(frames)
            for at, flaw in zip(found.photo.tolist(), found.flaw.tolist(), strict=True):
                results[at] = None, flaw
            sound = found.take(~found.flawed)
            for at, face in zip(sound.photo.tolist(), pipeline.sign(sound), strict=True):
                results[at] = face, face.flaw if face else None
            return results

        return self._extractor.run(encode, self._scheduler.workers)


def _one_ahead(runs: Iterator[list[Frame]], decoder: Executor) -> Iterator[list[Frame]]:
    """Decode the next run meanwhile, since a frame's few faces seldom keep every core busy."""
    job = decoder.submit(lambda: next(runs, []))
    while run := job.result():
        job = decoder.submit(lambda: next(runs, []))
        yield run


def _is_clip(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with Video(path) as video:
            return video.duration is not None and video.duration <= _CLIP
    except VideoError:
        return True
