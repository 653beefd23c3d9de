"""Which results are paired, and the test of each metric."""

import itertools
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

from cli_runner import run
from facesig import datasets
from facesig.errors import FormatError
from facesig.evaluation import compare, evaluate, write_scores
from facesig.evaluation.metrics.resampling import Resampler
from facesig.evaluation.metrics.roc import roc
from facesig.evaluation.significance import paired_test
from facesig.reports.tables import markdown
from made_up_sets import crowd, embedded, write, write_lfw
from released import questions


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    """A method's own interval is slow, and plays no part in a paired test."""
    monkeypatch.setattr("facesig.evaluation.run.Resampler", partial(Resampler, resamples=10))


def measured(dataset, noise, name, **options):
    return evaluate(dataset, embeddings=embedded(*crowd(noise=noise)), name=name, **options)


def search(seed=0):
    return datasets.split_people(crowd()[0], name="crowd", strangers=0.4, seed=seed)


def read_back(path, **options):
    return evaluate(datasets.read_scores(path, **options), name="rival")


def reason(*results, **options):
    found = compare(results, **options)
    assert not found.paired
    (one,) = found.unpaired
    return one.reason


@pytest.mark.parametrize("dataset", [search(), datasets.all_pairs(crowd()[0], name="crowd")])
def test_every_metric_has_its_own_test(dataset):
    poor = measured(dataset, 1.6, "poor", threshold=0.5)
    good = measured(dataset, 0.6, "good", threshold=0.5, seed=5)
    found = compare([poor, good], metric=list(poor.metrics))
    assert [test.metric for test in found.paired] == list(poor.metrics)
    for test in found.paired:
        low, high = test.interval
        assert test.difference == good.metrics[test.metric][0] - poor.metrics[test.metric][0]
        assert low < test.difference < high
        assert (test.p < 0.05) == (low > 0 or high < 0)
        assert (test.gained is None) == (test.metric not in ("rank1", "accuracy"))
    eer = next(test for test in found.paired if test.metric == "eer")
    assert (eer.difference < 0, eer.better, eer.p < 0.01) == (True, True, True)
    assert found.mean_ranks == {}


def test_images_without_a_face_are_tested_too():
    samples, vectors = crowd()
    lossy = evaluate(search(), embeddings=embedded(samples[::2], vectors[::2]), name="lossy")
    (test,) = compare([measured(search(), 1, "whole"), lossy], metric="failed").paired
    assert (test.difference, test.better, test.p < 0.001) == (40, False, True)


def test_for_a_mean_it_is_students_paired_test(rng):
    gains = rng.normal(0.3, 1, 40)
    resampler = Resampler([f"p{person}" for person in range(40)], resamples=0)
    contrasts = resampler.mean(gains, np.arange(40)).contrasts
    (low, high), _ = paired_test(gains.mean(), contrasts, people=40, step=0)
    theirs = stats.ttest_1samp(gains, 0).confidence_interval()
    assert high - low == pytest.approx(theirs.high - theirs.low, rel=0.1)


def test_size_and_coverage_when_trials_share_people(rng):
    """Each method finds some people hard, so a test that took trials as independent would err."""
    people = np.arange(30).repeat(3)
    tests = []
    for turn in range(20):
        samples = [datasets.Sample(f"{at}.jpg", f"{turn} {who}") for at, who in enumerate(people)]
        pairs = datasets.all_pairs(samples, name="x")
        first, second = people[pairs.probe], people[pairs.reference]
        results = []
        for name, gap in (("a", 2), ("equal", 2), ("better", 3)):
            ease, wolf = rng.normal(0, [[0.5**0.5], [0.5]], (2, 30))
            scores = np.where(pairs.same, gap + ease[first], wolf[first] + wolf[second])
            scores += rng.normal(0, 0.5**0.5, len(scores))
            results.append(evaluate(datasets.Scores(**vars(pairs), scores=scores), name=name))
        tests += compare(results, metric=["eer", "auc", "tar_at_far_0.1"]).paired
    truth = {
        "eer": stats.norm.cdf(-1.5) - stats.norm.cdf(-1),
        "auc": stats.norm.cdf(3 / 2**0.5) - stats.norm.cdf(2 / 2**0.5),
        "tar_at_far_0.1": np.diff(stats.norm.cdf(np.array([2, 3]) - stats.norm.isf(0.1)))[0],
    }
    null, real = ([test for test in tests if test.method == name] for name in ("equal", "better"))
    assert np.mean([test.p < 0.05 for test in null]) <= 0.08
    assert np.mean([t.interval[0] <= truth[t.metric] <= t.interval[1] for t in real]) >= 0.9
    assert np.mean([test.p < 0.05 for test in real]) >= 0.3


def test_one_enrolled_person_who_draws_many_errors_is_little_evidence():
    samples, _ = crowd(people=40, photos=2)
    reference, probe = np.mgrid[0:80:2, 1:80:2].reshape(2, -1)
    same, who = reference // 2 == probe // 2, probe // 2
    sides = {"samples": samples, "reference": reference, "probe": probe, "same": same}

    def searched(taken_for, name):
        scores = same + 2.0 * ((reference // 2 == taken_for) & (who < 15))
        return evaluate(datasets.Scores(protocol="x", name="x", scores=scores, **sides), name=name)

    found = compare([searched(-1, "right"), searched(39, "one"), searched(who + 20, "many")])
    one, many = found.paired
    assert one.difference == many.difference == -15 / 40
    assert many.p < 0.001 < 0.05 < one.p


def test_coin_flips_on_an_unbalanced_list_get_no_flattering_headline(tmp_path, rng):
    lines = [f"{1 if at < 200 else -1} {score}" for at, score in enumerate(rng.random(20_200))]
    found = read_back(write(tmp_path / "coins.txt", lines))
    assert next(iter(found.metrics)) == found.headline == "eer"
    assert found.metrics["eer"].value == pytest.approx(0.5, abs=0.07)
    assert compare([found]).metric == "eer"
    assert found.counts == {"genuine_pairs": 200, "impostor_pairs": 20_000}
    assert read_back(write(tmp_path / "even.txt", lines[:400])).headline == "accuracy"


def test_each_condition_of_an_unbalanced_list_has_the_headline(caplog):
    pairs = datasets.all_pairs(crowd()[0], name="x")
    odd = pairs.probe % 2 == 1
    pairs = replace(pairs, conditions=np.where(odd, "odd", "even").tolist())
    result = measured(pairs, 1.6, "ours")
    table, scores = compare([result], by_condition=True).table, result.trials[0].scores
    assert list(table) == ["x: even", "x: odd"]
    assert (
        table["x: odd"]["ours"].value
        == roc(*(scores[odd & k] for k in (pairs.same, ~pairs.same))).eer
    )
    assert list(compare([result], metric="auc", by_condition=True).table) == ["x"]
    assert "no auc by condition" in caplog.text


def test_a_caption_claims_no_test_and_no_people_that_there_were_not(lfw, tmp_path, caplog):
    ours, trials = lfw
    lines = [f"{int(a.person == b.person)} {score}" for a, b, score in trials]
    rival = read_back(write(tmp_path / "r.txt", lines))
    assert "name nobody" in caplog.text
    caption = markdown(compare([ours, rival])).splitlines()[-1]
    assert "resampling people" not in caption
    assert "On scores, no people are known" in caption
    assert "rival could not be tested against ours on scores." in caption
    listed = read_back(tmp_path / "r.txt", pairs=ours.dataset)
    assert "resampling people. The best is in bold. Diff" in markdown(compare([ours, listed]))
    turned = evaluate(datasets.read_scores(write(tmp_path / "t.txt", lines[::-1])))
    assert "on other lines" in reason(rival, turned)


def test_another_split_of_one_set_is_blamed_on_the_seed():
    samples = crowd()[0]
    splits = (datasets.split_people(samples, name="x", seed=seed) for seed in range(9))
    first, second, *_ = (split for split in splits if split.probes[0] == 0)
    assert "--seed" in reason(measured(first, 1, "a"), measured(second, 1, "b"))


def test_a_sweep_of_an_unbalanced_list_seeks_the_lowest_eer(rng):
    samples, vectors = crowd(noise=2)
    logits = rng.normal(size=(20, 12)).repeat(4, axis=0)
    pairs = datasets.all_pairs(samples, name="x")
    found = evaluate(pairs, embeddings=embedded(samples, vectors, attributes=logits), sweep=True)
    assert (found.sweep.best, found.sweep.chosen) == (1, (1, 1))
    assert found.sweep.held_out.value < found.sweep.values[0] / 2


@pytest.mark.parametrize("name", ["scores.csv", "scores.txt"])
@pytest.mark.parametrize("split", [datasets.split_people, datasets.all_pairs])
def test_a_result_is_paired_with_its_own_scores_in_any_order(tmp_path, rng, name, split):
    samples, vectors = crowd(people=12)
    samples = [datasets.Sample(f"a b, {s.name}", f"=c; {s.person}") for s in samples]
    ours = evaluate(split(samples, name="x"), embeddings=embedded(samples[:-1], vectors[:-1]))
    (path,) = write_scores(ours, tmp_path / name)
    first, *others = path.read_text().splitlines()
    rival = read_back(write(path, [first, *rng.permutation(others)]))
    assert rival.headline == ours.headline
    found = compare([rival, ours], metric=[ours.headline, "auc"])
    assert [(test.set, test.difference, test.p) for test in found.paired] == [("x", 0, 1)] * 2
    assert found.methods == ["rival", "made-up"]


@pytest.fixture
def lfw(tmp_path):
    pairs = datasets.read_lfw(write_lfw(tmp_path))
    ours = measured(pairs, 1, "ours")
    sides = ([pairs.samples[row] for row in side] for side in (pairs.reference, pairs.probe))
    return ours, list(zip(*sides, ours.trials[0].scores.tolist(), strict=True))


@pytest.mark.parametrize(
    "line",
    [
        lambda a, b: f"{a.person} {b.person} {b.name}",
        lambda a, b: f"{b.person} {b.name} {a.person} {a.name}",
        lambda a, b: f"{a.person} D:\\x\\{a.name[5:-4]}.png {b.person.upper()} {b.name[5:-4]}",
        lambda a, b: f"{a.person} {b.person} {b.person}",
    ],
    ids=["four columns", "sides swapped", "other paths", "people alone"],
)
def test_a_rivals_file_is_paired_however_it_spells_the_trials(lfw, tmp_path, line):
    ours, trials = lfw
    lines = [f"{line(a, b).upper()} {100 * score}" for a, b, score in trials]
    (test,) = compare([ours, read_back(write(tmp_path / "r.txt", lines))], metric="eer").paired
    assert (test.difference, test.p) == (0, 1)


def test_two_columns_are_paired_through_the_list(lfw, tmp_path):
    ours, trials = lfw
    lines = [f"{int(a.person == b.person)} {score}" for a, b, score in trials]
    path = write(tmp_path / "r.txt", lines)
    assert "--from-scores" in reason(ours, read_back(path))
    (test,) = compare([ours, read_back(path, pairs=ours.dataset)]).paired
    assert (test.metric, test.difference, test.gained, test.lost) == ("accuracy", 0, 0, 0)
    with pytest.raises(FormatError, match=r"79 scores, but .* 80 pairs"):
        datasets.read_scores(write(path, lines[1:]), pairs=ours.dataset)
    with pytest.raises(FormatError, match="as pair 1 shows"):
        datasets.read_scores(write(path, lines[::-1]), pairs=ours.dataset)
    named = [f"{a.person} {b.person} {b.name} {score}" for a, b, score in trials]
    with pytest.raises(FormatError, match="as pair 41 shows"):
        datasets.read_scores(write(path, [*named[1::-1], *named[2:]]), pairs=ours.dataset)
    assert read_back(write(path, named), pairs=ours.dataset).metrics["eer"] == ours.metrics["eer"]
    with pytest.raises(FormatError, match="as pair 79 shows"):  # two impostor pairs
        datasets.read_scores(write(path, [*named[:-2], *named[:-3:-1]]), pairs=ours.dataset)


def test_bare_scores_follow_the_list_and_distances_are_noticed(lfw, tmp_path):
    ours, trials = lfw
    path = write(tmp_path / "r.txt", [str(score) for _, _, score in trials])
    words = "evaluate", "lfw", tmp_path, "--from-scores", path, "--format", "json"
    done = run(*words)
    assert (done.rows[0]["accuracy"], done.err) == (ours.metrics["accuracy"].value, "")
    assert "--from-scores" in run("evaluate", "scores", path).err
    write(path, [str(1 - score) for _, _, score in trials])
    assert "if they are distances" in run(*words).err


def test_other_trials_are_not_paired_and_the_reason_is_given(lfw, tmp_path, caplog):
    ours, trials = lfw
    lines = [f"{a.person} {a.name} {b.person} {b.name} {score}" for a, b, score in trials]

    def why(lines):
        return reason(ours, read_back(write(tmp_path / "r.txt", lines)))

    assert why(lines[1:]) == "it has 79 pairs, and the control has 80"
    assert "rival is not paired with ours on scores: it has 79" in caplog.text
    assert "other people" in why([line.replace("p001 ", "q001 ") for line in lines])
    assert "other photos" in why([lines[0].replace("_0001", "_0004"), *lines[1:]])


def test_a_search_by_photos_is_paired_in_rank_but_not_in_pairs(tmp_path):
    samples, vectors = crowd()
    ours, unit = measured(search(), 1, "ours"), vectors / np.linalg.norm(vectors, axis=1)[:, None]
    names = [f"{sample.person} {sample.name}" for sample in samples]
    sides = itertools.product(search().gallery, search().probes)
    lines = [f"{names[a]} {names[b]} {unit[a] @ unit[b]}" for a, b in sides]
    rival = read_back(write(tmp_path / "r.txt", lines))
    (test,) = compare([ours, rival]).paired
    assert (test.metric, test.difference) == ("rank1", 0)
    assert reason(ours, rival, metric="eer") == "it has 1,344 pairs, and the control has 672"
    other = measured(replace(search(), gallery=search().gallery[1:]), 1, "other")
    assert "other photos" in reason(ours, other)


def test_a_score_file_joins_a_condition_only_where_that_is_plain(lfw, tmp_path, caplog):
    ours, _ = lfw
    clean = ours.to_dict()
    covered = json.loads(ours.to_json()) | {"condition": "eyes covered"}
    covered["settings"]["condition"]["occlude"] = "eyes"
    rival = read_back(*write_scores(ours, tmp_path / "r.csv")).to_dict()
    assert len(compare([covered, rival]).paired) == 1
    assert "is taken to be on" in caplog.text
    assert "--set-name" in reason(clean, covered, rival)
    named = rival | {"dataset": f"{clean['dataset']}, eyes covered"}
    assert [test.set for test in compare([clean, covered, named]).paired] == [named["dataset"]]
    assert "another condition" in reason(clean, covered | {"method": "other"})


def test_a_typed_figure_stands_beside_ours_untested(lfw):
    typed = {"method": "paper", "dataset": lfw[0].dataset.name, "accuracy": 0.9}
    assert list(map(list, compare([lfw[0], typed]).table.values())) == [["ours", "paper"]]
    assert "not their trials" in reason(lfw[0], typed)


def test_released_results_are_tested_as_far_as_they_can_be(tmp_path):
    root = questions.unpack(questions.RELEASES[0], tmp_path)
    files = sorted((root / "results/two-methods").iterdir())
    assert "evaluate it again" in reason(*files, metric="eer")
    assert "evaluate it again" in reason(files[0], read_back(root / "scores/sharp.csv"))
    again = (
        read_back(root / "scores/noisy.txt"),
        evaluate(datasets.read_scores(root / "scores/sharp.csv")),
    )
    (old,), (new,) = compare(files).paired, compare(again).paired
    assert new.difference == pytest.approx(old.difference)


def test_a_damaged_record_is_named(lfw):
    record = lfw[0].to_dict()
    record["pairing"]["metrics"]["eer"]["contrasts"] = "AAAAAA=="
    with pytest.raises(FormatError, match=r"result 1 .* pairing eer is damaged"):
        compare([record])
