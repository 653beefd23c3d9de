import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from cli_runner import Result, run


class Demo(NamedTuple):
    result: Result
    cache: Path
    known: Path
    photos: Path
    page: Path


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The demo, run once from an empty cache. Its photos serve the other tests."""
    cache, page = tmp_path_factory.mktemp("demo"), tmp_path_factory.mktemp("page") / "demo.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACESIG_CACHE", str(cache))
        result = run("demo", "--report", page, "--format", "json")
    assert result.code == 0, result.err
    return Demo(result, cache, cache / "demo-1/known", cache / "demo-1/photos", page)


@pytest.fixture
def demo(first_demo, tmp_path, monkeypatch):
    """A test's own copy of the demo's photos and cache."""
    cache = shutil.copytree(first_demo.cache, tmp_path / "cache")
    monkeypatch.setenv("FACESIG_CACHE", str(cache))
    return first_demo._replace(
        cache=cache, known=cache / "demo-1/known", photos=cache / "demo-1/photos"
    )
