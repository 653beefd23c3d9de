"""Which of the photos under one name are of one person."""

import numpy as np
import pytest

import facesig as fs
from facesig.workflows.enrolment.agreement import Claim, leader, people_among

CALIBRATION = fs.Calibration((1,), {"patches": ((0.4,),)}, usual={"patches": (0.0, 0.18)})


def signed(vectors):
    return fs.Signatures(np.vstack(vectors), calibration=CALIBRATION)


@pytest.mark.parametrize("enrolled", [0, 1, 5, 6])
@pytest.mark.parametrize("strangers", [1, 3])
def test_a_look_alike_and_its_copy_let_no_stranger_in(rng, enrolled, strangers):
    ada, other = rng.normal(size=(2, 512))
    own, theirs = (
        one + 0.6 * rng.normal(size=(n, 512)) for one, n in ((ada, 5), (other, strangers))
    )
    faces = signed([own, ada + other, ada + other, theirs])
    claims = [Claim(face) for face in faces[enrolled:]]
    people = people_among(claims, faces[:enrolled] if enrolled else None)
    main = people[-1] if enrolled else leader(people, claims)
    assert (people[: max(0, 5 - enrolled)] == main).all()
    assert main not in people[len(claims) - strangers : len(claims)]


def test_a_person_who_changes_slowly_stays_one(rng):
    looks = np.cumsum(rng.normal(size=(24, 512)), axis=0)
    faces = signed([looks[4:] - looks[:-4]])[:8]
    assert fs.Matcher().paired(faces[0], faces[-1])[0] < 0.2
    assert not people_among([Claim(face) for face in faces]).any()


def test_copies_of_a_wrong_photo_do_not_outvote_the_right_ones(rng):
    ada, other = rng.normal(size=(2, 512))
    vectors = [ada + 0.6 * rng.normal(size=(2, 512)), other + 0.1 * rng.normal(size=(5, 512))]
    claims = [Claim(face) for face in signed(vectors)]
    people = people_among(claims)
    assert leader(people, claims) == people[0] != people[-1]
