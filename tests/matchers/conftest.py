import pytest

from facesig.matchers import find_matcher
from made_up_people import photos


@pytest.fixture(scope="module", params=["xgboost", "lightgbm", "subspace"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def known():
    return photos(range(6), 4)


@pytest.fixture(scope="module")
def probes():
    return photos(range(6), 3, seed=1)


@pytest.fixture(scope="module")
def matcher(name, known):
    return find_matcher(name).fit(*known)
