"""Damage gets a clear error, never a crash and never a wrong name."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import facesig as fs
from facesig.errors import GalleryError
from facesig.gallery import is_gallery
from facesig.gallery.folder import PARTS
from galleries import all_bytes, assert_holds, contents, enrol, flip, name, signature
from sharding import sharded

USED = [part for part in PARTS if part != "sketch"]  # signatures of two patches have none
FILES = ["gallery.sqlite", *(f"{part}.1.bin" for part in USED)]
HARMS = {
    "missing": lambda file: file.unlink(),
    "emptied": lambda file: os.truncate(file, 0),
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
    "a byte short": lambda file: os.truncate(file, file.stat().st_size - 1),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("file", FILES)
def test_a_short_or_missing_file_fails_every_call(gallery, folder, file, harm):
    gallery.search(signature(0))
    HARMS[harm](folder / file)
    before = all_bytes(folder)
    for call in (
        lambda: gallery.search(signature(0)),
        lambda: gallery.get([0]),
        lambda: enrol(gallery, [50]),
        lambda: gallery.remove([0]),
        gallery.check,
        lambda: fs.Gallery.open(folder),
        lambda: fs.Gallery.open(folder, create=True),
    ):
        with pytest.raises(GalleryError, match=f"damaged: {file}"):
            call()
    assert is_gallery(folder)
    assert all_bytes(folder) == before


def test_a_folder_that_is_deleted_and_made_again(gallery, folder):
    gallery.get([0])
    shutil.rmtree(folder)
    with pytest.raises(GalleryError):
        len(gallery)
    assert not folder.exists()
    enrol(fs.Gallery.open(folder, create=True), range(50, 20, -1))
    assert_holds(gallery, {n: name(n) for n in range(50, 20, -1)})


def test_lock_files_need_not_be_copied(gallery, folder):
    for file in [*folder.glob("*.lock"), *folder.glob("*.gate")]:
        file.unlink()
    assert gallery.remove(0) == 1


def test_a_newer_format_is_refused(gallery, folder):
    with closing(sqlite3.connect(folder / "gallery.sqlite")) as database:
        database.executescript("PRAGMA user_version = 3; ALTER TABLE gallery RENAME TO other")
    with pytest.raises(GalleryError, match=r"format version 3.*upgrade facesig"):
        fs.Gallery.open(folder, create=True)


@pytest.mark.parametrize("part", USED)
def test_check_finds_a_flipped_bit_anywhere(gallery, folder, rng, part):
    gallery.remove(7)
    file = folder / f"{part}.1.bin"
    size = file.stat().st_size
    for at in {0, size - 1, *rng.integers(size, size=40).tolist()}:
        if part == "ids" and at // 8 == 7:  # a removed entry's id is kept, and means nothing
            continue
        flip(file, at)
        assert gallery.check(), at
        flip(file, at)
    assert gallery.check() == []


def test_a_lost_flag_does_not_make_a_short_backup(gallery, folder):
    gallery.remove(7)
    flip(folder / "live.1.bin", 3)
    with pytest.raises(GalleryError, match="does not flag 19 entries"):
        gallery.export(folder.with_name("backup.npz"))


def test_a_flipped_bit_in_the_catalogue_is_refused_or_harmless(gallery, folder):
    file, before = folder / "gallery.sqlite", contents(gallery)
    data = file.read_bytes()
    refused = 0
    for at in [*range(110), *range(4096 - 330, 4096, 3), *range(len(data) - 50, len(data))]:
        flip(file, at)
        try:
            assert contents(fs.Gallery.open(folder)) == before
        except GalleryError:
            refused += 1
        file.write_bytes(data)
    assert refused > 50


def test_a_damaged_signature_is_named_and_never_handed_out(gallery, folder, tmp_path):
    flip(folder / "vectors.1.bin", 5 * 64 * 4)
    assert gallery.check() == [(5, "its signature fails its checksum")]
    for call in (lambda: gallery.get([4, 5]), lambda: gallery.export(tmp_path / "a.npz")):
        with pytest.raises(GalleryError, match="signature of id 5"):
            call()
    assert not list(tmp_path.iterdir())
    enrol(gallery, range(100, 200))
    gallery.remove(range(100, 200))  # a compaction must not make it look sound
    assert [problem.id for problem in gallery.check()] == [5]
    gallery.remove(5)
    assert gallery.check() == []


@pytest.mark.parametrize("where", ["text", "pointer"])
def test_a_damaged_name_is_never_given_and_can_be_erased(gallery, folder, where):
    if where == "text":
        flip(folder / "text.1.bin", (folder / "text.1.bin").read_bytes().index(b"<5>") + 1)
    else:
        flip(folder / "records.1.bin", 5 * 40)
    with pytest.raises(GalleryError, match="label of id 5"):
        gallery.identify(signature(5), threshold=0.5)
    gallery.remove(5)
    assert_holds(gallery, {n: name(n) for n in range(20) if n != 5})
    assert all_bytes(folder).count("Zoë".encode()) == 19


def flip_in_entry(folder, part, number, row_bytes, at=0, bit=1):
    """Flip a bit in the row of one of twenty entries, wherever it is kept."""
    shards = sorted(folder.glob("shard-*")) or [folder]
    (file,) = shards[number % len(shards)].glob(f"{part}.*.bin")
    flip(file, number // len(shards) * row_bytes + at, bit)


@pytest.fixture(params=["disk", "shards"])
def either(request, folder):
    gallery = sharded(folder) if request.param == "shards" else fs.Gallery.open(folder, create=True)
    enrol(gallery, range(20))
    return gallery


@pytest.mark.parametrize("where", [("vectors", 5, 256, 3, 64), ("ids", 5, 8), ("records", 5, 40)])
def test_a_damaged_entry_names_nobody_and_goes_alone(either, folder, where):
    flip_in_entry(folder, *where)
    gallery = fs.Gallery.open(folder)
    probes = fs.Signatures.concat(map(signature, [5, *range(100, 120)]))
    with pytest.raises(GalleryError, match="fails its checksum"):
        gallery.identify(probes, threshold=0.9)
    assert set(gallery.readable_entries().labels) >= {name(n) for n in range(20) if n != 5}
    assert gallery.remove_damaged() == 1
    assert_holds(gallery, {n: name(n) for n in range(20) if n != 5})


@pytest.mark.parametrize("damaged", [4, 5])
def test_an_id_that_became_anothers_is_not_taken_for_missing(either, folder, damaged):
    flip_in_entry(folder, "ids", damaged, 8)
    gallery = fs.Gallery.open(folder)
    ids, before = [damaged], all_bytes(folder)
    for change in (
        lambda: gallery.remove(ids),
        lambda: gallery.search(signature(damaged), ids=[*ids, 0]),
        gallery.entries,
        lambda: gallery.relabel(ids, "Bo"),
        lambda: gallery.add(signature(0), ids=ids, replace=True),
    ):
        with pytest.raises(GalleryError, match=f"id {damaged ^ 1} fails its checksum"):
            change()
    assert all_bytes(folder) == before


@pytest.mark.parametrize("shards", [1, 2, 3])
@pytest.mark.parametrize("number", [0, 4, 19])
def test_a_damaged_serial_leads_to_nobody_elses_entry(folder, shards, number):
    enrol(sharded(folder, shards), range(20))
    for bit in [*range(8), 62, 63]:
        flip_in_entry(folder, "serials", number, 8, bit // 8, 1 << bit % 8)
        with pytest.raises(GalleryError, match="not whole"):
            fs.Gallery.open(folder).identify(signature(number), threshold=0.9)
        flip_in_entry(folder, "serials", number, 8, bit // 8, 1 << bit % 8)


@pytest.mark.parametrize("pattern", ["shards.json", "shard-1*/shard.json"])
def test_a_flipped_bit_in_a_shards_json_is_refused_or_harmless(folder, pattern):
    enrol(gallery := sharded(folder, 2), range(6))
    (file,), before, refused = folder.glob(pattern), contents(gallery), 0
    for at in range(size := file.stat().st_size):
        flip(file, at)
        try:
            assert contents(gallery) == before
        except GalleryError:
            refused += 1
        flip(file, at)
    assert refused > size * 0.9
