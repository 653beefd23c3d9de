"""Grouping an archive, naming its groups, and sorting it into folders."""

import csv
import os
import shutil

import numpy as np
import pytest

import facesig as fs
from facesig.datasets.folders import find_photos
from facesig.workflows.cluster import Member, cluster_photos
from facesig.workflows.cluster.exemplars import exemplars
from facesig.workflows.cluster.groups import grouped
from facesig.workflows.cluster.names_file import read_names, write_names
from facesig.workflows.cluster.sorting import Person, refuse_holding, sort_faces
from facesig.workflows.extraction import extract_cached
from facesig.workflows.naming import enrol_tagged, read_tagged
from portraits import CALIBRATION, Portraits, draw


class Archive:
    """A photo's name begins with its person's number."""

    def __init__(self, folder):
        self.photos, self.csv = folder / "photos", folder / "names.csv"
        self.sorted, self.gallery = (
            folder / "sorted",
            fs.Gallery.open(folder / "gallery", create=True),
        )
        self.extractor, self.shots = Portraits().extractor(), 0

    def add(self, counts):
        for person, count in counts.items():
            for _ in range(count):
                self.shots += 1
                draw(self.photos / f"{person}-{self.shots}.png", person, self.shots)

    def cluster(self):
        photos = extract_cached(self.extractor, find_photos([self.photos]), cache=None)
        return cluster_photos(photos, self.gallery)

    def people(self):
        groups = self.cluster().groups
        return [(g.label, "".join(m.path.name[0] for m in g.members)) for g in groups]

    def sort(self, **options):
        groups = self.cluster().groups
        people = [Person([m[:2] for m in g.members], g.label, g.number) for g in groups]
        sort_faces(self.sorted, people, searched=[self.photos], **options)
        folders = (path for path in self.sorted.iterdir() if path.is_dir())
        return {f.name: "".join(sorted(file.name[0] for file in f.iterdir())) for f in folders}

    def list(self, names=None):
        """Write the names file, type in some names by group, and give its groups and names."""
        write_names(
            self.csv, self.cluster(), None, gallery=self.gallery.path, searched=[self.photos]
        )
        rows = list(csv.reader(self.csv.read_text("utf-8-sig").splitlines()))
        for row in rows:
            row[1] = (names or {}).get(row[0], row[1])
        with self.csv.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return [tuple(row[:2]) for row in rows[1:]]

    def enrol(self, path, name=None):
        (tagged,), _ = read_tagged([path], self.gallery, name=name)
        rows = enrol_tagged(self.gallery, tagged, self.extractor)
        return sorted({(row.label, row.path.name[0], row.status) for row in rows})


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path)
    archive.add({1: 4, 2: 3, 3: 2, 4: 1})
    return archive


def face(vector, box=(0, 0, 9, 9)):
    signature = fs.Signatures([vector], calibration=CALIBRATION)
    return fs.Face(box, 1, np.zeros((5, 2)), fs.faces.mesh.Pose(0, 0, 0), signature)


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


def test_an_older_folder_does_not_undo_a_rename(archive):
    archive.sort()
    (archive.sorted / "group-0").rename(archive.sorted / "Ada")
    archive.enrol(archive.sorted)
    archive.add({1: 2})
    archive.sort()
    archive.gallery.relabel(archive.gallery.entries(labels="Ada").ids, "Ada L")
    (archive.sorted / "group-1").rename(archive.sorted / "Bo")
    assert ("Bo", "2", "added") in archive.enrol(archive.sorted)
    assert set(archive.gallery.labels) == {"Ada L", "Bo"}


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


def test_a_stray_match_names_nobody_and_nobody_is_in_a_photo_twice(tmp_path):
    gallery = fs.Gallery()
    gallery.add(face([1, 0, 0, 0]).signature, labels="Ada")
    vectors = {
        "ada": [[9, 0, 3, 0], [9, 0, 4, 0], [4, 0, 9, 0]],  # the last matches only the others
        "stranger": [[0, 9, 0, 0], [2, 9, 0, 0], [6, 9, 0, 0]],  # the last matches Ada too
    }
    members = [
        Member(tmp_path / f"{who}{n}", face(vector))
        for who, own in vectors.items()
        for n, vector in enumerate(own)
    ]
    members.append(Member(tmp_path / "ada0", face([6, 0, 0, 9])))
    assert gallery.identify(fs.Signatures.concat(m.face.signature for m in members)) == [
        *("Ada", "Ada", None, None, None, "Ada", "Ada")
    ]
    groups, alone = grouped(members, gallery, None)
    assert {g.label: {m.path.name[:3] for m in g.members} for g in groups} == {
        "Ada": {"ada"},
        None: {"str"},
    }
    assert [member.face for member in alone] == [members[-1].face]


def test_copies_of_one_photo_make_no_group(archive):
    shutil.copytree(archive.photos, archive.sorted)
    archive.sorted.rename(archive.photos / "backup")
    assert archive.people() == [(None, "1" * 8), (None, "2" * 6), (None, "3" * 4)]
    assert [member.path.name[0] for member in archive.cluster().alone] == ["4", "4"]


def test_exemplars_are_varied_and_leave_out_a_doubtful_face():
    looks = [[3, 1, 0, 0]] * 6 + [[3, 0, 1, 0]] * 3 + [[1, 0, 0, 2]]
    assert [looks[at] for at in exemplars([face(look) for look in looks])] == looks[5:7]
