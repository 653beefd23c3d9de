"""Runs a small model with OpenCV, from any number of threads."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats
from facesig.networks.models import Model


class Nets:
    """Copies of one model. An OpenCV net holds its input, so each caller borrows a copy."""

    def __init__(self, model: Model, outputs: Sequence[str] = ()) -> None:
        self._framework = model.file.rpartition(".")[2]
        # Read from memory, because OpenCV can't open every path on Windows.
        self._bytes = np.frombuffer(model.path().read_bytes(), np.uint8)
        self._outputs = list(outputs)
        self._idle: list[cv2.dnn.Net] = []

    def __call__(self, pixels: NDArray[np.generic]) -> list[Floats]:
        """Run on one `(h, w, 3)` image."""
        try:
            net = self._idle.pop()  # atomic, so there is no lock for a fork to leave held
        except IndexError:
            net = cv2.dnn.readNet(self._framework, self._bytes)
        net.setInput(np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32))
        outputs = net.forward(self._outputs or net.getUnconnectedOutLayersNames())
        copies = [np.array(output, np.float32) for output in outputs]
        self._idle.append(net)
        return copies
