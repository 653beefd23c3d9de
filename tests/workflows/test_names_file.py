"""Naming groups in the names file, and correcting them there."""

import csv

import pytest

import facesig as fs
from facesig.workflows.cluster.names_file import read_names, write_names
from facesig.workflows.tags import NOBODY
from portraits import caption, draw


def test_names_from_a_file_last_through_more_photos_and_new_numbers(archive):
    assert archive.people() == [(None, "1111"), (None, "222"), (None, "33")]
    with pytest.raises(fs.FacesigError, match="no new name"):
        archive.list(), archive.enrol(archive.csv)
    archive.list({"0": " Ada  L ", "2": "=Cy"})
    archive.add({3: 7, 4: 1})
    # Names that were typed but not enrolled follow their faces.
    assert archive.list() == [("0", "'=Cy"), ("1", "Ada L"), ("2", ""), ("3", "")]
    assert archive.enrol(archive.csv) == [("=Cy", "3", "added"), ("Ada L", "1", "added")]
    assert {status for *_, status in archive.enrol(archive.csv)} == {"unchanged"}
    assert archive.people() == [("=Cy", "3" * 9), ("Ada L", "1111"), (None, "222"), (None, "44")]
    assert archive.list() == [("2", ""), ("3", "")]


def test_a_typed_name_outlasts_a_run_without_its_photos_and_follows_moved_ones(archive, tmp_path):
    archive.list({"0": "Ada"})
    first, archive.photos = archive.photos, tmp_path / "other"
    archive.add({5: 2})
    assert archive.list() == [("0", ""), ("", "Ada")]
    first.rename(archive.photos / "moved")
    assert archive.list()[0] == ("0", "Ada")
    assert archive.enrol(archive.csv) == [("Ada", "1", "added")]


def test_one_name_joins_two_groups_and_a_corrected_file_parts_them(archive, caplog):
    archive.list({"0": "Ada", "2": "Ada"})
    archive.enrol(archive.csv)
    assert "taken on your word" in caplog.text
    assert [(label, len(who)) for label, who in archive.people()] == [("Ada", 6), (None, 3)]
    archive.csv.write_text(archive.csv.read_text().replace("2,Ada", "2,Cy"))
    assert archive.enrol(archive.csv) == [("Ada", "1", "unchanged"), ("Cy", "3", "moved")]
    assert archive.people() == [("Ada", "1111"), (None, "222"), ("Cy", "33")]


def test_a_photo_that_another_has_replaced_is_not_given_the_name(archive):
    archive.list({"2": "Cy"})
    draw(archive.photos / "3-8.png", 7)
    assert archive.enrol(archive.csv) == [("Cy", "3", "added"), ("Cy", "3", "skipped")]
    assert list(archive.gallery.sources) == [str(archive.photos / "3-9.png")]


def test_a_names_file_as_a_spreadsheet_saves_it_and_files_that_are_none(archive):
    archive.list({"1": "Zoë"})
    clean, text = read_names(archive.csv), archive.csv.read_text("utf-8")
    archive.csv.write_text("My people\n" + text.replace(",", ";") + ";;;;\n", "utf-16")
    assert read_names(archive.csv) == clean
    for damaged, cause in [
        ("path,person\na.jpg,Ada\n", "facesig cluster --names"),
        (text.replace(":0:0:", ":"), "line 2: the column 'enrol' has been changed"),
        (text.replace("name", "who", 1), "'name' is missing"),
    ]:
        archive.csv.write_text(damaged, "utf-8")
        with pytest.raises(fs.FacesigError, match=cause):
            write_names(archive.csv, archive.cluster(), None)
        assert archive.csv.read_text("utf-8") == damaged


def test_names_follow_photos_that_are_renumbered_moved_or_rated(archive):
    archive.list({"0": "Ada", "1": "Bo", "2": "Cy"})
    files = sorted(archive.photos.iterdir())
    contents = [file.read_bytes() for file in files]
    for file, content in zip(files, reversed(contents), strict=True):
        file.write_bytes(content)
        caption(file, "five stars")
    (archive.photos / "new").mkdir()
    files[1].rename(archive.photos / "new/x.png")
    assert {status for *_, status in archive.enrol(archive.csv)} == {"added"}
    assert [(label, len(who)) for label, who in archive.people()] == [
        ("Ada", 4),
        ("Bo", 3),
        ("Cy", 2),
    ]


def test_two_names_are_swapped_in_one_run_and_an_empty_one_changes_nothing(archive, caplog):
    archive.list({"0": "Ada", "1": "Bo", "2": "Cy"})
    archive.enrol(archive.csv)
    for old, new in [("Ada", "x"), ("Bo", "Ada"), ("x", "Bo"), ("Cy", "")]:
        archive.retype(old, new)
    archive.list()  # which must keep the corrections
    changes = [("Ada", "2", "moved"), ("Bo", "1", "moved")]
    assert archive.enrol(archive.csv) == changes
    assert not caplog.text
    assert archive.people() == [("Bo", "1111"), ("Ada", "222"), ("Cy", "33")]


def test_a_file_that_is_older_than_a_rename_does_not_undo_it_until_it_is_edited(archive, caplog):
    archive.list({"0": "Ada"})
    archive.enrol(archive.csv)
    archive.gallery.relabel(archive.gallery.ids, "Ada L")
    assert archive.enrol(archive.csv) == [("Ada L", "1", "unchanged")]
    assert "have since become Ada L" in caplog.text
    archive.retype("Ada", "Cy")
    assert archive.enrol(archive.csv) == [("Cy", "1", "moved")]


def test_a_group_called_nobody_is_not_offered_again_until_it_is_named(archive):
    archive.list({"1": "Nobody"})
    archive.enrol(archive.csv)
    saved = archive.csv.read_bytes()
    assert archive.enrolled() == {(NOBODY, "2")}
    assert archive.list() == [("0", ""), ("2", "")]
    archive.csv.write_bytes(saved.replace(b"Nobody", b"Bo"))
    assert archive.enrol(archive.csv) == [("Bo", "2", "moved")]


def test_the_users_own_columns_stay_with_their_groups(archive):
    archive.list({"0": "Ada"})
    header, *rows = csv.reader(archive.csv.read_text("utf-8").splitlines())
    notes = [["1953", "=1+1"], ["", "ask;\nZoë"], ["", ""]]
    with archive.csv.open("w", encoding="utf-8", newline="") as file:
        lines = ([own[0], *row, own[1]] for own, row in zip(notes, rows, strict=True))
        csv.writer(file, delimiter=";").writerows([["Year Born", *header, ""], *lines])
    archive.enrol(archive.csv)
    archive.gallery.relabel(archive.gallery.ids, "Ada L")
    archive.add({2: 3})
    for _ in range(2):
        write_names(archive.csv, archive.cluster(), None, gallery=archive.gallery.path)
        with archive.csv.open(encoding="utf-8-sig", newline="") as file:
            assert [(*row[:2], *row[-2:]) for row in csv.reader(file)] == [
                ("group", "name", "Year Born", ""),
                ("0", "", "", "ask;\nZoë"),
                ("1", "Ada L", "1953", "=1+1"),
                ("2", "", "", ""),
            ]
