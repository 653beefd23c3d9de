"""What is removed is in no file, and its room is given back."""

import numpy as np

import facesig as fs
from galleries import all_bytes, assert_holds, enrol, name, signature, traces


def test_the_removed_are_in_no_file(folder, rng):
    gallery, everyone = fs.Gallery.open(folder, create=True), set(range(300))
    for part in np.array_split(rng.permutation(300), 12):
        enrol(gallery, part.tolist())
    assert traces(folder, everyone) == everyone
    staying = set(everyone)
    for leaving in np.split(rng.permutation(300), [1, 2, 10, 50, 200, 299]):
        gallery.remove(leaving)
        staying -= set(leaving.tolist())
        assert traces(folder, everyone) == staying
        assert gallery.check() == []


def test_no_byte_depends_on_who_was_removed(folder):
    """So the int8 copy and the checksums, which no search for bytes could find, are gone too."""
    files = []
    for secret in (100, 200):
        place = folder.with_name(str(secret))
        gallery = fs.Gallery.open(place, create=True)
        enrol(gallery, range(5))
        gallery.add(
            signature(secret), labels=f"a{secret}", sources=f"/{secret}", digests=str(secret)
        )
        enrol(gallery, range(6, 40))
        gallery.relabel(5, f"b{secret}")
        before = all_bytes(place)
        gallery.remove(5)
        files.append({file.name: file.read_bytes() for file in place.iterdir()})
        assert f"b{secret}".encode() in before
    assert files[0] == files[1]


def test_an_old_name_is_erased(gallery, folder):
    gallery.relabel([3], "Bo")
    assert name(3).encode() not in all_bytes(folder)
    assert name(4).encode() in all_bytes(folder)


def test_an_idle_reader_keeps_nothing_alive(folder):
    gallery = fs.Gallery.open(folder, create=True)
    enrol(gallery, range(100))
    with (folder / "vectors.1.bin").open("rb") as old:
        gallery.remove(range(80))
        assert old.read() == b""


def test_the_folder_does_not_grow_with_turnover(folder):
    gallery = fs.Gallery.open(folder, create=True)
    enrol(gallery, range(400))
    size = len(all_bytes(folder))
    for start in range(0, 1200, 40):
        enrol(gallery, range(start + 400, start + 440))
        gallery.remove(range(start, start + 40))
        assert len(all_bytes(folder)) < 1.35 * size
    for _ in range(20):
        gallery.relabel(gallery.ids, "x" * 100)
        assert len(all_bytes(folder)) < 1.6 * size
    gallery.remove(gallery.ids)
    assert len(all_bytes(folder)) < 0.1 * size
    assert_holds(gallery, {})
