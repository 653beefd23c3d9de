"""Who gets a name among relatives, with several photos each, and in one photo."""

from dataclasses import replace

import numpy as np
import pytest

import facesig as fs
from facesig.decision.copies import are_copies, is_one_picture
from facesig.decision.naming import NOBODY
from facesig.gallery import deciding
from facesig.training.calibrate import fit_calibration

NUMBERS = 128


def people(count, seed, *, kin=0.0):
    """Give the centres of people, who share one family's look as far as `kin` says."""
    family = np.random.default_rng(99).normal(size=NUMBERS)
    return np.random.default_rng(seed).normal(size=(count, NUMBERS)) + kin * family


def photos(centres, seed, each=1, noise=0.6):
    features = np.repeat(centres, each, axis=0)
    return fs.Signatures(
        features + noise * np.random.default_rng([seed, 1]).normal(size=features.shape)
    )


def at_scores(*scores):
    """Give a probe with these scores against the first axes, which stand for people."""
    return fs.Signatures(
        [[*scores, np.sqrt(1 - np.square(scores).sum()), *[0] * (NUMBERS - len(scores) - 1)]]
    )


AXES = fs.Signatures(np.eye(NUMBERS))


@pytest.fixture(scope="module")
def fitted():
    return fit_calibration(photos(people(600, 0), 0), range(600))


@pytest.fixture(scope="module")
def enrolled(fitted):
    def make(entries, labels, calibration=fitted):
        gallery = fs.Gallery()
        gallery.add(entries.with_calibration(calibration), labels=labels)
        return gallery

    return make


def named(gallery, probes):
    return np.mean([label is not None for label in gallery.identify(probes)])


@pytest.mark.parametrize("large", [False, True])
def test_a_family_among_many_others_keeps_its_strangers_out(enrolled, fitted, monkeypatch, large):
    if large:
        monkeypatch.setattr(deciding, "_LARGE", 0)
    family, others = people(12, 1, kin=0.9), people(200, 2)
    entries, relatives = photos(np.r_[family, others], 0), photos(people(2000, 3, kin=0.9), 0)
    gallery = enrolled(entries, range(212))
    assert named(enrolled(entries, range(212), replace(fitted, usual={})), relatives) > 0.2
    assert named(gallery, relatives) < (0.03 if large else 0.02)  # a floor hides some neighbours
    assert gallery.identify(photos(family, 1)) == list(range(12))
    thresholds = [made.threshold for made in gallery.decide(photos(np.r_[family, others], 1))]
    assert np.median(thresholds[12:]) == pytest.approx(fitted.lowest("patches", 212))
    assert gallery.identify(relatives) == [made.label for made in gallery.decide(relatives)]


def test_the_order_of_adding_changes_no_threshold(enrolled, rng):
    centres = people(30, 1, kin=0.5)
    entries = fs.Signatures.concat([photos(centres, 0, each=3), photos(centres[:1], 1, each=200)])
    labels, probes = np.r_[np.arange(90) // 3, [0] * 200], photos(centres, 2)
    first, second = (
        [made.threshold for made in enrolled(entries[order], labels[order]).decide(probes)]
        for order in (rng.permutation(290), rng.permutation(290))
    )
    assert first == pytest.approx(second, abs=1e-6)


def test_calibrate_holds_a_small_gallery_to_the_thresholds_of_a_larger_one(enrolled):
    gallery, probe = enrolled(photos(people(60, 1), 0), range(60), None), photos(people(1, 1), 1)
    made = gallery.calibrate()
    unguarded = replace(made, smallest=1)
    (alone,) = gallery.decide(probe, labels=0)
    assert alone.threshold == pytest.approx(unguarded.lowest("patches", 250))
    assert gallery.decide(probe, labels=0, strangers=10)[0].threshold > alone.threshold + 0.02


def test_more_photos_of_each_name_more_and_let_no_more_strangers_in(enrolled):
    centres, strangers = people(40, 1), photos(people(6000, 2), 0)
    one, ten = (enrolled(photos(centres, 0, n), np.arange(40).repeat(n)) for n in (1, 10))
    poor = photos(centres, 1, each=10, noise=2.2)
    assert named(ten, poor) > named(one, poor) + 0.1
    assert named(ten, strangers) <= 0.01
    assert ten.identify(ten.get(ten.ids)) == ten.labels.tolist()


@pytest.mark.parametrize("copies", [4, 500])
def test_copies_of_a_photo_change_nobodys_threshold(enrolled, copies):
    centres = people(20, 1)
    entries, labels = photos(centres, 0, each=2), np.arange(40) // 2
    rows = np.r_[np.arange(40), np.repeat([0, 1], copies)]
    once, often = (
        [
            made.threshold
            for made in enrolled(entries[some], labels[some]).decide(photos(centres, 1))
        ]
        for some in (np.arange(40), rows)
    )
    assert often == pytest.approx(once, abs=1e-5)


def test_identify_takes_shortcuts_in_a_large_gallery_but_agrees_with_decide(enrolled, monkeypatch):
    monkeypatch.setattr(deciding, "_LARGE", 0)
    centres = people(200, 1, kin=0.2)
    gallery = enrolled(photos(centres, 0, 5), np.arange(1000) // 5)
    probes = photos(centres, 1, each=4, noise=2.2)
    labels = gallery.identify(probes)
    assert 100 < labels.count(None) < 700
    assert labels == [made.label for made in gallery.decide(probes)]


def test_margins_are_those_of_decide(enrolled):
    centres = people(10, 1, kin=0.5)
    gallery, probes = enrolled(photos(centres, 0, 4), np.arange(40) // 4), photos(centres, 1)
    made = gallery.decide(probes)
    margins = gallery.margins(probes, gallery.ids)[np.arange(10), [one.id for one in made]]
    assert margins == pytest.approx([one.score - one.threshold for one in made], abs=1e-5)


def test_a_tie_gives_no_name_and_tells_of_both(enrolled):
    gallery = enrolled(AXES[:2], ["Ada", "Bea"])
    (tie,) = gallery.decide(at_scores(0.6, 0.62))
    assert (tie.label, tie.match, tie.nearest, tie.rival) == (None, False, "Bea", "Ada")
    assert "Bea or Ada" in tie.reason
    assert gallery.identify(at_scores(0.6, 0.62)) == [None]
    assert gallery.identify(at_scores(0.6, 0.62), threshold=0.5) == ["Bea"]
    assert gallery.identify(at_scores(0.4, 0.8)) == ["Bea"]
    assert gallery.decide(at_scores(0.1, 0.1))[0].rival is None


def test_one_photo_under_two_names_is_a_tie_however_many_others_each_has(enrolled):
    entries = photos(people(1, 1), 0, each=30)
    gallery = enrolled(fs.Signatures.concat([entries, entries[0]]), ["Ada"] * 30 + ["Bea"])
    (made,) = gallery.decide(entries[0])
    assert {made.nearest, made.rival} == {"Ada", "Bea"}


@pytest.mark.parametrize(("second", "label"), [(0.3, None), (0.7, "Ada")])
def test_a_second_face_of_a_photo_gets_the_name_only_on_strong_evidence(enrolled, second, label):
    gallery = enrolled(AXES[:1], "Ada")
    probes = fs.Signatures.concat(at_scores(score) for score in (second, 0.8, second))
    made = gallery.decide(probes, photos=["a", "a", "b"])
    assert [one.label for one in made] == [label, "Ada", "Ada"]
    assert (made[0].taken, made[0].nearest) == (label is None, "Ada")
    assert gallery.identify(probes) == ["Ada"] * 3
    with pytest.raises(ValueError, match="2 keys, but there are 3"):
        gallery.decide(probes, photos=[1, 2])


@pytest.mark.parametrize("threshold", [None, 0.4])
def test_nobody_wins_only_where_it_is_plainly_nearer(enrolled, threshold):
    gallery = enrolled(AXES[:2], ["Ada", NOBODY])
    probes = fs.Signatures.concat(
        at_scores(*two) for two in [(0.6, 0.62), (0.5, 0.7), (0, 0.9), (0, 0.1)]
    )
    made = gallery.decide(probes, threshold=threshold)
    assert [one.nobody for one in made] == [False, True, True, False]
    assert [one.nearest for one in made] == ["Ada", None, None, None]
    assert gallery.identify(probes, threshold=threshold) == ["Ada", None, None, None]
    gallery.add(AXES[:1], labels=NOBODY)
    assert gallery.decide(AXES[:1], threshold=threshold)[0].nobody


def test_faces_are_copies_only_if_they_are_far_nearer_than_a_match():
    faces = fs.Signatures.concat([AXES[:1], at_scores(0.93)])
    assert is_one_picture(faces)
    assert not is_one_picture(faces, threshold=0.92)
    narrow = faces.with_calibration(fs.Calibration((1,), {"patches": ((0.92,),)}))
    assert are_copies(narrow, narrow).tolist() == [[True, False], [False, True]]
