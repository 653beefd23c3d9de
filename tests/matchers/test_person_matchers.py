import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import facesig as fs
from facesig.gallery.sharded.store import ShardedStore
from facesig.matchers import SubspaceMatcher, find_matcher
from made_up_people import gallery_of, hiding, photos


def picks(matcher, probes):
    return [matcher.people[column] for column in matcher.person_scores(probes).argmax(axis=1)]


@pytest.mark.parametrize(
    ("people", "each", "shape"),
    [(2, 1, (4, 24)), (30, 1, (4, 24)), (5, 6, (1, 64)), (3, 3, (64, 256))],
)
def test_it_learns_any_number_and_shape(name, people, each, shape):
    matcher = find_matcher(name).fit(*photos(range(people), each, shape=shape))
    probes, truth = photos(range(people), 2, seed=1, shape=shape)
    assert picks(matcher, probes) == truth


def test_every_entry_gets_its_persons_score(matcher, known, probes):
    signatures, labels = known
    columns = [matcher.people.index(label) for label in labels]
    expected = matcher.person_scores(probes[0])[:, columns]
    assert expected.dtype == np.float32
    np.testing.assert_array_equal(matcher.scores(probes[0], signatures), expected)
    np.testing.assert_array_equal(matcher.scores(probes[0], signatures[::-5]), expected[:, ::-5])
    assert matcher.scores(probes[0][:0], signatures).shape == (0, 24)
    assert matcher.scores(probes[0], signatures[:0]).shape == (18, 0)


def test_a_gallerys_copies_score_as_the_originals(name, matcher, known):
    gallery = gallery_of(*known)
    copies, expected = gallery.get(gallery.ids), matcher.scores(known[0], known[0])
    np.testing.assert_allclose(matcher.scores(copies, copies), expected, atol=1e-5)
    refitted = find_matcher(name).fit_gallery(gallery)
    np.testing.assert_allclose(refitted.scores(known[0], known[0]), expected, atol=1e-5)


def test_a_covered_probe_is_known_though_no_training_face_was_covered(matcher, probes):
    assert picks(matcher, hiding(probes[0], [0, 1])) == probes[1]


def test_a_probe_that_shows_nothing_matches_nothing(matcher, known, probes):
    blank, gallery = hiding(probes[0][:2], slice(None)), gallery_of(*known)
    assert np.isneginf(matcher.scores(blank, known[0])).all()
    assert (gallery.search(blank, matcher=matcher).ids == -1).all()
    assert gallery.identify(blank, matcher=matcher, threshold=-1) == [None, None]


def test_a_patch_that_no_training_face_showed_is_no_evidence(name, known, probes):
    matcher = find_matcher(name).fit(hiding(known[0], [3]), known[1])
    np.testing.assert_allclose(
        matcher.person_scores(probes[0]), matcher.person_scores(hiding(probes[0], [3])), atol=1e-6
    )
    assert np.isneginf(matcher.person_scores(hiding(probes[0], [0, 1, 2]))).all()


def test_blank_and_unlabelled_entries_are_nobody(name, known, probes):
    gallery = gallery_of(*known)
    odd = [
        *gallery.add(hiding(known[0][:1], slice(None)), labels="blank"),
        *gallery.add(probes[0][:1]),
    ]
    matcher = find_matcher(name).fit_gallery(gallery)
    assert matcher.people == tuple(sorted(set(known[1])))
    assert not np.isin(gallery.search(probes[0], k=26, matcher=matcher).ids, odd).any()


def test_search_and_rank_follow_the_scores(matcher, known, probes):
    gallery, scores = gallery_of(*known), matcher.person_scores(probes[0])
    ranked = gallery.rank(probes[0], k=3, matcher=matcher)
    np.testing.assert_array_equal(ranked.scores, np.sort(scores)[:, :-4:-1])
    assert ranked.labels[:, 0].tolist() == probes[1]
    assert gallery.search(probes[0][:1], k=4, matcher=matcher).ids.tolist() == [[0, 1, 2, 3]]
    only = gallery.search(probes[0], k=1, matcher=matcher, labels="p2")
    np.testing.assert_array_equal(only.scores[:, 0], scores[:, 2])


def test_it_refuses_pairs_and_other_recipes(matcher, known, probes):
    with pytest.raises(ValueError, match="compares pairs"):
        matcher.paired(probes[0], probes[0])
    with pytest.raises(ValueError, match="not fitted on signature 0"):
        matcher.scores(known[0], probes[0])
    other = fs.Signatures(known[0].features, recipe="other")
    for sides in ((other, known[0]), (known[0], other)):
        with pytest.raises(ValueError, match="recipe 'other'"):
            matcher.scores(*sides)


def test_it_says_when_it_is_not_fitted(name, known):
    with pytest.raises(ValueError, match="call fit"):
        gallery_of(*known).identify(known[0], matcher=find_matcher(name))
    with pytest.raises(ValueError, match="23 labels for 24"):
        find_matcher(name).fit(known[0], known[1][1:])


def _replace_p0(gallery):
    gallery.remove(range(4))
    gallery.add(photos([4], 2, seed=5)[0], labels="p0")


CHANGES = {
    "added: 'new'": lambda gallery: gallery.add(photos([77], 1)[0], labels="new"),
    "1 forgotten": lambda gallery: gallery.remove(range(4)),
    "added: 'renamed'": lambda gallery: gallery.relabel(range(4), "renamed"),
    "photos: 'p0', 'p1'": lambda gallery: gallery.relabel(range(8), ["p1"] * 4 + ["p0"] * 4),
    "photos: 'p1'": lambda gallery: gallery.relabel([0], "p1"),
    "photos: 'p0'": _replace_p0,
    "6 forgotten": lambda gallery: gallery.remove(gallery.ids),
}


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("message", CHANGES)
def test_a_gallery_whose_people_changed_is_refused(known, probes, message, on_disk, tmp_path):
    gallery = gallery_of(*known, fs.Gallery.open(tmp_path, create=True) if on_disk else None)
    matcher = SubspaceMatcher().fit(*known)
    assert gallery.identify(probes[0], matcher=matcher) == probes[1]
    CHANGES[message](gallery)
    for search in (gallery.search, gallery.rank, gallery.identify):
        with pytest.raises(ValueError, match=f"people have changed.*{message}"):
            search(probes[0], matcher=matcher)


def test_the_same_people_may_have_other_photos(matcher, probes):
    gallery = gallery_of(*photos(range(6), 2, seed=7))
    assert gallery.identify(probes[0], matcher=matcher) == probes[1]


def test_one_photo_under_two_names_is_no_change(name, known):
    signatures, labels = fs.Signatures.concat([known[0], known[0][0]]), [*known[1], "p1"]
    matcher = find_matcher(name).fit(signatures, labels)
    assert gallery_of(signatures, labels).identify(known[0][-1], matcher=matcher) == ["p5"]


def test_it_pickles_copies_and_is_shared_by_threads(matcher, probes):
    expected = matcher.person_scores(probes[0])
    refitted = copy.copy(matcher).fit(*photos(range(2), 1))
    assert (len(refitted.people), len(matcher.people)) == (2, 6)
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(pickle.loads(pickle.dumps(matcher)).person_scores, [probes[0]] * 12):
            np.testing.assert_array_equal(scores, expected)


def test_a_sharded_gallery_answers_as_one_does(matcher, known, probes, tmp_path):
    ShardedStore.open(tmp_path, create=True, shards=3).close()
    with gallery_of(*known, fs.Gallery.open(tmp_path)) as sharded:
        faces = fs.Signatures.concat([probes[0], photos(range(50, 60), 1)[0]])
        expected = gallery_of(*known).decide(faces, matcher=matcher)
        assert sharded.decide(faces, matcher=matcher) == expected
        sharded.relabel([0], "p1")
        with pytest.raises(ValueError, match="people have changed"):
            sharded.identify(faces, matcher=matcher)
