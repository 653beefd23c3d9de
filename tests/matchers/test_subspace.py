import numpy as np
import pytest
from scipy.linalg import subspace_angles

import facesig as fs
from facesig.kernel_svd import principal_angles
from facesig.matchers import SubspaceMatcher
from made_up_people import photos


def scipy_angles(a, b, patch):
    x, y = (side.features[side.visible[:, patch], patch].T.astype(float) for side in (a, b))
    return subspace_angles(x, y)[::-1] if x.size and y.size else np.zeros(0)


def scipy_score(a, b):
    angles = [scipy_angles(a, b, patch) for patch in range(a.space.patches)]
    return np.mean([np.sqrt(np.mean(np.cos(some) ** 2)) for some in angles if some.size])


@pytest.fixture
def sets(rng):
    """Sets of several sizes, with patches hidden at random. The first never shows patch 0."""
    made = []
    for size in (3, 1, 5, 4):
        visible = rng.random((size, 3)) < 0.7
        visible[:, 1], visible[:, 0] = True, visible[:, 0] & bool(made)
        features = np.where(visible[..., None], rng.normal(size=(size, 3, 12)), np.nan)
        made.append(fs.Signatures(features, visible=visible))
    return made


def test_linear_angles_are_scipys(sets):
    for patch, angles in enumerate(SubspaceMatcher(kernel="linear").angles(sets[0], sets[2])):
        np.testing.assert_allclose(angles, scipy_angles(sets[0], sets[2], patch), atol=1e-5)


def test_scores_of_sets_and_of_single_probes_come_from_scipys_angles(sets):
    *people, probes = sets
    labels = np.repeat(range(3), list(map(len, people)))
    order = np.random.default_rng(1).permutation(len(labels))
    matcher = SubspaceMatcher(kernel="linear").fit(
        fs.Signatures.concat(people)[order], labels[order]
    )
    expected = [[scipy_score(some, own) for own in people] for some in (probes, *probes)]
    np.testing.assert_allclose(matcher.set_scores([probes, *probes]), expected, atol=1e-5)
    np.testing.assert_allclose(matcher.person_scores(probes), expected[1:], atol=1e-5)
    assert np.isneginf(matcher.set_scores([probes[:0]])).all()


def test_kernel_angles_are_those_of_the_kernel_svd(rng):
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in rng.normal(size=(2, 6, 10)))
    (angles,) = SubspaceMatcher(gamma=0.7, rank=3).angles(fs.Signatures(a), fs.Signatures(b))
    np.testing.assert_allclose(
        angles, principal_angles(a, b, 3, kernel="rbf", gamma=0.7), atol=1e-5
    )


def test_repeated_photos_add_no_dimension(probes):
    known, labels = photos(range(6), 2)
    once = SubspaceMatcher().fit(known, labels)
    thrice = SubspaceMatcher().fit(fs.Signatures.concat([known] * 3), labels * 3)
    expected = once.person_scores(probes[0])
    np.testing.assert_allclose(thrice.person_scores(probes[0]), expected, atol=1e-5)
