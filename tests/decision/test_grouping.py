"""`fs.cluster`, on made-up people."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import facesig as fs
from facesig.decision import Rule
from facesig.decision.grouping import support
from facesig.matcher import PATCH_SCORE
from facesig.training.calibrate import fit_calibration
from made_up_people import hiding, photos


def parts(groups):
    """Give the sets of rows that are together."""
    groups = np.asarray(groups)
    return {frozenset(np.flatnonzero(groups == one)) for one in set(groups.tolist()) - {-1}}


def near(rng, centre, count, noise):
    return centre + noise * rng.normal(size=(count, len(centre)))


def unit(vector):
    return vector / np.linalg.norm(vector)


def test_groups_are_numbered_from_the_largest_and_a_stranger_is_alone():
    sizes = [2, 1, 30, 5, 1]
    faces = fs.Signatures.concat(photos([who], size)[0] for who, size in enumerate(sizes))
    groups = fs.cluster(faces, threshold=0.5)
    assert groups.dtype == np.int64
    assert groups.tolist() == np.repeat([2, -1, 0, 1, -1], sizes).tolist()


@pytest.mark.parametrize(
    ("vectors", "groups"),
    [([], []), ([[1, 0]], [-1]), ([[1, 0], [0, 1]], [-1, -1]), ([[1, 0], [2, 0]], [0, 0])],
)
def test_the_smallest_inputs(vectors, groups):
    assert fs.cluster(fs.Signatures(np.reshape(vectors, (-1, 2))), 0.5).tolist() == groups


def test_bad_input_is_refused_by_its_cause():
    faces = fs.Signatures(np.eye(3))
    with pytest.raises(ValueError, match="no calibration"):
        fs.cluster(faces)
    with pytest.raises(ValueError, match="2 keys, but there are 3"):
        fs.cluster(faces, 0.5, photos=[1, 2])
    with pytest.raises(TypeError, match="a key for each face"):
        fs.cluster(faces, 0.5, photos="abc")
    with pytest.raises(TypeError, match="wrap an array"):
        fs.cluster(np.eye(3), 0.5)
    with pytest.raises(ValueError, match="threshold"):
        fs.cluster(faces, float("nan"))


@pytest.mark.parametrize("each", [2, 5, 40])
def test_a_face_between_two_people_does_not_join_them(rng, each):
    one, other = rng.normal(size=(2, 128))
    vectors = [near(rng, one, each, 0.4), near(rng, other, each, 0.4), [one + other]]
    faces = fs.Signatures(np.vstack(vectors))
    assert (PATCH_SCORE.scores(faces[-1], faces) > 0.5).all()
    assert parts(fs.cluster(faces, 0.5)[:-1]) == parts(np.repeat([0, 1], each))


def test_relatives_whose_templates_match_stay_apart(rng):
    family, *own = rng.normal(size=(3, 128))
    people = [near(rng, 1.1 * family + one, 40, 1.1) for one in own]
    assert unit(people[0].mean(axis=0)) @ unit(people[1].mean(axis=0)) > 0.5
    faces = fs.Signatures(np.vstack(people))
    assert PATCH_SCORE.scores(faces[:40], faces[40:]).max() > 0.5
    assert parts(fs.cluster(faces, 0.47)) == parts(np.repeat([0, 1], 40))


def test_a_face_joins_only_a_group_in_which_it_matches_somebody():
    members = np.c_[np.full(8, 0.8), np.zeros(8), 0.6 * np.eye(8)]  # they score 0.64
    outsider = np.r_[0.6, 0.8, np.zeros(8)]  # 0.48 with each, but 0.58 with their template
    assert fs.cluster(fs.Signatures([*members, outsider]), 0.5).tolist() == [0] * 8 + [-1]


@pytest.mark.parametrize("key", [int, str, Path, lambda number: ("card", number)])
def test_twins_who_share_one_photo_are_two_people(rng, key):
    face, *own = rng.normal(size=(3, 64))
    twins = fs.Signatures(np.vstack([near(rng, face + 0.4 * one, 20, 0.2) for one in own]))
    assert not fs.cluster(twins, 0.5).any()
    keys = [key(str(number)) for number in [*range(39), 0]]
    assert parts(fs.cluster(twins, 0.5, photos=keys)) == parts(np.repeat([0, 1], 20))


def test_no_group_has_a_photo_twice(rng):
    faces, keys = photos(range(3), 100)[0], rng.integers(60, size=300)
    groups = fs.cluster(faces, 0.5, photos=keys)
    assert (groups >= 0).mean() > 0.9
    assert all(len(set(keys[list(rows)])) == len(rows) for rows in parts(groups))


def test_the_order_changes_nothing_even_where_much_is_in_doubt(rng):
    vectors = rng.normal(size=(400, 8)).round()[rng.integers(400, size=600)]  # ties, and copies
    faces, keys = fs.Signatures(vectors), rng.permutation(600) // 2
    groups, order = fs.cluster(faces, 0.6, keys), rng.permutation(600)
    assert groups.max() > 20
    assert fs.cluster(faces[order], 0.6, keys[order]).tolist() == groups[order].tolist()


def test_hidden_patches_are_left_out_and_a_face_that_shows_none_is_alone():
    bare, labels = photos(range(4), 3)
    masked, blank = hiding(photos(range(4), 3, seed=1)[0], [2, 3]), hiding(bare[:2], [0, 1, 2, 3])
    groups = fs.cluster(fs.Signatures.concat([bare, masked, blank]), 0.5)
    assert parts(groups[:-2]) == parts(labels * 2)
    assert groups[-2:].tolist() == [-1, -1]


def test_a_crowded_kind_of_face_is_not_one_person():
    def people(first, adults, each):
        usual = photos(range(first, first + adults), each, seed=first)[0]
        infants = photos(range(first + 500, first + 600), 1, seed=first)[0].features
        infants = infants + 1.6 * photos([9999], 1, noise=0)[0].features
        return fs.Signatures.concat([usual, fs.Signatures(infants, recipe="made-up")])

    calibration = fit_calibration(people(1000, 400, 1), range(500))
    faces = people(3000, 100, 4)
    assert (fs.cluster(faces, 0.5)[400:] == 0).all()
    groups = fs.cluster(faces.with_calibration(calibration))
    assert parts(groups[:400]) == parts(np.arange(400) // 4)
    assert (groups[400:] >= 0).mean() <= 0.1


def test_bursts_of_more_frames_than_neighbours_are_one_person(rng, monkeypatch):
    monkeypatch.setattr("facesig.gallery.clustering._FACES_AT_ONCE", 256)
    shots = np.vstack([near(rng, person, 30, 0.6) for person in rng.normal(size=(2, 64))])
    frames = fs.Signatures(np.vstack([near(rng, shot, 50, 0.01) for shot in shots]))
    assert parts(fs.cluster(frames, 0.5)) == parts(np.repeat([0, 1], 1500))


def test_many_frames_of_few_people_do_not_raise_the_threshold_between_groups(rng):
    # Half of the pairs with the first look match among 4,000 faces, but their mean needs fewer.
    looks = np.repeat([[1, 0], [0.45, 0.893], [0.65, 0.76]], [2000, 1000, 1000], axis=0)
    looks = np.c_[looks, rng.normal(0, 0.03, (4000, 256))]  # no two are copies
    calibration = fs.Calibration((1000, 4000), {"patches": ((0.41, 0.49),)})
    assert not fs.cluster(fs.Signatures(looks, calibration=calibration)).any()
    assert fs.cluster(fs.Signatures(looks), threshold=0.49).max() == 1


def test_memory_grows_with_the_faces_and_not_with_the_pairs(rng):
    def peak(count):
        frames = fs.Signatures(near(rng, np.ones(16), count, 0.01))
        tracemalloc.start()
        try:
            assert not fs.cluster(frames, 0.5).any()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < 5 * peak(1000)


def test_support_is_the_mean_score_with_the_others_less_the_threshold():
    faces = photos([0], 5)[0]
    scores = PATCH_SCORE.scores(faces, faces)
    rule = Rule.of(None, PATCH_SCORE, faces, 0.5)
    assert support(faces, rule) == pytest.approx((scores.sum(axis=1) - 1) / 4 - 0.5, abs=1e-5)


def test_copies_of_the_photos_change_no_group(rng):
    vectors = np.vstack([near(rng, person, 8, 1.0) for person in rng.normal(size=(30, 64))])
    rows = np.arange(240).repeat(15)
    once = fs.cluster(fs.Signatures(vectors), 0.5)
    often = fs.cluster(fs.Signatures(vectors[rows]), 0.5)[::15]
    assert 0.5 < (once >= 0).mean() < 1
    assert {part for part in parts(often) if len(part) > 1} == parts(once)


def test_a_collage_costs_a_person_one_face_and_splits_nobody(rng):
    faces, keys = photos(range(20), 9)[0], np.arange(180)
    keys[1::9] = keys[::9]
    groups = fs.cluster(faces, 0.5, photos=keys).reshape(20, 9)
    assert (np.sort(groups[:, :2]) == np.c_[[-1] * 20, groups[:, 2]]).all()
    assert (groups[:, 2:] == groups[:, 2:3]).all()


def test_siblings_who_share_one_photo_stay_two_people(rng):
    family, *own = rng.normal(size=(3, 128))
    faces = fs.Signatures(np.vstack([near(rng, 1.5 * family + one, 10, 0.9) for one in own]))
    assert not fs.cluster(faces, 0.45).any()
    assert parts(fs.cluster(faces, 0.45, [*range(19), 0])) == parts(np.repeat([0, 1], 10))
