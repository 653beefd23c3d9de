"""Search gives, bit for bit, what scoring every entry gives."""

import numpy as np
import pytest

import facesig as fs
from facesig import _core
from facesig.gallery.segments import Rows
from reference import gallery_of, matchers, random_signatures, ranked, score

pytestmark = pytest.mark.usefixtures("level")


def check_exact(probes, rows, matcher=None, k=10, ids=None):
    matcher = matcher or fs.Matcher()
    gallery = gallery_of(rows, ids=ids)
    full = matcher.scores(probes, rows)
    scores, best = ranked(full, gallery.ids, k)
    # One, two and four probes stream the codes in different ways, and more share a panel.
    for count in sorted({1, 2, 4, len(probes)}):
        hits = gallery.search(probes[:count], k=k, matcher=matcher)
        np.testing.assert_array_equal(hits.ids, best[:count])
        np.testing.assert_array_equal(hits.scores, scores[:count])
        floor = scores[0, min(k, np.isfinite(full[0]).sum()) - 1]
        for row, found in enumerate(gallery.range_search(probes[:count], floor, matcher=matcher)):
            wanted = (full[row] >= floor) & np.isfinite(full[row])
            _, expected = ranked(full[[row]], gallery.ids, wanted.sum())
            np.testing.assert_array_equal(found.ids, expected[0])
    return full


def scored_share(rows, probes, matcher=None):
    """The share of pairs that the screen could not rule out."""
    with gallery_of(rows)._store.read() as view:
        batch, weight, weights = (matcher or fs.Matcher()).arguments(probes, rows.space)
        return view.table().top(batch, 5, weight, weights)[3] / (len(rows) * len(probes))


@pytest.mark.parametrize(
    ("m", "d", "a"),
    [(1, 1, 1), (1, 33, 0), (1, 600, 3), (3, 7, 2), (8, 128, 40), (64, 5, 100), (13, 31, 17)],
)
def test_random_signatures(rng, m, d, a):
    rows, probes = random_signatures(rng, 5003, m, d, a), random_signatures(rng, 9, m, d, a)
    for matcher in matchers(rng, a) if a else [fs.Matcher()]:
        full = check_exact(probes, rows, matcher, k=3, ids=rng.permutation(len(rows)))
        tolerance = 1e-5 * (1 + matcher.attribute_weight)
        np.testing.assert_allclose(full, score(probes, rows, matcher), rtol=0, atol=tolerance)


@pytest.mark.parametrize("count", [1, 3, 20])
def test_the_screen_prunes(rng, count):
    rows, probes = (random_signatures(rng, n, 4, 32, 40, hidden=0.1) for n in (20_000, count))
    for matcher in matchers(rng, 40):
        assert scored_share(rows, probes, matcher) < 0.1


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-4, 1e-2])
def test_near_duplicates_and_equal_scores(rng, noise):
    face = rng.standard_normal((1, 2, 40))
    rows = fs.Signatures(face + noise * rng.standard_normal((6000, 2, 40)))
    probes = fs.Signatures(face + noise * rng.standard_normal((7, 2, 40)))
    check_exact(probes, rows, ids=rng.permutation(len(rows)))


def test_one_huge_coordinate(rng):
    features = rng.standard_normal((6007, 2, 48))
    features[:, 0, 5] = 300
    check_exact(fs.Signatures(features[:7]), fs.Signatures(features[7:]))


@pytest.mark.parametrize("step", [1, 8])
def test_rounding_errors_that_all_point_along_the_probe(rng, step):
    """Cauchy-Schwarz is tight here, for the fine codes and for the coarse ones."""
    signs = rng.choice([-1.0, 1.0], 64)
    codes = step * rng.integers(-100 // step, 100 // step, (20_000, 64))
    features = codes + np.where(signs > 0, step / 2 - 0.01, 0.01 - step / 2) - (step > 1) / 2
    features[:, 0], signs[0] = 123, 0
    check_exact(fs.Signatures(np.tile(signs, (6, 1))), fs.Signatures(features), k=30)


def test_a_single_shared_patch(rng):
    rows = random_signatures(rng, 6000, 16, 16, hidden=0.5)
    probes = random_signatures(rng, 8, 16, 16)
    alone = fs.Signatures(probes.features, visible=np.eye(8, 16), attributes=probes.attributes)
    check_exact(alone, rows)


def test_zero_and_wholly_hidden_probes(rng):
    rows = random_signatures(rng, 3000, a=0)
    visible = np.arange(6)[:, None] % 2 < np.ones(4)
    full = check_exact(fs.Signatures(np.zeros((6, 4, 32)), visible=visible), rows)
    assert set(np.unique(full)) == {0, -np.inf}


def test_scores_that_rise_through_the_gallery(rng):
    rows, probes = random_signatures(rng, 8000), random_signatures(rng, 1)
    rising = rows[np.argsort(fs.Matcher().scores(probes, rows)[0])]
    check_exact(probes[[0] * 6], rising)


@pytest.mark.parametrize("n", [1, 15, 16, 17, 63, 64, 65, 257, 700])
def test_k_above_the_size_of_the_gallery(rng, n):
    check_exact(random_signatures(rng, 5, hidden=0), random_signatures(rng, n, hidden=0.1), k=n + 3)


def test_the_longest_screened_rows_and_longer(rng):
    for d in (1 << 17, (1 << 17) + 1):
        features = np.ones((300, d), np.float32)  # the largest integer sums that there can be
        features[:, :3000] = rng.choice([-1, 1], (300, 3000), p=[0.1, 0.9])
        rows = fs.Signatures(features)
        assert gallery_of(rows).search(rows[299], k=1).ids[0, 0] == 299


@pytest.mark.parametrize("metric", ["inner_product", "l2"])
@pytest.mark.parametrize("count", [1, 3, 9])
def test_unnormalised_rows(rng, metric, count):
    layout = _core.Layout(1, 50, 0, getattr(_core.Metric, metric))
    x = (rng.standard_normal((9000, 50)) * rng.uniform(0.5, 2, (9000, 1))).astype(np.float32)
    x[[10, 4000, 5000, 6000]] *= np.float32([[0], [1e-20], [1e15], [np.nan]])
    q = 3 * rng.standard_normal((count, 50), np.float32)
    table = Rows.empty(layout).appended((x, None, None)).table()
    scores, ids, _, scored = table.top((q, None, None), 5)
    plain = table.top((q, None, None), 5, screen=False)
    np.testing.assert_array_equal(scores, plain[0])
    np.testing.assert_array_equal(ids, plain[1])
    assert scored < plain[3] / 4
    x, q = x.astype(np.float64), q.astype(np.float64)
    true = q @ x.T if metric == "inner_product" else -((q[:, None] - x) ** 2).sum(axis=2)
    np.testing.assert_array_equal(ids, np.argsort(-true, axis=1)[:, :5])
    np.testing.assert_allclose(scores, np.take_along_axis(true, ids, 1), rtol=1e-5)


@pytest.mark.parametrize("k", [1, 64, 65, 300, 2500])
def test_many_hits_and_many_probes(rng, k):
    rows = random_signatures(rng, 4000, 1, 19, 0, hidden=0.01)[rng.integers(4000, size=9001)]
    check_exact(
        random_signatures(rng, 71, 1, 19, 0, hidden=0.01), rows, k=k, ids=rng.permutation(9001)
    )


def test_a_bar_that_is_guessed_too_high(rng):
    """Every code is rounded towards the first probe, so all its estimates are far too high."""
    signs = rng.choice([-1.0, 1.0], 256)
    features = rng.integers(-40, 40, (3000, 256)) - 0.49 * signs
    features[:, 0], signs[0] = 123, 0
    probes = fs.Signatures(np.vstack([signs, rng.standard_normal((7, 256)), signs]))
    check_exact(probes, fs.Signatures(features), k=3)
    assert scored_share(fs.Signatures(features), probes[0]) > 1  # it was searched again


def test_probes_whose_codes_would_overflow_sums_of_16_bits(rng):
    rows = fs.Signatures(rng.choice([-1.0, 1.0], (2000, 77)))
    check_exact(rows[1000:1007], rows, k=2)


@pytest.mark.parametrize(("m", "d", "a"), [(4, 33, 0), (8, 64, 7)])
def test_patches_that_are_alike_are_screened_by_their_sum(rng, m, d, a):
    made = random_signatures(rng, 5040, m, d, a, hidden=0.03)
    features = rng.standard_normal((5040, 1, d)) + 0.25 * made.features
    features[:20] = features[100:120] + 0.2 * made.features[:20]
    faces = fs.Signatures(features, visible=made.visible, attributes=made.attributes)
    probes, rows, gallery = faces[:40], faces[40:], fs.Gallery()
    for start in range(0, len(rows), 700):  # so that the codes are extended, and moved
        gallery.add(rows[start : start + 700])
        gallery.search(probes[0])
    assert gallery._store.read().rows.sketches
    for matcher in matchers(rng, a)[::3] if a else [fs.Matcher()]:
        full = matcher.scores(probes, rows)
        for count, only in ((1, None), (40, None), (40, np.arange(0, len(rows), 3))):
            wanted = np.where(only is None or np.arange(len(rows)) % 3 == 0, full[:count], -np.inf)
            hits = gallery.search(probes[:count], k=1, matcher=matcher, ids=only)
            np.testing.assert_equal((hits.scores, hits.ids), ranked(wanted, gallery.ids, 1))
            # A floor that is exactly a score leaves a bound no room to be too low.
            for floor in (0.6, full[0].max()):
                found = gallery.range_search(probes[:count], floor, matcher=matcher, ids=only)
                assert [len(one.ids) for one in found] == (wanted >= floor).sum(axis=1).tolist()


@pytest.mark.parametrize(("d", "a"), [(96, 0), (131, 6), (512, 0)])
def test_three_bits_at_a_threshold(rng, d, a):
    made = random_signatures(rng, 3004, 1, d, a, hidden=0.01)
    features = rng.standard_normal((1502, 1, d))[np.arange(3004) % 1502] + made.features
    features[4::50, 0, 3] = 40  # clipping leaves these a large error
    features[7] = 0
    visible = np.arange(3004)[:, None] % 100 != 9
    faces = fs.Signatures(features, visible=visible, attributes=made.attributes)
    probes, rows, gallery = faces[1:5], faces[5:], fs.Gallery()
    gallery.add(rows[:2000], labels=range(2000))
    gallery.search(probes)
    assert not gallery._store.read().rows.sketches  # they cost memory, and only a threshold gains
    gallery.identify(probes, threshold=0.45)
    gallery.add(rows[2000:], labels=range(2000, len(rows)))
    assert gallery._store.read().rows.sketches
    full = fs.Matcher().scores(probes, rows)
    for count in (1, 2, 3, 4):
        for floor in (0.31, 0.45, full[0].max(), full[count - 1].max()):
            found = gallery.range_search(probes[:count], floor)
            wanted = [np.flatnonzero(row >= floor).tolist() for row in full[:count]]
            assert [sorted(hits.ids) for hits in found] == wanted
            names = [row.argmax() if row.max() >= floor else None for row in full[:count]]
            assert gallery.identify(probes[:count], threshold=floor) == names


def test_three_bit_errors_that_all_point_along_the_probe(rng):
    """Each row scores 0.19 more than its codes do, and only just reaches the threshold."""
    signs = rng.choice([-1.0, 1.0], 256)
    levels = rng.choice([-5, -3, -1, 1, 3, 5], (2000, 256), p=[0.11, 0.17, 0.22, 0.22, 0.17, 0.11])
    levels[::100, :40] = 5 * signs[:40]
    rows, probe = fs.Signatures(levels + 0.7 * signs), fs.Signatures([signs])
    scores, gallery = fs.Matcher().scores(probe, rows)[0], gallery_of(rows)
    floor = scores[::100].min()
    assert sorted(gallery.range_search(probe, floor)[0].ids) == [*np.flatnonzero(scores >= floor)]
    assert gallery._store.read().rows.sketches


@pytest.mark.parametrize("share", [0.001, 0.05, 0.3, 0.9])
def test_filters_of_any_density(rng, share):
    rows, probes = random_signatures(rng, 6007, 2, 21, 5), random_signatures(rng, 37, 2, 21, 5)
    chosen = (rng.random(len(rows)) < share) | (np.arange(len(rows)) // 100 == 7)
    gallery = gallery_of(rows, labels=chosen.astype(int))
    for matcher in matchers(rng, 5)[::3]:
        full = np.where(chosen, matcher.scores(probes, rows), -np.inf)
        for count in (1, 5, 37):
            wanted = ranked(full[:count], gallery.ids, 3)
            for only in ({"labels": 1}, {"ids": rng.permutation(np.flatnonzero(chosen))}):
                hits = gallery.search(probes[:count], k=3, matcher=matcher, **only)
                np.testing.assert_equal((hits.scores, hits.ids), wanted)


@pytest.mark.parametrize("people", [3, 40, 2000])
def test_rank_gives_the_best_entry_of_each_person(rng, people):
    who = rng.integers(people, size=4001)
    centres = rng.standard_normal((people, 50))
    features = (centres[who] + 0.3 * rng.standard_normal((4001, 50)))[np.arange(4001) // 2 * 2]
    labels = [None if row % 500 < 2 else int(who[row // 2 * 2]) for row in range(4001)]
    rows, probes = fs.Signatures(features), fs.Signatures(rng.standard_normal((9, 50)))
    gallery = gallery_of(rows, labels=labels, ids=rng.permutation(4001))
    everyone, wanted = gallery.search(probes, k=4001), []
    for ids, names in zip(everyone.ids.tolist(), everyone.labels, strict=True):
        firsts = {}
        for id_, name in zip(ids, names, strict=True):
            firsts.setdefault((id_,) if name is None else name, id_)
        wanted.append([*firsts.values(), *[-1] * 30])
    for count, k in ((1, 1), (1, 5), (9, 5), (9, 30)):
        assert gallery.rank(probes[:count], k=k).ids.tolist() == [w[:k] for w in wanted[:count]]


def test_a_hidden_entry_does_not_outscore_the_others_of_its_person(rng):
    rows = fs.Signatures(rng.random((3000, 30)), visible=np.arange(3000)[:, None] >= 50)
    gallery, probes = (
        gallery_of(rows, labels=np.arange(3000) % 50),
        fs.Signatures(-np.ones((5, 30))),
    )
    best = fs.Matcher().scores(probes, rows).reshape(5, -1, 50).max(axis=1)
    np.testing.assert_array_equal(gallery.rank(probes, k=3).scores, -np.sort(-best)[:, :3])
    assert scored_share(rows, probes) < 0.1
