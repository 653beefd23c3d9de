"""The stage that restores faces in faded, very dark and halftone prints."""

import cv2
import numpy as np

from facesig._arrays import Flags
from facesig.faces.align import compose, scale_of, similarity, warp
from facesig.faces.pipeline.levels import stretched_to_face
from facesig.faces.pipeline.quality import Quality
from facesig.faces.pipeline.records import Faces
from facesig.faces.tuning import TUNED

_SIZE = 56  # of the crop whose levels are read. So small a one averages the noise out.
_FACE = np.s_[15:52, 12:44]


def need_retouching(quality: Quality) -> Flags:
    """Flag faded and halftone faces, but not overexposed ones: a stretch would hide that flaw."""
    worn = (quality.contrast < TUNED.least_contrast) | (quality.grain > TUNED.most_grain)
    return worn & (quality.clipped[:, 0] <= TUNED.most_clipped)


def retouch(faces: Faces, quality: Quality, rows: Flags) -> Faces:
    """Give these rows, with a halftone's dots blurred away and a narrow range stretched."""
    faces, quality = faces.take(rows), Quality._make(column[rows] for column in quality)
    matrices = compose(similarity(faces.landmarks, _SIZE), faces.region_to_photo)
    images = []
    for row, matrix in enumerate(matrices):
        image, _ = faces.pixels(row)
        if quality.grain[row] > TUNED.most_grain:
            blur = TUNED.dots_blur / (2 * scale_of(matrix))
            image = np.asarray(cv2.GaussianBlur(image, (0, 0), blur), np.uint8)
        if quality.contrast[row] < TUNED.least_contrast:
            image = stretched_to_face(
                image, warp(image, matrix, _SIZE, cv2.BORDER_REPLICATE)[_FACE]
            )
        images.append(image)
    return faces.with_pixels(images)
