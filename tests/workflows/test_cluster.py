"""Grouping an archive, and choosing the faces that stand for a group."""

import shutil

import facesig as fs
from archives import face
from facesig.decision.naming import NOBODY
from facesig.workflows.cluster import Member
from facesig.workflows.cluster.exemplars import exemplars
from facesig.workflows.cluster.groups import grouped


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


def named(tmp_path, known, vectors):
    """Give each group's label and the numbers of its faces."""
    gallery = fs.Gallery()
    for label, vector in known:
        gallery.add(face(vector).signature, labels=label)
    members = [Member(tmp_path / str(n), face(vector)) for n, vector in enumerate(vectors)]
    groups, _ = grouped(members, gallery, None)
    return {(g.label, *sorted(int(m.path.name) for m in g.members)) for g in groups}


def test_a_face_tagged_as_nobody_leaves_its_group_and_takes_no_name_along(tmp_path):
    vectors = [[9, 4, 0, 0], [9, 0, 4, 0], [9, -4, 0, 0], [9, 0, 0, 6]]
    known = [("Ada", [1, 0, 0, 0]), (NOBODY, vectors[3])]
    assert named(tmp_path, known, vectors) == {("Ada", 0, 1, 2), (NOBODY, 3)}


def test_a_face_rejected_from_a_group_without_a_name_does_not_hide_the_rest(tmp_path):
    vectors = [[0, 9, 3, 0], [0, 9, -3, 0], [0, 9, 0, 3], [5, 9, 0, 0], [9, 5, 0, 0]]
    assert named(tmp_path, [], vectors) == {(None, *range(5))}
    assert named(tmp_path, [(NOBODY, vectors[4])], vectors) == {(None, 0, 1, 2, 3), (NOBODY, 4)}


def test_each_ignored_person_is_a_group_of_their_own(tmp_path):
    vectors = [[9, 3, 0, 0], [9, -3, 0, 0], [0, 0, 9, 3], [0, 0, 9, -3]]
    known = [(NOBODY, vectors[0]), (NOBODY, vectors[2])]
    assert named(tmp_path, known, vectors) == {(NOBODY, 0, 1), (NOBODY, 2, 3)}


def test_a_tied_face_does_not_get_its_groups_name(tmp_path):
    vectors = [[9, 0, 4, 0], [9, 0, 0, 4], [9, 0, -4, 0], [9, 9, 0, 0]]
    known = [("Ada", [1, 0, 0, 0]), ("Bea", [0, 1, 0, 0])]
    assert named(tmp_path, known, vectors) == {("Ada", 0, 1, 2)}


def test_copies_of_a_stray_match_do_not_name_its_group(tmp_path):
    vectors = [[0, 9, 3, 0], [0, 9, -3, 0], *[[6, 9, 0, 0]] * 4]
    assert named(tmp_path, [("Ada", [1, 0, 0, 0])], vectors) == {(None, *range(6))}
