import os
import secrets
import sys

import pytest

from galleries import quick_folder

# Not `find_spec("ray")`: where Ray should be there, its absence must fail.
HAS_RAY = os.name == "posix" and sys.version_info < (3, 15)
collect_ignore_glob = [] if HAS_RAY else ["test_*.py"]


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
