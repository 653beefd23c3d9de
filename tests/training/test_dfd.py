"""The steps that learn the DFD descriptor, and the loss that trains dprfs."""

import numpy as np
import pytest
import torch

from facesig.recipes.ur2d import dfd, dprfs
from facesig.recipes.ur2d.patch_networks import PatchNetworks
from facesig.training.ur2d.dfd import difference_matrix, two_sided_lda
from facesig.training.ur2d.dprfs import SoftmaxAndCentreLoss


def test_the_difference_matrix_is_each_neighbours_block_less_the_centres(rng):
    window = rng.normal(size=(9, 9))
    matrix = difference_matrix() @ window.ravel()
    np.testing.assert_allclose(matrix[:, 0], (window[2:7, 4:9] - window[2:7, 2:7]).ravel())
    np.testing.assert_allclose(matrix[:, 6], (window[0:5, 2:7] - window[2:7, 2:7]).ravel())


def test_lda_finds_the_filter_and_the_neighbours_that_tell_people_apart(rng):
    taps, neighbours = (v / np.linalg.norm(v) for v in (rng.normal(size=25), rng.normal(size=8)))
    telling = np.outer(taps, neighbours)
    within = np.eye(200).reshape(25, 8, 25, 8)
    filters, weights = two_sided_lda(within + 9 * np.multiply.outer(telling, telling), within)
    assert (filters.shape[1], weights.shape[1]) == dfd.PATTERN
    for found, planted in ((filters[:, 0], taps), (weights[:, 0], neighbours)):
        assert abs(found @ planted) / np.linalg.norm(found) == pytest.approx(1)


@pytest.fixture
def networks():
    return PatchNetworks(list(dprfs.CORNERS.values()), size=32, width=2)


def test_each_network_sees_its_own_patch_alone(networks, rng):
    textures = rng.integers(0, 256, (1, 32, 32, 3), np.uint8).repeat(2, axis=0)
    textures[1, 26:, 4:10] = 0
    before, after = networks.eval().describe(textures)
    changed = np.abs(before - after).max(axis=1) > 1e-5
    assert np.array(list(dprfs.CORNERS))[changed].tolist() == ["mouth, left"]


def test_the_loss_is_softmax_plus_centre_loss_over_the_seen_patches(networks, rng):
    objective = SoftmaxAndCentreLoss(networks.eval(), people=3)
    objective.classifiers.data.normal_()
    objective.centres.normal_()
    textures = rng.integers(0, 256, (4, 32, 32, 3), np.uint8)
    seen, people = rng.random((4, 8)) < 0.6, np.array([0, 2, 2, 0])
    features, centres = networks.describe(textures), objective.centres.numpy().copy()
    terms, moved = [], centres.copy()
    for face, patch in zip(*seen.nonzero(), strict=True):
        logits = 0.1 * features[face, patch] @ objective.classifiers.data[patch].numpy()
        gap = features[face, patch] - centres[people[face], patch]
        terms.append(np.log(np.exp(logits).sum()) - logits[people[face]] + 0.003 / 2 * gap @ gap)
        moved[people[face], patch] += 0.5 * gap / (1 + seen[people == people[face], patch].sum())
    loss = objective(*map(torch.from_numpy, (textures, seen, people)))
    assert loss.item() == pytest.approx(np.mean(terms), rel=1e-4)
    np.testing.assert_allclose(objective.centres, moved, atol=1e-5)
