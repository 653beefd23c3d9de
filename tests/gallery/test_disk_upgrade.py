"""A gallery of format 1 is read as it is, and moves to format 2 after its first change."""

import itertools
import shutil
from functools import partial

import numpy as np
import pytest

import facesig as fs
from facesig.errors import GalleryError
from facesig.gallery.disk import catalogue
from galleries import Child, all_bytes, as_format_1, die, fill, flip, intercept


def alike(seed, count):
    rng = np.random.default_rng(seed)
    return fs.Signatures(rng.normal(size=(count, 1, 32)) + 0.2 * rng.normal(size=(count, 4, 32)))


def make(folder, count, secret=0):
    with fs.Gallery.open(folder, create=True) as gallery:
        gallery.add(alike(0, count), labels=range(count))
        gallery.add(alike(100 + secret, 1), labels="Ada")
        gallery.remove(3)
    return folder


def derived(folder):
    return [(folder / f"{part}.1.bin").read_bytes() for part in ("sketch", "checksums")]


def test_reading_changes_nothing_and_makes_a_sketch_in_memory(folder):
    as_format_1(make(folder, 1500))
    before, gallery = all_bytes(folder), fs.Gallery.open(folder)
    for count, sketched in ((1, False), (300, True)):
        found = gallery.identify(alike(0, 1500)[4 : 4 + count], threshold=0.99)
        assert found == list(range(4, 4 + count))
        with gallery._store.read() as view:
            assert bool(view.rows.sketches) == sketched
    assert (gallery.check(), all_bytes(folder)) == ([], before)


@pytest.mark.parametrize("fault", [die, fill])
def test_a_fault_at_every_write(folder, fault):
    original = make(folder.with_name("original"), 70)
    wanted, versions = derived(original), set()
    as_format_1(original)

    def write(at, send):
        gallery, faults = fs.Gallery.open(folder), []
        intercept(pytest.MonkeyPatch(), at, lambda: (faults.append(1), fault()))
        gallery.remove([])
        send(bool(faults))

    for at in itertools.count():
        shutil.copytree(original, folder)
        code, messages = Child(partial(write, at)).finish()
        assert code == (0 if messages else 9)  # a full disk is no error
        versions.add(catalogue.read(folder).version)
        gallery = fs.Gallery.open(folder)
        assert (gallery.identify(alike(100, 1), threshold=0.99), gallery.check()) == (["Ada"], [])
        gallery.remove([])
        assert (catalogue.read(folder).version, derived(folder)) == (2, wanted)
        shutil.rmtree(folder)
        if messages == [False]:
            break
    assert versions == {1, 2}


def test_a_disk_too_full_to_upgrade_still_takes_changes(folder, monkeypatch, caplog):
    as_format_1(make(folder, 20_000))
    usage = shutil.disk_usage(folder)._replace(free=1 << 19)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    gallery = fs.Gallery.open(folder)
    assert gallery.remove(gallery.add(alike(1, 2))) == 2
    assert "not upgraded yet" in caplog.text
    assert (catalogue.read(folder).version, list(folder.glob("sketch*"))) == (1, [])


@pytest.mark.parametrize("part", ["vectors", "ids"])
def test_an_upgrade_does_not_make_damage_look_sound(folder, part):
    as_format_1(make(folder, 1500))
    flip(folder / f"{part}.1.bin", 0)
    gallery = fs.Gallery.open(folder)
    gallery.add(alike(1, 1))
    assert catalogue.read(folder).version == 2
    with pytest.raises(GalleryError, match="fails its checksum"):
        gallery.identify(alike(0, 1500)[0], threshold=0.9)
    assert (gallery.remove_damaged(), gallery.check()) == (1, [])


def test_no_byte_of_a_sketch_outlives_its_entry(folder):
    folders = [make(folder.with_name(str(secret)), 10, secret) for secret in (1, 2)]
    assert derived(folders[0]) != derived(folders[1])
    for each in folders:
        fs.Gallery.open(each).remove(10)
    assert derived(folders[0]) == derived(folders[1])
