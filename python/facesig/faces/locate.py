"""Locates the faces in a photo: detection, the mesh and the pose, the main face first."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

import cv2
import numpy as np

from facesig._arrays import Flags, Floats, Image
from facesig.faces.align import SIZE, TEMPLATE, Affine, aligned_crop, invert, similarity, warp
from facesig.faces.cascade import Cascade
from facesig.faces.detect import BlazeFace, Box, Detection, Detector, YuNet, reduced, same_face
from facesig.faces.mesh import Mesher, Pose, five_points, pose_of
from facesig.faces.quality import brightened, flaw_of, may_be_negative
from facesig.faces.tuning import TUNED

DetectorName = Literal["yunet", "blazeface", "cascade"]


@dataclass(frozen=True, eq=False)
class Sighting:
    """One face, as a recipe gets it.

    Attributes:
        image: the RGB pixels round the face, reduced if it is large. The coordinates below are in
            this image, which ends where the photo does or well clear of the face.
        points: the detector's eyes, nose and mouth corners, `(5, 2)`.
        mesh: `(468, 3)` in pixels; a smaller z is nearer. Empty if the recipe has no detector.
        landmarks: the same five points, from the mesh.
        mask: True for the pixels that the caller says are hidden.
        flaw: why the face can't be told, such as "too small".
        prominence: how much the photo is of this face, by its size and its place.
        to_photo: the 2 x 3 matrix from this image's pixels to the photo's.
        doubtful: neither the detector nor the mesh is sure that this is a face. The Extractor
            keeps it only if it turns out to be covered, which would explain their doubt.
    """

    image: Image
    box: Box
    confidence: float
    points: Floats
    mesh: Floats
    landmarks: Floats
    pose: Pose
    mask: Flags | None = None
    flaw: str | None = None
    prominence: float = 1.0
    to_photo: Affine = field(default_factory=lambda: np.eye(2, 3))
    doubtful: bool = False

    def crop(self, size: int = SIZE) -> Image:
        """Give the aligned RGB crop."""
        return aligned_crop(self.image, self.landmarks, size)


class Locator:
    """Finds faces with OpenCV alone. One serves many threads.

    With `detect=False` each image is taken as a crop of one face, and always gives one. At
    112 x 112 it is taken as aligned. With no detector there is no mesh, and the image stays whole.
    Nor is there one with "cascade", whose sightings show the face's box and no more.
    """

    def __init__(self, detector: DetectorName | None = "yunet", *, detect: bool = True) -> None:
        self._name, self._detect = detector, detect
        self._models: tuple[Detector, Mesher] | None = None
        if detector in ("yunet", "blazeface"):
            self._models = YuNet() if detector == "yunet" else BlazeFace(), Mesher()
        self._last_resort = BlazeFace() if detector == "yunet" and detect else None
        self._cascade = Cascade() if detector == "cascade" and detect else None

    def __reduce__(self) -> tuple[object, ...]:
        return _locator, (self._name, self._detect)

    def locate(
        self, photo: Image, *, mask: Flags | None = None, limit: int | None = None
    ) -> list[Sighting]:
        """Give up to `limit` faces of an RGB photo, the main one first."""
        return list(islice(self.sightings(photo, mask), limit))

    def sightings(self, photo: Image, mask: Flags | None = None) -> Iterator[Sighting]:
        """Give the faces one by one, so that those not asked for cost nothing."""
        if self._cascade:
            for found in sorted(self._cascade.search(photo), key=lambda d: -_prominence(d, photo)):
                yield _boxed(photo, found, mask)
        elif self._models is None:
            whole = _as_crop(photo)
            mesh, pose = np.empty((0, 3), np.float32), Pose(0, 0, 0)
            yield Sighting(photo, whole.box, 1, whole.points, mesh, whole.points, pose, mask)
        elif self._detect:
            face = None
            for face in self._every_face(photo, mask, *self._models):
                yield face
            # YuNet misses one face in forty behind a bold pattern, and BlazeFace sees those.
            if face is None and self._last_resort:
                for face in self._every_face(photo, mask, self._last_resort, self._models[1]):
                    yield replace(face, doubtful=True)
        else:
            yield self._only_face(photo, mask, *self._models)

    def spot(self, photo: Image) -> list[Detection]:
        """Give the detector's candidates, unconfirmed. Without detection, the whole image."""
        if self._cascade:
            return self._cascade.search(photo)
        if self._models is None or not self._detect:
            return [_as_crop(photo)]
        return self._models[0].search(photo)

    def sight(self, photo: Image, candidate: Detection) -> Sighting | None:
        """Look closely at one of `spot`'s candidates. None if it is no face after all."""
        if self._cascade:
            return _boxed(photo, candidate, None)
        if self._models is None or not self._detect:
            return next(self.sightings(photo))
        (detector, mesher), cut = self._models, _CutOut(photo, candidate)
        face = detector.confirm(cut.image, candidate.moved(cut.matrix))
        sure = candidate.confidence >= detector.SURE
        return None if face is None else cut.sighting(face, mesher, None, sure=sure)

    def _every_face(
        self, photo: Image, mask: Flags | None, detector: Detector, mesher: Mesher
    ) -> Iterator[Sighting]:
        boxes: list[Box] = []
        for candidate in sorted(detector.search(photo), key=lambda d: -_prominence(d, photo)):
            cut = _CutOut(photo, candidate)
            face = detector.confirm(cut.image, candidate.moved(cut.matrix))
            if face is None:
                continue
            box = face.moved(invert(cut.matrix)).box
            if not any(same_face(box, other) for other in boxes):
                boxes.append(box)
                yield cut.sighting(face, mesher, mask, sure=candidate.confidence >= detector.SURE)

    def _only_face(
        self, photo: Image, mask: Flags | None, detector: Detector, mesher: Mesher
    ) -> Sighting:
        guess = _as_crop(photo)
        cut = _CutOut(photo, guess)
        guess = guess.moved(cut.matrix)
        if photo.shape[:2] == (SIZE, SIZE):  # aligned already, so its pixels go on unchanged
            return replace(cut.sighting(guess, mesher, mask), landmarks=TEMPLATE)
        # Crops differ in their margins, so the detector's points are better, where it has any.
        face = detector.confirm(cut.image, guess)
        return cut.sighting(face if face and face.side > guess.side / 2.5 else guess, mesher, mask)


class _CutOut:
    """The part of a photo round one face, so that a large photo need not be kept or re-read."""

    def __init__(self, photo: Image, face: Detection) -> None:
        reach, (x, y) = face.side * TUNED.face_context, face.centre
        left = int(np.clip(x - reach, 0, photo.shape[1] - 1))
        top = int(np.clip(y - reach, 0, photo.shape[0] - 1))
        self._part = np.s_[top : max(int(y + reach), top) + 1, left : max(int(x + reach), left) + 1]
        self._scale = min(1.0, TUNED.largest_face / max(face.side, 1))
        self._prominence = _prominence(face, photo)
        image, self.matrix = reduced(photo[self._part], self._scale)
        self.image = image.copy()
        self.matrix[:, 2] -= self.matrix[:, :2] @ [left, top]

    def sighting(
        self, face: Detection, mesher: Mesher, mask: Flags | None, *, sure: bool = True
    ) -> Sighting:
        mesh, presence = mesher(self.image, face)
        landmarks, pose = five_points(mesh), pose_of(mesh)
        apart = np.linalg.norm(landmarks - face.points, axis=1).mean()
        agree = apart < TUNED.mesh_agreement * face.side
        plausible = agree and (presence > TUNED.mesh_presence or abs(pose.yaw) > TUNED.profile_yaw)
        if mask is not None:
            mask = reduced(mask[self._part].astype(np.uint8) * np.uint8(255), self._scale)[0] > 0
        to_crop = similarity(landmarks)
        crop = warp(self.image, to_crop, SIZE, cv2.BORDER_REPLICATE)
        flaw = flaw_of(self.image, crop, to_crop, self._scale)
        # The mesh has the last word: it knows a face far better the right way round.
        needed = max(presence + TUNED.negative_gain, TUNED.mesh_presence)
        if may_be_negative(crop) and mesher(~self.image, face)[1] > needed:
            flaw = "a negative"
        return Sighting(
            brightened(self.image, crop),
            face.box,
            face.confidence,
            face.points,
            mesh,
            landmarks,
            pose,
            mask,
            flaw,
            self._prominence,
            invert(self.matrix),
            not (sure or plausible),
        )


def _boxed(photo: Image, face: Detection, mask: Flags | None) -> Sighting:
    """Give just the pixels in a face's box, with no mesh."""
    corners = np.rint(np.reshape(face.box, (2, 2))).astype(int)
    left, top = corners[0].clip(0, np.array(photo.shape[1::-1]) - 1)
    part = np.s_[top : max(corners[1, 1], top + 1), left : max(corners[1, 0], left + 1)]
    to_photo = np.array([[1.0, 0, left], [0, 1, top]])
    box, confidence, points = face.moved(invert(to_photo))
    return Sighting(
        photo[part].copy(),
        box,
        confidence,
        points,
        np.empty((0, 3), np.float32),
        points,
        Pose(0, 0, 0),
        None if mask is None else mask[part],
        prominence=_prominence(face, photo),
        to_photo=to_photo,
    )


def _prominence(face: Detection, photo: Image) -> float:
    """A face's size as a share of the photo, discounted by its distance from the centre."""
    size = np.array(photo.shape[1::-1])
    x1, y1, x2, y2 = face.box
    away = np.linalg.norm((np.array(face.centre) - size / 2) / size.max())
    share = np.sqrt(max((x2 - x1) * (y2 - y1), 0) / size.prod())
    bonus = TUNED.centre_bonus * np.exp(-0.5 * (away / TUNED.centre_spread) ** 2)
    return float(share * (1 - TUNED.centre_bonus + bonus))


def _as_crop(photo: Image) -> Detection:
    height, width = photo.shape[:2]
    points = TEMPLATE * np.array([width, height], np.float32) / SIZE
    return Detection((0.0, 0.0, float(width), float(height)), 1.0, points.astype(np.float32))


def _locator(detector: DetectorName | None, detect: bool) -> Locator:
    return Locator(detector, detect=detect)
