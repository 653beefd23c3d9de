"""Kernel SVD, against NumPy's SVD, SciPy's angles and scikit-learn's checks."""

import tracemalloc

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from facesig import KernelSVD
from facesig.kernel_svd import principal_angles


@pytest.mark.parametrize("model", [KernelSVD(), KernelSVD(2, max_basis=10)], ids=repr)
def test_it_passes_the_estimator_checks(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize("max_basis", [100, 20])
def test_with_a_linear_kernel_it_is_the_svd(rng, max_basis):
    samples, new = rng.normal(1, size=(60, 12)), rng.normal(size=(5, 12))
    model = KernelSVD(4, kernel="linear", max_basis=max_basis).fit(samples)
    _, singular, axes = np.linalg.svd(samples)
    np.testing.assert_allclose(model.singular_values_, singular[:4])
    np.testing.assert_allclose(abs(model.transform(new)), abs(new @ axes[:4].T))
    np.testing.assert_allclose(model.denoise(new), new @ axes[:4].T @ axes[:4], atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "chi2", "cosine"])
def test_coordinates_keep_the_kernel(rng, kernel):
    samples = rng.random((30, 8))
    model = KernelSVD(kernel=kernel).fit(samples)
    coordinates = model.transform(samples)
    gram = pairwise_kernels(samples, metric=kernel, filter_params=True, gamma=model.gamma_)
    np.testing.assert_allclose(coordinates @ coordinates.T, gram, atol=1e-8)


def test_principal_angles_are_those_of_scipy(rng):
    a, b = rng.normal(size=(5, 20)), rng.normal(size=(7, 20))
    a[4] = a[0] + a[1]  # adds no direction
    b[0] = a[2]
    expected = np.sort(subspace_angles(a.T, b.T))
    np.testing.assert_allclose(principal_angles(a, b), expected, atol=1e-6)
    with pytest.raises(ValueError, match="same kernel and gamma"):
        KernelSVD().fit(a).principal_angles(KernelSVD().fit(b))


@pytest.mark.parametrize("max_basis", [400, 60])
def test_pre_images_lie_on_a_curve_that_no_linear_map_finds(rng, max_basis):
    turn = rng.uniform(0, 2 * np.pi, 400)
    circle = np.c_[np.cos(turn), np.sin(turn)]
    noisy = circle[:100] + rng.normal(0, 0.15, (100, 2))
    model = KernelSVD(15, gamma=8, max_basis=max_basis).fit(circle)
    for found in (model.denoise(noisy), model.inverse_transform(model.transform(noisy))):
        assert np.median(abs(np.linalg.norm(found, axis=1) - 1)) < 0.02
    assert abs(model.denoise(noisy) - circle[:100]).mean() < abs(noisy - circle[:100]).mean()
    assert np.isfinite(model.denoise([[1e6, 1e6]])).all()


def test_units_do_not_matter(rng):
    pixels = rng.integers(256, size=(40, 30), dtype=np.uint8)
    as_bytes, as_floats = (KernelSVD(5).fit(x).denoise(x) for x in (pixels, pixels / 255))
    np.testing.assert_allclose(as_bytes, as_floats * 255)


def test_memory_does_not_grow_with_the_samples(rng):
    images = rng.integers(256, size=(50_000, 256), dtype=np.uint8)
    tracemalloc.start()
    KernelSVD(10, max_basis=50).fit(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 4


def test_it_works_in_a_grid_search():
    points, rings = make_circles(120, noise=0.05, factor=0.4, random_state=0)
    pipeline = make_pipeline(KernelSVD(), LogisticRegression())
    search = GridSearchCV(pipeline, {"kernelsvd__kernel": ["linear", "rbf"]}, cv=2)
    assert search.fit(points, rings).best_params_ == {"kernelsvd__kernel": "rbf"}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize(
    "settings",
    [{"n_components": 0}, {"n_components": 1.5}, {"max_basis": 0}, {"kernel": "additive_chi2"}],
)
def test_bad_settings_are_named(settings):
    ((name, value),) = settings.items()
    with pytest.raises(ValueError, match=value if name == "kernel" else name):
        KernelSVD(**settings).fit(np.eye(3))
