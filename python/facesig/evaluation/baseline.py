"""OpenCV's whole-face pipeline, YuNet and FaceRecognizerSF: the baseline that we must beat."""

import threading
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig.errors import needs_extra
from facesig.faces.models import SFACE, YUNET

if TYPE_CHECKING:
    pass

Pixels = NDArray[np.uint8]

# Both favour the baseline: OpenCV's usual 0.9 misses profiles, and YuNet misses very large faces.
_CONFIDENCE = 0.6
_LONGEST_SIDE = 320
_NUMBERS = 128


class OpenCVPipeline:
    """Finds a photo's main face and embeds it, with nothing of facesig's in between."""

    def __init__(self, device: str = "cpu") -> None:
        self._nets = threading.local()  # OpenCV's networks keep state between calls

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OpenCVPipeline, ()

    def detect(self, rgb: Pixels) -> NDArray[np.float32] | None:
        """Give YuNet's row for the main face: its box, five points and confidence."""
        height, width = rgb.shape[:2]
        scale = min(1, _LONGEST_SIDE / max(height, width))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        if not hasattr(self._nets, "detector"):
            self._nets.detector = cv2.FaceDetectorYN.create(
                str(YUNET.path()), "", size, _CONFIDENCE
            )
        self._nets.detector.setInputSize(size)
        _, rows = self._nets.detector.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))
        if rows is None:
            return None
        off_centre = (rows[:, :2] + rows[:, 2:4] / 2) / size - 0.5
        prominence = np.sqrt(rows[:, 2] * rows[:, 3]) * np.exp(-8 * (off_centre**2).sum(axis=1))
        row = np.array(rows[prominence.argmax()], np.float32)
        row[:14] /= scale
        return row

    def embed(self, rgb: Pixels) -> NDArray[np.float32] | None:
        """Give the main face's 128 numbers, or None if there is no face."""
        row = self.detect(rgb)
        if row is None:
            return None
        if not hasattr(self._nets, "embedder"):
            self._nets.embedder = _load_embedder()
        crop = self._nets.embedder.alignCrop(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), row)
        return np.array(self._nets.embedder.feature(crop)[0], np.float32)


def _load_embedder() -> cv2.FaceRecognizerSF:
    with needs_extra("vision"):
        import onnx
    model = onnx.load(SFACE.path())
    del model.graph.input[1:]  # the file lists its weights as inputs, which OpenCV 5 refuses
    return cv2.FaceRecognizerSF.create(
        "onnx", np.frombuffer(model.SerializeToString(), np.uint8), np.empty(0, np.uint8)
    )
