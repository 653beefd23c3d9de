"""Runs the stages, in order, on a batch of photos. A retry is the same stages on some rows."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np

from facesig._arrays import Flags, Ids, Image
from facesig.faces.align import SIZE, TEMPLATE
from facesig.faces.pipeline import guesses
from facesig.faces.pipeline.cascade import Cascade
from facesig.faces.pipeline.confirm import confirm, correct_roll
from facesig.faces.pipeline.detect import detect, detect_large, detect_turned
from facesig.faces.pipeline.detectors import BlazeFace, Detector, YuNet
from facesig.faces.pipeline.fit import Mesher, fits_well, weigh_mesh
from facesig.faces.pipeline.judge import judge, suspect_animals
from facesig.faces.pipeline.photos import Photos
from facesig.faces.pipeline.quality import Meter
from facesig.faces.pipeline.records import Detections, Faces
from facesig.faces.pipeline.retouch import need_retouching, retouch
from facesig.faces.sighting import Sighting
from facesig.faces.tuning import TUNED
from facesig.media.picture import Picture
from facesig.networks.engines.engine import engine_for

DetectorName = Literal["yunet", "blazeface", "cascade"]


class Locator(ABC):
    """Finds faces. Threads may share one."""

    @abstractmethod
    def find(self, photos: Photos, limit: int | None = None) -> Faces:
        """Give each photo's faces, the main one first, up to the `limit`-th confident one."""

    @abstractmethod
    def spot(self, photos: Photos, turns: Ids) -> Detections:
        """Give the candidates, unconfirmed, that are upright after so many quarter turns."""

    @abstractmethod
    def sight(self, photos: Photos, candidates: Detections) -> Faces:
        """Confirm and describe candidates, and drop the false positives."""

    @abstractmethod
    def at(self, photos: Photos, given: Detections) -> Faces:
        """Give a face for each detection that the caller supplied."""

    def locate(self, photo: Image, *, limit: int | None = None) -> list[Sighting]:
        """Give up to `limit` faces of one RGB photo."""
        return list(self.find(Photos([Picture.of(photo)]), limit)[:limit])


def locator_for(
    detector: DetectorName | None = "yunet", *, detect: bool = True, device: str = "cpu"
) -> Locator:
    if detector is None or detector == "cascade":
        return _BoxLocator(cascade=detect and detector is not None)
    return _MeshLocator(detector, detect, device)


class _MeshLocator(Locator):
    """Fits a mesh to each face.

    With `detect=False` each image is taken as a crop of one face, and always gives one. At
    112 x 112 it is taken as aligned.
    """

    def __init__(self, detector: str, detect: bool, device: str) -> None:
        engine, self._detect = engine_for(device), detect
        self._detector: Detector = (YuNet if detector == "yunet" else BlazeFace)(engine)
        self._second = BlazeFace(engine) if detector == "yunet" and detect else None
        self._mesher, self._meter = Mesher(engine), Meter(engine)

    def find(self, photos: Photos, limit: int | None = None) -> Faces:
        if not self._detect:
            return self._in_crops(photos)
        faces = self._in_rounds(self._detector, photos, detect(self._detector, photos), limit)
        empty = np.flatnonzero(np.bincount(faces.photo, minlength=len(photos)) == 0)
        if self._second and len(empty) and TUNED.last_resort:
            # YuNet misses one face in forty behind a bold pattern, and BlazeFace sees those.
            found = detect_large(self._second, photos, empty, 0 * empty)
            faces += self._in_rounds(self._second, photos, found, limit)
        return faces.take(faces.photo.argsort(kind="stable"))

    def sight(self, photos: Photos, candidates: Detections) -> Faces:
        if not self._detect:
            return self._in_crops(photos)
        return self._examine(self._detector, photos, candidates)

    def _examine(self, detector: Detector, photos: Photos, candidates: Detections) -> Faces:
        """The stages that follow detection."""
        faces = replace(photos.cut_out(candidates), doubtful=candidates.confidence < detector.sure)
        faces, confirmed = confirm(detector, faces)
        return self._describe(detector, faces.take(confirmed))

    def _describe(
        self, detector: Detector, faces: Faces, may_retouch: Flags | bool = True
    ) -> Faces:
        if not len(faces):
            return faces
        faces = self._mesher.fit(faces)
        faces, turned = correct_roll(detector, faces, ~fits_well(faces))
        if len(turned):
            faces = faces.put(turned, self._mesher.fit(faces.take(turned)))
        faces = weigh_mesh(faces)
        quality = self._meter.measure(faces)
        faces = judge(self._mesher, faces, quality)
        if detector is self._second:  # YuNet missed it, so it must prove to be occluded or faded
            faces = replace(faces, doubtful=np.ones(len(faces), np.bool_))
        elif self._second:
            faces = suspect_animals(self._second, faces)
        if (worn := may_retouch & need_retouching(quality)).any():
            faces = faces.put(worn, self._redescribe(retouch(faces, quality, worn)))
        return faces

    def _redescribe(self, faces: Faces) -> Faces:
        """Re-detect retouched faces, and describe again those that are confirmed."""
        close, confirmed = confirm(self._detector, replace(faces, confidence=0 * faces.confidence))
        close = replace(close, doubtful=close.doubtful & (close.confidence < self._detector.sure))
        return faces.put(confirmed, self._describe(self._detector, close.take(confirmed), False))

    def _in_rounds(
        self, detector: Detector, photos: Photos, found: Detections, limit: int | None
    ) -> Faces:
        """Examine candidates by prominence, in rounds, until `limit` faces are confirmed."""
        found = found.take(np.lexsort((-photos.prominence(found), found.photo)))
        rank = _ranks(found.photo, np.ones(len(found), np.bool_))
        reach = limit or len(found)
        faces = self._examine(detector, photos, found.take(rank < reach))
        while True:
            faces = faces.nms(faces.prominence)  # two candidates may prove to be one face
            if limit is None:
                return faces
            sure = ~(faces.doubtful | faces.maybe_animal)
            wanting = np.bincount(faces.photo[sure], minlength=len(photos)) < limit
            if not (more := wanting[found.photo] & (rank >= reach)).any():
                return faces.take(_ranks(faces.photo, sure) < limit)
            reach *= 4
            faces += self._examine(detector, photos, found.take(more & (rank < reach)))

    def _in_crops(self, photos: Photos) -> Faces:
        faces = photos.cut_out(guesses.as_crops(photos.sizes))
        aligned = (photos.sizes == SIZE).all(axis=1)  # so their pixels go on unchanged
        # Crops differ in their margins, so the detector's points are better, where it has any.
        close, _ = confirm(self._detector, faces.take(~aligned))
        better = close.sides > faces.sides[~aligned] / 2.5
        faces = faces.put(close.photo[better], close.take(better))
        faces = self._describe(self._detector, faces, ~aligned)
        return replace(faces, landmarks=np.where(aligned[:, None, None], TEMPLATE, faces.landmarks))

    def at(self, photos: Photos, given: Detections) -> Faces:
        """Re-detect each face, so that its signature does not depend on the caller's detector."""
        faces = replace(photos.cut_out(given), doubtful=np.ones(len(given), np.bool_))
        found = guesses.best_matches(given, self._detector.near(faces))
        rows, found = found.photo, replace(found, photo=given.photo[found.photo])
        close, confirmed = confirm(self._detector, photos.cut_out(found))
        return self._describe(self._detector, faces.put(rows[confirmed], close.take(confirmed)))

    def spot(self, photos: Photos, turns: Ids) -> Detections:
        if not self._detect:
            return guesses.as_crops(photos.sizes)
        return detect_turned(self._detector, photos, np.arange(len(photos)), turns)


class _BoxLocator(Locator):
    """For recipes that need no mesh. It gives the cascade's boxes, or else each image whole."""

    def __init__(self, *, cascade: bool) -> None:
        self._cascade = Cascade() if cascade else None

    def find(self, photos: Photos, limit: int | None = None) -> Faces:
        faces = photos.boxed(self.spot(photos, np.zeros(len(photos), np.int64)))
        faces = faces.take(np.lexsort((-faces.prominence, faces.photo)))
        return faces.take(_ranks(faces.photo, ~faces.doubtful) < (limit or len(faces)))

    def sight(self, photos: Photos, candidates: Detections) -> Faces:
        return photos.boxed(candidates) if self._cascade else self.find(photos)

    def at(self, photos: Photos, given: Detections) -> Faces:
        return photos.boxed(replace(given, confidence=np.ones(len(given), np.float32)))

    def spot(self, photos: Photos, turns: Ids) -> Detections:
        if not self._cascade:
            return guesses.as_crops(photos.sizes)
        found = Detections.of([])
        for row, picture in enumerate(photos.pictures):
            if not turns[row]:  # its points can't tell a face on its side from an upright one
                found += Detections.of(self._cascade.search(picture.pixels), row)
        return found


def _ranks(photo: Ids, counted: Flags) -> Ids:
    """Give how many counted rows come before each row in its photo. `photo` is sorted."""
    before = counted.cumsum() - counted
    return np.asarray(before - before[np.searchsorted(photo, photo)])
