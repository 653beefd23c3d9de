import shutil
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


@pytest.fixture(scope="module")
def browser():
    """A module's, since Playwright keeps an event loop running while it is open."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=[pytest.param(1280, id="desktop"), pytest.param(360, id="phone")])
def view(browser, request):
    """Opens a report at each width, and checks what holds for every one. It gives the tab."""
    with browser.new_context(viewport={"width": request.param, "height": 800}, offline=True) as own:
        faults = []

        def opened(path):
            tab = own.new_page()
            tab.on("console", lambda message: faults.append(message.text))
            tab.on("pageerror", lambda error: faults.append(error))
            tab.on("request", lambda sent: sent.url != path.as_uri() and faults.append(sent.url))
            tab.goto(path.as_uri())
            assert faults == []
            assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")
            assert tab.evaluate("document.documentElement.scrollWidth") <= request.param
            return tab

        yield opened
        assert faults == []
