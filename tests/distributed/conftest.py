import os
import secrets

import pytest

from galleries import quick_folder

collect_ignore_glob = [] if os.name == "posix" else ["test_*.py"]


@pytest.fixture(scope="module", autouse=True)
def own_token():
    """Or Ray would use, or make, the one in the developer's home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        yield


@pytest.fixture
def folder():
    with quick_folder() as parent:
        yield parent.resolve() / "people.gallery"
