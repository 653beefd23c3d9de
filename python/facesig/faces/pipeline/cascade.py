"""Finds upright faces with the Viola-Jones cascade inside OpenCV 4: no download and no network."""

import threading
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from facesig._arrays import Image
from facesig.errors import MissingExtraError
from facesig.faces.align import SIZE, TEMPLATE, invert, transform
from facesig.faces.boxes import Detection
from facesig.faces.pipeline.records import Detections
from facesig.media.picture import reduced

_FILE = "haarcascade_frontalface_alt2.xml"

_SIDE = 640  # pixels searched along the longer side
_SMALLEST = 40  # the smallest face at that scale, in pixels; a smaller one has too few keypoints
_MARGIN = 0.12  # lets the window pass the edge of a tight crop
_VOTES = 3  # overlapping windows, since a lone one is often no face
_ROTATIONS = (0, 20, -20)  # degrees; the cascade itself allows about 10
_KEPT = (0.8, 1.0)  # the share of a detection's width and height kept; the rest is background


class Cascade:
    """The cascade detector. Threads may share it."""

    def __init__(self) -> None:
        self._path = Path(getattr(getattr(cv2, "data", None), "haarcascades", ""), _FILE)
        if not (hasattr(cv2, "CascadeClassifier") and self._path.is_file()):
            raise MissingExtraError(
                f"cropping needs the face cascade, which this OpenCV {cv2.__version__} lacks: "
                'pip install "facesig[boosting]" brings an OpenCV that has it'
            )
        self._own = threading.local()

    def search(self, image: Image) -> list[Detection]:
        """Detect faces. The cascade has no landmarks, so each gets the frontal template's."""
        small, matrix = reduced(image, _SIDE / max(image.shape[:2]))
        margin = round(_MARGIN * min(small.shape[:2]))
        grey = np.pad(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), margin, "edge")
        grey = cv2.equalizeHist(grey)  # the cascade skips windows of low contrast
        back = invert(matrix + np.array([0, 0, margin]))
        for degrees in _ROTATIONS:
            if found := self._turned(grey, degrees):
                return [face.moved(back) for face in Detections.of(found).nms().listed()]
        return []

    def _turned(self, grey: Any, degrees: float) -> list[Detection]:
        if not hasattr(self._own, "classifier"):  # a classifier is not thread-safe
            self._own.classifier = cv2.CascadeClassifier(str(self._path))
        height, width = grey.shape
        turn = np.asarray(cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1), np.float64)
        turned = cv2.warpAffine(grey, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
        least, smallest = _VOTES, (_SMALLEST,) * 2
        squares, votes = self._own.classifier.detectMultiScale2(
            turned, 1.1, least - 1, minSize=smallest
        )
        found = []
        for (x, y, side, _), count in zip(squares, votes, strict=True):
            centre = transform([[x + side / 2, y + side / 2]], invert(turn))[0]
            reach = np.multiply(_KEPT, side / 2)
            x1, y1, x2, y2 = np.r_[centre - reach, centre + reach].tolist()
            points = (centre + (TEMPLATE / SIZE - 0.5) * side).astype(np.float32)
            found.append(Detection((x1, y1, x2, y2), float(count / (count + least)), points))
        return found
