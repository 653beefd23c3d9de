"""Learns the discriminant face descriptor: its filters, its words and its whitening."""

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats
from facesig._k_means import k_means
from facesig.recipes.ur2d import dfd
from facesig.training.ur2d.textures import Textures
from facesig.workflows.progress import Progress, silent

_Matrix = NDArray[np.float64]

_FILTER_PAIRS = 600
_WORD_FACES = 150
_WORD_ROUNDS = 8
_WHITENING_FACES = 5000  # a face's histograms take 256 kB
_NUISANCE_RANK = 96
_RIDGE = 0.1  # without it the filters pick up detail that only the training photos have
_UNLIKE_SHARE = 0.005  # the share of real patches that fail the test for looking like a face


def learn_descriptor(
    faces: Textures, *, seed: int = 0, progress: Progress = silent
) -> dfd.Descriptor:
    rng = np.random.default_rng(seed)
    filters = _learn_filters(faces, rng, progress)

    def patterns(row: int) -> Floats:
        return dfd.patterns(dfd.windows(faces.pixels[row]), filters)

    examples = np.concatenate([patterns(r) for r in rng.permutation(len(faces))[:_WORD_FACES]], 1)
    words = np.empty((dfd.PLACES, filters.shape[2], dfd.WORDS), np.float32)
    for place, found in enumerate(progress(examples, "Learning words")):
        points = found.reshape(-1, found.shape[-1])
        first = points[rng.choice(len(points), dfd.WORDS, replace=len(points) < dfd.WORDS)]
        words[place] = k_means(points, first, _WORD_ROUNDS, spherical=True).centres.T

    rows = np.argsort(rng.permutation(faces.people.max() + 1)[faces.people])[:_WHITENING_FACES]
    counts = np.empty((dfd.PLACES, len(rows), 2, dfd.NUMBERS), np.float32)
    for at, row in enumerate(progress(rows, "Counting words")):
        counts[:, at] = dfd.histograms(patterns(row), words)
    seen = np.stack([dfd.seen(faces.visible[row]) for row in rows], axis=1)
    means, floors, nuisances = [], [], []
    for place in progress(range(dfd.PLACES), "Whitening"):
        # If a patch is almost never visible, learn from its hidden pixels instead.
        used = seen[place] | (seen[place].sum() < 2)
        visible, people = counts[place][used], faces.people[rows[used.nonzero()[0]]]
        means.append(visible.mean(axis=0))
        floors.append(np.quantile(visible @ means[-1], _UNLIKE_SHARE))
        nuisances.append(_nuisance(visible, people, rng))
    return dfd.Descriptor(filters, words, np.array(means), np.array(floors), np.array(nuisances))


def difference_matrix() -> _Matrix:
    """Give `(25, 8, 81)`, which takes a window to the paper's pixel difference matrix."""
    angles = np.arange(8) * np.pi / 4
    offsets = np.rint(dfd.RADIUS * np.c_[np.sin(angles), np.cos(angles)]).astype(int)
    pixel = np.eye(dfd.WINDOW**2).reshape(dfd.WINDOW, dfd.WINDOW, -1)

    def taps(y: int, x: int) -> _Matrix:
        return pixel[dfd.RADIUS + y :, dfd.RADIUS + x :][: dfd.TAPS, : dfd.TAPS]

    differences = [(taps(y, x) - taps(0, 0)).reshape(dfd.TAPS**2, -1) for y, x in offsets]
    return np.stack(differences, axis=1)


def two_sided_lda(between: _Matrix, within: _Matrix) -> tuple[_Matrix, _Matrix]:
    """Give the filters and the neighbours' weights for `(25, 8, 25, 8)` scatters, alternately."""
    weights = np.eye(between.shape[1])
    for _ in range(3):
        scatters = (np.einsum("ikjl,kl->ij", s, weights @ weights.T) for s in (between, within))
        filters = _discriminants(*scatters)[:, : dfd.PATTERN[0]]
        scatters = (np.einsum("ikjl,ij->kl", s, filters @ filters.T) for s in (between, within))
        weights = _discriminants(*scatters)[:, : dfd.PATTERN[1]]
    return filters, weights


def _learn_filters(faces: Textures, rng: np.random.Generator, progress: Progress) -> Floats:
    def standard(row: int) -> Floats:
        windows = dfd.windows(faces.pixels[row]).reshape(dfd.PLACES, -1, dfd.WINDOW**2)
        return np.asarray(windows / (windows.std(axis=2, keepdims=True) + 0.03))

    # Differences of pairs give the same scatters as differences from means, in a single pass.
    mated = rng.permutation(np.flatnonzero(np.diff(faces.people) == 0))[:_FILTER_PAIRS]
    scatters = np.zeros((2, dfd.PLACES, dfd.WINDOW**2, dfd.WINDOW**2))
    for row in progress(mated, "Learning filters"):
        stranger = rng.choice(np.flatnonzero(faces.people != faces.people[row]))
        gaps = np.array([standard(stranger), standard(row + 1)]) - standard(row)
        gaps -= gaps.mean(axis=3, keepdims=True)  # differences ignore it, but float32 would not
        scatters += gaps.transpose(0, 1, 3, 2) @ gaps
    differences = difference_matrix()
    flat = differences.reshape(-1, dfd.WINDOW**2)
    kernels = []
    for pair in scatters.transpose(1, 0, 2, 3):
        filters, weights = two_sided_lda(*(flat @ pair @ flat.T).reshape(2, 25, 8, 25, 8))
        kernel = np.einsum("tkw,tf,km->wfm", differences, filters, weights, optimize=True)
        kernel = kernel.reshape(dfd.WINDOW**2, -1)
        kernels.append(kernel / np.sqrt(np.square(kernel).sum(axis=0).mean()))
    return np.array(kernels, np.float32)


def _discriminants(between: _Matrix, within: _Matrix) -> _Matrix:
    """Give Fisher's directions as columns, the best first."""
    ridge = (_RIDGE * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    whiten = np.linalg.inv(np.linalg.cholesky(within + ridge))
    return np.asarray(whiten.T @ np.linalg.eigh(whiten @ between @ whiten.T)[1][:, ::-1])


def _nuisance(counts: Floats, people: NDArray[np.intp], rng: np.random.Generator) -> Floats:
    """Give N such that `x - x N' N` whitens the strongest directions of within-person variance."""
    starts = np.flatnonzero(np.diff(people, prepend=-1))
    sizes = np.diff(starts, append=len(people))
    means = np.add.reduceat(counts, starts) / sizes[:, None].astype(np.float32)
    gaps = counts - means.repeat(sizes, axis=0)
    scatter = gaps.T @ gaps
    basis = rng.standard_normal((dfd.NUMBERS, _NUISANCE_RANK + 32), np.float32)
    for _ in range(4):  # subspace iteration: a tenth of the time of a whole eigendecomposition
        basis = np.linalg.qr(scatter @ basis)[0]
    spreads, turn = np.linalg.eigh(basis.T @ scatter @ basis)
    spreads = np.maximum(spreads[::-1], 1e-3 * spreads[-1] + 1e-12)
    shrink = 1 - np.sqrt(spreads[_NUISANCE_RANK] / spreads[:_NUISANCE_RANK])
    return np.asarray((basis @ turn[:, ::-1][:, :_NUISANCE_RANK] * np.sqrt(shrink)).T)
