"""Face keys, and how tags change a gallery."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import facesig as fs
from archives import face
from facesig.datasets.folders import named_photos
from facesig.recipes import Photo
from facesig.workflows.cache import SignatureCache
from facesig.workflows.enrolment import enrol, enrol_faces
from facesig.workflows.enrolment.shared_face import shared_faces
from facesig.workflows.people.forgetting import forget
from facesig.workflows.people.names import rename
from facesig.workflows.tags import NOBODY, FaceKey, Tag, apply_tags, face_keys
from portraits import draw


def tags_of(archive, pattern, name, group=None):
    paths = sorted(archive.photos.glob(pattern))
    faces = [(path, archive.extractor.extract(path)[0]) for path in paths]
    return [Tag(key, name, group) for key in face_keys(faces, None)]


def apply(archive, tags, **options):
    return [row.status for row in apply_tags(archive.gallery, tags, archive.extractor, **options)]


def names_of(archive, pattern):
    faces = [archive.extractor.extract(path)[0] for path in sorted(archive.photos.glob(pattern))]
    return archive.gallery.identify(fs.Signatures.concat(face.signature for face in faces))


def test_a_key_is_one_plain_word():
    key = FaceKey("0a" * 10, (-1, 2, 30, 40), Path('/a b/c:d,"é\udcff.jpg'))
    assert FaceKey.parse(str(key)) == key
    assert str(key).isascii()
    assert not set(str(key)) & set(' ,;"')


def test_a_key_takes_a_looser_box_but_not_a_neighbour():
    key = FaceKey("", (100, 100, 200, 200))
    assert key.is_at((50, 50, 250, 250))
    assert not key.is_at((155, 100, 255, 200))
    assert not key.is_at((140, 140, 160, 160))


def test_a_few_faces_of_each_look_stand_for_a_large_group(archive):
    archive.add({1: 12, 2: 9})
    apply(archive, tags_of(archive, "[124]-*", "Ada", "all"))
    assert archive.enrolled() == {("Ada", "1"), ("Ada", "2")}  # and not the one stray face
    assert len(archive.gallery) <= 10


def test_every_entry_in_a_corrected_group_is_moved(archive):
    archive.add({1: 8})
    apply(archive, tags_of(archive, "1-*", "Ada"))
    assert apply(archive, tags_of(archive, "1-*", "Bo", 0)) == ["moved"] * 12


@pytest.mark.parametrize("name", ["Bo", NOBODY])
def test_no_face_of_a_corrected_group_keeps_the_wrong_name(archive, name):
    archive.add({1: 20})
    apply(archive, tags_of(archive, "1-?.*", "Ada"))
    apply(archive, tags_of(archive, "1-??.*", name, 0))
    assert "Ada" not in names_of(archive, "1-??.*")


def test_a_single_face_outranks_its_group_and_equal_tags_must_agree(archive):
    group, single = tags_of(archive, "1-*", "Ada", 0), tags_of(archive, "1-1.*", NOBODY)
    twice = tags_of(archive, "4-*", "Bo") + tags_of(archive, "4-*", "Cy")
    assert apply(archive, group + single + twice).count("skipped") == 1
    assert sorted(archive.gallery.labels) == [NOBODY, "Ada", "Ada", "Ada"]
    assert names_of(archive, "1-*") == [None, "Ada", "Ada", "Ada"]


def test_a_tag_at_a_reused_path_replaces_no_entry_of_the_older_picture(archive):
    apply(archive, tags_of(archive, "1-1.*", "Ada"))
    draw(archive.photos / "1-1.png", 1, 99)
    assert apply(archive, tags_of(archive, "1-1.*", "Ada")) == ["added"]


def test_nobody_stands_in_a_persons_folder_until_the_face_is_named(archive):
    known = archive.photos.with_name("known")
    own = [draw(known / f"Ada/{shot}.png", 1, shot) for shot in (50, 51)]
    archive.photos = known / "Ada"
    apply(archive, tags_of(archive, "50.*", NOBODY))

    def enrolled(*paths, name=None):
        list(enrol(archive.gallery, named_photos(paths, name), archive.extractor))
        return archive.gallery.labels.tolist()

    assert enrolled(known) == [NOBODY, "Ada"]
    with pytest.raises(fs.FacesigError, match="of many people"):
        rename(archive.gallery, "nobody", "Bo")
    assert enrolled(own[0], name="Ada") == ["Ada", "Ada"]


def test_forget_reaches_nobody_and_the_history_of_tags(archive, tmp_path):
    tags = tags_of(archive, "1-*", NOBODY) + tags_of(archive, "2-*", "Bo")
    apply(archive, tags, source="somewhere")
    assert forget(archive.gallery, ["nobody"], cache=SignatureCache(tmp_path / "cache")) == (4, 0)
    history = (archive.gallery.path / "tagged.json").read_text()
    assert [tag.face.picture in history for tag in tags] == [False] * 4 + [True] * 3
    assert "Bo" not in history


def test_faces_without_a_file_are_enrolled_by_the_same_rules():
    gallery = fs.Gallery()

    def statuses(name, *vectors, **options):
        faces = [face(vector) for vector in vectors]
        return [row.status for row in enrol_faces(gallery, name, faces, verifies=True, **options)]

    assert statuses("Ada", [3, 1, 0], [3, -1, 0], [0, 0, 1]) == ["added", "added", "skipped"]
    assert statuses("Ada", [3, 1, 0]) == ["unchanged"]
    assert statuses("Ada", [0, 0, 1], vouched=False) == ["skipped"]
    (row,) = enrol_faces(gallery, "Ada", [face([0, 0, 1])], verifies=True)
    assert (row.status, "on your word" in row.reason) == ("added", True)
    assert statuses("Bo", [0, 0, 1]) == ["moved"]
    assert gallery.labels.tolist() == ["Ada", "Ada", "Bo"]


@pytest.mark.parametrize(
    ("photos", "enrolled", "trust_main", "taken"),
    [
        (["BA", "BA", "BA", "A"], None, True, "AAAA"),
        (["BA", "CA", "DA"], None, False, "AAA"),
        (["AB", "AB"], None, True, "AA"),
        (["AB", "AB"], None, False, "--"),
        (["BA", "BA"], "A", False, "AA"),
        (["AB", "AB", "A", "A", "CB", "A"], None, True, "AAAACA"),
    ],
)
def test_the_face_that_a_persons_photos_share_is_taken(photos, enrolled, trust_main, taken):
    def seen(who, rank=0):
        return replace(face(np.eye(4)["ABCD".index(who)]), prominence=0.1**rank)

    shots = [Photo("", [seen(who, rank) for rank, who in enumerate(own)]) for own in photos]
    faces = shared_faces(shots, enrolled and seen(enrolled).signature, None, trust_main=trust_main)
    names = ["-" if isinstance(f, str) else "ABCD"[f.signature.features.argmax()] for f in faces]
    assert "".join(names) == taken
