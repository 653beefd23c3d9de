"""The two linear fits that an ASM is made of."""

import numpy as np

from facesig._arrays import Floats

_STEPS = 50


class Ridge:
    """Least squares with a bias, from batches of rows that need not be kept."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self._gram = np.zeros((inputs + 1, inputs + 1), np.float32)
        self._cross = np.zeros((inputs + 1, outputs), np.float32)

    def add(self, rows: Floats, targets: Floats) -> None:
        rows = _with_ones(rows)
        self._gram += rows.T @ rows
        self._cross += rows.T @ targets

    def solve(self, penalty: float) -> Floats:
        """Give `(outputs, inputs + 1)`, the bias last. The penalty is for each row."""
        prior = np.r_[np.full(len(self._gram) - 1, penalty * self._gram[-1, -1]), 1e-6]
        return np.linalg.solve(self._gram + np.diag(prior), self._cross).T.astype(np.float32)


def fit_svm(rows: Floats, signs: Floats, penalty: float) -> Floats:
    """Fit a linear SVM with the squared hinge for each column of `signs`: 1, -1, or 0 to skip."""
    rows = _with_ones(rows)
    prior = np.r_[np.full(rows.shape[1] - 1, penalty * len(rows)), 1e-3].astype(np.float32)[:, None]
    # The Hessian of least squares bounds this loss's, so a step by its inverse can't overshoot.
    step = np.linalg.inv((rows.T @ rows + np.diagflat(prior)).astype(np.float64)).astype(np.float32)
    weights = ahead = np.zeros((rows.shape[1], signs.shape[1]), np.float32)
    for done in range(_STEPS):
        short = signs * np.maximum(1 - signs * (rows @ ahead), 0)
        last, weights = weights, ahead + step @ (rows.T @ short - prior * ahead)
        ahead = weights + done / (done + 3) * (weights - last)
    return np.ascontiguousarray(weights.T)


def _with_ones(rows: Floats) -> Floats:
    return np.hstack([rows, np.ones((len(rows), 1), np.float32)])
