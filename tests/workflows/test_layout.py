"""A folder that is given one level too high or too low is refused, with what to type."""

import pytest

from facesig.datasets.folders import LayoutError
from facesig.workflows.enrolment.known import enrol_folder

CROWD = {f"Person {n}/1": 20 + n for n in range(5)}
TOO_HIGH = {
    "photos": {"staff/Ada": 0, "staff/Bo": 1},
    "a stray photo": {"staff/Ada/1": 0, "staff/Bo/1": 1, "cover": 2},
    "groups": {"staff/Ada/1": 0, "staff/Bo/1": 1, "guests/Cy/1": 2, "family/Di/1": 3},
    "one has the most": {f"staff/Ada/{n}": 0 for n in range(5)} | {"staff/Bo/1": 1},
    "many": {f"staff/{n}/1": n for n in range(200)} | {f"cover {n}": 300 + n for n in range(20)},
}
TOO_LOW = {
    "photos": ({"Ada/1": 0, "Ada/2": 0}, ["Ada"]),
    "years": ({"Ada/2019/1": 0, "Ada/2020/1": 0}, ["Ada"]),
    "alike names": ({"Ada/1": 0, "Bo/1": 1, "Cy/1": 2, "Cy/2": 3}, ["Ada", "Bo", "Cy"]),
    "one photo each": ({"Ada/a": 0, "Bo/b": 1}, ["Ada", "Bo"]),
}
SOUND = {
    "years": {"Ada/2019/1": 0, "Ada/2020/1": 0},
    "one person twice": {"Ada": 0, "Ada again": 0, "Bo": 1},
    "numbers for names": {"1": 0, "2": 1},
}


@pytest.mark.parametrize("layout", TOO_HIGH)
def test_too_high(empty_home, layout):
    home = empty_home
    home.draw(TOO_HIGH[layout])
    for enrol in (home.enrol, lambda: enrol_folder(home.known, home.extractor, cache=home.cache)):
        with pytest.raises(LayoutError, match=f"(?s)the name 'staff'.*give {home.known}/staff"):
            enrol()
    assert not len(home.gallery)
    assert home.portraits.encoded < 100


@pytest.mark.parametrize("layout", TOO_LOW)
def test_too_low(empty_home, layout):
    home, (photos, given) = empty_home, TOO_LOW[layout]
    home.draw(photos)
    with pytest.raises(LayoutError, match=f"the folder above it, {home.known}"):
        home.enrol(*(home.known / folder for folder in given))
    assert not len(home.gallery)


def test_too_low_for_a_person_who_is_enrolled(home):
    home.draw({"Ada/3": 0})
    with pytest.raises(LayoutError, match="one person would get several names"):
        home.enrol(home.known / "Ada")


@pytest.mark.parametrize("layout", SOUND)
def test_sound(empty_home, layout):
    empty_home.draw(SOUND[layout])
    empty_home.enrol()
    empty_home.assert_matches_the_photos()


def test_photos_that_are_named_one_by_one(empty_home):
    empty_home.draw({"a/Ada": 0, "b/Bo": 1})
    empty_home.enrol(empty_home.known / "a/Ada.png", empty_home.known / "b/Bo.png")
    assert empty_home.names() == ["Ada", "Bo"]


def test_one_doubtful_folder_among_many_is_only_skipped(empty_home):
    empty_home.draw(CROWD | {"misc/1": 0, "misc/2": 1, "misc/3": 2})
    for _ in range(2):
        assert empty_home.enrol().count(("misc", "skipped")) == 3
    assert len(empty_home.gallery) == len(CROWD)


def photos_of(person, folder, count):
    return {f"{folder}/{n}": person for n in range(count)}


SHARED = {
    "three and two": photos_of(0, "staff/D", 3) | photos_of(1, "staff/E", 2),
    "a tie": photos_of(0, "staff/D", 2) | photos_of(1, "staff/E", 2),
    "deeper": photos_of(0, "staff/x/D", 3) | photos_of(1, "staff/x/E", 2),
    "years": {"staff/D/2019/1": 0, "staff/D/2020/1": 0, "staff/E/1": 1},
    "a slip": photos_of(0, "staff/D", 3) | photos_of(1, "staff/E", 2) | {"staff/E/slip": 0},
    "several blocks": photos_of(0, "staff/D", 71) | {"staff/E/1": 1},
}


@pytest.mark.parametrize("layout", SHARED)
def test_a_name_whose_subfolders_hold_different_people_is_skipped_whole(empty_home, layout):
    home = empty_home
    home.draw(CROWD | SHARED[layout])
    for _ in range(2):
        rows = [row for row in home.start() if row.label == "staff"]
        assert {row.status for row in rows} == {"skipped"}
        assert all(f"give {home.known}/staff itself" in row.reason for row in rows)
    assert len(home.gallery) == len(CROWD)


def test_such_a_name_is_skipped_even_outside_the_sample(empty_home):
    for person in range(20, 37):
        empty_home.draw(photos_of(person, f"Person {person}", 4))
    empty_home.draw({"staff/D/1": 0, "staff/D/2": 0, "staff/E/1": 1})
    assert empty_home.enrol().count(("staff", "skipped")) == 3


@pytest.mark.parametrize("slip", ["2019/slip", "party/slip", "slip"])
def test_one_persons_subfolders_lose_only_a_strangers_photo(empty_home, slip):
    empty_home.draw(CROWD | photos_of(0, "Ada/2019", 2) | {"Ada/2020/1": 0, f"Ada/{slip}": 1})
    assert [row.path.stem for row in empty_home.start() if row.status == "skipped"] == ["slip"]


def test_one_photo_by_name_settles_whose_the_subfolders_are(empty_home):
    home = empty_home
    home.draw(CROWD | photos_of(0, "Ada/2019", 3) | {"Ada/child/1": 1})
    assert home.enrol().count(("Ada", "skipped")) == 4
    home.enrol(home.known / "Ada/2019/0.png", name="Ada")
    assert home.enrol() == [("Ada", "added")] * 2 + [("Ada", "skipped")]


def test_a_recipe_that_cannot_tell_goes_by_the_folders(empty_home):
    empty_home.extractor = empty_home.portraits.extractor(verifies=False)
    empty_home.draw({"staff/Ada/1": 0, "staff/Bo/1": 1})
    with pytest.raises(LayoutError, match="the name 'staff'"):
        empty_home.enrol()
