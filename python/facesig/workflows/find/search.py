"""Searches videos and photos, one file after another, for the people in a gallery."""

import logging
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from facesig import runtime
from facesig._arrays import Flags
from facesig._files import StrPath
from facesig._text import printable
from facesig._threads import one_torch_thread
from facesig.datasets.folders import VIDEO_SUFFIXES, find_photos
from facesig.errors import FacesigError, VideoError
from facesig.faces.tuning import TUNED
from facesig.gallery import Decision, Gallery, is_gallery
from facesig.matcher import Scorer, as_matcher
from facesig.media.pixels import Channels, check_channels
from facesig.media.video import Frame, Video
from facesig.recipes import Extractor, Face, Photo, Sighting
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.extraction import blocks, extract_cached
from facesig.workflows.find.detection import Detected, FrameDetector
from facesig.workflows.find.matching import TrackMatcher
from facesig.workflows.find.results import Appearance, Miss, Searched
from facesig.workflows.find.stream import runs_of, sampled
from facesig.workflows.find.track import Observation, Track
from facesig.workflows.find.tracking import ABSENCE, Encode, Tracker
from facesig.workflows.known import enrol_folder
from facesig.workflows.photos import is_video
from facesig.workflows.progress import Progress
from facesig.workflows.recipe_source import recalled
from facesig.workflows.subject import subject

logger = logging.getLogger(__name__)

_SAMPLES = 5  # a second
_RUN = 0.8  # seconds of a stream's frames that are searched together
_MOST_WORKERS = 8  # two seconds' frames are all that there is to share out
# A new face's first checks follow one another, so one short clip can't keep the workers busy.
_CLIP = 10.0  # seconds
_MOST_CLIPS = 4  # read at once; each holds a few seconds' frames
_CLIPS_AHEAD = 32  # of the caller


def find(known: Any, paths: StrPath | Iterable[StrPath], **options: Any) -> Iterator[Appearance]:
    """Give each appearance as soon as it is over. A damaged file is logged as a warning.

    It takes `Finder`'s arguments, and the videos, photos or folders to search.
    """

    def appearances(results: Iterable[Appearance | Searched]) -> Iterator[Appearance]:
        for result in results:
            if isinstance(result, Appearance):
                yield result
            elif result.error:
                logger.warning("%s: %s", result.path, result.error)

    return appearances(Finder(known, **options).search(paths))


def wanted(
    known: Any,
    extractor: Extractor,
    *,
    exclude: Sequence[str] = (),
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Gallery:
    """Make a gallery of a folder of people, or of the main face of a photo's file or array."""
    if isinstance(known, str | os.PathLike):
        if Path(known).is_dir():
            return enrol_folder(known, extractor, exclude=exclude, cache=cache, progress=progress)
        if Path(known).suffix.lower() in VIDEO_SUFFIXES:
            raise FacesigError(f"{known} is a video: give a photo of the person to find first")
        (photo,) = extract_cached(extractor, find_photos([known]), cache=cache)
        label, source = Path(known).stem, os.fspath(known)
    else:
        photo, label, source = Photo(None, extractor.extract(known)), None, None
    face = subject(photo, drop_weak=True)
    if isinstance(face, str):
        raise FacesigError(f"can't search for the person in {source or 'the photo'}: {face}")
    if len(photo.faces) > 1:
        logger.info("searching for the face at %d %d %d %d, the photo's main one", *face.box)
    gallery = Gallery()
    gallery.add(face.signature, labels=label, sources=source)
    return gallery


class Finder:
    """Finds known people in videos and photos. Several threads may search with one.

    Args:
        known: a photo's path or RGB array, a `Gallery` or its path, a folder of `Name/*.jpg` or
            `Name.jpg`, or `Signatures` of one person.
        extractor: by default of the gallery's recipe, or else of the default one.
        matcher: by default `combined`. One that is fitted must have been, on this gallery.
        threshold: the lowest score that is a match, in place of the calibrated one.
        patches: `(m,)` flags, such as `patches_called` gives, to compare on those alone.
        cache: for photos. Nothing of a video is ever cached.
    """

    def __init__(
        self,
        known: Any,
        *,
        extractor: Extractor | None = None,
        matcher: Scorer | None = None,
        threshold: float | None = None,
        patches: Flags | None = None,
        cache: SignatureCache | None = None,
    ) -> None:
        if isinstance(known, Signatures):
            signatures, known = known, Gallery()
            known.add(signatures)
        elif isinstance(known, str | os.PathLike) and is_gallery(Path(known)):
            known = Gallery.open(known)
        stored = isinstance(known, Gallery)
        if stored and not len(known):
            raise ValueError("the gallery is empty, so there is nobody to search for")
        self.extractor = extractor or (_extractor_for(known) if stored else Extractor())
        self.gallery: Gallery = known if stored else wanted(known, self.extractor, cache=cache)
        recipe, self._cache = self.extractor.recipe, cache
        if self.gallery.recipe != recipe.name:
            raise ValueError(
                f"the gallery is of recipe {self.gallery.recipe!r}, but the extractor is of "
                f"{recipe.name!r}: their signatures can't be compared"
            )
        if recipe.detector is None and threshold is None:
            raise ValueError(
                "this recipe compares whole pictures, so any stranger in the same room could "
                "match: use one that finds faces, such as `facesig train vlad` makes, or "
                "give a threshold of your own"
            )
        self.matcher = as_matcher(matcher or recipe.matcher())
        self._matching = TrackMatcher(
            self.gallery, recipe.calibration, self.matcher, threshold, patches
        )

    def search(
        self, paths: StrPath | Iterable[StrPath], *, progress: Progress | None = None
    ) -> Generator[Appearance | Searched, None, None]:
        """Give, lazily and file by file, each appearance and then a `Searched`.

        Raises:
            OSError: a path does not exist.
        """
        files = find_photos([paths] if isinstance(paths, str | os.PathLike) else paths, videos=True)
        return self._search([(path, is_video(path)) for path in files], progress)

    def watch(
        self,
        frames: Iterable[tuple[float, Any]],
        *,
        channels: Channels = "rgb",
        longest: float | None = None,
        name: StrPath = "stream",
    ) -> Generator[Appearance, None, None]:
        """Give each appearance in a live stream as soon as it is over. Memory stays flat.

        Args:
            frames: `(seconds, image)` pairs, by any clock that rises. Five a second are used.
            channels: the arrays' order, "rgb" or OpenCV's "bgr".
            longest: seconds after which someone who stays in view is reported, and then anew.
            name: the appearances' `path`.
        """
        check_channels(channels)
        if longest is not None and not longest > 0:
            raise ValueError(f"longest must be above 0 seconds, or None, not {longest}")
        samples = sampled(iter(frames), 1 / _SAMPLES, channels)
        return self._watch(samples, Path(name), longest or math.inf)

    def _watch(
        self, frames: Iterable[Frame], name: Path, longest: float
    ) -> Generator[Appearance, None, None]:
        self.extractor.load()  # now, so that the first face does not wait for it
        with self._workers() as workers:
            tracker = Tracker(self._encoder(workers, set()), self._matching.margins)
            detected = FrameDetector(self.extractor, workers)(runs_of(frames, _RUN), live=True)
            yield from _Verdicts(name, self._matching, tracker, 0.0).on(detected, longest)

    def _workers(self) -> ThreadPoolExecutor:
        set_up = one_torch_thread if self.extractor.recipe.uses_torch else None
        return ThreadPoolExecutor(min(runtime().threads, _MOST_WORKERS), "facesig", set_up)

    def _search(
        self, files: Sequence[tuple[Path, bool]], progress: Progress | None
    ) -> Generator[Appearance | Searched, None, None]:
        photos = sum(not moving for _, moving in files)
        workers = self._workers()
        readers = ThreadPoolExecutor(min(runtime().threads, _MOST_CLIPS), "facesig")
        search = partial(self._video, FrameDetector(self.extractor, workers), workers)
        try:
            for moving, group in groupby(files, lambda file: file[1]):
                paths = [path for path, _ in group]
                if moving:
                    yield from _videos(paths, search, readers, progress)
                    continue
                read = extract_cached(self.extractor, paths, cache=self._cache, progress=progress)
                for photo in read:
                    yield from self._photo(photo, photos)
        finally:
            workers.shutdown(cancel_futures=True)  # first, since that stops the readers too
            readers.shutdown(cancel_futures=True)

    def _photo(self, photo: Photo, photos: int) -> Iterator[Appearance | Searched]:
        probes, closest = [face.signature for face in photo.faces], None
        decisions = self._matching.photo(Signatures.concat(probes), photos) if probes else []
        for face, made in zip(photo.faces, decisions, strict=True):
            if made.match:
                verdict = made.score, made.threshold, made.label
                yield Appearance(photo.path, None, None, *verdict, None, face.box, face.signature)
            else:
                closest = _closer(closest, made)
        flaws = {face.flaw for face in photo.faces if face.flaw}
        yield Searched(photo.path, None, closest, photo.error, tuple(sorted(flaws)))

    def _encoder(self, workers: Executor, flaws: set[str]) -> Encode:
        def encode(observation: Observation) -> Face | None:
            sighting = self.extractor.sight(observation.frame.pixels, observation.detection)
            if sighting is None or (sighting.doubtful and not _worth_encoding(sighting)):
                return None
            face = None if sighting.flaw else self.extractor.sign([sighting])[0]
            if flaw := (face or sighting).flaw:
                flaws.add(flaw)
            return face

        return lambda observations: list(workers.map(encode, observations))

    def _video(
        self, detector: FrameDetector, workers: Executor, path: Path, progress: Progress | None
    ) -> Iterator[Appearance | Searched]:
        try:
            video = Video(path)
        except VideoError as error:
            yield Searched(path, error=str(error))
            return
        self.extractor.load()  # before a worker starts, so that it knows whether torch is in use
        flaws: set[str] = set()
        tracker = Tracker(self._encoder(workers, flaws), self._matching.margins)
        verdicts = _Verdicts(path, self._matching, tracker, video.duration or 0.0)
        with video, ThreadPoolExecutor(1, "facesig") as decoder:
            runs = blocks(video.frames(1 / _SAMPLES), _SAMPLES)
            if path.is_file():  # a thread that waits on a pipe could not be stopped
                runs = _one_ahead(runs, decoder)
            if progress:
                total = math.ceil(video.duration) if video.duration else None
                runs = progress(runs, printable(path.name), total=total)
            yield from verdicts.on(detector(runs))
        yield Searched(path, verdicts.now, verdicts.closest, video.damage, tuple(sorted(flaws)))


def _one_ahead(runs: Iterator[list[Frame]], decoder: Executor) -> Iterator[list[Frame]]:
    """Decode the next run meanwhile, since a frame's few faces seldom keep every core busy."""
    job = decoder.submit(lambda: next(runs, []))
    while run := job.result():
        job = decoder.submit(lambda: next(runs, []))
        yield run


def _worth_encoding(doubtful: Sighting) -> bool:
    """Most very weak detections are clothes, and a covered face has five chances a second."""
    return not doubtful.flaw and doubtful.confidence >= TUNED.covered_sure


def _videos(
    paths: Sequence[Path],
    search: Callable[[Path, Progress | None], Iterator[Appearance | Searched]],
    readers: Executor,
    progress: Progress | None,
) -> Iterator[Appearance | Searched]:
    """Search short clips side by side, and a long video alone, so that its results stream."""
    for short, group in groupby(paths, _is_clip):
        for some in blocks(group, _CLIPS_AHEAD if short else 1):
            if len(some) == 1:
                yield from search(some[0], progress)
                continue
            done = readers.map(lambda path: list(search(path, None)), some)
            for results in progress(done, "Searching clips", total=len(some)) if progress else done:
                yield from results


def _is_clip(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with Video(path) as video:
            return video.duration is not None and video.duration <= _CLIP
    except VideoError:
        return True


class _Verdicts:
    """Judges one video's tracks as they end."""

    def __init__(self, path: Path, matcher: TrackMatcher, tracker: Tracker, seconds: float) -> None:
        self._path, self._matcher, self._tracker, self._seconds = path, matcher, tracker, seconds
        self._strangers, self._origin = 0, math.inf
        self.now: float | None = None
        self.closest: Miss | None = None

    def on(self, frames: Iterable[Detected], longest: float = math.inf) -> Iterator[Appearance]:
        for frame, detections in frames:
            self._origin, self.now = min(self._origin, frame.start), frame.end
            self._tracker.see(frame, detections)
            yield from self._until(frame.end, longest)
        self._tracker.finish()
        yield from self._until(math.inf, longest)

    def _until(self, now: float, longest: float) -> Iterator[Appearance]:
        while track := self._tracker.pop_ended(now, longest):
            # A stream states no length, and its clock may have any origin.
            self._seconds = max(self._seconds, track.end - self._origin)
            made = self._decide(track)
            if not made.match:
                self._strangers += 1
                self.closest = _closer(self.closest, made)
            elif sequel := self._sequel(track, made):
                sequel.absorb(track)
            else:
                _, box, still = track.clearest
                told = track.start, track.end, made.score, made.threshold, made.label, still.time
                yield Appearance(self._path, *told, box, track.pool.signature(), track.stills())

    def _decide(self, track: Track) -> Decision:
        return self._matcher.track(track.pool.signature(), self._seconds, self._strangers)

    def _sequel(self, track: Track, made: Decision) -> Track | None:
        """Give a track of the same person with no absence between, such as of their profile."""
        for other in self._tracker.tracks:
            if max(other.start - track.awaited, track.start - other.awaited) >= ABSENCE:
                continue
            theirs = self._decide(other)
            same = theirs.id == made.id or (made.label is not None and theirs.label == made.label)
            pools = track.pool.signature(), other.pool.signature()
            if theirs.match and same and self._matcher.one_person(*pools):
                return other
        return None


def _closer(closest: Miss | None, made: Decision) -> Miss | None:
    miss = Miss(made.score, made.threshold)
    nearer = math.isfinite(miss.margin) and (closest is None or miss.margin > closest.margin)
    return miss if nearer else closest


def _extractor_for(gallery: Gallery) -> Extractor:
    if gallery.space is None or gallery.recipe is None:
        raise ValueError("the signatures name no recipe, so faces can't be compared with them")
    source = recalled(gallery.path, gallery.recipe) if gallery.path else None
    return Extractor(source or gallery.recipe, attributes=bool(gallery.space.attributes))
