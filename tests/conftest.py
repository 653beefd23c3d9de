from pathlib import Path

import numpy as np
import pytest

import facesig as fs
from facesig import _core

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The public face sets, which are not ours to commit."""
    if not DATA.is_dir():
        pytest.skip("the face data sets are not in ../shared/data")
    return DATA


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """No test may read or fill the developer's own signature cache."""
    monkeypatch.setenv("FACESIG_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=fs.runtime().simd_levels)
def level(request):
    """Runs a test at each SIMD level that this CPU has."""
    _core.use_level(request.param)
    yield request.param
    _core.use_level(None)
