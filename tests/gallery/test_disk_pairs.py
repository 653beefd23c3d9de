import tracemalloc

import numpy as np
import pytest

import facesig as fs
from facesig.gallery.duplicates import duplicates
from reference import gallery_of, matchers, random_signatures
from sharding import sharded


class Plain:
    def scores(self, probes, signatures):
        return fs.Matcher().scores(probes, signatures)


def assert_pairs(gallery, threshold, matcher=None):
    ids = np.sort(gallery.ids)
    full = (matcher or fs.Matcher()).scores(gallery.get(ids), gallery.get(ids))
    first, second = np.nonzero(np.triu((full >= np.float32(threshold)) & (full > -np.inf), 1))
    order = np.argsort(-full[first, second], kind="stable")
    pairs = gallery.pairs(threshold, matcher)
    np.testing.assert_array_equal(pairs.first, ids[first[order]])
    np.testing.assert_array_equal(pairs.second, ids[second[order]])
    np.testing.assert_array_equal(pairs.scores, full[first, second][order])
    assert (pairs.first.dtype, pairs.scores.dtype) == (np.int64, np.float32)
    return len(pairs)


@pytest.mark.parametrize("place", ["memory", "disk", "shards"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_pairs_are_those_of_the_whole_matrix(place, shuffled, folder, rng):
    if place == "shards":
        gallery = sharded(folder)
    else:
        gallery = fs.Gallery() if place == "memory" else fs.Gallery.open(folder, create=True)
    assert len(gallery.pairs(0)) == 0
    rows = random_signatures(rng, 1000)[rng.integers(1000, size=1301)]  # copies give ties
    ids = gallery.add(rows, ids=3 * rng.permutation(len(rows)) if shuffled else None)
    gallery.remove(ids[::11])
    for matcher in [None, *matchers(rng, 5)[1:], Plain()]:
        assert assert_pairs(gallery, 0.4, matcher) > 300


@pytest.mark.parametrize("size", [1, 2, 65, 300])
def test_thresholds_at_the_ends(rng, size, level):
    gallery = gallery_of(random_signatures(rng, size, 2, 9, 0, hidden=0.4))
    assert_pairs(gallery, -np.inf)
    assert assert_pairs(gallery, np.inf) == 0
    with pytest.raises(ValueError, match="threshold must be a number"):
        gallery.pairs(np.nan)


def test_pairs_of_patches_that_are_alike_on_disk(folder, rng):
    made = random_signatures(rng, 1500, hidden=0.02)
    features = rng.standard_normal((500, 1, 32))[np.arange(1500) % 500] + 0.3 * made.features
    gallery = fs.Gallery.open(folder, create=True)
    gallery.add(fs.Signatures(features, visible=made.visible, attributes=made.attributes))
    gallery.remove([3, 700])
    assert assert_pairs(gallery, 0.9) > 500
    with gallery._store.read() as view:
        assert view.rows.sketches


@pytest.mark.parametrize("place", ["memory", "disk", "shards"])
def test_people_are_counted_and_ranked_once(place, folder, rng):
    on_disk = sharded if place == "shards" else lambda path: fs.Gallery.open(path, create=True)
    gallery, rows = (
        fs.Gallery() if place == "memory" else on_disk(folder),
        random_signatures(rng, 90),
    )
    gallery.add(
        rows, labels=[None if n % 10 == 9 else [n % 7, str(n % 7)][n > 50] for n in range(90)]
    )
    gallery.remove([0, 1, 9])
    with gallery._store.read() as view:
        assert view.count_people(None) == 14 + 8
        assert view.count_people(view.find(np.array([2, 7, 14, 19, 29, 56]))) == 5
    ours, theirs = (gallery.rank(rows[:5], k=25, matcher=matcher) for matcher in (None, Plain()))
    assert ours.ids.tolist() == theirs.ids.tolist()
    assert (ours.ids >= 0).sum(axis=1).tolist() == [22] * 5


def test_one_persons_many_entries_cost_duplicates_no_quadratic_memory(rng):
    gallery, face = fs.Gallery(), rng.normal(size=32)
    gallery.add(fs.Signatures(rng.normal(size=(100, 32))), labels=range(100))
    ada = gallery.add(fs.Signatures(face + 0.1 * rng.normal(size=(3000, 32))), labels="Ada")
    gallery.add(fs.Signatures([face, face]), labels="misfiled")
    tracemalloc.start()
    try:
        (found,) = duplicates(gallery, 0.9)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (found.first.matched, found.second.matched) == (tuple(ada), (3100, 3101))
    assert peak < 2e7  # all of Ada's pairs would take 90 MB
