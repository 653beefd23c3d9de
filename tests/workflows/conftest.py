import pytest

import facesig as fs
from archives import Archive
from facesig.datasets.folders import named_photos
from facesig.workflows.cache.database import SignatureCache, photo_digest
from facesig.workflows.enrolment import enrol
from galleries import quick_folder
from portraits import Portraits, draw


class Home:
    """A gallery, a cache and a folder of known people."""

    def __init__(self, folder):
        self.folder, self.known = folder / "people.gallery", folder / "known"
        self.gallery = fs.Gallery.open(self.folder, create=True)
        self.cache = SignatureCache(folder / "cache")
        self.portraits, self.shots = Portraits(), 0
        self.extractor = self.portraits.extractor()

    def draw(self, people):
        """Draw a new picture for each path below `known`, of the person with that number."""
        for file, person in people.items():
            self.shots += 1
            draw(self.known / f"{file}.png", person, self.shots)

    def start(self, *paths, name=None, **options):
        photos = named_photos(paths or [self.known], name)
        return enrol(self.gallery, photos, self.extractor, **{"cache": self.cache} | options)

    def enrol(self, *paths, **options):
        rows = self.start(*paths, **options)
        return sorted((row.label, row.status) for row in rows if row.status != "unchanged")

    def names(self):
        return sorted(self.gallery.labels)

    def assert_matches_the_photos(self):
        wanted = [(p.label, str(p.path), photo_digest(p.path)) for p in named_photos([self.known])]
        assert sorted(zip(*self.gallery.entries()[1:], strict=True)) == sorted(wanted)


@pytest.fixture
def empty_home():
    with quick_folder() as folder:
        yield Home(folder.resolve())


@pytest.fixture
def home(empty_home):
    empty_home.draw({"Ada/1": 0, "Ada/2": 0, "Zoe\u0308/1": 1, "李雷": 2})
    assert empty_home.enrol() == [("Ada", "added")] * 2 + [("Zoë", "added"), ("李雷", "added")]
    return empty_home


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path.resolve())
    archive.add({1: 4, 2: 3, 3: 2, 4: 1})
    return archive
