"""A forgotten person is in no file of the cache, and everybody else stays in it."""

import hashlib
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import facesig as fs
from facesig.errors import GalleryError
from facesig.recipes import Face
from facesig.workflows.cache import database as cache_module
from facesig.workflows.cache.database import Lookup, Stamp
from facesig.workflows.cache.entries import pack, patches_of, unpack
from facesig.workflows.people.forgetting import forget
from facesig.workflows.photos.extraction import extract_cached
from galleries import all_bytes
from portraits import draw, features, pixels


def see(home, person, shot, extractor=None):
    """Cache a photo that is then deleted, and give bytes of its signature."""
    photo = draw(home.known.with_name("seen.png"), person, shot)
    list(extract_cached(extractor or home.extractor, [photo], cache=home.cache))
    photo.unlink()
    return features(pixels(person, shot)).tobytes()[-64:]


def left(home, traces):
    data = all_bytes(home.cache.folder)
    return [trace in data for trace in traces]


def test_every_cached_photo_of_them_goes(home):
    traces = [see(home, person, 100) for person in (0, 1, 9)]
    shutil.rmtree(home.known / "Ada")
    assert forget(home.gallery, ["Ada"], cache=home.cache) == (2, 3)
    assert left(home, traces) == [False, True, True]
    assert b"Ada" not in all_bytes(home.folder)


def test_their_photos_go_even_if_a_match_needs_more_than_they_score(home):
    traces = [see(home, person, 100) for person in (0, 9)]
    home.gallery.calibration = fs.Calibration((1,), {"patches": ((1.1,),)})
    forget(home.gallery, ["Ada"], cache=home.cache)
    assert left(home, traces) == [False, True]


def test_a_photo_that_cannot_be_compared_goes_unless_it_was_cleared(home):
    other = home.portraits.extractor("other")
    traces = [see(home, 8, 100, other), see(home, 9, 100, other)]
    see(home, 9, 100)
    forget(home.gallery, ["Ada"], cache=home.cache)
    assert left(home, traces) == [False, True]


@pytest.mark.parametrize("weak", [{"verifies": False}, {"calibration": None}])
def test_a_recipe_that_cannot_tell_clears_no_photo(empty_home, weak):
    home = empty_home
    home.extractor = home.portraits.extractor(**weak)
    home.draw({"Ada": 0, "Bo": 1})
    home.enrol()
    assert forget(home.gallery, ["Ada"], cache=home.cache) == (1, 2)


def test_a_damaged_entry_of_the_cache_goes(home):
    trace = see(home, 9, 100)
    (file,) = home.cache.folder.iterdir()
    file.write_bytes(file.read_bytes().replace(trace, trace[:-4] + bytes(4)))
    forget(home.gallery, ["Ada"], cache=home.cache)
    assert left(home, [trace[:-4]]) == [False]


def test_past_a_limit_the_whole_cache_goes(home, monkeypatch):
    monkeypatch.setattr(cache_module, "_MOST_PURGED", 1)
    assert forget(home.gallery, ["Ada"], cache=home.cache) == (2, 4)
    assert not home.cache.size


def test_a_mistyped_name_forgets_nobody(home):
    with pytest.raises(fs.FacesigError, match="did you mean 'Ada'"):
        forget(home.gallery, ["李雷", "ada"], cache=home.cache)
    with pytest.raises(fs.FacesigError, match="id 9 is not"):
        forget(home.gallery, ["李雷"], [9], cache=home.cache)
    assert len(home.gallery) == len(home.cache) == 4


def test_the_search_sees_bystanders_and_faces_too_poor_to_name(home, rng):
    visible = np.array([[1, 1, 1], [1, 0, 1], [0, 0, 0]], np.bool_)
    made = fs.Signatures(rng.normal(size=(3, 3, 5)), visible=visible, attributes=np.ones((3, 2)))
    (one,) = home.extractor.extract(pixels(0, 0))
    faces = [Face(one.box, 1, one.landmarks, one.pose, signature) for signature in made]
    entries = [pack(some, home.extractor.recipe) for some in (faces[:1], faces[1:])]
    found, owners = patches_of(entries, made.space)
    assert owners.tolist() == [0, 1, 1]
    assert np.array_equal(found.features, made.features)
    assert found.visible.sum(axis=1).tolist() == [3, 2, 3]
    again = unpack(entries[1], home.extractor.recipe)[1].signature
    assert np.array_equal(again.attributes, made.attributes[2:])


def test_no_copy_of_a_row_stays_in_the_unused_parts_of_a_page(home, rng):
    entries = {hashlib.sha256(b"%d" % n).hexdigest(): rng.bytes(20 * n) for n in range(400)}
    for digest, entry in entries.items():
        home.cache.store([(Lookup(Stamp(rng.bytes(16), True), digest), "method", entry)])
    (file,) = home.cache.folder.iterdir()
    # Moving rows between pages leaves such a copy only now and then. This leaves one for sure.
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.executescript(
            "PRAGMA secure_delete = OFF; INSERT INTO files VALUES (x'80', 'a stale copy');"
            "DELETE FROM files WHERE stamp = x'80'"
        )
    assert left(home, [b"stale copy"]) == [True]
    home.cache.purge([entries.popitem()[0]])
    assert left(home, [b"stale copy"]) == [False]
    assert entries.items() < {row for block in home.cache.scan() for row in block}
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_somebody_whose_only_entry_is_damaged_can_be_forgotten(home, caplog):
    home.draw({"Bobby": 10})
    home.enrol()
    trace = see(home, 10, 100)
    with pytest.raises(fs.FacesigError, match="nobody in the gallery is called 'Boby'"):
        forget(home.gallery, ["Boby"], damaged=True, cache=home.cache)
    (text,) = home.folder.glob("text.*.bin")
    text.write_bytes(text.read_bytes().replace(b"Bobby", b"Bobbx", 1))
    gallery = fs.Gallery.open(home.folder)
    with pytest.raises(GalleryError, match="add --damaged"):
        forget(gallery, ["Bobby"], cache=home.cache)
    assert forget(gallery, ["Bobby"], damaged=True, cache=home.cache) == (1, 6)
    assert "only a damaged entry can be 'Bobby'" in caplog.text
    assert (len(gallery), gallery.check(), left(home, [trace])) == (4, [], [False])
    assert b"Bobb" not in all_bytes(home.folder)
