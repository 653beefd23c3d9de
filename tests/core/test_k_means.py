"""The one k-means, against a plain round of Lloyd's method."""

import numpy as np
import pytest

from facesig import _k_means
from facesig._k_means import cluster_labels, k_means


@pytest.mark.parametrize("at_once", [35, 1 << 20])
def test_a_round_moves_each_centre_to_the_mean_of_its_nearest(rng, monkeypatch, at_once):
    monkeypatch.setattr(_k_means, "_SCORES_AT_ONCE", at_once)
    points = rng.normal(size=(100, 3))
    nearest = np.linalg.norm(points[:, None] - points[:5], axis=2).argmin(axis=1)
    labels, centres = k_means(points, points[:5], 1)
    assert labels.tolist() == nearest.tolist()
    np.testing.assert_allclose(centres, [points[nearest == k].mean(axis=0) for k in range(5)])


def test_spherical_centres_are_directions_and_an_empty_one_stays():
    points = np.array([[9, 1], [1, -1], [0, 0.1], [0, 50]])
    labels, centres = k_means(points, np.array([[5, 1], [1, 2], [-3, -4.0]]), 3, spherical=True)
    assert labels.tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(centres, [[1, 0], [0, 1], [-0.6, -0.8]])


def test_unequal_groups_are_found_without_a_start(rng):
    groups = np.repeat(range(3), [50, 70, 90])
    labels = cluster_labels(groups[:, None] * [10.0, 5.0] + rng.normal(size=(210, 2)), 3)
    assert labels.tolist() in (groups.tolist(), (2 - groups).tolist())
