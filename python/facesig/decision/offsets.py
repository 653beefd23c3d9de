"""A face's offset: how much better than a usual face it scores against everybody.

This is adaptive score normalisation, as in speaker recognition. A face's crowding is the mean of
its best scores against a cohort of other people. A small network learns to predict it, so that
the cohort need not be kept.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from facesig import kernels
from facesig._blocks import slices
from facesig.calibration import OffsetModel
from facesig.matcher import PATCH_SCORE, only_patches
from facesig.signatures import Signatures

Values = NDArray[np.float64]
People = NDArray[np.intp]

FEWEST_IN_COHORT = 30  # people

# Crowding is the mean score between these ranks, as shares of the cohort. The very best scores are
# left out, since they may be the same person's.
_BEST = 0.0003, 0.003
_USUAL = 0.25  # the share of the cohort whose offset is 0
_FIRST_PART = 0.75  # of the excess crowding, in standard deviations of impostor scores
_PEOPLE_AN_AXIS = 10  # with fewer, a principal axis could reveal someone's signature
_LARGEST_SHARE = 0.004  # of the cohort that one person may count for in the axes
_MOST_AXES, _MOST_NUMBERS = 48, 1 << 18  # bound the model's cost and its size
_HIDDEN, _BATCH, _EPOCHS, _LEARNING_RATE = 64, 128, 60, 0.01
_DECAY, _NOISE = 5, 0.15  # keep the network from learning the cohort by heart
_FOLDS = 4
_ROWS_AT_ONCE = 1024


def offsets_of(model: OffsetModel | None, faces: Signatures) -> Values:
    """Give `(n,)` offsets, none of them negative."""
    if model is None:
        return np.zeros(len(faces))
    if faces.features.shape[1:] != model.axes.shape[1:]:
        raise ValueError(
            "the calibration is for {} patches of {} numbers, not {} of {}".format(
                *model.axes.shape[1:], *faces.features.shape[1:]
            )
        )
    return np.interp(_crowding_by(model, _inputs(model.axes, faces)), *model.curve)


def pair_offsets(probes: Any, entries: Any) -> Values:
    return np.asarray((probes + entries) / 2)


def fit_offsets(cohort: Signatures, people: People) -> tuple[OffsetModel | None, Values]:
    """Give a model, and each face's offset by a model that never saw that person.

    There is no model if the people are too few, or if nothing predicts their crowding.
    """
    if len(np.unique(people)) < FEWEST_IN_COHORT:
        return None, np.zeros(len(cohort))
    rng = np.random.default_rng(0)
    # A user may compare a few patches alone, and those must get their offsets too.
    parts, owners = _with_parts(cohort, people, rng)
    crowding, spread = _crowding(parts, owners, cohort, people)
    unseen = np.zeros(len(parts))
    for fold in range(_FOLDS):
        out = owners % _FOLDS == fold
        model = _learn(parts[~out], owners[~out], crowding[~out], rng)
        unseen[out] = _crowding_by(model, _inputs(model.axes, parts[out]))
    if (unseen - crowding).var() >= 0.9 * crowding.var():
        return None, np.zeros(len(cohort))
    # The cohort holds few faces of a rare kind, so it underestimates their offset. To make up for
    # that, the first part of a face's excess crowding counts three times.
    unseen = unseen[: len(cohort)]
    usual = np.quantile(unseen, _USUAL)
    first = _FIRST_PART * spread
    excess = np.array([0, first, max(first, crowding.max() - usual)])
    curve = np.array([usual + excess, excess + 2 * np.minimum(excess, first)], np.float32)
    model = replace(_learn(parts, owners, crowding, rng), curve=curve, faces=len(cohort))
    return model, np.interp(unseen, *curve)


def runs_of(patches: int, count: int, most: int) -> NDArray[np.bool_]:
    """Flag up to `most` runs of `count` neighbouring patches, such as a cover would leave."""
    firsts = np.unique(np.linspace(0, patches - count, most).astype(int))[:, None]
    return np.asarray((np.arange(patches) >= firsts) & (np.arange(patches) < firsts + count))


def _with_parts(faces: Signatures, people: People, rng: Generator) -> tuple[Signatures, People]:
    """Add copies of a third of the faces that show just a run of their patches."""
    patches, batches, owners = faces.space.patches, [faces], [people]
    counts = np.unique(np.geomspace(1, patches, 6).astype(int))[:-1]
    runs = [run for count in counts for run in runs_of(patches, count, 8)]
    for run in runs:
        rows = np.flatnonzero((faces.visible & run).any(axis=1))
        rows = rng.permutation(rows)[: len(faces) // (3 * len(runs)) + 1]
        batches.append(only_patches(faces[rows], run))
        owners.append(people[rows])
    return Signatures.concat(batches), np.concatenate(owners)


def _crowding(
    faces: Signatures, owners: People, cohort: Signatures, people: People
) -> tuple[Values, float]:
    """Give each face's crowding, and the standard deviation of the scores of strangers."""
    first, last = max(1, int(_BEST[0] * len(cohort))), max(8, int(_BEST[1] * len(cohort)))
    crowding, spread = [], 0.0
    for rows in slices(len(faces), _ROWS_AT_ONCE):
        scores = PATCH_SCORE.scores(faces[rows], cohort)
        strangers = np.isfinite(scores) & (owners[rows, None] != people)
        if not rows.start and strangers.any():
            spread = float(scores[strangers].std())
        best = np.partition(np.where(strangers, -scores, 0), last, axis=1)[:, :last]
        crowding.append(-np.sort(best, axis=1)[:, first:].mean(axis=1, dtype=np.float64))
    return np.concatenate(crowding), spread


def _inputs(axes: NDArray[np.int8], faces: Signatures) -> Values:
    scores = kernels.patch_cosine(faces.features, axes.astype(np.float32), faces.visible)
    return np.hstack([scores.clip(-1), ~faces.visible, np.ones((len(faces), 1))])


def _crowding_by(model: OffsetModel, inputs: Values) -> Values:
    # Not BLAS, whose rounding depends on the batch and whose threads spin beside a search's.
    hidden = np.einsum("ni,ih->nh", inputs, model.hidden.astype(np.float64)).clip(0)
    return np.asarray((hidden * model.output).sum(axis=1))


def _learn(faces: Signatures, people: People, crowding: Values, rng: Generator) -> OffsetModel:
    _, patches, numbers, _ = faces.space
    most = min(_MOST_AXES, _MOST_NUMBERS // (patches * numbers), patches * numbers)
    axes = _axes(faces, people, max(1, min(most, len(np.unique(people)) // _PEOPLE_AN_AXIS)), rng)
    inputs = _inputs(axes, faces)
    scales = np.ones(inputs.shape[1])
    scales[: len(axes)] = 1 / max(inputs[:, : len(axes)].std(axis=0)[:8].mean(), 1e-6)
    mean, deviation = crowding.mean(), max(crowding.std(), 1e-6)
    hidden, output = _train_network(inputs * scales, (crowding - mean) / deviation, len(axes), rng)
    # The network has no bias, so an extra hidden unit with a constant output adds the mean back.
    hidden = np.c_[hidden * scales[:, None], np.arange(len(scales)) == len(scales) - 1]
    weights = hidden.astype(np.float32), np.r_[output * deviation, mean].astype(np.float32)
    return OffsetModel(axes, *weights, np.zeros((2, 1), np.float32), len(faces))


def _axes(faces: Signatures, people: People, count: int, rng: Generator) -> NDArray[np.int8]:
    """Give the first right singular vectors of the unit patches, by subspace iteration."""
    features = np.where(faces.visible[..., None], faces.features, 0)
    features /= np.maximum(np.linalg.norm(features, axis=2, keepdims=True), 1e-30)
    rows = features.reshape(len(faces), -1)
    # Somebody with many photos would otherwise become an axis, and that would be their signature.
    photos = np.bincount(people)
    most = max(np.median(photos[photos > 0]), _LARGEST_SHARE * len(people))
    rows *= np.sqrt(np.minimum(1, most / photos[people]), dtype=np.float32)[:, None]
    basis = rng.standard_normal((rows.shape[1], count + 8), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    turn = np.linalg.svd(rows @ basis, full_matrices=False)[2][:count]
    axes = (turn @ basis.T).reshape(-1, *features.shape[1:])
    largest = np.maximum(abs(axes).max(axis=2, keepdims=True), 1e-30)
    return np.asarray(np.rint(127 * axes / largest), np.int8)


def _train_network(inputs: Values, targets: Values, noisy: int, rng: Generator) -> list[Values]:
    """Fit `relu(inputs @ hidden) @ output` by Adam. The first `noisy` inputs get noise."""
    shapes = (inputs.shape[1], _HIDDEN), (_HIDDEN,)
    weights = [rng.normal(0, 0.3 / np.sqrt(shape[0]), shape) for shape in shapes]
    means, squares = ([np.zeros(shape) for shape in shapes] for _ in range(2))
    steps = max(100, _EPOCHS * len(inputs) // _BATCH)
    for step in range(1, steps + 1):
        rows = rng.integers(len(inputs), size=_BATCH)
        batch = inputs[rows]
        batch[:, :noisy] += rng.normal(0, _NOISE, (_BATCH, noisy))
        active = (batch @ weights[0]).clip(0)
        errors = (active @ weights[1] - targets[rows]) / _BATCH
        slopes = batch.T @ (np.outer(errors, weights[1]) * (active > 0)), active.T @ errors
        rate = _LEARNING_RATE * (1 - step / steps) * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        for weight, slope, mean, square in zip(weights, slopes, means, squares, strict=True):
            slope += _DECAY / len(inputs) * weight
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-9)
    return weights
