import os

import pytest

import facesig as fs
from galleries import enrol, quick_folder

collect_ignore_glob = [] if os.name == "posix" else ["test_disk_*.py"]


@pytest.fixture
def folder():
    with quick_folder() as parent:
        yield parent.resolve() / "people.gallery"


@pytest.fixture
def gallery(folder):
    """Twenty made-up people on disk."""
    with fs.Gallery.open(folder, create=True) as gallery:
        enrol(gallery, range(20))
        yield gallery
