"""Each face has one name, each name is one person's, and a correction stands."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import facesig as fs
from facesig.workflows.enrolment import run
from facesig.workflows.enrolment.agreement import Claim, components, leader
from facesig.workflows.enrolment.known import enrol_folder
from facesig.workflows.people import names as people
from portraits import caption, draw


def test_a_second_run_takes_only_what_is_new_or_changed(home):
    assert home.enrol(cache=None) == []
    assert home.portraits.encoded == 4
    home.draw({"Zo\u00eb/2": 1, "Ada/1": 0})
    assert home.enrol() == [("Ada", "replaced"), ("Zoë", "added")]
    assert home.portraits.encoded == 6
    home.assert_matches_the_photos()


def test_moved_copied_and_shuffled_files_are_neither_doubled_nor_lost(home):
    ada = home.known / "Ada"
    (ada / "2.png").rename(ada / "3.png")
    (ada / "1.png").rename(ada / "2.png")
    home.draw({"Ada/1": 0})
    assert home.enrol() == [("Ada", "added")]
    home.assert_matches_the_photos()
    moved = shutil.copytree(home.known, home.known.with_name("moved"))
    shutil.copy(draw(moved / "Bo/1.png", 11), moved / "Bo/copy.png")
    assert home.enrol(moved) == [("Bo", "added"), ("Bo", "skipped")]
    assert len(home.gallery) == 6


def test_a_photo_that_is_now_unreadable_keeps_its_entry(home):
    (home.known / "Ada/1.png").write_bytes(b"broken")
    assert home.enrol() == [("Ada", "skipped")]
    assert len(home.gallery) == 4


def test_one_file_name_used_for_two_people_keeps_both(home):
    for person, name in ((10, "Bo"), (11, "Cy")):
        assert home.enrol(draw(home.known / "snap.png", person), name=name) == [(name, "added")]
    assert home.gallery.labels[4:].tolist() == ["Bo", "Cy"]
    assert home.enrol(draw(home.known / "snap.png", 12)) == [("Bo", "skipped")]


def test_it_resumes_after_an_interruption(home, monkeypatch):
    monkeypatch.setattr(run, "_COMPARED_TOGETHER", 2)
    home.draw({f"Bo/{n}": 10 for n in range(6)})
    rows = home.start()
    next(row for row in rows if row.status == "added")
    with pytest.raises(KeyboardInterrupt):
        rows.throw(KeyboardInterrupt)
    assert len(home.gallery) == 6
    assert home.enrol() == [("Bo", "added")] * 4
    home.assert_matches_the_photos()


@pytest.mark.parametrize("enrolled", [0, 3, 70])
@pytest.mark.parametrize("slips", [1, 2])
def test_a_strangers_photos_among_a_persons_own_are_skipped(home, enrolled, slips):
    home.draw({f"Bo/{n}": 10 for n in range(enrolled or 3)})
    if enrolled:
        home.enrol()
    home.draw({f"Bo/0 slip {n}": 11 for n in range(slips)})
    for _ in range(2):
        skipped = [row for row in home.start() if row.status == "skipped"]
        assert [row.path.stem for row in skipped] == [f"0 slip {n}" for n in range(slips)]
        assert "matches none of Bo's other photos" in skipped[0].reason
    assert home.names().count("Bo") == (enrolled or 3)
    assert sorted(enrol_folder(home.known, home.extractor).labels) == home.names()


def test_a_photo_that_matches_nothing_is_taken_only_alone_and_by_name(home):
    home.draw({"Ada/child": 10})
    for _ in range(2):
        assert home.enrol(home.known / "Ada", name="Ada") == [("Ada", "skipped")]
    assert home.enrol(home.known / "Ada/child.png", name="Ada") == [("Ada", "added")]
    home.draw({"Ada/child 2": 10})
    assert home.enrol() == [("Ada", "added")]
    (home.known / "Ada").rename(home.known / "Ada L.")
    assert home.enrol() == [("Ada L.", "moved")] * 4


@pytest.mark.parametrize("own", [0, 1])
def test_strangers_given_together_by_name_never_outvote_the_enrolled(home, own):
    home.draw({"new/slip 1": 10, "new/slip 2": 10} | {f"new/{n}": 0 for n in range(own)})
    rows = home.enrol(home.known / "new", name="Ada")
    assert rows == [("Ada", "added")] * own + [("Ada", "skipped")] * 2


@pytest.mark.parametrize(
    ("person", "name", "warned"), [(10, "Ada", 1), (0, "Ada", 0), (10, "Bo", 0)]
)
def test_a_lone_photo_that_is_taken_on_trust_gets_a_warning(home, caplog, person, name, warned):
    home.draw({"new": person})
    assert home.enrol(home.known / "new.png", name=name) == [(name, "added")]
    assert caplog.text.count("other photos, but is taken on your word") == warned


def test_of_two_photos_that_disagree_neither_is_taken(home):
    home.draw({"Bo/1": 10, "Bo/2": 11})
    assert home.enrol() == [("Bo", "skipped")] * 2


def test_a_turned_or_covered_face_does_not_outvote_a_plain_one():
    plain, hard = (
        [Claim(one, is_plain) for one in fs.Signatures(np.eye(3))] for is_plain in (True, False)
    )
    assert leader(np.array([0, 1, 1]), [plain[0], *hard[1:]]) == 0
    assert leader(np.array([0, 1, 1]), hard) == 1
    assert leader(np.array([0, 1]), plain[:2]) is None


def test_a_chain_of_links_makes_one_person():
    links = np.zeros((6, 6), np.bool_)
    links[[5, 1, 4, 2], [1, 4, 2, 0]] = True
    assert components(links).tolist() == [0, 0, 0, 3, 0, 0]


@pytest.mark.parametrize(
    "weak",
    [
        {"verifies": False},
        {"calibration": None},
        {"calibration": fs.Calibration((1,), {"another matcher": ((0.5,),)})},
    ],
)
def test_a_recipe_that_cannot_tell_skips_nothing(empty_home, weak):
    empty_home.extractor = empty_home.portraits.extractor(**weak)
    empty_home.draw({"Ada/1": 0, "Ada/2": 0, "Ada/3": 1, "Bo/1": 2, "Bo/2": 3})
    assert {status for _, status in empty_home.enrol()} == {"added"}


def test_a_face_moves_with_its_photo(home):
    home.draw({"Ada/slip": 10})
    home.enrol(home.known / "Ada/slip.png", name="Ada")
    (home.known / "Bo").mkdir()
    caption((home.known / "Ada/slip.png").rename(home.known / "Bo/slip.png"), "Bo")
    assert home.enrol() == [("Bo", "moved")]
    home.assert_matches_the_photos()


def test_two_people_can_swap_folders(home):
    (home.known / "Ada").rename(home.known / "spare")
    (home.known / "Zoe\u0308").rename(home.known / "Ada")
    (home.known / "spare").rename(home.known / "Zoë")
    assert home.enrol() == [("Ada", "moved"), ("Zoë", "moved"), ("Zoë", "moved")]
    home.assert_matches_the_photos()


@pytest.mark.parametrize("through_a_copy", [False, True])
def test_a_move_by_name_outlasts_the_next_run(home, through_a_copy):
    photo = home.known / "Ada/1.png"
    if through_a_copy:
        photo = shutil.copy(photo, home.known.with_name("copy.png"))
    assert home.enrol(photo, name="Twin") == [("Twin", "moved")]
    assert home.enrol() == []
    assert home.names() == ["Ada", "Twin", "Zoë", "李雷"]


def test_a_copy_under_a_second_name_is_skipped(home):
    shutil.copy(home.known / "Ada/1.png", home.known / "Bo.png")
    assert home.enrol() == [("Bo", "skipped")]
    assert sorted(enrol_folder(home.known, home.extractor).labels) == home.names()


@pytest.mark.parametrize(("photo", "names"), [("Bo/1", ["Bo", "Bo", "Cy"]), ("Cy", ["Bo", "Bo"])])
def test_a_new_photo_under_two_names_goes_by_the_faces_or_to_nobody(empty_home, photo, names):
    empty_home.draw({"Bo/1": 0, "Bo/2": 0, "Cy": 1})
    shutil.copy(empty_home.known / f"{photo}.png", empty_home.known / "Ada.png")
    empty_home.enrol()
    assert empty_home.names() == names


def test_a_face_that_an_older_release_held_twice_keeps_one_name(home):
    entry = home.gallery.entries(ids=0)
    home.gallery.add(home.gallery.get(0), labels="ada", digests=entry.digests)
    assert home.enrol() == []
    home.assert_matches_the_photos()


def test_another_photo_of_somebody_under_a_new_name_gets_a_warning(home, caplog):
    home.draw({"Bo": 0})
    assert [(r.label, r.status, r.also) for r in home.start() if r.also] == [("Bo", "added", "Ada")]
    assert "two names" in caplog.text


@pytest.mark.parametrize("change", ["none", "caption", "retake", "new photo", "subfolder"])
@pytest.mark.parametrize("tree", ["stays", "moves"])
def test_a_rename_stands(home, change, tree):
    assert people.rename(home.gallery, "Ada", "Ada L.") == 2
    if tree == "moves":
        home.known = home.known.rename(home.known.with_name("elsewhere"))
        assert home.enrol() == []
    ada = home.known / "Ada"
    if change == "caption":
        for photo in ada.iterdir():
            caption(photo, "holiday")
    elif change == "subfolder":
        ada.rename(home.known / "2019")
        ada.mkdir()
        (home.known / "2019").rename(ada / "2019")
    elif change != "none":
        home.draw({"Ada/1" if change == "retake" else "Ada/3": 0})
    home.enrol()
    assert home.names() == ["Ada L."] * (2 + (change == "new photo")) + ["Zoë", "李雷"]


@pytest.mark.parametrize("together", [2, 64])
def test_a_rename_that_only_the_faces_show_covers_new_photos(home, monkeypatch, together):
    monkeypatch.setattr(run, "_COMPARED_TOGETHER", together)
    people.rename(home.gallery, "Ada", "Zed")
    home.known = home.known.rename(home.known.with_name("elsewhere"))
    for photo in (home.known / "Ada").iterdir():
        caption(photo, "holiday")
    home.draw({"Ada/0": 0, "Ada/3": 0, "Ada/slip": 10})
    statuses = ["added", "added", "replaced", "replaced", "skipped"]
    assert home.enrol() == [("Zed", status) for status in statuses]


@pytest.mark.parametrize("place", ["t7", "elsewhere"])
def test_a_folder_above_the_given_one_does_not_undo_a_rename(empty_home, place):
    home = empty_home
    home.draw({"Bo/t7/Ann/1": 0, "Bo/t7/Ann/2": 0})
    home.enrol(home.known / "Bo/t7")
    people.rename(home.gallery, "Ann", "Bo")
    assert home.enrol((home.known / "Bo/t7").rename(home.known / place)) == []
    assert home.names() == ["Bo", "Bo"]


@pytest.mark.parametrize("inner", ["Bo/Ann", "Bo/2019/Ann"])
def test_a_folder_that_is_moved_out_of_a_persons_gives_its_own_name(empty_home, inner):
    home = empty_home
    home.draw({f"{inner}/1": 0, f"{inner}/2": 0})
    home.enrol()
    (home.known / inner).rename(home.known / "Ann")
    assert home.enrol() == [("Ann", "moved")] * 2


def test_one_photo_that_was_moved_by_name_does_not_rename_the_rest(home):
    home.enrol(home.known / "Ada/1.png", name="Twin")
    assert home.enrol(home.known.rename(home.known.with_name("elsewhere"))) == []
    assert home.names() == ["Ada", "Twin", "Zoë", "李雷"]


def test_a_stranger_in_a_renamed_persons_folder_gets_neither_name(home):
    people.rename(home.gallery, "Ada", "Ada L.")
    home.extractor.recipe = replace(home.extractor.recipe, verifies=False)
    home.draw({"Ada/3": 10})
    assert home.enrol() == [("Ada L.", "skipped")]


def test_only_merge_joins_two_people(home):
    with pytest.raises(fs.FacesigError, match="--merge"):
        people.rename(home.gallery, "Zoe\u0308", "Ada")
    people.rename(home.gallery, "Zoe\u0308", "Ada", merge=True)
    assert home.enrol() == []
    assert home.names() == ["Ada"] * 3 + ["李雷"]
