"""The tests between methods, against the UR2D paper, Demšar's tables and SciPy."""

import json

import numpy as np
import pytest
from scipy import stats

from facesig import datasets
from facesig.errors import FormatError
from facesig.evaluation import compare, evaluate
from facesig.evaluation.significance import mcnemar, mean_ranks, rank_tests, sign_flips
from made_up_sets import crowd, embedded


def test_the_papers_statistics_from_its_printed_ranks():
    found = rank_tests([1.73, 1.27], 30, alpha=0.10)
    assert found.f == pytest.approx(7.78, abs=0.005)
    assert found.f_critical == pytest.approx(2.88, abs=0.01)  # the paper cuts 2.887 short
    assert found.critical_difference == pytest.approx(0.30, abs=0.005)
    assert found.f_p < 0.10


def test_the_papers_verdict_from_results():
    """22 wins in 30 give the paper's ranks before it rounds them, and then F is 8.07."""
    results = [
        {"method": method, "dataset": f"split {split}", "rank1": 0.8 + gain * (split < 22 or -1)}
        for split in range(30)
        for method, gain in (("UR2D", 0), ("UR2D-A-W", 0.01))
    ]
    found = compare(results, alpha=0.10)
    assert [round(rank, 2) for rank in found.mean_ranks.values()] == [1.73, 1.27]
    assert found.tests.f == pytest.approx(8.07, abs=0.005)
    assert found.differing == ["UR2D-A-W"]


def test_friedman_is_scipys(rng):
    scores = rng.normal(size=(12, 4)) + np.arange(4) / 2
    found = rank_tests(mean_ranks(scores), 12)
    assert (found.chi2, found.chi2_p) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))
    # Bonferroni-Dunn's q for four methods at 0.05 is 2.394.
    assert found.critical_difference == pytest.approx(2.394 * np.sqrt(20 / 72), abs=1e-3)


def test_ties_share_ranks_and_one_order_everywhere_is_not_certain():
    assert mean_ranks([[0.9, 0.9, 0.5]]).tolist() == [1.5, 1.5, 3]
    assert rank_tests([1.5, 1.5], 5).f_p == 1
    assert rank_tests([1, 2], 3).f_p == pytest.approx(stats.binomtest(3, 3).pvalue)


def test_one_persons_many_trials_are_not_much_evidence():
    assert mcnemar(12, 0) == pytest.approx(2 / 2**12)
    assert sign_flips([12, 0, 0]) == 1
    assert sign_flips([1] * 12) == pytest.approx(2 / 2**12)
    assert mcnemar(0, 0) == 1


def result(noise, name, *, seed=0):
    samples, vectors = crowd(people=30, noise=noise)
    search = datasets.split_people(samples, name="crowd", seed=seed)
    return evaluate(search, embeddings=embedded(samples, vectors), name=name)


def test_two_methods_on_one_set(tmp_path):
    poor, good = result(2, "poor"), result(0.7, "good")
    poor.save(tmp_path / "poor.json")
    (tmp_path / "good.json").write_text(json.dumps(good.to_dict(), indent=2), encoding="utf-16")
    found = compare([tmp_path / "poor.json", tmp_path / "good.json"])
    (test,) = found.paired
    before, after = (one.trials[0].rank == 1 for one in (poor, good))
    assert (test.gained, test.lost) == ((after & ~before).sum(), (before & ~after).sum())
    assert test.difference == pytest.approx(after.mean() - before.mean())
    assert test.p < 0.01
    assert found.tests is None
    assert compare([poor, good], metric="eer").mean_ranks == {"poor": 2, "good": 1}


def test_other_trials_are_never_paired():
    found = compare([result(2, "a"), result(1, "b", seed=1)])
    assert (list(found.table), found.paired, found.ranked_sets) == (["crowd #1", "crowd #2"], [], 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('{"rank1": 1}\nmetric  value', "line 2"),
        ('{"path": "a.jpg"}', "not a result"),
        ("[3]", "not a result"),
        ('{"rank1": NaN}', "not a result"),
        ('{"rank1": 1, "format": 99}', "upgrade facesig"),
    ],
)
def test_what_is_no_result_is_named(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(FormatError, match=rf"bad\.json.*{message}"):
        compare([tmp_path / "bad.json"])
