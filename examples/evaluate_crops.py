"""Evaluate a model that needs aligned crops as files, such as one in another framework.

    python examples/evaluate_crops.py FOLDER_OF_PEOPLE

A photo in which facesig finds no face gets no crop, so no vector, and counts as an error.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image


def facesig(*words: object) -> str:
    command = [sys.executable, "-m", "facesig", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def my_model(crop: Path) -> np.ndarray:
    """Stands in for your own model of 112 x 112 crops: a grey thumbnail."""
    pixels = np.asarray(Image.open(crop).convert("L").reduce(7), float).ravel()
    return pixels - pixels.mean()


photos = sys.argv[1]
with tempfile.TemporaryDirectory() as scratch:
    crops, vectors = Path(scratch, "crops"), Path(scratch, "mine.npz")
    facesig("extract", photos, "--out", Path(scratch, "faces.npz"), "--crops", crops)
    # The crops lie as the photos do, so their paths name the photos.
    files = sorted(crops.rglob("*.png"))
    np.savez(vectors, paths=[str(file) for file in files], embeddings=list(map(my_model, files)))
    print(facesig("evaluate", "folder", photos, "--embeddings", vectors))
