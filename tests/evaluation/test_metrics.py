"""The metrics, against scikit-learn, bob.measure, SciPy and simulation."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import metrics as sk

from facesig import datasets
from facesig.datasets import Sample, Search
from facesig.evaluation import evaluate
from facesig.evaluation.metrics.resampling import Resampler
from facesig.evaluation.metrics.roc import Side, resampled, roc, supported_rates, threshold_at
from facesig.evaluation.protocols.verification import fold_thresholds
from made_up_sets import cosines, crowd, embedded


@pytest.mark.parametrize("digits", [0, 1, 9])
def test_the_roc_is_scikit_learns(rng, digits):
    genuine, impostor = rng.normal(1.5, 1, 300).round(digits), rng.normal(0, 1, 4000).round(digits)
    same, scores = np.arange(4300) < 300, np.r_[genuine, impostor]
    far, tar, _ = sk.roc_curve(same, scores, drop_intermediate=False)
    curve = roc(genuine, impostor)
    assert curve.auc == pytest.approx(sk.roc_auc_score(same, scores))
    assert curve.eer == pytest.approx(
        optimize.brentq(lambda x: 1 - x - np.interp(x, far, tar), 0, 1)
    )
    for rate in (0.1, 0.01, 0.001):
        threshold = threshold_at(impostor, rate)
        assert curve.tar_at(rate) == tar[far <= rate].max() == (genuine >= threshold).mean()
        assert (impostor >= threshold).mean() <= rate


class Table:
    """A matcher that looks its scores up. Each signature holds its own row or column."""

    def __init__(self, table):
        self.table = table

    def scores(self, probes, signatures):
        return self.table[np.ix_(*(s.features[:, 0, 0].astype(int) for s in (probes, signatures)))]


def searched(table, owners, **options):
    count, enrolled = table.shape
    samples = [
        Sample(f"{at}.jpg", f"{who:03}") for at, who in enumerate([*range(enrolled), *owners])
    ]
    rows = np.arange(len(samples))
    search = Search(
        protocol="folder",
        name="x",
        samples=samples,
        gallery=rows[:enrolled],
        probes=rows[enrolled:],
    )
    places = np.r_[:enrolled, :count][:, None]
    return evaluate(search, embeddings=embedded(samples, places), matcher=Table(table), **options)


def test_ranks_and_the_open_set_are_bobs():
    # The counts are from bob.measure 6.1.1 on this table: cmc, and detection_identification_rate
    # just above the best stranger who is rejected. Two digits make many ties.
    table = np.random.RandomState(8).normal(0, 1, (900, 30))
    table[np.arange(600), np.arange(600) % 30] += 2.5
    found = searched(table.round(2), np.r_[np.arange(600) % 30, 100:400]).metrics
    names = ("rank1", "rank5", "rank10", "dir_at_far_0.1", "dir_at_far_0.01")
    assert [round(600 * found[name].value) for name in names] == [382, 548, 581, 232, 107]
    assert "dir_at_far_0.001" not in found


def test_the_eer_is_bobs():
    source = np.random.RandomState(7)
    genuine, impostor = source.normal(2, 1, 400).round(2), source.normal(0, 1, 5000).round(2)
    # bob.measure 6.1.1 averages the two rates at the nearest threshold; we take their crossing.
    assert roc(genuine, impostor).eer == pytest.approx(0.16685, abs=1 / 400)


def test_search_figures_are_scikit_learns(rng):
    owners = rng.integers(12, size=200)
    table = rng.normal(size=(200, 12)) + 1.5 * np.eye(12)[owners]
    found = searched(table, owners).metrics
    precision, recall, *_ = sk.precision_recall_fscore_support(
        owners, table.argmax(1), average="macro"
    )
    assert found["rank5"].value == pytest.approx(sk.top_k_accuracy_score(owners, table, k=5))
    assert (found["precision"].value, found["recall"].value) == pytest.approx((precision, recall))
    assert found["auc"].value == pytest.approx(
        sk.roc_auc_score(np.eye(12)[owners].flat, table.flat)
    )


def test_pair_figures_are_scikit_learns():
    samples, vectors = crowd()
    pairs = datasets.all_pairs(samples, name="x")
    found = evaluate(pairs, embeddings=embedded(samples, vectors), threshold=0.4).metrics
    said = cosines(vectors, vectors)[pairs.probe, pairs.reference] >= 0.4
    for name in ("accuracy", "precision", "recall"):
        assert found[name].value == pytest.approx(getattr(sk, f"{name}_score")(pairs.same, said))
    assert found["fmr"].value == pytest.approx(said[~pairs.same].mean())


def test_a_tie_is_not_a_win():
    found = searched(np.ones((6, 3)), [0, 1, 2] * 2, threshold=0.5).metrics
    assert (found["rank1"].value, found["named"].value) == (0, 0)
    assert roc(np.ones(50), np.ones(50)).tar_at(0.1) == 0


def test_no_score_is_never_accepted():
    curve = roc([np.nan, -np.inf, 0.9, 0.8], [np.nan, 0.1])
    assert (curve.tar_at(0.99), curve.auc) == (0.5, 0.5)


def test_a_folds_threshold_is_the_best_of_the_others_alone(rng):
    same, fold = np.arange(300) % 2 == 0, np.arange(300) // 100
    scores = (rng.normal(size=300) + 2 * same).round(1)
    thresholds = fold_thresholds(scores, same, fold)
    for held_out in range(3):
        others, own = fold != held_out, thresholds[100 * held_out]
        best = max(((scores >= cut) == same)[others].mean() for cut in scores)
        assert ((scores >= own) == same)[others].mean() == best
        changed = np.where(others, scores, rng.normal(size=300))
        assert fold_thresholds(changed, same, fold)[100 * held_out] == own


def test_only_supported_rates_are_given():
    assert supported_rates(29) == []
    assert supported_rates(2999) == [0.1, 0.01]
    assert supported_rates(3000) == [0.1, 0.01, 0.001]
    assert supported_rates(15_600_000)[-1] == 1e-6


def numbered(people):
    return list(map(str, range(people)))


def test_an_interval_is_scipys_bootstrap_of_people(rng):
    hits = rng.random((60, 20)) < rng.beta(2, 1, (60, 1))
    ours = Resampler(numbered(60)).rate(hits.ravel(), np.arange(60).repeat(20)).estimate()
    theirs = stats.bootstrap((hits.mean(axis=1),), np.mean, method="percentile", random_state=rng)
    assert ours[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.01)


def test_no_errors_is_not_certainty():
    ours = Resampler(numbered(40)).rate(np.ones(40, bool), np.arange(40)).estimate()
    assert ours[1:] == pytest.approx(tuple(stats.binomtest(40, 40).proportion_ci()))


def test_intervals_cover_the_truth_when_people_differ(rng):
    """Some people draw false matches, so an interval that took pairs as independent would miss."""
    first, second = np.triu_indices(40, 1)
    truth, resampler = stats.norm.sf(1.5, scale=np.sqrt(1.5)), Resampler(numbered(40))
    ours = naive = 0
    for _ in range(100):
        wolf = rng.normal(0, 0.5, 40)
        hit = wolf[first] + wolf[second] + rng.normal(size=len(first)) > 1.5
        _, low, high = resampler.rate(hit, first, second).estimate()
        ours += low <= truth <= high
        naive += abs(hit.mean() - truth) <= 1.96 * hit.std() / np.sqrt(len(hit))
    assert ours >= 90
    assert naive < 70


def test_thinning_keeps_the_figures_and_their_spread(rng, monkeypatch):
    people = rng.integers(200, size=(2, 30_000))
    wolf = rng.normal(0, 0.3, 200)
    impostor = Side(rng.normal(size=30_000) + wolf[people].sum(axis=0), *people)
    genuine = Side(rng.normal(2.5, 1, 1000), people[0, :1000], people[0, :1000])
    thinned = resampled(genuine, impostor, Resampler(numbered(200)))[1]
    monkeypatch.setattr("facesig.evaluation.metrics.roc._EXACT", 30_000)
    for name, whole in resampled(genuine, impostor, Resampler(numbered(200)))[1].items():
        assert thinned[name].values[0] == whole.values[0]
        assert thinned[name].values.std() == pytest.approx(whole.values.std(), rel=0.15)
