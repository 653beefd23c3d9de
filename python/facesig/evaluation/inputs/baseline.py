"""OpenCV's whole-face pipeline, YuNet and FaceRecognizerSF: the baseline that we must beat."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.networks.graphs.onnx_file import read_model
from facesig.networks.models import SFACE, YUNET
from facesig.recipes import Encoded, Recipe, Sighting

T = TypeVar("T")

# Both favour the baseline: OpenCV's usual 0.9 misses profiles, and YuNet misses very large faces.
_CONFIDENCE = 0.6
_LONGEST_SIDE = 320
_NUMBERS = 128

_loading = threading.Lock()


class OpenCVPipeline:
    """Finds a photo's main face and embeds it, with nothing of facesig's in between.

    With `crops`, each photo is taken as an aligned crop.
    """

    def __init__(self, crops: bool = False) -> None:
        self._crops = crops
        self._detectors: list[cv2.FaceDetectorYN] = []
        self._embedders: list[cv2.FaceRecognizerSF] = []

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        return OpenCVPipeline, (self._crops,)

    def __call__(self, photos: Sequence[Sighting]) -> Encoded:
        vectors = [self.embed(photo.image) for photo in photos]
        features = np.array([np.zeros(_NUMBERS) if v is None else v for v in vectors])
        return Encoded(features, np.array([[vector is not None] for vector in vectors]))

    def detect(self, rgb: Image) -> Floats | None:
        """Give YuNet's row for the main face: its box, five points and confidence."""
        height, width = rgb.shape[:2]
        scale = min(1, _LONGEST_SIDE / max(height, width))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        with _borrowed(self._detectors, _load_detector) as detector:
            detector.setInputSize(size)
            rows = np.array(detector.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1], np.float32)
        if not rows.ndim:
            return None
        off_centre = (rows[:, :2] + rows[:, 2:4] / 2) / size - 0.5
        prominence = np.sqrt(rows[:, 2] * rows[:, 3]) * np.exp(-8 * (off_centre**2).sum(axis=1))
        row: Floats = rows[prominence.argmax()]
        row[:14] /= scale
        return row

    def embed(self, rgb: Image) -> Floats | None:
        """Give the main face's 128 numbers, or None if there is no face."""
        row = None if self._crops else self.detect(rgb)
        if row is None and not self._crops:
            return None
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        with _borrowed(self._embedders, _load_embedder) as embedder:
            crop = bgr if row is None else embedder.alignCrop(bgr, row)
            return np.array(embedder.feature(crop)[0], np.float32)


@contextmanager
def _borrowed(idle: list[T], load: Callable[[], T]) -> Iterator[T]:
    """An OpenCV network holds its input, so each thread needs a copy to itself."""
    try:
        net = idle.pop()
    except IndexError:
        with _loading:  # OpenCV 5 prints a warning about its own default target
            level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
            try:
                net = load()
            finally:
                cv2.utils.logging.setLogLevel(level)
    yield net
    idle.append(net)


def _load_detector() -> cv2.FaceDetectorYN:
    model, size = np.frombuffer(YUNET.path().read_bytes(), np.uint8), (_LONGEST_SIDE,) * 2
    return cv2.FaceDetectorYN.create("onnx", model, np.empty(0, np.uint8), size, _CONFIDENCE)


def _load_embedder() -> cv2.FaceRecognizerSF:
    graph = read_model(SFACE.path())
    del graph.graph.input[1:]  # the file lists its weights as inputs, which OpenCV 5 refuses
    model = np.frombuffer(graph.SerializeToString(), np.uint8)
    return cv2.FaceRecognizerSF.create("onnx", model, np.empty(0, np.uint8))


def _load(device: str, crops: bool = False) -> OpenCVPipeline:
    return OpenCVPipeline(crops)


OPENCV = Recipe(
    "opencv-1",
    _load,
    version=cv2.__version__,
    detector=None,
    models=(YUNET, SFACE),
    uses_torch=False,
    concurrent=True,
    blank="no face",  # it looks for the face itself
)
OPENCV_ON_CROPS = replace(OPENCV, load=partial(_load, crops=True))

# For `--recipe NAME`. Each function is told whether faces must be detected.
BASELINES = {"opencv": lambda detect: OPENCV if detect else OPENCV_ON_CROPS}
