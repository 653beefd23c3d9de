"""Sorted folders: what a run makes, and what the user does to them."""

import errno
import os
import re
import shutil
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import facesig as fs
from archives import Archive, face
from facesig.datasets.folders import find_photos
from facesig.workflows.cluster.sorting import Person, refuse_holding, sort_faces
from facesig.workflows.cluster.sorting.record import RECORD
from facesig.workflows.naming import read_tagged
from facesig.workflows.tags import NOBODY, Tag, apply_tags, face_keys
from portraits import draw


def test_an_older_folder_does_not_undo_a_rename(archive):
    archive.sort()
    (archive.sorted / "group-0").rename(archive.sorted / "Ada")
    archive.enrol(archive.sorted)
    archive.add({1: 2})
    archive.sort()
    archive.gallery.relabel(archive.gallery.entries(labels="Ada").ids, "Ada L")
    (archive.sorted / "group-1").rename(archive.sorted / "Bo")
    assert archive.enrol(archive.sorted) == [("Ada L", "1", "unchanged"), ("Bo", "2", "added")]
    assert set(archive.gallery.labels) == {"Ada L", "Bo"}


def test_a_folder_that_was_sorted_by_a_wrong_name_does_not_bring_it_back(archive):
    archive.list({"0": "Ada"})
    archive.enrol(archive.csv)
    archive.sort()
    archive.retype("Ada", "Cy")
    archive.enrol(archive.csv)
    (archive.sorted / "group-1").rename(archive.sorted / "Bo")
    archive.enrol(archive.sorted)
    assert archive.enrolled() == {("Cy", "1"), ("Bo", "2")}
    archive.gallery = fs.Gallery()
    assert archive.enrol(archive.sorted) == [("Ada", "1", "added"), ("Bo", "2", "added")]


@pytest.mark.parametrize("name", ["Bo", NOBODY])
def test_an_older_folder_does_not_undo_the_correction_of_a_face_that_had_no_entry(archive, name):
    archive.add({1: 8})
    archive.sort()
    (archive.sorted / "group-0").rename(archive.sorted / "Ada")
    archive.enrol(archive.sorted)
    path = next(p for p in archive.photos.glob("1-*") if str(p) not in archive.gallery.sources)
    (key,) = face_keys([(path, archive.extractor.extract(path)[0])], None)
    list(apply_tags(archive.gallery, [Tag(key, name)], archive.extractor))
    for _ in range(2):
        archive.enrol(archive.sorted)
        assert archive.enrolled() == {("Ada", "1"), (name, "1")}


def test_a_file_that_is_moved_to_a_group_without_a_name_loses_its_name(archive):
    archive.sort()
    (archive.sorted / "group-0").rename(archive.sorted / "Ada")
    archive.enrol(archive.sorted)
    (archive.sorted / "Ada/1-1.png").rename(archive.sorted / "group-1/1-1.png")
    assert archive.enrol(archive.sorted) == [("Ada", "1", "removed"), ("Ada", "1", "unchanged")]


def test_a_folder_that_is_started_again_takes_no_name_back(archive):
    for number, name in enumerate(["Ada", "Bo"]):
        with fs.Gallery() as archive.gallery:
            archive.sort()
        archive.gallery = fs.Gallery.open(archive.sorted.with_name("gallery"))
        (archive.sorted / f"group-{number}").rename(archive.sorted / name)
        archive.enrol(archive.sorted)
        shutil.rmtree(archive.sorted)
    assert archive.enrolled() == {("Ada", "1"), ("Bo", "2")}


def test_a_folder_within_a_folder_is_not_given_its_name_unless_it_has_none(archive, caplog):
    archive.sort()
    (archive.sorted / "Family").mkdir()
    for old, new in enumerate(["Family/Al", "Bo", "Bo/group-2"]):
        (archive.sorted / f"group-{old}").rename(archive.sorted / new)
    archive.add({1: 1})
    archive.sort()
    assert len(list(archive.sorted.glob("Family/Al/*"))) == 5
    assert archive.enrol(archive.sorted) == [("Bo", "2", "added"), ("Bo", "3", "added")]
    assert "Family/Al" in caplog.text


@pytest.mark.parametrize("copy", [False, True])
def test_a_sorted_folder_follows_photos_that_have_moved(archive, tmp_path, copy):
    shutil.copy(archive.photos / "2-5.png", archive.photos / "2-copy.png")
    archive.sort(copy=copy)
    ones = next(archive.sorted.glob("*/1-1.png"))
    ones.unlink()
    ones.parent.rename(archive.sorted / "Ada")
    before = archive.sort(copy=copy)
    archive.photos = archive.photos.rename(tmp_path / "elsewhere")
    assert archive.sort(copy=copy) == before
    for file in archive.sorted.glob("*/*"):
        assert file.read_bytes() == (archive.photos / file.name).read_bytes()


def test_the_users_own_photos_in_a_sorted_folder_count_as_before(archive):
    own = draw(archive.sorted / "Di/6-0.png", 6)
    archive.sort()
    assert own in find_photos([archive.sorted.parent])
    draw(archive.sorted / "Ed/2-5.png", 7)  # the name of a file in group-1
    assert archive.enrol(archive.sorted) == [("Di", "6", "added"), ("Ed", "2", "added")]
    assert {label for label, _ in archive.people()} == {None}


def test_a_file_moved_to_a_respelt_folder_gets_its_persons_name(archive):
    archive.list({"0": "Ada", "1": "ada"})
    archive.enrol(archive.csv)
    archive.sort()
    (archive.sorted / "group-2/3-8.png").rename(archive.sorted / "ada (2)/3-8.png")
    assert archive.enrol(archive.sorted) == [("ada", "3", "added")]


@pytest.mark.parametrize("copy", [False, True])
def test_renamed_folders_name_people_and_the_users_changes_stand(archive, copy):
    before = {path: path.read_bytes() for path in archive.photos.iterdir()}
    first = {"group-0": "1111", "group-1": "222", "group-2": "33"}
    assert archive.sort(copy=copy) == archive.sort(copy=copy) == first
    assert (archive.sorted / "group-0/1-1.png").is_symlink() != copy
    (archive.sorted / "group-0").rename(archive.sorted / "Ada")
    (archive.sorted / "Ada/1-1.png").unlink()
    archive.add({1: 1, 2: 4, 5: 9})
    later = {"Ada": "1111", "group-1": "2" * 7, "group-2": "33", "group-4": "5" * 9}
    assert archive.sort(copy=copy) == later
    assert archive.enrol(archive.sorted) == [("Ada", "1", "added")]
    assert not any(source.endswith("1-1.png") for source in archive.gallery.sources)

    archive.list({"1": "Bo"})
    archive.enrol(archive.csv)
    later["Bo"] = later.pop("group-1")
    assert archive.sort(copy=copy) == later
    assert archive.enrol(archive.sorted) == [("Ada", "1", "unchanged")]
    assert all(path.read_bytes() == content for path, content in before.items())


def test_copies_can_be_named_when_their_photos_have_gone(archive):
    archive.sort(copy=True)
    (archive.sorted / "group-1").rename(archive.sorted / "Bo")
    shutil.rmtree(archive.photos)
    assert archive.enrol(archive.sorted) == [("Bo", "2", "added")]


def test_an_emptied_folder_stays_empty_and_is_not_searched_for_photos(archive):
    archive.sorted = archive.photos / "sorted"
    first = archive.sort()
    assert archive.sort() == first
    for name in first:
        shutil.rmtree(archive.sorted / name)
    assert archive.sort() == archive.sort() == {}
    with pytest.raises(fs.FacesigError, match="a folder of its own"):
        refuse_holding(archive.photos.parent, find_photos([archive.photos]))


def test_no_name_leaves_the_folder_and_nothing_is_written_over(tmp_path):
    top, outside = tmp_path / "a/sorted", tmp_path / "outside"
    outside.mkdir()
    (top / "Ada").mkdir(parents=True)
    (top / "Ada/x.png").write_text("mine")
    (top / "File").write_text("mine")
    (top / "Link").symlink_to(outside)
    labels = ["Ada", "ada", "File", "Link", "..", ".", "../../b", "/c", "d\\e", "CON", "group-0"]
    labels += ["a/b", "a%2Fb", "é" * 300, "é" * 301, "nul\0", 7]
    photos = [draw(tmp_path / f"photos/{n}/x.png", n) for n in range(len(labels))]
    people = [Person([(p, face([1]))], label) for p, label in zip(photos, labels, strict=True)]
    folders = sort_faces(top, people)
    assert sort_faces(top, people) == folders
    assert len({name.casefold() for name in folders}) == len(labels)
    for folder, photo in zip(folders, photos, strict=True):
        assert (top / folder).resolve().parent == top.resolve()
        assert [f.resolve() for f in (top / folder).iterdir() if f.is_symlink()] == [
            photo.resolve()
        ]
    assert (top / "Ada/x.png").read_text() == (top / "File").read_text() == "mine"
    assert (os.listdir(outside), os.listdir(top.parent)) == ([], ["sorted"])  # noqa: PTH208
    assert read_tagged([top], fs.Gallery())[0][0].names == set(map(str, labels))


FIRST = {"group-0": "1111", "group-1": "222", "group-2": "33"}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("copies", [0, 2, 4])
def test_the_next_run_completes_an_interrupted_one(archive, monkeypatch, copies, killed):
    copyfile, left, snapshot = shutil.copyfile, iter(range(copies)), archive.sorted.with_name("x")

    def copy(photo, target):
        if next(left, None) is not None:
            return copyfile(photo, target)
        target.write_bytes(b"half")
        shutil.copytree(archive.sorted, snapshot, copy_function=copyfile)  # as a kill leaves it
        raise OSError(errno.ENOSPC, "the disk is full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is full"):
        patch.setattr(shutil, "copyfile", copy)
        archive.sort(copy=True)
    archive.sorted = snapshot if killed else archive.sorted
    assert archive.sort(copy=True) == FIRST
    for file in archive.sorted.glob("*/*"):
        assert file.read_bytes() == (archive.photos / file.name).read_bytes()
    assert not list(archive.sorted.rglob("*draft*"))


def test_runs_at_the_same_time_place_each_photo_once(archive):
    people = [Person([m[:2] for m in g.members], None, g.number) for g in archive.cluster().groups]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: sort_faces(archive.sorted, people, copy=True), range(4)))
    assert archive.sort(copy=True) == FIRST


def test_copies_take_the_place_of_links_wherever_those_are(archive, caplog):
    archive.sort()
    (archive.sorted / "group-1").rename(archive.sorted / "Bo")
    (archive.sorted / "Bo/2-5.png").rename(archive.sorted / "Bo/2-mine.png")
    (archive.photos / "1-1.png").unlink()
    sort_faces(archive.sorted, [], copy=True)
    assert [file.name for file in archive.sorted.glob("*/*") if file.is_symlink()] == ["1-1.png"]
    assert "1 of the files" in caplog.text
    assert archive.sort(copy=True) == {"group-0": "1111", "Bo": "222", "group-2": "33"}


def test_a_copy_is_as_private_as_its_photo(archive):
    modes = {"1-1.png": 0o600, "1-2.png": 0o640, "1-3.png": 0o444}
    for name, mode in modes.items():
        (archive.photos / name).chmod(mode)
    archive.sort(copy=True)
    copies = {name: (archive.sorted / "group-0" / name).stat().st_mode for name in modes}
    assert {name: stat.S_IMODE(mode) for name, mode in copies.items()} == modes


def test_a_photo_in_a_private_folder_is_not_exposed_in_an_open_one():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        archive = Archive(Path(name))
        archive.add({1: 2})
        archive.sorted.mkdir()
        for path, mode in [(name, 0o755), (archive.sorted, 0o755), (archive.photos, 0o700)]:
            Path(path).chmod(mode)
        archive.sort(copy=True)
        assert [copy.stat().st_mode & 0o077 for copy in archive.sorted.glob("*/*")] == [0, 0]


@pytest.mark.parametrize("copy", [False, True])
def test_no_file_shows_the_photo_that_took_over_its_name(archive, copy):
    archive.sort(copy=copy)
    old = (archive.photos / "1-1.png").read_bytes()
    new = draw(archive.photos / "1-1.png", 2, 99).read_bytes()
    archive.sort(copy=copy)
    holders = {file.read_bytes(): file.parent.name for file in archive.sorted.glob("*/*")}
    assert len(list(archive.sorted.glob("*/*"))) == len(holders)
    assert (holders.get(old), holders[new]) == ("group-0" if copy else None, "group-1")


def test_links_follow_renumbered_photos_even_after_a_kill(archive):
    archive.sort()
    before = {link: link.read_bytes() for link in archive.sorted.glob("*/*")}
    record, files = (archive.sorted / RECORD).read_bytes(), sorted(archive.photos.iterdir())
    for file, content in zip(files, [file.read_bytes() for file in files[::-1]], strict=True):
        file.write_bytes(content)
    for _ in range(2):
        archive.sort()
        assert {link: link.read_bytes() for link in archive.sorted.glob("*/*")} == before
        (archive.sorted / RECORD).write_bytes(record)  # as if killed before it was written


def test_a_deleted_subfolder_takes_its_name_out_of_the_record_and_stays_away(archive):
    archive.list({"0": "Ada", "1": "Bo"})
    archive.enrol(archive.csv)
    archive.sort()
    (archive.sorted / "Ada/1-1.png").rename(archive.sorted / "Bo/1-1.png")
    shutil.rmtree(archive.sorted / "Ada")
    archive.photos = archive.photos.rename(archive.photos.with_name("moved"))
    assert archive.sort() == archive.sort() == {"Bo": "1222", "group-2": "33"}
    assert not re.search("Ada|1-2", (archive.sorted / RECORD).read_text())


def test_a_corrected_folder_mends_the_gallery_in_one_run(archive):
    top = archive.sorted
    archive.sort()
    (top / "group-0").rename(top / "Ada")
    (top / "group-1").rename(top / "Ada/group-1")
    (top / "group-2").rename(top / "Cy")
    archive.enrol(top)
    (top / "Ada/group-1").rename(top / "Bo")
    (top / "Ada/1-1.png").unlink()
    (top / "Cy").rename(top / "nobody")
    assert {row for row in archive.enrol(top) if row[2] != "unchanged"} == {
        ("Ada", "1", "removed"),
        ("Bo", "2", "moved"),
        (NOBODY, "3", "moved"),
    }
    assert archive.enrolled() == {("Ada", "1"), ("Bo", "2"), (NOBODY, "3")}


def test_a_group_called_nobody_is_set_aside_and_gets_no_new_files(archive):
    archive.sort()
    archive.list({"1": "nobody"})
    archive.enrol(archive.csv)
    archive.add({2: 2})
    assert archive.sort() == {"group-0": "1111", "nobody": "222", "group-2": "33"}


def test_a_file_that_is_moved_back_takes_its_name_back(archive):
    archive.list({"0": "Ada", "1": "Bo"})
    archive.enrol(archive.csv)
    archive.sort()
    for old, new in [("Ada", "Bo"), ("Bo", "Ada")]:
        (archive.sorted / old / "1-1.png").rename(archive.sorted / new / "1-1.png")
        archive.enrol(archive.sorted)
        assert (("Bo", "1") in archive.enrolled()) == (new == "Bo")


def test_one_subfolder_can_be_enrolled_alone(archive):
    archive.sort()
    (archive.sorted / "group-1").rename(archive.sorted / "Bo")
    (archive.sorted / "group-2").rename(archive.sorted / "Cy")
    assert archive.enrol(archive.sorted / "group-0", "Ada") == [("Ada", "1", "added")]
    assert archive.enrol(archive.sorted / "Bo") == [("Bo", "2", "added")]


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_renamed_files_of_a_group_photo_keep_their_own_faces(tmp_path, copy, elsewhere):
    top, left, right = tmp_path / "sorted", face([1], (0, 0, 8, 8)), face([1], (8, 0, 16, 8))
    both, alone = draw(tmp_path / "both.png", 1), draw(tmp_path / "alone.png", 2)
    people = [Person([(both, left), (alone, left)], None, 0), Person([(both, right)], None, 1)]
    sort_faces(top, people, copy=copy)
    (top / "group-0/both.png").rename(top / "group-0/1.png")
    (top / "group-1/both (2).png").rename(top / "group-1/both.png")
    (top / "group-0").rename(top / "Ada")
    (top / "group-1").rename(top / "Bo")
    if elsewhere:
        top = shutil.copytree(top, tmp_path / "backup", symlinks=True)
    ((tagged,), _), boxes = read_tagged([top], fs.Gallery()), {"Ada": left.box, "Bo": right.box}
    assert all(tag.face.box == boxes[tag.name] for tag in tagged.tags)
    # In a copy of the folder, nothing says which face Bo's one file is for.
    assert (len(tagged.tags), len(tagged.photos)) == ((2, 1) if elsewhere else (3, 0))
    sort_faces(top, people, copy=copy)
    assert len(list(top.glob("*/*"))) == 3
