"""Run where only `facesig[faces]` and opencv-python are installed, as `.ci/versions` does."""

from importlib import metadata

import cv2
import numpy as np

import facesig as fs

installed = {package.name.lower().replace("_", "-") for package in metadata.distributions()}
assert not installed & {"opencv-python-headless", "pillow-heif", "av", "torch"}, installed
assert "QT" in cv2.getBuildInformation()  # so `imshow` is still there

crop = np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype=np.uint8)
assert fs.Extractor().extract(crop) == []
(face,) = fs.Extractor(detect=False).extract(crop)
assert face.signature.features.shape == (1, 8, 128)
