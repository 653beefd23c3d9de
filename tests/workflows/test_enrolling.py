"""Enrolling and forgetting, with a stand-in recipe whose signature is a picture's first pixels."""

import shutil

import numpy as np
import pytest
from PIL import Image

import facesig as fs
from facesig.recipes import Encoded, Extractor, Recipe
from facesig.workflows import enrolling, people
from facesig.workflows.cache import SignatureCache, photo_digest
from galleries import all_bytes, quick_folder


def draw(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(9, 9, 3), dtype="u1")).save(
        path
    )
    return path


class Home:
    def __init__(self, folder):
        self.folder, self.known = folder / "people.gallery", folder / "known"
        self.gallery = fs.Gallery.open(self.folder, create=True)
        self.cache = SignatureCache(folder / "cache")
        self.encoded = 0
        recipe = Recipe("pixels", lambda _: self.encode, "1", detector=None, uses_torch=False)
        self.extractor = Extractor(recipe)
        for seed, file in enumerate(["Ada/1.png", "Ada/2.png", "Zoe\u0308/1.png", "李雷.png"]):
            draw(self.known / file, seed)

    def encode(self, faces):
        self.encoded += len(faces)
        return Encoded(
            np.array([face.image.ravel()[:128] - 128.0 for face in faces])[:, None], None, None
        )

    def start(self, path=None, name=None, **options):
        photos = enrolling.named_photos([path or self.known], name)
        options = {"cache": self.cache, "keep_renames": name is None} | options
        return enrolling.enrol(self.gallery, photos, self.extractor, **options)

    def enrol(self, path=None, name=None, **options):
        results = self.start(path, name, **options)
        return sorted(
            (result.label, result.status) for result in results if result.status != "unchanged"
        )

    def assert_matches_the_photos(self):
        entries = self.gallery.entries()
        wanted = [(name, photo_digest(path)) for name, path in enrolling.named_photos([self.known])]
        assert sorted(zip(entries.labels, entries.digests, strict=True)) == sorted(wanted)


@pytest.fixture
def home():
    with quick_folder() as folder:
        home = Home(folder.resolve())
        assert home.enrol() == [("Ada", "added")] * 2 + [("Zoë", "added"), ("李雷", "added")]
        yield home


def test_a_second_run_takes_only_what_is_new_or_changed(home):
    assert home.enrol(cache=None) == []
    assert home.encoded == 4
    draw(home.known / "Zo\u00eb/2.png", 10)
    draw(home.known / "Ada/1.png", 11)
    assert home.enrol() == [("Ada", "replaced"), ("Zoë", "added")]
    assert (home.encoded, len(home.cache)) == (6, 5)
    home.assert_matches_the_photos()


def test_moved_copied_and_shuffled_files_are_neither_doubled_nor_lost(home):
    ada = home.known / "Ada"
    (ada / "2.png").rename(ada / "3.png")
    (ada / "1.png").rename(ada / "2.png")
    draw(ada / "1.png", 10)
    assert home.enrol() == [("Ada", "added")]
    home.assert_matches_the_photos()
    moved = shutil.copytree(home.known, home.known.with_name("moved"))
    shutil.copy(draw(moved / "Bo/1.png", 11), moved / "Bo/copy.png")
    assert home.enrol(moved) == [("Bo", "added"), ("Bo", "skipped")]
    assert len(home.gallery) == 6


def test_a_photo_that_is_now_unreadable_keeps_its_entry(home):
    (home.known / "Ada/1.png").write_bytes(b"broken")
    assert home.enrol() == [("Ada", "skipped")]
    assert len(home.gallery) == 4


def test_one_file_name_used_for_two_people_keeps_both(home):
    for seed, name in ((10, "Bo"), (11, "Cy")):
        assert home.enrol(draw(home.known / "snap.png", seed), name) == [(name, "added")]
    assert home.gallery.labels[4:].tolist() == ["Bo", "Cy"]


def test_it_resumes_after_an_interruption(home, monkeypatch):
    monkeypatch.setattr(enrolling, "_BLOCK", 2)
    for seed in range(10, 16):
        draw(home.known / f"Bo/{seed}.png", seed)
    run = home.start()
    next(result for result in run if result.status == "added")
    with pytest.raises(KeyboardInterrupt):
        run.throw(KeyboardInterrupt)
    assert len(home.gallery) == 6
    assert home.enrol() == [("Bo", "added")] * 4
    home.assert_matches_the_photos()


def test_a_replacement_that_was_killed_halfway_is_finished(home, monkeypatch):
    draw(home.known / "Ada/1.png", 10)
    with monkeypatch.context() as patch:
        patch.setattr(enrolling._Run, "tidy", lambda _: None)
        home.enrol()
    assert len(home.gallery) == 5
    assert home.enrol() == []
    home.assert_matches_the_photos()


def test_one_face_under_two_names_is_enrolled_with_a_warning(home, caplog):
    assert "two names" not in caplog.text
    shutil.copy(home.known / "Ada/1.png", home.known / "Bo.png")
    assert [(r.label, r.status, r.also) for r in home.start() if r.also] == [("Bo", "added", "Ada")]
    assert "two names" in caplog.text


def test_a_rename_outlasts_the_next_run(home):
    assert people.rename(home.gallery, "Ada", "Ada L.") == 2
    assert home.enrol() == []
    with pytest.raises(fs.FacesigError, match="--merge"):
        people.rename(home.gallery, "Zoe\u0308", "Ada L.")
    people.rename(home.gallery, "Zoe\u0308", "Ada L.", merge=True)
    assert home.gallery.labels.tolist() == ["Ada L."] * 3 + ["李雷"]


def test_forget_purges_the_cache_even_if_the_photos_are_gone(home):
    vector = home.extractor.extract(home.known / "Ada/1.png")[0].signature.features.tobytes()[:32]
    assert vector in all_bytes(home.cache.folder)
    shutil.rmtree(home.known / "Ada")
    assert people.forget(home.gallery, ["Ada"], cache=home.cache) == (2, 2)
    assert vector not in all_bytes(home.cache.folder)
    assert b"Ada" not in all_bytes(home.folder)
    assert len(home.cache) == len(home.gallery) == 2


def test_a_mistyped_name_forgets_nobody(home):
    with pytest.raises(fs.FacesigError, match="did you mean 'Ada'"):
        people.forget(home.gallery, ["李雷", "ada"], cache=home.cache)
    with pytest.raises(fs.FacesigError, match="id 9 is not"):
        people.forget(home.gallery, ["李雷"], [9], cache=home.cache)
    assert len(home.gallery) == 4
