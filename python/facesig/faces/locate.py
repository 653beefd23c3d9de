"""Locates the faces in a photo: detection, the mesh and the pose, the main face first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

import cv2
import numpy as np

from facesig._arrays import Flags, Floats, Image
from facesig.faces.align import (
    SIZE,
    TEMPLATE,
    invert,
    scale_of,
    similarity,
    warp,
)
from facesig.faces.boxes import Detection
from facesig.faces.cascade import Cascade
from facesig.faces.detect import BlazeFace, Detector, Places, YuNet, confirmed
from facesig.faces.given import meant
from facesig.faces.mesh import Mesher, Pose, five_points, pose_of
from facesig.faces.quality import brightened, flaw_of, may_be_negative
from facesig.faces.search import search
from facesig.faces.sighting import Sighting
from facesig.faces.tuning import TUNED
from facesig.media.picture import Picture

DetectorName = Literal["yunet", "blazeface", "cascade"]


class _Models(NamedTuple):
    detector: Detector
    mesher: Mesher
    second: Detector | None = None  # for a second opinion


class Locator:
    """Finds faces. One serves many threads.

    With `detect=False` each image is taken as a crop of one face, and always gives one. At
    112 x 112 it is taken as aligned. With no detector there is no mesh, and the image stays whole.
    Nor is there one with "cascade", whose sightings show the face's box and no more.
    """

    def __init__(self, detector: DetectorName | None = "yunet", *, detect: bool = True) -> None:
        self._name, self._detect = detector, detect
        self._models: _Models | None = None
        if detector == "yunet":
            self._models = _Models(YuNet(), Mesher(), BlazeFace() if detect else None)
        elif detector == "blazeface":
            self._models = _Models(BlazeFace(), Mesher())
        self._cascade = Cascade() if detector == "cascade" and detect else None

    def __reduce__(self) -> tuple[object, ...]:
        return _locator, (self._name, self._detect)

    def locate(
        self, photo: Image, *, mask: Flags | None = None, limit: int | None = None
    ) -> list[Sighting]:
        """Give up to `limit` faces of an RGB photo, the main one first."""
        return list(islice(self.sightings(Picture.of(photo), mask), limit))

    def sightings(self, picture: Picture, mask: Flags | None = None) -> Iterator[Sighting]:
        """Give the faces one by one, so that those not asked for cost nothing."""
        if self._cascade:
            for found in _by_prominence(self._cascade.search(picture.pixels), picture):
                yield _boxed(picture, found, mask)
        elif self._models is None:
            photo, whole = picture.pixels, _as_crop(picture)
            mesh, pose = np.empty((0, 3), np.float32), Pose(0, 0, 0)
            yield Sighting(photo, whole.box, 1, whole.points, mesh, whole.points, pose, mask)
        elif self._detect:
            face = None
            for face in _every_face(picture, mask, self._models):
                yield face
            # YuNet misses one face in forty behind a bold pattern, and BlazeFace sees those.
            if face is None and self._models.second:
                last_resort = _Models(self._models.second, self._models.mesher)
                for face in _every_face(picture, mask, last_resort):
                    yield replace(face, doubtful=True)
        else:
            yield _only_face(picture, mask, self._models)

    def at(
        self, picture: Picture, guesses: Sequence[Detection], mask: Flags | None = None
    ) -> list[Sighting]:
        """Give a sighting for each of another detector's faces, in their order."""
        if self._models is None:
            return [_boxed(picture, guess._replace(confidence=1.0), mask) for guess in guesses]
        return [_given_face(picture, guess, mask, self._models) for guess in guesses]

    def spot(self, picture: Picture) -> list[Detection]:
        """Give an upright frame's candidates, unconfirmed. Without detection, the whole image."""
        if self._cascade:
            return self._cascade.search(picture.pixels)
        if self._models is None or not self._detect:
            return [_as_crop(picture)]
        return search(picture, self._models.detector, upright=True)

    def sight(self, picture: Picture, candidate: Detection) -> Sighting | None:
        """Look closely at one of `spot`'s candidates. None if it is no face after all."""
        if self._cascade:
            return _boxed(picture, candidate, None)
        if self._models is None or not self._detect:
            return next(self.sightings(picture))
        cut = _CutOut(picture, candidate, None, self._models)
        face = cut.confirmed()
        return face and cut.sighting(face, sure=candidate.confidence >= self._models.detector.SURE)


def _every_face(picture: Picture, mask: Flags | None, models: _Models) -> Iterator[Sighting]:
    candidates = search(picture, models.detector)
    places = Places(candidates)
    for candidate in _by_prominence(candidates, picture):
        cut = _CutOut(picture, candidate, mask, models)
        if (face := cut.confirmed()) and places.take(face.moved(cut.to_photo).box):
            yield cut.sighting(face, sure=candidate.confidence >= models.detector.SURE)


def _only_face(picture: Picture, mask: Flags | None, models: _Models) -> Sighting:
    cut = _CutOut(picture, _as_crop(picture), mask, models)
    guess = cut.candidate
    if picture.shape == (SIZE, SIZE):  # aligned already, so its pixels go on unchanged
        return replace(cut.sighting(guess), landmarks=TEMPLATE)
    # Crops differ in their margins, so the detector's points are better, where it has any.
    face = cut.confirmed()
    return cut.sighting(face if face and face.side > guess.side / 2.5 else guess)


def _given_face(
    picture: Picture, guess: Detection, mask: Flags | None, models: _Models
) -> Sighting:
    """Detectors frame a face differently, so it is found afresh: its signature is then the same."""
    loose = _CutOut(picture, guess, mask, models)
    if found := meant(loose.candidate, models.detector.near(loose.image, loose.candidate)):
        cut = _CutOut(picture, found.moved(loose.to_photo), mask, models)
        if face := cut.confirmed():
            return cut.sighting(face)
    return loose.sighting(loose.candidate, sure=False)


class _Fit(NamedTuple):
    """The mesh on one detection, and whether it bears the detection out."""

    face: Detection
    mesh: Floats
    presence: float
    landmarks: Floats
    pose: Pose
    agrees: bool

    def as_profile(self) -> "_Fit":
        """Go by the detector: a mesh that is unsure of a profile may lie frontal on the cheek."""
        side = math.copysign(1, self.face.turn)
        yaw = side * max(side * self.pose.yaw, TUNED.profile_least_yaw)
        return self._replace(landmarks=self.face.points, pose=self.pose._replace(yaw=yaw))


class _CutOut:
    """The part of a photo round one face, so that a large photo need not be kept or re-read."""

    def __init__(
        self, picture: Picture, face: Detection, mask: Flags | None, models: _Models
    ) -> None:
        side, reach, (x, y) = max(face.side, 1), face.side * TUNED.face_context, face.centre
        left = int(min(max(x - reach, 0), picture.width - 1))
        top = int(min(max(y - reach, 0), picture.height - 1))
        right, bottom = max(int(x + reach), left) + 1, max(int(y + reach), top) + 1
        scale, least = min(1.0, TUNED.largest_face / side), TUNED.enough_face / side
        self.image, matrix = picture.part((left, top, right, bottom), scale, least)
        self.candidate, self.to_photo = face.moved(matrix), invert(matrix)
        self._models, self._prominence = models, _prominence(face, picture)
        self._mask = None if mask is None else _resized(mask[top:bottom, left:right], self.image)

    def confirmed(self) -> Detection | None:
        return confirmed(self._models.detector, self.image, self.candidate)

    def sighting(self, face: Detection, *, sure: bool = True) -> Sighting:
        fit = self._fit(face)
        level = abs(fit.pose.roll) < TUNED.plain_roll
        if not (level and fit.agrees and fit.presence > TUNED.plain_presence):
            turned = self._models.detector.right_way_up(self.image, face)
            fit = fit if turned is face else self._fit(turned)
        profile = abs(fit.pose.yaw) > TUNED.profile_yaw
        plausible = fit.agrees and (fit.presence > TUNED.mesh_presence or profile)
        if fit.presence < TUNED.profile_presence and abs(fit.face.turn) > TUNED.profile_turn:
            fit = fit.as_profile()
        to_crop = similarity(fit.landmarks)
        crop = warp(self.image, to_crop, SIZE, cv2.BORDER_REPLICATE)
        flaw = flaw_of(self.image, crop, to_crop, 1 / scale_of(self.to_photo))
        if self._is_negative(fit, crop):
            flaw = "a negative"
        return Sighting(
            brightened(self.image, crop),
            fit.face.box,
            fit.face.confidence,
            fit.face.points,
            fit.mesh,
            fit.landmarks,
            fit.pose,
            self._mask,
            flaw,
            self._prominence,
            self.to_photo,
            doubtful=not (sure or plausible),
            maybe_animal=not flaw and self._may_be_animal(fit),
        )

    def _fit(self, face: Detection) -> _Fit:
        mesh, presence = self._models.mesher(self.image, face)
        landmarks = five_points(mesh)
        apart = np.hypot(*(landmarks - face.points).T).sum() / 5
        agrees = bool(apart < TUNED.mesh_agreement * face.side)
        return _Fit(face, mesh, presence, landmarks, pose_of(mesh), agrees)

    def _is_negative(self, fit: _Fit, crop: Image) -> bool:
        """The mesh has the last word: it knows a face far better the right way round."""
        if fit.presence > TUNED.plain_presence or not may_be_negative(crop):
            return False
        needed = max(fit.presence + TUNED.negative_gain, TUNED.negative_presence)
        return self._models.mesher(~self.image, fit.face)[1] > needed

    def _may_be_animal(self, fit: _Fit) -> bool:
        """Whether a face is in plain view, and yet none of three models is sure of it."""
        face, second = fit.face, self._models.second
        turned = abs(self.candidate.turn) > TUNED.profile_turn  # which the mesh may miss
        frontal = math.hypot(*fit.pose[:2]) < TUNED.animal_turn and not turned
        unsure = face.confidence < TUNED.yunet_upright and fit.presence < TUNED.animal_presence
        if not (second and face.side >= TUNED.animal_side and frontal and unsure):
            return False
        again = second.near(self.image, face)
        return not any(one.confidence >= TUNED.animal_blazeface for one in again)


def _resized(mask: Flags, image: Image) -> Flags:
    """Flag each of the image's pixels that a flagged one has a part in."""
    levels = mask.astype(np.uint8) * np.uint8(255)
    return np.asarray(cv2.resize(levels, image.shape[1::-1], interpolation=cv2.INTER_AREA) > 0)


def _boxed(picture: Picture, face: Detection, mask: Flags | None) -> Sighting:
    """Give just the pixels in a face's box, with no mesh."""
    photo, corners = picture.pixels, np.rint(np.reshape(face.box, (2, 2))).astype(int)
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
        prominence=_prominence(face, picture),
        to_photo=to_photo,
    )


def _by_prominence(faces: list[Detection], picture: Picture) -> list[Detection]:
    return sorted(faces, key=lambda face: -_prominence(face, picture))


def _prominence(face: Detection, picture: Picture) -> float:
    """A face's size as a share of the photo, discounted by its distance from the centre."""
    (height, width), (x1, y1, x2, y2) = picture.shape, face.box
    away = math.dist(face.centre, (width / 2, height / 2)) / max(height, width)
    share = math.sqrt(max((x2 - x1) * (y2 - y1), 0) / (height * width))
    bonus = TUNED.centre_bonus * math.exp(-0.5 * (away / TUNED.centre_spread) ** 2)
    return share * (1 - TUNED.centre_bonus + bonus)


def _as_crop(picture: Picture) -> Detection:
    height, width = picture.shape
    points = TEMPLATE * np.array([width, height], np.float32) / SIZE
    return Detection((0.0, 0.0, float(width), float(height)), 1.0, points.astype(np.float32))


def _locator(detector: DetectorName | None, detect: bool) -> Locator:
    return Locator(detector, detect=detect)
