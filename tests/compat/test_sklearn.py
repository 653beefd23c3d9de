"""facesig.compat.sklearn against scikit-learn itself."""

import inspect
import pickle
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import facesig.compat.sklearn as ours
from outcomes import assert_same, assert_same_error, assert_same_result

NAMES = sorted({function.__name__ for function in pairwise.kernel_metrics().values()})
X, Y = np.split(np.random.default_rng(0).random((100, 19)), [70])


@pytest.fixture
def core_only(monkeypatch):
    """Hides scikit-learn from the adapter, so that a result can't have come from it."""
    monkeypatch.setattr(ours, "find_spec", lambda name: None)


INPUTS = {
    "X alone": (X,),
    "X and Y": (X, Y),
    "X twice": (X, X),
    "float32": (X.astype("f"), Y.astype("f")),
    "float32 alone": (X.astype("f"),),
    "mixed": (X.astype("f"), Y),
    "float16": (X.astype("e"), Y.astype("e")),
    "integers": ((X * 3).astype(np.uint8), (Y * 3).astype(int)),
    "flags": (X > 0.5,),
    "lists": (X.tolist(), Y.tolist()),
    "strided": (X[::-2, ::2], np.asfortranarray(Y[:, ::2])),
    "zeros": (X * (X[:, :1] > 0.5), 0 * Y),
    "next to zero": ((X * 1e-9).astype("f"), Y.astype("f")),
    "one number": ([[2.0]],),
}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("case", INPUTS)
def test_dense_inputs_give_the_same_result(core_only, name, case):
    single = pairwise.linear_kernel(*INPUTS[case]).dtype == np.float32
    tolerance = 1e-5 if single else 1e-12
    assert_same_result(lambda f: getattr(f, name)(*INPUTS[case]), ours, pairwise, tolerance)


@pytest.mark.parametrize("metric", pairwise.kernel_metrics())
@pytest.mark.parametrize("degree", [2, 2.5])
def test_pairwise_kernels_passes_each_its_own_settings(core_only, metric, degree):
    settings = {"gamma": 0.3, "degree": degree, "coef0": 0.5, "n_jobs": 2, "filter_params": True}
    assert_same_result(
        lambda f: f.pairwise_kernels(X, Y, metric, **settings), ours, pairwise, 1e-12
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda f: f.rbf_kernel(sparse.csr_matrix(X), Y),
        lambda f: f.cosine_similarity(sparse.csr_array(X), dense_output=False).toarray(),
        lambda f: f.rbf_kernel(X.astype(object)),
        lambda f: f.rbf_kernel(X, gamma=np.array([0.5])),
        lambda f: f.rbf_kernel(X, gamma=0),
        lambda f: f.pairwise_kernels(X @ X.T, metric="precomputed"),
        lambda f: f.pairwise_kernels(Y, metric=lambda a, b, scale: scale * a @ b, scale=2),
        lambda f: f.pairwise_kernels(X, Y, metric=RBF(2.0)),
    ],
)
def test_rarer_inputs_give_the_same_result(call):
    assert_same_result(call, ours, pairwise, 1e-12)


BAD_INPUTS = {
    "NaN": (np.where(X > 0.99, np.nan, X),),
    "infinity": (X, np.where(Y > 0.9, np.inf, Y)),
    "1-D": (X[0],),
    "3-D": (X[None],),
    "other widths": (X, Y[:, :3]),
    "no rows": (X[:0],),
    "no rows in Y": (X, Y[:0]),
    "no columns": (X[:, :0],),
    "ragged": ([[1, 2], [3]],),
    "text": ([["a"]],),
    "complex": (X * 1j,),
    "None": (None,),
}
BAD_SETTINGS = [
    lambda f: f.chi2_kernel(-X),
    lambda f: f.additive_chi2_kernel(X, -Y),
    lambda f: f.chi2_kernel(sparse.csr_matrix(X)),
    lambda f: f.chi2_kernel(X, gamma=0),
    lambda f: f.chi2_kernel(X, gamma=None),
    lambda f: f.laplacian_kernel(X, gamma=0),
    lambda f: f.rbf_kernel(X, gamma=-1),
    lambda f: f.rbf_kernel(X, gamma="scale"),
    lambda f: f.polynomial_kernel(X, degree=0.5),
    lambda f: f.sigmoid_kernel(X, coef0=np.nan),
    lambda f: f.linear_kernel(X, dense_output="yes"),
    lambda f: f.pairwise_kernels(X, metric="gaussian"),
    lambda f: f.pairwise_kernels(X, metric="linear", gamma=1),
    lambda f: f.pairwise_kernels(X, n_jobs=0),
]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_inputs_raise_the_same_type(name, case):
    assert_same_error(lambda f: getattr(f, name)(*BAD_INPUTS[case]), ours, pairwise)


@pytest.mark.parametrize("call", BAD_SETTINGS)
def test_bad_settings_raise_the_same_type(call):
    assert_same_error(call, ours, pairwise)


def test_it_needs_no_scikit_learn(monkeypatch):
    expected = pairwise.rbf_kernel(X)
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert_same(ours.rbf_kernel(X), expected, 1e-12)
    with pytest.raises(ValueError, match="NaN"):
        ours.rbf_kernel(*BAD_INPUTS["NaN"])


@pytest.mark.parametrize("name", [*NAMES, "pairwise_kernels"])
def test_the_arguments_have_the_same_names_and_defaults(name):
    def described(library):
        parameters = inspect.signature(getattr(library, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert described(ours) == described(pairwise)


@pytest.mark.parametrize("name", ["rbf_kernel", "chi2_kernel", "laplacian_kernel"])
def test_an_svc_learns_the_same_and_pickles(core_only, name):
    images, digits = load_digits(return_X_y=True)
    train, test = images[:300] / 64, images[300:400] / 64
    mine, theirs = (SVC(kernel=getattr(f, name)).fit(train, digits[:300]) for f in (ours, pairwise))
    mine = pickle.loads(pickle.dumps(mine))
    assert_same(mine.predict(test), theirs.predict(test))
    assert_same(mine.decision_function(test), theirs.decision_function(test), 1e-3)
