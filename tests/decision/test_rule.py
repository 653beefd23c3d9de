"""The one rule, on made-up people of whom some are of a kind that all look alike."""

from dataclasses import replace

import numpy as np
import pytest

import facesig as fs
from cli_runner import run
from facesig.decision import margins, reaches
from facesig.decision.offsets import fit_offsets, offsets_of
from facesig.matchers import find_matcher
from facesig.training.calibrate import fit_calibration

NUMBERS = 128
CROWD = np.random.default_rng(99).normal(size=NUMBERS)


def faces(count, seed, *, crowded=False, again=0, noise=0.45):
    """`again` gives another photo of the same people. A crowded kind scores 0.5 as strangers."""
    own = np.random.default_rng(seed).normal(size=(count, NUMBERS))
    own += noise * np.random.default_rng([seed, again + 1]).normal(size=own.shape)
    return fs.Signatures(own + 1.1 * CROWD * crowded)


def everybody(count, seed, **how):
    """One in ten is of the crowded kind, and those come last."""
    parts = (
        faces(count - count // 10, seed, **how),
        faces(count // 10, seed + 1, crowded=True, **how),
    )
    return fs.Signatures.concat(parts)


def gallery_of(entries, calibration=None, **columns):
    gallery = fs.Gallery()
    gallery.add(entries.with_calibration(calibration), **{"labels": range(len(entries))} | columns)
    return gallery


def matched(gallery, probes, **options):
    return np.mean([made.match for made in gallery.decide(probes, **options)])


@pytest.fixture(scope="module")
def fitted():
    return fit_calibration(everybody(2000, 0), range(2000))


@pytest.mark.parametrize("size", [10, 300, 3000])
def test_strangers_of_a_crowded_kind_stay_unknown(fitted, size):
    gallery = gallery_of(everybody(size, 10), fitted)
    assert matched(gallery, faces(1000, 20, crowded=True)) <= 0.01
    assert matched(gallery, faces(5000, 30)) <= 0.01
    assert gallery.identify(everybody(size, 10, again=1)[:9]) == list(range(9))
    gallery.calibration = replace(fitted, offsets=None, usual={})
    assert (
        np.mean([one.score > one.threshold for one in gallery.decide(faces(200, 20, crowded=True))])
        > 0.5
    )


def test_a_face_of_a_crowded_kind_is_still_named_from_a_close_photo(fitted):
    gallery = gallery_of(faces(50, 1, crowded=True, noise=0.1), fitted)
    assert gallery.identify(faces(50, 1, crowded=True, noise=0.1, again=1)) == list(range(50))


def test_the_offset_moves_the_threshold_and_never_the_score(fitted):
    entry, probe = faces(2, 1, crowded=True)
    (made,) = gallery_of(entry, fitted).decide(probe)
    whole = np.ones(1, bool)
    assert made.score == fs.Matcher().paired(probe, entry)[0]
    assert made.offset > 0.3
    assert made.threshold == pytest.approx(
        fitted.thresholds("patches", whole, whole, 1) + made.offset
    )
    assert made.indistinct
    assert margins(probe.with_calibration(fitted), entry) == made.score - made.threshold
    (plain,) = gallery_of(entry, fitted).decide(probe, threshold=0.25)
    assert (plain.threshold, plain.offset, plain.match, plain.indistinct) == (0.25, 0, True, False)


def test_a_match_is_found_below_any_number_of_higher_scores_that_are_none(fitted):
    own, crowd = faces(1, 2), faces(200, 1, crowded=True)
    probe = fs.Signatures(own.features[:, 0] + 1.6 * CROWD)
    scores = fs.Matcher().scores(probe, fs.Signatures.concat([crowd, own]))[0]
    offset = offsets_of(fitted.offsets, probe)[0]
    level = {"patches": ((float(scores[-1] - offset / 2 - 0.05),),)}
    calibration = fs.Calibration((1,), level, offsets=fitted.offsets)
    gallery = gallery_of(fs.Signatures.concat([crowd, own]), calibration)
    assert (scores > scores[-1]).sum() > 50
    assert np.flatnonzero(gallery.margins(probe, gallery.ids)[0] >= 0).tolist() == [200]
    assert gallery.identify(probe) == [200]


def test_a_mismatch_of_crowded_faces_is_no_proof_of_two_people(fitted):
    first, again = (faces(20, 1, crowded=True, again=n, noise=1) for n in (0, 1))
    gallery = gallery_of(first, fitted)
    assert (gallery.margins(again, gallery.ids).diagonal() < 0).sum() > 5
    assert (margins(again, gallery.get(gallery.ids), lenient=True).diagonal() >= 0).all()


def test_an_offset_does_not_depend_on_the_batch(fitted):
    some = everybody(50, 5)
    one_by_one = [offsets_of(fitted.offsets, face)[0] for face in some]
    assert offsets_of(fitted.offsets, some).tolist() == one_by_one


def test_the_model_gives_no_signature_away(fitted):
    axes = fs.Signatures(fitted.offsets.axes)
    assert abs(fs.Matcher().scores(faces(1800, 0), axes)).max() < 0.5


def test_there_is_no_model_where_nobody_is_crowded_or_people_are_few():
    assert fit_offsets(faces(300, 0), np.arange(300))[0] is None
    assert fit_offsets(everybody(20, 0), np.arange(20))[0] is None


def test_a_refit_on_a_few_people_keeps_the_offsets_of_many(fitted):
    refitted = fit_calibration(faces(40, 3).with_calibration(fitted), range(40))
    assert refitted.offsets == fitted.offsets


@pytest.mark.parametrize("labelled", [True, False])
def test_one_camera_raises_a_gallery_with_or_without_labels(fitted, labelled):
    camera = 0.45 * np.random.default_rng(5).normal(size=NUMBERS)
    entries, strangers = (fs.Signatures(faces(n, n).features + camera) for n in (30, 1000))
    gallery = gallery_of(entries, fitted, **({} if labelled else {"labels": None}))
    assert matched(gallery, strangers) < 0.02
    gallery.calibration = replace(fitted, usual={})
    assert matched(gallery, strangers) > 0.1


def test_unlabelled_photos_of_one_person_are_not_taken_for_look_alikes(fitted):
    photos = fs.Signatures.concat(faces(1, 1, again=number) for number in range(11))
    galleries = (
        gallery_of(photos[1:], one, labels=None) for one in (fitted, replace(fitted, usual={}))
    )
    assert len({gallery.decide(photos[0])[0].threshold for gallery in galleries}) == 1


@pytest.mark.parametrize("threshold", [None, 0.5])
@pytest.mark.parametrize("copies", [1, 40])
def test_an_entry_without_a_label_never_hides_a_name(fitted, threshold, copies):
    probe, known = faces(1, 1), faces(1, 1, again=1)
    entries = fs.Signatures.concat([probe] * copies + [known])
    gallery = gallery_of(entries, fitted, labels=[None] * copies + ["Ada"])
    assert gallery.identify(probe, threshold=threshold) == ["Ada"]


@pytest.mark.parametrize("matcher", [None, "subspace"])
def test_a_filter_answers_as_a_gallery_of_those_entries_would(fitted, matcher):
    entries, probes = everybody(60, 1), everybody(60, 1, again=1)
    whole, part = gallery_of(entries, fitted), gallery_of(entries[:20], fitted)
    options = {"matcher": matcher and find_matcher(matcher).fit_gallery(whole)}
    expected = [*range(20), *[None] * 40]
    for only in (
        {"ids": range(20)},
        {"labels": range(20)},
        {"ids": range(30), "labels": range(20)},
    ):
        assert whole.identify(probes, **only, **options) == expected
        assert whole.decide(probes, **only) == part.decide(probes)
        np.testing.assert_array_equal(whole.rank(probes, **only).ids, part.rank(probes).ids)
    assert whole.identify(probes[:2], labels=[]) == [None, None]


def test_many_strangers_together_need_more_than_one(fitted):
    gallery, probe = gallery_of(faces(10, 1), fitted), faces(1, 1)
    one, ten = (gallery.decide(probe, strangers=count)[0].threshold for count in (1, 10))
    assert ten > one + 0.02
    with pytest.raises(ValueError, match="strangers"):
        gallery.decide(probe, strangers=0)


def test_a_plain_threshold_is_reached_by_a_score_that_equals_it():
    assert reaches(np.array([0.7, 0.69], np.float32), 0.7).tolist() == [True, False]


@pytest.mark.parametrize("labels", [range(1000), None], ids=["labelled", "unlabelled"])
def test_calibrate_makes_a_gallery_of_any_embeddings_safe(labels, tmp_path):
    with fs.Gallery.open(tmp_path / "g", create=True) as gallery:
        gallery.add(everybody(1000, 1), labels=labels)
        with pytest.raises(ValueError, match=r"gallery\.calibrate\("):
            gallery.identify(faces(1, 1))
        made = gallery.calibrate()
    with fs.Gallery.open(tmp_path / "g") as gallery:
        assert gallery.calibration == made
        assert matched(gallery, faces(2000, 20)) <= 0.01
        assert matched(gallery, faces(2000, 30, crowded=True)) <= 0.01
        assert matched(gallery, faces(900, 1, again=1)) == 1


def test_calibrate_says_how_many_people_it_needs():
    with pytest.raises(ValueError, match=r"at least 46 people.*has 45"):
        gallery_of(faces(90, 1), labels=[*range(45)] * 2).calibrate()
    with pytest.raises(ValueError, match=r"at least 142 people.*has 0"):
        fs.Gallery().calibrate(0.001)
    with pytest.raises(ValueError, match="between 0 and 1"):
        gallery_of(faces(90, 1)).calibrate(1)


def test_vectors_of_zeros_are_not_taken_for_people():
    blanks = fs.Signatures(np.zeros((400, NUMBERS)))
    gallery = gallery_of(fs.Signatures.concat([faces(100, 1), blanks]))
    gallery.calibrate()
    assert matched(gallery, faces(2000, 20)) <= 0.01
    gallery.remove(range(60))
    with pytest.raises(ValueError, match="has 40"):
        gallery.calibrate()


def test_calibrating_again_learns_the_gallery_as_it_now_is():
    gallery = gallery_of(everybody(500, 1))
    first = gallery.calibrate()
    gallery.remove(range(100))
    assert gallery.calibrate().offsets not in (None, first.offsets)


def test_calibrating_keeps_a_recipes_offsets_and_what_its_smallest_galleries_need(fitted):
    gallery = gallery_of(faces(100, 1), replace(fitted, smallest=400))
    for made in (gallery.calibrate(), gallery.calibrate()):
        assert made.offsets == fitted.offsets
        assert made.lowest("patches", 1) == made.lowest("patches", 400)


def test_somebody_with_many_entries_does_not_become_an_axis():
    photos = [faces(1, 7, again=number) for number in range(21)]
    entries = fs.Signatures.concat([everybody(200, 1), *photos[1:]])
    made = gallery_of(entries, labels=[*range(200), *[-1] * 20]).calibrate()
    assert abs(fs.Matcher().scores(photos[0], fs.Signatures(made.offsets.axes))).max() < 0.4


def test_thresholds_that_nobody_could_reach_are_not_stored(fitted):
    photos = fs.Signatures.concat(faces(60, 1, again=number) for number in range(3))
    gallery = gallery_of(photos, fitted, labels=None)
    with pytest.raises(ValueError, match=r"no face can reach.*twice"):
        gallery.calibrate()
    assert gallery.calibration == fitted


@pytest.mark.parametrize("labelled", [True, False])
def test_two_commands_lead_from_a_matrix_to_safe_names(labelled, tmp_path):
    np.save(tmp_path / "x.npy", everybody(300, 1).features[:, 0])
    (tmp_path / "x.csv").write_text("label\n" + "".join(f"p{n}\n" for n in range(300)))
    labels = ["--labels", tmp_path / "x.csv"] * labelled
    assert run("import", tmp_path / "g", tmp_path / "x.npy", *labels).code == 0
    assert run("calibrate", tmp_path / "g", "--gallery", tmp_path / "g").code == 0
    with fs.Gallery.open(tmp_path / "g") as gallery:
        assert matched(gallery, faces(270, 1, again=1)) == 1
        assert matched(gallery, everybody(2000, 20)) <= 0.01
