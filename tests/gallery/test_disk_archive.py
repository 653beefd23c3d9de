import csv
import zipfile

import numpy as np
import pytest

import facesig as fs
from facesig.errors import FormatError
from facesig.gallery import archive
from galleries import contents, enrol, signature
from reference import random_signatures

LABELS = ["李雷", 7, "7", None, "", "=1+1", 'a,"b"\n\0', "\udcff"]


@pytest.fixture
def file(folder, monkeypatch):
    monkeypatch.setattr(archive, "_NUMBERS_AT_ONCE", 300)  # so that there are several pieces
    return folder.with_name("backup.npz")


@pytest.mark.parametrize("attributes", [0, 3])
def test_everything_survives(folder, file, rng, attributes):
    calibration = fs.Calibration((1,), {"combined": ((0.5,),) * 4})
    original = fs.Gallery()
    rows = random_signatures(rng, 9, a=attributes, recipe="x", calibration=calibration)
    original.add(
        rows, labels=[*LABELS, "gone"], sources="/é\udcff", digests="ab", ids=[*range(8, 0, -1), 99]
    )
    original.remove(99)
    assert original.export(file) == 8
    disk, memory = fs.Gallery.open(folder, create=True), fs.Gallery()
    disk.import_(file)
    disk.export(file)
    memory.import_(file)
    for restored in (disk, memory):
        assert contents(restored) == contents(original)
        assert restored.add(rows[0]).tolist() == [100]


def test_the_files_are_plain_private_and_safe_in_a_spreadsheet(gallery, file):
    gallery.relabel(range(8), LABELS)
    gallery.export(file)
    with np.load(file) as arrays:
        assert not any(array.dtype.hasobject for array in arrays.values())
        assert arrays["ids"].tolist() == list(range(20))
    assert fs.Signatures.load(file).features.tolist() == gallery.get(gallery.ids).features.tolist()
    with file.with_suffix(".csv").open(encoding="utf-8-sig", newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    assert [row["label"] for row in rows[:6]] == ["李雷", "7", "7", "", "", "'=1+1"]
    assert (rows[19]["id"], rows[19]["source"]) == ("19", "/photos/<19>.jpg")
    assert {path.stat().st_mode & 0o777 for path in file.parent.glob("backup.*")} == {0o600}


def test_an_emptied_gallery_keeps_its_recipe_and_its_ids(gallery, file):
    gallery.remove(gallery.ids)
    gallery.export(file)
    restored = fs.Gallery()
    restored.import_(file)
    assert (restored.recipe, restored.add(signature(0)).tolist()) == ("test", [20])


def test_taken_ids_are_refused_or_renumbered(gallery, file):
    gallery.export(file)
    with pytest.raises(ValueError, match="id 0 is already"):
        gallery.import_(file)
    assert gallery.import_(file, new_ids=True, labels="Bo").tolist() == list(range(20, 40))
    assert gallery.labels[20:].tolist() == ["Bo"] * 20


def test_other_signatures_can_be_imported(gallery, file):
    signature(50).save(file, extra={"labels": np.array(["Bo"]), "paths": np.array(["/b.jpg"])})
    entries = gallery.entries(ids=gallery.import_(file))
    assert [column.tolist() for column in entries] == [[20], ["Bo"], ["/b.jpg"], [None]]


def test_a_damaged_export_adds_nothing(gallery, folder, file):
    enrol(gallery, range(20, 60))
    gallery.export(file)
    whole, before = file.read_bytes(), contents(gallery)
    with zipfile.ZipFile(file) as members:
        late = members.getinfo("visible.npy").header_offset - 4  # in the last signature
    flipped = whole[:late] + bytes([whole[late] ^ 1]) + whole[late + 1 :]
    unlisted = b"attributez".join(whole.rsplit(b"attributes", 1))  # no checksum covers the list
    for data in (flipped, unlisted, whole[: len(whole) // 2], b"", b"id,label\n"):
        file.write_bytes(data)
        with pytest.raises(FormatError, match="not a whole export"):
            gallery.import_(file, new_ids=True)
        assert contents(fs.Gallery.open(folder)) == before
        assert gallery.check() == []


def test_an_export_inside_the_gallery_is_refused(gallery, folder):
    with pytest.raises(ValueError, match="inside a gallery"):
        gallery.export(folder / "backup.npz")
