import json

import lightgbm
import numpy as np
import pytest
import xgboost

import facesig as fs
from facesig.matchers import DivergenceError, LightGBMMatcher, XGBoostMatcher, columns, find_matcher
from made_up_people import hiding, photos

both = pytest.mark.parametrize("kind", [XGBoostMatcher, LightGBMMatcher])


def accuracy(matcher, probes, truth):
    return np.mean(np.array(matcher.people)[matcher.person_scores(probes).argmax(axis=1)] == truth)


@both
@pytest.mark.parametrize("preset", ["plain", "paper"])
def test_trees_alone_learn_and_cope_with_missing_patches(kind, preset):
    matcher = kind(preset=preset, rounds=40).fit(*photos(range(4), 20))
    probes, truth = photos(range(4), 20, seed=1)
    np.testing.assert_allclose(matcher.person_scores(probes).sum(axis=1), 1, atol=1e-5)
    assert accuracy(matcher, probes, truth) > 0.95
    assert accuracy(matcher, hiding(probes, [0, 2]), truth) > 0.85


@both
def test_the_trees_correct_what_the_linear_start_cannot_see(kind, rng):
    # One person is on two opposite sides of the circle, the other on the two between them.
    def ring():
        quarter = rng.integers(4, size=300)
        angle = (quarter + rng.uniform(0.15, 0.85, 300)) * np.pi / 2
        return fs.Signatures(np.c_[np.cos(angle), np.sin(angle), np.full(300, 3)]), quarter % 2

    known, probes = ring(), ring()
    assert accuracy(kind(rounds=1, rate=1e-6).fit(*known), *probes) < 0.7
    assert accuracy(kind().fit(*known), *probes) > 0.9


def test_a_hidden_patch_is_a_missing_value():
    signatures = hiding(photos(range(3), 2, shape=(2, 3))[0], [1])
    table = columns.table(columns.fit(signatures), signatures.features, signatures.visible)
    assert np.isnan(table).tolist() == [[False] * 3 + [True] * 3] * 6


def test_the_papers_preset_reaches_the_libraries(tmp_path):
    for name in ("xgboost", "lightgbm"):
        matcher = find_matcher(f"{name}:paper").fit(*photos(range(3), 12, shape=(1, 8)))
        assert matcher.settings().items() >= {"rounds": 500, "depth": 7, "rate": 0.5}.items()
        matcher.save(tmp_path / name)
    booster = xgboost.Booster(model_file=next(tmp_path.glob("xgboost/*.ubj")))
    assert booster.num_boosted_rounds() == 500
    assert json.loads(booster.save_config())["learner"]["objective"]["name"] == "multi:softprob"
    used = lightgbm.Booster(model_file=next(tmp_path.glob("lightgbm/*.txt"))).params
    assert (used["data_sample_strategy"], used["max_depth"], used["learning_rate"]) == (
        "goss",
        7,
        0.5,
    )


@both
def test_divergence_is_an_error_and_leaves_no_fit(kind):
    matcher = kind(preset="plain", rate=60, rounds=10)
    with pytest.raises(DivergenceError, match="diverged"):
        matcher.fit(*photos(range(10), 10, shape=(1, 8), noise=2))
    assert not matcher.fitted


def test_trees_that_never_split_are_an_error():
    with pytest.raises(DivergenceError, match="learnt nothing"):
        XGBoostMatcher(preset="paper", rounds=3).fit(*photos(range(2), 1, shape=(1, 8)))


@both
@pytest.mark.parametrize("people", [1, 1001])
def test_too_few_or_too_many_people_are_refused(kind, people):
    with pytest.raises(ValueError, match="from 2 to 1,000 people"):
        kind().fit(*photos(range(people), 1, shape=(1, 2)))


@both
def test_a_seed_fixes_the_fit(kind):
    known = photos(range(5), 5, noise=2)
    a, b, c = (kind(seed=seed).fit(*known).person_scores(known[0]) for seed in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)
