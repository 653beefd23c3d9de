"""Runs videos and live streams through the detector and the tracker, on a pool of threads."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from facesig import runtime
from facesig._blocks import batches
from facesig._text import printable
from facesig._threads import one_torch_thread
from facesig.errors import VideoError
from facesig.faces.tuning import TUNED
from facesig.media.video import Frame, Video
from facesig.recipes import Extractor, Face, Sighting
from facesig.workflows.find.detection import FrameDetector
from facesig.workflows.find.matching import TrackMatcher
from facesig.workflows.find.reporting import Reporter
from facesig.workflows.find.results import Appearance, Searched
from facesig.workflows.find.stream import SAMPLES, Stream
from facesig.workflows.find.track import Observation
from facesig.workflows.find.tracking import Encode, Tracker
from facesig.workflows.progress import Progress

_MOST_WORKERS = 8  # only two seconds' frames are in memory at once, so more would be idle
# A new track's first faces are encoded one after another, so one short clip can't use every core.
_CLIP = 10.0  # seconds; videos up to this length are searched side by side
_MOST_CLIPS = 4  # read at once; each holds a few seconds' frames
_CLIPS_AHEAD = 32  # searched before the caller asks for their results
_LIVE_CHECK = 0.5  # seconds between a face's encodings at most, so that a name is never long due


class VideoSearch:
    """Searches videos and streams for a gallery's people. `close` stops its threads."""

    def __init__(self, extractor: Extractor, matcher: TrackMatcher) -> None:
        self._extractor, self._matcher = extractor, matcher
        set_up = one_torch_thread if extractor.recipe.uses_torch else None
        self._workers = ThreadPoolExecutor(min(runtime().threads, _MOST_WORKERS), "facesig", set_up)
        self._readers = ThreadPoolExecutor(min(runtime().threads, _MOST_CLIPS), "facesig")
        self._detector = FrameDetector(extractor, self._workers)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)  # first, since that stops the readers too
        self._readers.shutdown(cancel_futures=True)

    def live(self, stream: Stream, reporter: Reporter) -> Iterator[Appearance]:
        self._extractor.load()  # now, so that the first face does not wait for it
        tracker = Tracker(self._encoder(set()), self._matcher.margins, _LIVE_CHECK)
        return reporter.appearances(tracker, self._detector.live(stream))

    def files(
        self, paths: Sequence[Path], progress: Progress | None
    ) -> Iterator[Appearance | Searched]:
        """Search short clips side by side, and a long video alone, so that its results stream."""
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
        self._extractor.load()  # before a worker starts, so that it knows whether torch is in use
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
        yield Searched(path, reporter.now, reporter.closest, video.damage, tuple(sorted(flaws)))

    def _encoder(self, flaws: set[str]) -> Encode:
        """Give the tracker's encoder. It adds to `flaws` why any face could not be recognised."""

        def encode(observation: Observation) -> Face | None:
            sighting = self._extractor.sight(observation.frame.pixels, observation.detection)
            if sighting is None or (sighting.doubtful and not _worth_encoding(sighting)):
                return None
            face = None if sighting.flaw else self._extractor.sign([sighting])[0]
            if flaw := (face or sighting).flaw:
                flaws.add(flaw)
            return face

        return lambda observations: list(self._workers.map(encode, observations))


def _one_ahead(runs: Iterator[list[Frame]], decoder: Executor) -> Iterator[list[Frame]]:
    """Decode the next run meanwhile, since a frame's few faces seldom keep every core busy."""
    job = decoder.submit(lambda: next(runs, []))
    while run := job.result():
        job = decoder.submit(lambda: next(runs, []))
        yield run


def _worth_encoding(doubtful: Sighting) -> bool:
    """Skip very weak detections: most are clothes, and a real face is sampled again in 0.2 s."""
    return not doubtful.flaw and doubtful.confidence >= TUNED.covered_sure


def _is_clip(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with Video(path) as video:
            return video.duration is not None and video.duration <= _CLIP
    except VideoError:
        return True
