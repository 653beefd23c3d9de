from dataclasses import replace

import numpy as np
import pytest

from facesig import Calibration, Gallery, Matcher, Signatures
from facesig.decision import Rule
from facesig.decision.fit import fit_one_camera
from facesig.decision.tail import thresholds_for
from facesig.matcher import only_patches
from facesig.training.calibrate import fit_calibration

WHOLE, MASKED = np.array([True] * 4), np.array([True, True, False, False])
CAMERA = np.resize([1, -1], 32)


def people(count, seed, *, masked=False, alike=0.0):
    """One signature a person. Masks add one direction to everybody, as real ones do."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, 4, 32)) + alike * CAMERA + 0.5 * masked
    visible = np.tile(MASKED if masked else WHOLE, (count, 1))
    return Signatures(features, visible=visible, attributes=rng.normal(size=(count, 5)))


def share_named(calibration, entries, strangers):
    gallery = Gallery()
    gallery.add(entries.with_calibration(calibration), labels=map(str, range(len(entries))))
    return np.mean([label is not None for label in gallery.identify(strangers)])


@pytest.fixture(scope="module")
def fitted():
    both = Signatures.concat([people(500, 0), people(500, 1, masked=True)])
    return fit_calibration(both, np.arange(1000), false_match_rate=0.02)


@pytest.mark.parametrize("size", [1, 30, 2000])
@pytest.mark.parametrize(("probe", "entry"), [(False, False), (True, False), (True, True)])
def test_the_rate_holds_for_other_people_whatever_is_hidden(fitted, size, probe, entry):
    named = [
        share_named(fitted, people(size, seed, masked=entry), people(300, 9 + seed, masked=probe))
        for seed in range(2, 7)
    ]
    assert np.mean(named) <= 0.02


def test_the_threshold_is_no_stricter_than_it_need_be(fitted):
    assert share_named(fitted, people(30, 2), people(4000, 3)) > 0.004


def test_thresholds_rise_with_the_gallery_and_with_what_is_hidden(fitted):
    by_size = [fitted.thresholds("combined", WHOLE, WHOLE, n) for n in (1, 50, 10**4, 10**7)]
    assert (np.diff(by_size) > 0).all()
    rule = Rule.of(fitted, Matcher(), people(1, 2))
    bare, masked = (rule.side(people(50, 2, masked=masked)) for masked in (False, True))
    pairs = (bare, bare), (masked, bare), (masked, masked)
    assert (np.diff([rule.thresholds(a, b).mean() for a, b in pairs]) > 0.05).all()
    assert fitted.thresholds("patches", MASKED, ~MASKED, 100) == np.inf
    assert fitted.lowest("patches", 100) <= fitted.thresholds("patches", WHOLE, WHOLE, 100)


def test_patterns_that_the_photos_lack_are_still_held_to_the_rate():
    calibration = fit_calibration(people(400, 0), range(400))
    strangers = people(2000, 2)
    one_patch = Signatures(
        strangers.features,
        visible=np.tile([0, 0, 1, 0], (2000, 1)),
        attributes=strangers.attributes,
    )
    assert share_named(calibration, people(20, 1), one_patch) <= 0.01


def test_the_weakest_patch_that_a_user_may_choose_is_held_to_the_rate(rng):
    features = rng.normal(size=(1300, 4, 32))
    features[:, 1] += 1.5  # everybody's nose is much the same
    faces = Signatures(features)
    calibration = fit_calibration(faces[:300], range(300))
    for patch in range(4):
        strangers = only_patches(faces[320:], np.arange(4) == patch)
        assert share_named(calibration, faces[300:320], strangers) <= 0.01


def test_the_smallest_galleries_can_be_given_the_thresholds_of_a_larger_one():
    plain, floored = (fit_calibration(people(60, 0), range(60), smallest=n) for n in (1, 30))
    sizes = [1, 30, 1000]
    at_30, at_1000 = plain.thresholds("patches", WHOLE, WHOLE, sizes)[1:]
    assert floored.thresholds("patches", WHOLE, WHOLE, sizes).tolist() == [at_30, at_30, at_1000]


def test_in_a_small_gallery_covered_faces_rise_only_to_the_threshold_of_bare_ones():
    rows = (0.4, 0.6, 0.7), (0.3, 0.45, 0.55), (0.2, 0.4, 0.5)
    calibration = Calibration((1, 50, 250), {"patches": rows}, smallest=250)
    shown = np.tri(3, dtype=bool)
    assert calibration.thresholds("patches", shown, shown, 1) == pytest.approx([0.6, 0.5, 0.5])
    assert calibration.thresholds("patches", shown, shown, 250) == pytest.approx([0.7, 0.55, 0.5])


def test_one_camera_counts_as_more_strangers_the_more_alike_it_makes_them(fitted):
    def factor(alike):
        faces = people(200, 7, alike=alike)
        return fit_one_camera(fitted, faces, faces, np.arange(200), Matcher())

    assert factor(0) < 10 < 50 < factor(0.4)


def test_refitting_on_clean_photos_keeps_what_masks_need(fitted):
    own = people(100, 4, alike=0.4).with_calibration(fitted)
    refitted = fit_calibration(own, range(100), false_match_rate=0.02)

    def extra(calibration):
        masked, whole = (calibration.thresholds("patches", v, v, 100) for v in (MASKED, WHOLE))
        return masked - whole

    assert extra(refitted) == pytest.approx(extra(fitted), abs=1e-3)
    entries, strangers = people(20, 5, alike=0.4), people(2000, 6, alike=0.4)
    assert share_named(refitted, entries, strangers) <= 0.02


def test_a_gallery_of_people_who_look_alike_raises_its_own_threshold(fitted):
    entries, strangers = people(20, 5, alike=0.35), people(2000, 6, alike=0.35)
    assert share_named(replace(fitted, usual={}), entries, strangers) > 0.1
    assert share_named(fitted, entries, strangers) < 0.04
    assert share_named(fitted, entries, entries) == 1


def test_the_tail_is_extrapolated_on_the_safe_side():
    scores = np.random.default_rng(0).normal(size=100_000)
    read, far = thresholds_for(scores, 1000, 0.02, [1, 10**6])
    assert read == pytest.approx(2.326, abs=0.05)
    assert 5.612 < far < 7.5


def test_a_few_people_listed_twice_do_not_raise_the_tail(rng):
    scores = rng.normal(size=100_000)
    spoilt = np.r_[scores, [9.0] * 30]
    assert thresholds_for(spoilt, 1000, 0.01) == pytest.approx(
        thresholds_for(scores, 1000, 0.01), abs=0.02
    )
    assert (
        thresholds_for(np.r_[scores, [9.0] * 60], 1000, 0.01)[5:]
        > thresholds_for(scores, 1000, 0.01)[5:] + 0.3
    ).all()


def test_photos_of_one_person_are_not_taken_for_strangers():
    once = people(60, 0)
    twice = fit_calibration(Signatures.concat([once, once]), [*range(60)] * 2)
    assert twice.thresholds("patches", WHOLE, WHOLE, 100) < 0.7


def test_only_the_matchers_asked_for_are_covered():
    calibration = fit_calibration(people(30, 0), range(30), matchers=[Matcher(attribute_weight=2)])
    with pytest.raises(ValueError, match="not the matcher 'patches'"):
        calibration.lowest("patches", 1)


@pytest.mark.parametrize(
    ("labels", "rate", "cause"),
    [(range(9), 0.01, "9 labels"), ([0, 1] * 5, 0.01, "at least 8 people"), (range(10), 0, "rate")],
)
def test_bad_arguments_are_named(labels, rate, cause):
    with pytest.raises(ValueError, match=cause):
        fit_calibration(people(10, 0), labels, false_match_rate=rate)


def test_json_gives_the_same_calibration_back(fitted):
    assert Calibration.from_json(fitted.to_json()) == fitted


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format":2', '"format":3', "upgrade"),
        ('"sizes":[1,', '"sizes":[', "every size"),
        ('"1111",', "", "pair of views"),
        ('"tables"', '"chairs"', "lacks 'tables'"),
        ("{", "", "can't be read"),
        ('"hidden":[[', '"hidden":[[1', "can't be read"),
        ('"one_camera":', '"one_camera":-', "one_camera"),
        ('"format":2', '"format":2,"shipped":"../x"', "ships no"),
    ],
)
def test_damaged_json_is_refused(fitted, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        Calibration.from_json(fitted.to_json().replace(old, new, 1))
