import numpy as np
import pytest

import facesig as fs
from facesig.decision.naming import NOBODY
from facesig.matcher import BaseMatcher, Kind, only_patches, patches_called
from facesig.matchers import find_matcher
from made_up_people import gallery_of, photos


@pytest.mark.parametrize(("people", "each"), [(2, 1), (2, 5), (40, 2)])
def test_strangers_are_unknown_and_the_enrolled_are_named(name, people, each):
    gallery = gallery_of(*photos(range(people), each))
    matcher = find_matcher(name).fit_gallery(gallery)
    probes, truth = photos(range(people), 2, seed=1)
    assert gallery.identify(probes, matcher=matcher) == truth
    strangers, _ = photos(range(100, 400), 1, seed=2)
    assert (gallery.search(strangers, k=1, matcher=matcher).ids >= 0).all()
    assert sum(label is not None for label in gallery.identify(strangers, matcher=matcher)) <= 3


def test_without_a_calibration_it_never_guesses(matcher, known, probes):
    gallery = fs.Gallery()
    gallery.add(known[0], labels=known[1])
    with pytest.raises(ValueError, match="no calibration"):
        gallery.identify(probes[0], matcher=matcher)
    assert gallery.identify(probes[0], matcher=matcher, threshold=0.5) == probes[1]


def test_the_score_is_the_patch_score_and_the_vote_the_matchers(matcher, known):
    gallery, strangers = gallery_of(*known), photos(range(100, 140), 1)[0]
    made = gallery.decide(strangers, matcher=matcher)
    best = gallery.search(strangers, k=1, matcher=matcher)
    assert [one.nearest for one in made] == best.labels[:, 0].tolist()
    assert [one.vote for one in made] == best.scores[:, 0].tolist()
    theirs = np.array(known[1]) == best.labels
    cosines = np.where(theirs, fs.Matcher().scores(strangers, known[0]), -1).max(axis=1)
    np.testing.assert_allclose([one.score for one in made], cosines, atol=1e-6)


class SecondBest(BaseMatcher):
    kind = Kind.ENTRIES

    def scores(self, probes, signatures):
        return -fs.Matcher().scores(probes, signatures)


def test_a_pick_that_the_patch_score_disputes_gets_no_name():
    twins, _ = photos([0], 2)
    gallery = gallery_of(twins, ["one", "other"])
    (made,) = gallery.decide(twins[0], matcher=SecondBest())
    assert (made.label, made.nearest, made.contested) == (None, "other", True)
    assert made.score > made.threshold
    assert gallery.identify(twins[0], matcher=SecondBest(), threshold=0.5) == ["other"]


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_no_pick_names_a_face_that_is_tagged_as_nobody(threshold):
    twins, _ = photos([0], 2)
    gallery = gallery_of(twins, [NOBODY, "other"])
    (made,) = gallery.decide(twins[0], matcher=SecondBest(), threshold=threshold)
    assert (made.label, made.nearest, made.nobody) == (None, None, True)


def test_patches_are_chosen_by_word(known):
    names = ["left eye", "eyebrows", "right eye", "whiskers"]
    assert patches_called([" Eyes", "whisker"], names).tolist() == [True, False, True, True]
    assert patches_called("left-eye", names).tolist() == [True, False, False, False]
    for word in ("ear", "", "s"):
        with pytest.raises(ValueError, match="no patch is called"):
            patches_called([word], names)
    fewer = only_patches(known[0], patches_called("eyes", names))
    assert fewer.visible[0].tolist() == [True, False, True, False]
    with pytest.raises(ValueError, match="4 booleans"):
        only_patches(known[0], [0, 1, 2, 3])
