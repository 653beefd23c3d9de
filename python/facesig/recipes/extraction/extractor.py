"""Turns photos into faces with signatures, by any recipe."""

import operator
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from facesig._blocks import batches
from facesig._files import StrPath
from facesig._threads import once
from facesig.errors import PhotoError
from facesig.faces.boxes import Detection
from facesig.faces.pipeline import guesses
from facesig.faces.pipeline.photos import Photos
from facesig.faces.pipeline.records import Detections, Faces
from facesig.faces.sighting import Sighting
from facesig.media.picture import Picture
from facesig.media.pixels import Channels, check_channels, hidden_pixels, picture_of
from facesig.networks.devices import check_device
from facesig.recipes.extraction.batching import BATCH
from facesig.recipes.extraction.face import Face, Photo
from facesig.recipes.extraction.pipeline import Pipeline
from facesig.recipes.extraction.placement import Placement
from facesig.recipes.extraction.scheduler import ON_CPU, ON_GPU, Job, Scheduler
from facesig.recipes.options import with_attributes
from facesig.recipes.registry import DEFAULT_RECIPE, find_recipe

_Result = TypeVar("_Result")

_VERSION = 12  # raise it when detection, the mesh or the quality test changes: caches depend on it
_SAMPLE = 0.5  # seconds of work, from which the rest of a job can be estimated


class Extractor:
    """Finds the faces in photos and makes their signatures. Threads may share one.

    Args:
        recipe: a name, a trained folder, an ArcFace `.onnx` file, a `Recipe`, a torch module or a
            function of aligned crops.
        device: "cpu", "cuda", "cuda:N", "mps", or "auto", which moves a long job to a GPU.
        attributes: False leaves them out. A folder gives a fine-tuned network's instead.
        detect: False takes each image as a crop of one face.

    Models are fetched and loaded at the first use, or by `load`.
    """

    def __init__(
        self,
        recipe: Any = DEFAULT_RECIPE,
        *,
        device: str = "auto",
        attributes: bool | StrPath = True,
        detect: bool = True,
    ) -> None:
        self.recipe = with_attributes(find_recipe(recipe), attributes)
        self.device = check_device(device)
        self.detect = detect
        self._start()

    def _start(self) -> None:
        self._placement = once(partial(Placement, self.recipe, self.detect, self.device))
        self._shared: dict[int, Scheduler] = {}  # by process, since no thread survives a fork

    def __getstate__(self) -> dict[str, Any]:
        return {"recipe": self.recipe, "device": self.device, "detect": self.detect}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start()

    def __repr__(self) -> str:
        return f"Extractor({self.recipe.name!r}, device={self.device!r})"

    @property
    def cache_key(self) -> str | None:
        """A string that changes whenever the faces could. None if the recipe has no version."""
        if self.recipe.version is None:
            return None
        return f"{self.recipe.name}/{self.recipe.version}/detect={self.detect}/{_VERSION}"

    def load(self) -> None:
        """Fetch and load the models now. Raises ModelError if that can't be done."""
        self._pipeline.load()

    def locate(self, photo: Any, *, mask: Any = None, limit: int | None = None) -> list[Sighting]:
        """Find the faces as `extract` does, the doubtful ones too, but make no signatures."""
        _check_limit(limit)
        photos = _alone(photo, mask)
        return list(self._pipeline.locator().find(photos, limit)[:limit])

    def spot(self, photo: Any) -> list[Detection]:
        """Run only the detector, and give its unconfirmed, upright candidates."""
        photos = _alone(photo)
        return self._pipeline.locator().spot(photos, np.zeros(1, np.int64)).listed()

    def sight(self, photo: Any, candidate: Detection) -> Sighting | None:
        """Locate one of `spot`'s candidates, for `sign`. None if it is a false positive."""
        photos = _alone(photo)
        return next(iter(self._pipeline.locator().sight(photos, Detections.of([candidate]))), None)

    def extract(
        self,
        image: Any,
        boxes: Any = None,
        landmarks: Any = None,
        channels: Channels = "rgb",
        *,
        mask: Any = None,
        limit: int | None = None,
    ) -> list[Face]:
        """Give a photo's faces, the main one first. Raises PhotoError if it can't be read.

        With `boxes` or `landmarks`, give one face for each, in their order. Its own box and
        landmarks are refined, and if there is no face in that place, it has a `flaw`.

        Args:
            image: a path, a file's bytes, a Pillow image or a `(height, width, 3)` array.
            boxes: `(n, 4)` x1, y1, x2, y2 from another detector. They may be loose.
            landmarks: `(n, 5, 2)` eyes, nose and mouth corners, the image's left first.
            channels: an array's order, "rgb" or OpenCV's "bgr".
            mask: `(height, width)` flags, True where you know that something hides a face.
            limit: the most faces to give; 1 spends no time on bystanders.
        """
        _check_limit(limit)
        photos = _alone(image, mask, channels)
        if boxes is None and landmarks is None:
            return self.run(lambda pipeline: pipeline.extract(photos, limit))[0]
        given = guesses.given(boxes, landmarks, photos.pictures[0].shape).take(slice(limit))
        faces = self.run(lambda line: line.sign(line.locator().at(photos, given), keep=True))
        return [face for face in faces if face]

    def sign(self, sightings: Sequence[Sighting]) -> list[Face | None]:
        """Encode what `locate` found, in any photos. A false positive gives None."""
        if not sightings:
            return []
        return self.run(lambda pipeline: pipeline.sign(Faces.from_sightings(sightings)))

    def extract_many(
        self, photos: Iterable[Any], *, limit: int | None = None, channels: Channels = "rgb"
    ) -> Iterator[Photo]:
        """Give a `Photo` for each path or array, lazily and in order, using every core.

        A photo that can't be read has an `error`, and the rest go on. An item may also be a
        function that makes the array: it is called on a worker thread.
        """
        if isinstance(photos, str | bytes | os.PathLike):
            raise TypeError("extract_many takes a list of photos: for one photo, call extract")
        _check_limit(limit)
        check_channels(channels)
        return self._many(iter(photos), operator.length_hint(photos), limit, channels)

    def submit(self, photo: Any, *, limit: int | None = None) -> Future[Photo]:
        """Do as `extract_many` for one photo, and return at once. Photos that wait share a batch.

        A photo whose future is cancelled before its turn is skipped.
        """
        _check_limit(limit)
        if (scheduler := self._shared.get(os.getpid())) is None:
            scheduler = self._shared.setdefault(os.getpid(), self.scheduler())
        stage = _Extraction(self, limit, scheduler.workers)
        return scheduler.submit([Job(stage, photo, photo, refused=_refused)])[0]

    def scheduler(self) -> Scheduler:
        """Load the models, and give a new scheduler whose batches suit the device in use."""
        self.load()  # on this thread, where Ctrl-C can stop a download
        placement = self._placement()
        return Scheduler(lambda: ON_CPU if placement.pipeline.device == "cpu" else ON_GPU)

    def run(self, work: Callable[[Pipeline], _Result], workers: int = 1) -> _Result:
        """Call `work` with the current device's pipeline, as one of `workers` threads."""
        placement = self._placement()
        start, result = time.perf_counter(), work(placement.pipeline)
        placement.worked((time.perf_counter() - start) / workers)
        return result

    @property
    def _pipeline(self) -> Pipeline:
        return self._placement().pipeline

    def _many(
        self, photos: Iterator[Any], total: int, limit: int | None, channels: Channels
    ) -> Iterator[Photo]:
        """An item that is a `Photo` already, as from a cache, passes through and loads nothing."""
        while (first := deque(islice(photos, 1))) and isinstance(first[0], Photo):
            total -= 1
            yield first.pop()
        if not first:
            return

        def job(photo: Any) -> Job[Any]:
            made: Job[Any] = Job(stage, photo, photo, channels, _refused)
            if isinstance(photo, Photo):
                made.future.set_result(photo)
            return made

        with self.scheduler() as scheduler:
            extraction = _Extraction(self, limit, scheduler.workers)
            stage = extraction if self.recipe.concurrent else extraction.locate
            items = chain((first.pop() for _ in range(1)), photos)  # which then keeps no photo
            results = scheduler.in_order(map(job, items))
            if not self.recipe.concurrent:  # so it runs on the caller's thread, in fixed batches
                results = chain.from_iterable(map(extraction.sign, batches(results, BATCH)))
            for done, result in enumerate(results, 1):
                if extraction.seconds > _SAMPLE:
                    self._placement().worked(0, extraction.seconds * (total - done) / done)
                yield result


class _Located(NamedTuple):
    source: Any
    sightings: list[Sighting]


@dataclass
class _Extraction:
    """The scheduler's stage for whole photos. It adds up the seconds that they have taken."""

    extractor: Extractor
    limit: int | None
    workers: int
    seconds: float = field(default=0.0, compare=False)

    def __call__(self, pictures: Sequence[Picture], sources: Sequence[Any]) -> list[Photo]:
        faces = self._run(lambda line: line.extract(Photos(pictures), self.limit), self.workers)
        return list(map(Photo, sources, faces))

    def locate(self, pictures: Sequence[Picture], sources: Sequence[Any]) -> list[_Located]:
        found = self._run(lambda line: line.find(Photos(pictures), self.limit), self.workers)
        located = [_Located(source, []) for source in sources]
        for photo, sighting in zip(found.photo.tolist(), found, strict=True):
            located[photo].sightings.append(sighting)
        return located

    def sign(self, photos: Sequence[_Located | Photo]) -> list[Photo]:
        own = [one.sightings if isinstance(one, _Located) else [] for one in photos]
        faces: list[list[Face]] = [[] for _ in photos]
        if any(own):
            found = Faces.from_sightings([*chain.from_iterable(own)])
            found = replace(found, photo=np.arange(len(own)).repeat([*map(len, own)]))
            faces = self._run(lambda line: line.by_photo(found, len(own), self.limit), 1)
        pairs = zip(photos, faces, strict=True)
        return [Photo(one.source, its) if isinstance(one, _Located) else one for one, its in pairs]

    def _run(self, work: Callable[[Pipeline], _Result], workers: int) -> _Result:
        start, result = time.perf_counter(), self.extractor.run(work, workers)
        self.seconds += (time.perf_counter() - start) / workers
        return result


def _refused(source: Any, error: PhotoError) -> Photo:
    return Photo(source, [], str(error))


def _alone(photo: Any, mask: Any = None, channels: Channels = "rgb") -> Photos:
    picture = picture_of(photo, channels)
    return Photos([picture], [hidden_pixels(mask, picture)])


def _check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, or None for every face, not {limit}")
