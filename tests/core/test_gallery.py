"""The gallery in memory: ids, labels, filters, other matchers, and deciding."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import facesig as fs
from facesig.gallery import searching, segments
from reference import gallery_of, random_signatures, ranked


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that small galleries span segments, and small searches are made in parts."""
    monkeypatch.setattr(segments, "_SEGMENT_NUMBERS", 1 << 15)
    monkeypatch.setattr(searching, "_PROBES_AT_ONCE", 7)
    monkeypatch.setattr(searching, "_RANGES_AT_ONCE", 4)
    monkeypatch.setattr(searching, "_NUMBERS_AT_ONCE", 1 << 12)


class Outsider:
    def scores(self, probes, signatures):
        return fs.Matcher().scores(probes, signatures)


# 0.9 for a pair that shares one patch, and 0.5 for one that shares both.
BY_PATCHES = fs.Calibration((1,), {"patches": ((0.9,), (0.5,))})


@pytest.mark.parametrize("own_ids", [False, True])
def test_random_changes_against_a_dict(rng, own_ids):
    pool, probes = random_signatures(rng, 3000), random_signatures(rng, 9)
    full = fs.Matcher().scores(probes, pool)
    gallery, model, highest = fs.Gallery(), {}, -1  # id -> row of the pool
    for step in range(60):
        rows = rng.integers(len(pool), size=rng.choice([1, 3, 90, 1500], p=[0.4, 0.3, 0.2, 0.1]))
        free = np.setdiff1d(np.arange(20_000), list(model))
        wanted = rng.choice(free, len(rows), replace=False) if own_ids else None
        ids = gallery.add(pool[rows], labels=rows, ids=wanted)
        assert own_ids or ids.tolist() == list(range(highest + 1, highest + 1 + len(rows)))
        highest = ids[-1]
        model |= dict(zip(ids.tolist(), rows.tolist(), strict=True))
        gone = rng.choice([*model, 10**9], rng.integers(len(model) // 6 + 1)).tolist()
        assert gallery.remove(gone) == sum(model.pop(key, None) is not None for key in gone)
        if step % 20 == 19:
            gallery = pickle.loads(pickle.dumps(gallery))
        assert dict(zip(gallery.ids.tolist(), gallery.labels, strict=True)) == model
        scores, best = ranked(full[:, list(model.values())], np.array(list(model)), 5)
        hits = gallery.search(probes, k=5)
        assert_array_equal(hits.ids, best)
        assert_array_equal(hits.scores, scores)
        assert hits.labels.tolist() == [[model.get(key) for key in row] for row in best]
    assert_array_equal(
        fs.Matcher().scores(probes, gallery.get(list(model))), full[:, list(model.values())]
    )


@pytest.mark.parametrize("matcher", [None, Outsider()])
@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_filters_and_other_matchers_are_exact(rng, matcher, share):
    rows, probes = random_signatures(rng, 1500, hidden=0.5), random_signatures(rng, 9, hidden=0.5)
    labels = rng.integers(3, size=1500)
    gallery = gallery_of(rows, labels=labels)
    ids = np.flatnonzero(rng.random(1500) < share)
    kept = ids[labels[ids] != 1]
    only = {"ids": {*ids.tolist(), 9999}, "labels": [0, 2, "nobody"], "matcher": matcher}
    scores, best = ranked(fs.Matcher().scores(probes, rows[kept]), kept, len(kept) + 1)
    hits = gallery.search(probes, k=len(kept) + 1, **only)
    assert_array_equal(hits.ids, best)
    assert_array_equal(hits.scores, scores)
    for threshold in (0.1, -np.inf, np.inf):
        for row, found in enumerate(gallery.range_search(probes, threshold, **only)):
            assert_array_equal(found.ids, best[row, (scores[row] >= threshold) & (best[row] >= 0)])


def test_a_new_gallery(rng):
    gallery, probes = fs.Gallery(), random_signatures(rng, 2)
    hits = gallery.search(probes, k=1)
    assert (hits.scores.tolist(), hits.ids.tolist()) == ([[-np.inf]] * 2, [[-1]] * 2)
    assert hits.labels.tolist() == [[None]] * 2
    assert [len(found.ids) for found in gallery.range_search(probes, 0)] == [0, 0]
    assert gallery.identify(probes, threshold=-np.inf) == [None, None]
    assert (len(gallery), gallery.recipe, gallery.remove([0])) == (0, None, 0)


def test_a_refused_change_changes_nothing(rng):
    two = random_signatures(rng, 2, recipe="r")
    gallery = gallery_of(two, labels=["a", "b"])
    for message, change in {
        "already": lambda: gallery.add(two, ids=[5, 1]),
        "twice": lambda: gallery.add(two, ids=[5, 5]),
        "negative": lambda: gallery.add(two, ids=[5, -1]),
        "integers": lambda: gallery.add(two, ids=[5.5, 6]),
        "1 labels": lambda: gallery.add(two, labels=["c"]),
        "recipe": lambda: gallery.add(random_signatures(rng, 1, recipe="s")),
        "numbers a patch": lambda: gallery.add(random_signatures(rng, 1, d=3, recipe="r")),
        "attributes": lambda: gallery.add(random_signatures(rng, 1, a=0, recipe="r")),
        "Signatures": lambda: gallery.add(two.features),
        "id 7 is not": lambda: gallery.relabel([0, 7], "c"),
        "at least 1": lambda: gallery.search(two, k=0),
        "threshold": lambda: gallery.range_search(two, np.nan),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            change()
        assert gallery.labels.tolist() == ["a", "b"]
    assert gallery.add(two).tolist() == [2, 3]


def test_a_name_is_one_label_in_either_unicode_form(rng):
    rows = random_signatures(rng, 3, hidden=0)
    gallery = gallery_of(rows, labels="Bo")
    gallery.relabel([0, 2], ["Zo\u00eb", "Zoe\u0308"])
    assert sorted(gallery.search(rows[0], k=3, labels="Zoe\u0308").ids[0]) == [-1, 0, 2]


def test_identify_never_guesses(rng):
    rows = random_signatures(rng, 3, hidden=0)
    gallery = gallery_of(rows[:2], labels=["a", "b"])
    with pytest.raises(ValueError, match="no calibration"):
        gallery.identify(rows)
    assert gallery.identify(rows, threshold=0.9) == ["a", "b", None]


@pytest.mark.parametrize("rivals", [1, 50])
def test_the_largest_margin_wins_however_low_it_ranks(rivals):
    def at(cosine):
        return [[cosine, np.sqrt(1 - cosine**2)]] * 2

    rows = fs.Signatures(
        [at(0.95)] * rivals + [at(0.7)],
        visible=[[1, 0]] * rivals + [[1, 1]],
        calibration=BY_PATCHES,
    )
    gallery = gallery_of(rows, labels=["half"] * rivals + ["whole"])
    probes = fs.Signatures([at(1), at(1), at(-1), at(1)], visible=[[1, 1], [1, 0], [1, 1], [0, 0]])
    assert gallery.identify(probes) == ["whole", "half", None, None]
    assert [made.nearest for made in gallery.decide(probes)] == ["whole", "half", "whole", None]
    assert gallery.identify(probes[0], threshold=0.5) == ["half"]


def test_a_running_search_keeps_the_labels_that_it_began_with(rng):
    rows = random_signatures(rng, 9, hidden=0)
    gallery = gallery_of(rows, labels="old")

    class Renaming(Outsider):
        def scores(self, probes, signatures):
            if len(probes) < 4:  # the search's last part
                gallery.relabel(gallery.ids, "new")
            return super().scores(probes, signatures)

    assert set(gallery.search(rows, k=2, matcher=Renaming()).labels.flat) == {"old"}
    assert set(gallery.labels) == {"new"}


def test_thresholds_follow_a_relabelling(rng):
    calibration = fs.Calibration((1,), {"patches": ((0.3,),)}, usual={"patches": (0.0, 0.2)})
    alike = fs.Signatures(rng.normal(size=(9, 64)) + 0.5, calibration=calibration)
    gallery, names = gallery_of(alike, labels="unsorted"), list("abcdefghi")
    before = gallery.decide(alike[0])
    gallery.relabel(gallery.ids, names)
    assert gallery.decide(alike[0]) == gallery_of(alike, labels=names).decide(alike[0])
    assert gallery.decide(alike[0])[0].threshold > before[0].threshold


@pytest.mark.parametrize("column", [{"labels": {"Ada", "Bo"}}, {"ids": {8, 1}}])
def test_a_set_has_no_order_to_pair_with_signatures(rng, column):
    with pytest.raises(TypeError, match="a set has none"):
        fs.Gallery().add(random_signatures(rng, 2), **column)


def test_k_may_be_a_narrow_integer(rng):
    rows = random_signatures(rng, 3)
    for find in (gallery_of(rows).search, gallery_of(rows).rank):
        assert_array_equal(find(rows, k=np.uint8(2)).ids, find(rows, k=2).ids)
