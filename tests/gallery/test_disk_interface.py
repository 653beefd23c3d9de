import copy
import pickle
import stat
import subprocess
import sys

import numpy as np
import pytest

import facesig as fs
from facesig.errors import GalleryError
from facesig.gallery import is_gallery
from galleries import assert_holds, contents, enrol, name, signature
from reference import matchers, random_signatures

CALIBRATION = fs.Calibration((1, 100), {"combined": ((0.9, 0.95),) * 2})
LABELS = ["Ada", "李雷", "Zoe\u0308", 7, "7", None, "", 'a"\\\n\0', "\udcff", -(10**30), "😀"]


@pytest.mark.parametrize("shape", [(4, 32, 5), (1, 7, 0), (9, 33, 41)])
def test_disk_and_memory_give_the_same_bits_through_any_changes(folder, rng, shape):
    disk, memory = fs.Gallery.open(folder, create=True), fs.Gallery()
    probes = random_signatures(rng, 3, *shape)
    for step in range(24):
        new = random_signatures(rng, rng.choice([0, 1, 17, 150]), *shape)
        labels = [LABELS[i] for i in rng.integers(len(LABELS), size=len(new))]
        ids = None if step % 3 else 1000 * (100 - step) * 100 + rng.permutation(len(new))
        leaving = rng.permutation(memory.ids)[: rng.choice([0, 1, 9])]
        renamed = rng.choice(memory.ids, 4) if len(memory) else []
        answers = []
        for gallery in (disk, memory):
            gallery.relabel(renamed, [f"{step}.{i}" for i in range(len(renamed))])
            added = gallery.add(new, labels=labels, ids=ids, sources=f"/{step}", digests="ab")
            removed = gallery.remove([*leaving, *leaving, 10**15])
            found = [
                gallery.search(probes, k=5),
                gallery.search(probes, labels=[7, "Zoë", None]),
                gallery.search(probes, ids=added),
                gallery.rank(probes),
                *gallery.range_search(probes, 0.3),
            ]
            hits = [(h.scores.tobytes(), h.ids.tolist(), h.labels.tolist()) for h in found]
            answers.append((added.tolist(), removed, hits, contents(gallery)))
        assert answers[0] == answers[1]
    assert disk.check() == []
    assert contents(fs.Gallery.open(folder)) == contents(memory)


def test_the_screen_finds_the_same_on_disk_and_after_compaction(folder, rng, level):
    rows, probes = random_signatures(rng, 3000), random_signatures(rng, 20)
    disk, memory = fs.Gallery.open(folder, create=True), fs.Gallery()
    for gallery in (disk, memory):
        gallery.add(rows[:1001])
        gallery.add(rows[1001:])
    kept = np.flatnonzero(rng.random(3000) < 0.6)
    disk.remove(np.setdiff1d(disk.ids, kept))
    assert (folder / "vectors.2.bin").exists()
    for matcher in matchers(rng, 5):
        ours = disk.search(probes, matcher=matcher)
        theirs = memory.search(probes, matcher=matcher, ids=kept)
        assert ours.ids.tolist() == theirs.ids.tolist()
        assert ours.scores.tobytes() == theirs.scores.tobytes()


def test_a_batch_larger_than_a_piece(folder, rng):
    rows = random_signatures(rng, 70_001, 1, 4, 0, hidden=0)
    gallery = fs.Gallery.open(folder, create=True)
    gallery.add(rows, labels=range(len(rows)))
    assert gallery.labels.tolist() == gallery.ids.tolist() == list(range(len(rows)))
    assert gallery.search(rows[-1], k=1).scores[0, 0] == pytest.approx(1)
    assert gallery.check() == []


def test_ids_are_never_reused(gallery, folder):
    gallery.remove(gallery.ids)
    assert fs.Gallery.open(folder).add(signature(0)).tolist() == [20]
    enrol(gallery, [3])
    with pytest.raises(ValueError, match="id 3 is already"):
        enrol(gallery, [99, 3])
    assert gallery.ids.tolist() == [20, 3]


def test_the_recipe_and_the_calibration_are_kept(gallery, folder):
    gallery.add(signature(50).with_calibration(CALIBRATION), labels="Bo")
    again = fs.Gallery.open(folder)
    assert (again.recipe, again.calibration) == ("test", CALIBRATION)
    assert again.identify(fs.Signatures.concat([signature(50), signature(51)])) == ["Bo", None]
    gallery.calibration = None
    assert again.calibration is None
    other = fs.Signatures(np.ones((1, 2, 32)), attributes=np.ones((1, 4)), recipe="other")
    for call in (again.add, again.search):
        with pytest.raises(ValueError, match="recipe 'other'"):
            call(other)


def test_a_new_gallery_is_empty(folder):
    fs.Gallery.open(folder, create=True).close()
    gallery = fs.Gallery.open(folder)
    assert (gallery.recipe, gallery.space, gallery.remove([1])) == (None, None, 0)
    assert gallery.search(signature(0), k=1, labels="Ada").ids.tolist() == [[-1]]
    assert gallery.rank(signature(0), k=1).ids.tolist() == [[-1]]
    assert_holds(gallery, {})


def test_a_mistyped_path_is_not_created(folder):
    with pytest.raises(GalleryError, match="does not exist"):
        fs.Gallery.open(folder)
    assert not folder.exists()


@pytest.mark.parametrize("create", [False, True])
def test_what_is_no_gallery_is_left_alone(folder, create):
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    for path in (folder, folder / "notes.txt"):
        assert not is_gallery(path)
        with pytest.raises(GalleryError, match=r"not a gallery|is a file"):
            fs.Gallery.open(path, create=create)
    assert [file.name for file in folder.iterdir()] == ["notes.txt"]


def test_odd_and_relative_paths(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    gallery = fs.Gallery.open("new/a ?b#c%20 人", create=True)
    monkeypatch.chdir("/")
    enrol(gallery, [1])
    assert_holds(fs.Gallery.open(folder.parent / "new/a ?b#c%20 人"), {1: name(1)})


def test_only_the_owner_can_read_it(folder):
    folder.mkdir(0o755)
    gallery = fs.Gallery.open(folder, create=True)
    enrol(gallery, range(200))
    gallery.remove(range(150))
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_it_pickles_as_its_path(gallery):
    pickled = pickle.dumps(gallery)
    assert b"Zo" not in pickled
    twin = pickle.loads(pickled)
    enrol(copy.deepcopy(gallery), [30])
    assert len(twin) == len(gallery) == 21


def test_a_closed_gallery_says_so(gallery):
    gallery.close()
    assert "closed" in repr(gallery)
    with pytest.raises(GalleryError, match="closed"):
        gallery.search(signature(0))


def test_people_are_ranked_once_however_many_photos_they_have(rng):
    angles = np.r_[np.linspace(0, 0.1, 500), 0.5, 0.6, 0.7, 0.8]
    gallery = fs.Gallery()
    gallery.add(
        fs.Signatures(np.c_[np.cos(angles), np.sin(angles)]),
        labels=["Ada"] * 500 + ["Bo", None, None, "Bo"],
    )
    hits = gallery.rank(fs.Signatures([[1, 0], [0, 1]]), k=5)
    assert hits.ids.tolist() == [[0, 500, 501, 502, -1], [503, 502, 501, 499, -1]]
    assert hits.labels[0].tolist() == ["Ada", "Bo", None, None, None]


def test_sqlite_is_loaded_late_and_windows_gets_a_clear_error():
    script = """
import os, sys, facesig
assert not {"sqlite3", "facesig.gallery.disk"} & set(sys.modules)
os.name = "nt"
try:
    facesig.Gallery.open("x")
except facesig.FacesigError as error:
    print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "needs Linux or macOS" in done.stdout
