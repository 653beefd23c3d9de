"""Loads the real face_recognition without dlib, which its comparisons never use.

Install it with `pip install --no-deps face_recognition`.
"""

import importlib
import sys
from unittest.mock import MagicMock, patch

from PIL import ImageFile


def load_face_recognition():
    stubs = {"dlib": MagicMock(), "face_recognition_models": MagicMock()}
    sys.modules.update(stubs)
    try:
        # Importing it makes Pillow accept truncated photos, for the whole process.
        with patch.object(ImageFile, "LOAD_TRUNCATED_IMAGES", ImageFile.LOAD_TRUNCATED_IMAGES):
            return importlib.import_module("face_recognition")
    finally:
        for name in stubs:
            del sys.modules[name]
