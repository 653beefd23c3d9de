"""Grouping an archive, and choosing the faces that stand for a group."""

import shutil

import facesig as fs
from archives import face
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
