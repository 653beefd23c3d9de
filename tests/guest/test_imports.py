"""Importing facesig changes nothing, and works on either side of other OpenMP libraries."""

import pytest

from child import run_code


def test_importing_is_light_silent_and_sets_nothing():
    done = run_code(
        """
        import locale, logging, os, random, signal, sys, threading, warnings
        import numpy as np

        def state():
            return {
                "environment": dict(os.environ),
                "folder": (os.getcwd(), os.listdir()),
                "paths": (list(sys.path), list(sys.meta_path)),
                "hooks": (sys.excepthook, threading.excepthook, sys.stdout, sys.stderr),
                "warnings": list(warnings.filters),
                "logging": (list(logging.root.handlers), logging.root.level),
                "signals": [signal.getsignal(number) for number in signal.Signals],
                "locale": locale.setlocale(locale.LC_ALL),
                "random": (random.getstate(), np.random.get_state()[1].tobytes()),
                "numpy": (np.geterr(), np.get_printoptions()),
                "denormals": float(np.float32(1e-38) / 64),
                "threads": os.path.isdir("/proc/self/task") and os.listdir("/proc/self/task"),
            }

        before, modules = state(), set(sys.modules)
        import facesig
        import facesig.compat.face_recognition, facesig.compat.faiss, facesig.compat.sklearn
        after = state()
        assert not (changed := [name for name in before if before[name] != after[name]]), changed
        added = {name.partition(".")[0] for name in set(sys.modules) - modules}
        assert added - sys.stdlib_module_names <= {"facesig", "numpy"}, added
        """
    )
    assert (done.stdout, done.stderr) == ("", "")


NEIGHBOURS = """
import sys
import numpy as np

x = np.random.default_rng(0).standard_normal((3000, 32), np.float32)

def use_facesig():
    import facesig as fs
    import workload
    gallery = workload.filled()
    assert (gallery.search(gallery.get(range(64)), k=1).ids.ravel() == range(64)).all()
    assert fs.runtime().threads == 2

def use_torch():
    import torch
    assert torch.allclose(torch.from_numpy(x).exp().log(), torch.from_numpy(x), atol=1e-5)

def use_faiss():
    import faiss
    assert (faiss.knn(x[:64], x, 1)[1].ravel() == range(64)).all()

def use_xgboost():
    import xgboost
    data = xgboost.DMatrix(x, x[:, 0] > 0)
    assert ((xgboost.train({}, data, 2).predict(data) > 0.5) == (x[:, 0] > 0)).mean() > 0.99

def use_sklearn():
    from sklearn.cluster import KMeans
    assert len(set(KMeans(3, max_iter=3, n_init=1).fit_predict(x))) == 3

for name in sys.argv[1:]:
    globals()["use_" + name]()
"""


@pytest.mark.parametrize(
    "order",
    [
        "facesig torch facesig faiss facesig sklearn facesig xgboost facesig",
        # Whichever loads first may lend facesig its own OpenMP.
        *(f"{first} facesig {first}" for first in ("torch", "faiss", "xgboost", "sklearn")),
    ],
)
def test_it_loads_before_or_after_other_openmp_libraries(monkeypatch, order):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    # Idle threads that spin would make this slow on a busy machine.
    env = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    assert "OMP" not in run_code(NEIGHBOURS, *order.split(), env=env).stderr
