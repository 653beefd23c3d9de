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
from facesig.faces.detect import distinct
from facesig.faces.tuning import TUNED
from facesig.media.picture import reduced

_FILE = "haarcascade_frontalface_alt2.xml"


class Cascade:
    """One serves many threads."""

    def __init__(self) -> None:
        self._path = Path(getattr(getattr(cv2, "data", None), "haarcascades", ""), _FILE)
        if not (hasattr(cv2, "CascadeClassifier") and self._path.is_file()):
            raise MissingExtraError(
                f"cropping needs the face cascade, which this OpenCV {cv2.__version__} lacks: "
                'pip install "facesig[boosting]" brings an OpenCV that has it'
            )
        self._own = threading.local()

    def search(self, image: Image) -> list[Detection]:
        """Give the faces. Their points are only where a frontal face would have them."""
        small, matrix = reduced(image, TUNED.cascade_side / max(image.shape[:2]))
        margin = round(TUNED.cascade_margin * min(small.shape[:2]))
        grey = np.pad(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), margin, "edge")
        grey = cv2.equalizeHist(grey)  # the cascade skips windows of low contrast
        back = invert(matrix + np.array([0, 0, margin]))
        for degrees in TUNED.cascade_rotations:
            if found := self._turned(grey, degrees):
                return [face.moved(back) for face in distinct(found)]
        return []

    def _turned(self, grey: Any, degrees: float) -> list[Detection]:
        if not hasattr(self._own, "classifier"):  # it keeps the image that it is searching
            self._own.classifier = cv2.CascadeClassifier(str(self._path))
        height, width = grey.shape
        turn = np.asarray(cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1), np.float64)
        turned = cv2.warpAffine(grey, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
        least, smallest = TUNED.cascade_votes, (TUNED.cascade_smallest,) * 2
        squares, votes = self._own.classifier.detectMultiScale2(
            turned, 1.1, least - 1, minSize=smallest
        )
        found = []
        for (x, y, side, _), count in zip(squares, votes, strict=True):
            centre = transform([[x + side / 2, y + side / 2]], invert(turn))[0]
            reach = np.multiply(TUNED.cascade_kept, side / 2)
            x1, y1, x2, y2 = np.r_[centre - reach, centre + reach].tolist()
            points = (centre + (TEMPLATE / SIZE - 0.5) * side).astype(np.float32)
            found.append(Detection((x1, y1, x2, y2), float(count / (count + least)), points))
        return found
