from pathlib import Path

import pytest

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
