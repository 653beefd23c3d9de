"""Finds a located face's components and marks, by the Active Shape Model or by the mesh."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.align import scale_of, transform, warp
from facesig.faces.asm import ActiveShapeModel
from facesig.faces.landmarks import from_mesh
from facesig.faces.marks import find_marks
from facesig.faces.sighting import Sighting
from facesig.recipes.components.windows import ANCHORS, CHIP, Chip, anchors_of, to_chip

_WIDEST_TURN = 35  # degrees of yaw that a flat shape model follows
_PICTURE = 2 * CHIP
_RING = (255, 40, 160)


@dataclass(frozen=True)
class ComponentLocator:
    """Without a shape model it reads the mesh, as it also does for a face that the model misses."""

    model: ActiveShapeModel | None

    def points(self, face: Sighting) -> Floats:
        fit = None
        if self.model and face.confidence == 1:  # a crop in which no detector placed the face
            fit = self.model.search(face.image)
        elif self.model and abs(face.pose.yaw) < _WIDEST_TURN:
            fit = self.model.fit(face.image, five=face.points)
        return fit.points if fit and fit.found else from_mesh(face.mesh)

    def chip(self, face: Sighting) -> Chip:
        points = self.points(face)
        middle, apart = ANCHORS[2:4].mean(axis=0), ANCHORS[3, 0] - ANCHORS[2, 0]
        # On the mean face, where a mark stays put as the head turns.
        marks = [
            np.r_[middle, 0] + apart * np.array([mark.face_x, mark.face_y, mark.face_radius])
            for mark in find_marks(face.image, points, hidden=face.mask)
        ]
        return Chip.of(face.image, anchors_of(points), mask=face.mask, marks=marks)

    def picture(self, face: Sighting) -> Image:
        """Draw the upright face, with a ring round each mark."""
        points = self.points(face)
        matrix = to_chip(anchors_of(points)) * (_PICTURE / CHIP)
        picture: Any = warp(face.image, matrix, _PICTURE)
        for mark in find_marks(face.image, points, hidden=face.mask):
            x, y = np.rint(transform([mark.x, mark.y], matrix)).astype(int).tolist()
            radius = round(mark.radius * scale_of(matrix)) + 5
            cv2.circle(picture, (x, y), radius, _RING, 2, cv2.LINE_AA)
        return np.asarray(picture)
