import io

import pytest
from PIL import Image

import facesig as fs
from films import portrait, scene
from serving import serving


@pytest.fixture(scope="session")
def photo(data):
    """Gives a JPEG of some `(person, shot)` portraits side by side."""

    def made(*shown, height=112):
        placed = [
            (portrait(data, *one, height=height), 20 + 150 * n, 20) for n, one in enumerate(shown)
        ]
        Image.fromarray(scene(*placed)).save(file := io.BytesIO(), "JPEG", quality=95)
        return file.getvalue()

    return made


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served") / "people.gallery") as server:
        yield server


@pytest.fixture
def server(running):
    """A server with no key, and with nobody in its gallery."""
    with fs.Gallery.open(running.gallery) as gallery:
        gallery.remove(gallery.ids)
    return running
