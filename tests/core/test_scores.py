"""Matcher and the two cosine kernels, against float64."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import facesig as fs
from facesig import kernels
from reference import attribute_score, matchers, patch_score, random_signatures, score

every_level = pytest.mark.usefixtures("level")


def assert_close(actual, wanted, tolerance=1e-5):
    assert actual.dtype == np.float32
    assert_allclose(actual, wanted, rtol=0, atol=tolerance)


@every_level
def test_every_number_of_patches_and_every_tail(rng):
    for m, d in zip(range(1, 65), rng.permutation(64) + 1, strict=True):
        p, g = (random_signatures(rng, n, m, d) for n in (rng.integers(1, 15), 60 + m))
        arrays = p.features, g.features, p.visible, g.visible
        assert_close(kernels.patch_cosine(*arrays), patch_score(*arrays))


@every_level
def test_every_number_of_attributes(rng):
    for a in [*range(1, 35), 40, 96, 97, 300]:
        p, g = rng.standard_normal((rng.integers(1, 15), a)), rng.standard_normal((50 + a, a))
        for w in (None, rng.random(a), rng.random(p.shape)):
            assert_close(kernels.attribute_cosine(p, g, w), attribute_score(p, g, w))


@every_level
def test_a_pair_has_the_same_bits_everywhere(rng):
    a, b = random_signatures(rng, 401, 5, 333, 40), random_signatures(rng, 401, 5, 333, 40)
    for matcher in matchers(rng, 40):
        full = matcher.scores(a, b)
        assert_close(full, score(a, b, matcher), 1e-5 * (1 + matcher.attribute_weight))
        assert_array_equal(matcher.paired(a, b), full.diagonal())
        assert_array_equal(matcher.scores(a[7], b[3:]), full[7:8, 3:])


@every_level
def test_long_sums_of_one_sign_keep_their_precision(rng):
    for shape in ((3, 64, 1024), (3, 1, 1 << 20)):
        x = np.full(shape, 0.1, np.float32) + rng.random((3, 1, 1), np.float32)
        assert_close(kernels.patch_cosine(x, x), np.ones((3, 3)))


@every_level
@pytest.mark.parametrize(
    ("dtype", "size"), [("f4", 1e-38), ("f4", 1e-20), ("f4", 5e37), ("f8", 1e-300), ("f8", 1e300)]
)
def test_any_magnitude(rng, dtype, size):
    p, g = random_signatures(rng, 3), random_signatures(rng, 70)
    sizes = np.where(rng.random((70, 4, 1)) < 0.5, size, 1)
    scaled = fs.Signatures(
        (g.features * sizes).astype(dtype),
        visible=g.visible,
        attributes=(g.attributes / 2 * sizes[:, 0]).astype(dtype),
    )
    for matcher in matchers(rng, 5)[:3]:
        tolerance = 1e-5 * (1 + matcher.attribute_weight)
        assert_close(matcher.scores(p, scaled), score(p, g, matcher), tolerance)
        assert_close(matcher.scores(scaled, p), score(g, p, matcher), tolerance)


@every_level
def test_weights_that_undo_the_attributes_sizes():
    a, b = np.float32([[1e30, 1, 2]]), np.float32([[1e30, 2, -3], [1e20, 1e-20, 0]])
    for w in ([0, 1, 1], [1e-60, 1, 1], [1e300, 1e300, 0], [0, 0, 0]):
        wanted = attribute_score(a, b, np.divide(w, max(w) or 1))
        assert_close(kernels.attribute_cosine(a, b, w), wanted)


@every_level
def test_the_open_cases():
    nan, inf = np.nan, np.inf
    probe = fs.Signatures([[[1, 0], [0, 1], [nan, inf]]], visible=[[1, 1, 0]], attributes=[[1, 0]])
    rows = fs.Signatures(
        [[[nan, 0], [nan, 0], [1, 1]], [[2, 0], [0, 0], [1, 1]], [[3, 0], [inf, 0], [0, 0]]],
        visible=[[0, 0, 1], [1, 1, 1], [1, 0, 1]],
        attributes=[[1, 0], [0, 0], [-1, 0]],
    )
    assert_close(fs.Matcher().scores(probe, rows), [[-inf, 0.5, 0.9]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_kernels_name_a_row_that_is_not_finite(bad):
    good, rows = np.ones((2, 3)), np.ones((200_000, 3))
    rows[123_456, 1] = bad
    for kernel in (kernels.patch_cosine, kernels.attribute_cosine):
        with pytest.raises(ValueError, match="row 123456 of gallery"):
            kernel(good, rows)
        with pytest.raises(ValueError, match="row 123456 of probes"):
            kernel(rows, good)
    with pytest.raises(ValueError, match="row 123456"):
        kernels.attribute_cosine(good, rows, [1, 0, 1])


def test_attributes_on_one_side_or_neither(rng):
    full = random_signatures(rng, 4)
    bare = fs.Signatures(full.features, visible=full.visible)
    for pair in ((full, bare), (bare, full)):
        with pytest.raises(ValueError, match="attributes"):
            fs.Matcher().scores(*pair)
        assert_array_equal(
            fs.Matcher(attribute_weight=0).scores(*pair), fs.Matcher().scores(bare, bare)
        )


def test_signatures_of_two_recipes_are_never_compared(rng):
    a = random_signatures(rng, 2, recipe="one")
    for other in ("two", None):
        with pytest.raises(ValueError, match="'one'"):
            fs.Matcher(attribute_weight=0).scores(a, random_signatures(rng, 2, recipe=other))


def test_the_shares_add_up_to_the_score(rng):
    a, b = random_signatures(rng, 1, 8), random_signatures(rng, 1, 8)
    for matcher in matchers(rng, 5):
        parts = pickle.loads(pickle.dumps(matcher)).explain(a, b)
        assert parts.score == matcher.scores(a, b)[0, 0]
        assert parts.patches.sum() + parts.attributes.sum() == pytest.approx(parts.score, abs=1e-6)
        assert_array_equal(parts.patches != 0, a.visible[0] & b.visible[0])


def test_other_settings_get_other_calibration_keys():
    settings = [
        {},
        {"attribute_weight": 0},
        {"attribute_weight": 0.2},
        {"per_attribute": "probe"},
        {"per_attribute": [1, 2]},
        {"per_attribute": [2, 1]},
    ]
    assert len({fs.Matcher(**some).key for some in settings}) == len(settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"attribute_weight": -1},
        {"attribute_weight": np.nan},
        {"attribute_weight": "0.1"},
        {"per_attribute": "accuracy"},
        {"per_attribute": [1, -1]},
        {"per_attribute": [[1]]},
    ],
)
def test_bad_settings(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        fs.Matcher(**settings)


def test_empty_sides(rng):
    some = random_signatures(rng, 3)
    assert fs.Matcher().scores(some[:0], some).shape == (0, 3)
    assert fs.Matcher().scores(some, some[:0]).shape == (3, 0)
    assert fs.Matcher().paired(some[:0], some[:0]).shape == (0,)
    assert kernels.attribute_cosine(some.attributes, some.attributes[:0]).shape == (3, 0)
