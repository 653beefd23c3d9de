"""kernels.gram and kernels.vlad, against float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from facesig.kernels import gram, vlad
from reference import unit

every_level = pytest.mark.usefixtures("level")
both_widths = pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-12)])
KERNELS = ["linear", "poly", "rbf", "laplacian", "sigmoid", "chi2", "additive_chi2", "cosine"]


def true_rbf(x, gamma):
    x = x.astype(np.float64)
    return np.exp(-gamma * ((x[:, None] - x) ** 2).sum(axis=2))


def true_vlad(descriptors, words, power=0.5):
    x, words = np.asarray(descriptors, np.float64), words.astype(np.float64)
    nearest = ((x[:, None] - words) ** 2).sum(axis=2).argmin(axis=1)
    sums = np.zeros_like(words)
    np.add.at(sums, nearest, x - words[nearest])
    return unit((np.sign(sums) * abs(sums) ** power).ravel())


@every_level
@both_widths
@pytest.mark.parametrize("kernel", KERNELS)
def test_gram_is_scikit_learns(rng, kernel, dtype, tolerance):
    pairwise = pytest.importorskip("sklearn.metrics.pairwise")
    for n, p, d in ((1, 1, 1), (2, 200, 300), (200, 3, 19), (7, 66, 17), (205, 197, 131)):
        x, y = ((rng.random((k, d)) * (rng.random((k, d)) > 0.3)).astype(dtype) for k in (n, p))
        for other in (None, y):
            wide = None if other is None else other.astype("f8")
            wanted = pairwise.kernel_metrics()[kernel](x.astype("f8"), wide)
            got = gram(x, other, kernel)
            assert got.dtype == dtype
            assert_allclose(got, wanted, rtol=10 * tolerance, atol=tolerance / 10)
        assert_array_equal(gram(x, kernel=kernel), gram(x, kernel=kernel).T)


@every_level
def test_gram_settings(rng):
    x = rng.random((20, 5))
    assert_allclose(gram(x, None, "poly", 2, 2.5, 0.5), (2 * x @ x.T + 0.5) ** 2.5)
    assert_allclose(gram(x, None, "sigmoid", 1e-9, coef0=0), np.tanh(1e-9 * x @ x.T))
    assert_allclose(gram(x, None, "sigmoid", 9, coef0=-9), np.tanh(9 * x @ x.T - 9))
    assert_allclose(gram(x, gamma=700), true_rbf(x, 700), rtol=1e-10, atol=1e-300)
    assert gram(x.astype("f4"), x).dtype == gram([[1]]).dtype == np.float64


@every_level
@both_widths
def test_rbf_far_from_the_origin(rng, dtype, tolerance):
    clusters = np.repeat([1e4, -1e4, 3e5], 70)[:, None]
    x = (clusters + rng.standard_normal((210, 24))).astype(dtype)
    for points in (x, x[:70]):
        for other in (None, points.copy()):
            got = gram(points, other, gamma=0.05)
            assert_allclose(got, true_rbf(points, 0.05), rtol=0, atol=tolerance)
            assert (got.diagonal() == 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [np.nan, 1]],), "row 1 of X"),
        (([[1]], [[1], [np.inf]], "linear"), "row 1 of Y"),
        (([[1], [-1]], None, "chi2"), "negative"),
        (([1, 2],), "shape"),
        (([[1]], [[1, 2]]), "numbers a row"),
        (([[1]], None, "gauss"), "kernel must be"),
        (([[1]], None, "rbf", -1), "gamma"),
    ],
)
def test_gram_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        gram(*arguments)


@every_level
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_gram_finds_a_bad_number_that_only_zeros_meet(rng, kernel, bad):
    y = rng.random((200, 19))
    y[195, 18] = bad
    for rows in (1, 9):
        with pytest.raises(ValueError, match="row 195 of Y"):
            gram(np.zeros((rows, 19)), y, kernel)


@every_level
@both_widths
@pytest.mark.parametrize(("count", "d"), [(1, 1), (5, 16), (64, 61), (67, 7), (130, 33)])
def test_vlad(rng, count, d, dtype, tolerance):
    words = rng.standard_normal((count, d)).astype(dtype)
    sets = [rng.standard_normal((t, d)).astype(dtype) for t in (0, 1, 47, 49, 1700)]
    for power in (0.5, 1, 0.7):
        got = vlad(sets, words, power)
        assert got.dtype == dtype
        assert_allclose(got, [true_vlad(s, words, power) for s in sets], rtol=0, atol=2 * tolerance)


@every_level
def test_vlad_settles_close_calls_as_float64_does(rng):
    words = (rng.standard_normal((20, 9)) + np.repeat([1e3, -1e3], 10)[:, None]).astype("f4")
    halfway = (words[rng.integers(10, size=300)] + words[rng.integers(10, size=300)]) / 2
    assert_allclose(vlad([halfway], words, 1)[0], true_vlad(halfway, words, 1), atol=1e-6)
    bits, twins = rng.integers(2, size=(200, 6), dtype="u1"), rng.integers(2, size=(30, 6))
    assert_allclose(vlad([bits], twins)[0], true_vlad(bits, twins), atol=1e-6)


@every_level
@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_vlad_at_any_magnitude(rng, size):
    x, words = (np.float32(size * rng.standard_normal((n, 8))) for n in (100, 5))
    assert_allclose(vlad([x], words)[0], true_vlad(x, words), atol=1e-5)


@pytest.mark.parametrize(
    ("sets", "words", "message"),
    [
        ([[[1]], [[np.nan]]], [[0]], "set 1 has NaN"),
        ([[[1]]], [[0], [np.inf]], "row 1 of codebook"),
        ([[[1]], [[1, 2]]], [[0]], "set 1 must have shape"),
        ([], np.zeros((0, 2)), "no word"),
    ],
)
def test_vlad_refuses(sets, words, message):
    with pytest.raises(ValueError, match=message):
        vlad(sets, words)
