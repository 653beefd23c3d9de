"""Evaluate a model that runs elsewhere, from the vectors that it saved.

    python examples/evaluate_embeddings.py FOLDER_OF_PEOPLE

The command line does the last step as: facesig evaluate folder FOLDER --embeddings mine.npz
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from facesig import datasets
from facesig.evaluation import evaluate


def my_model(path: Path) -> np.ndarray:
    """Stands in for your own pipeline: a grey thumbnail. Give NaN where you find no face."""
    pixels = np.asarray(Image.open(path).convert("L").resize((16, 16)), float).ravel()
    return pixels - pixels.mean()


dataset = datasets.read_folder(sys.argv[1])
with tempfile.TemporaryDirectory() as scratch:
    file = Path(scratch, "mine.npz")
    np.savez(
        file,
        paths=[sample.name for sample in dataset.samples],
        embeddings=[my_model(sample.source) for sample in dataset.samples],
    )
    print("rank-1:", evaluate(dataset, embeddings=file).metrics["rank1"])
