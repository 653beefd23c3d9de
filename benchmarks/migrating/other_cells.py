"""What scikit-learn's kernels and face_recognition's comparisons are asked to do."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from migrating.cells import Cell, cell

from facesig.compat import face_recognition as our_faces
from facesig.compat import sklearn as our_kernels


def face_recognition() -> Iterator[Cell]:
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from originals import load_face_recognition

    both = our_faces, load_face_recognition()
    x = np.random.default_rng(0).normal(0, 0.04, (100_001, 128))
    forms = {"an array": np.asarray, "a list": list}
    for name, form, size in product(
        ("face_distance", "compare_faces"), forms, (1, 100, 1000, 10_000, 100_000)
    ):
        calls = (partial(getattr(f, name), forms[form](x[:size]), x[-1]) for f in both)
        yield cell(f"{name}, {form}", size, *calls)


def sklearn() -> Iterator[Cell]:
    from sklearn.metrics import pairwise

    x, y = np.random.default_rng(0).random((2, 10_000, 128))
    kernels = "linear", "cosine", "poly", "sigmoid", "rbf", "laplacian", "chi2"
    for kernel, dtype, probes, size in product(
        kernels, ("float32", "float64"), (1, 30, 1000), (100, 1000, 10_000)
    ):
        if probes * size <= 1_000_000:
            sides = x[:probes].astype(dtype), y[:size].astype(dtype)
            calls = (partial(f.kernel_metrics()[kernel], *sides) for f in (our_kernels, pairwise))
            yield cell(f"{kernel}, {dtype}, {probes} probes", size, *calls)
