"""Peculiarity fusion, against the paper's equations in float64."""

import pickle

import numpy as np
import pytest

import facesig as fs
from facesig.matchers import find_matcher, load_matcher
from facesig.matchers.peculiarity import PeculiarityMatcher, fuzzy_weights
from facesig.training.calibrate import fit_calibration


def faces_of(rng, people=12, each=4, noise=1.0, hidden=0.2):
    labels = np.repeat(np.arange(people), each)
    looks = rng.normal(size=(people, 8, 32))[labels]
    visible = rng.random((len(labels), 8)) > hidden
    features = (looks + noise * rng.normal(size=looks.shape)) * rng.uniform(0.1, 9, (1, 8, 1))
    return fs.Signatures(np.where(visible[..., None], features, np.nan), visible=visible), labels


def reference(known, labels, probe, entry, m):
    """Equations 12, 15 and 17, and the tie-break, for one pair."""

    def unit(face):
        vectors = np.where(face.visible[..., None], face.features, 0).astype(np.float64)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=2, keepdims=True), 1e-300)

    own = [known[np.flatnonzero(labels == person)] for person in np.unique(labels)]
    patterns = [unit(faces).sum(0) / (faces.visible.sum(0)[:, None] + 1) for faces in own]

    def classify(face):
        distances = np.linalg.norm(unit(face)[0] - np.array(patterns), axis=2)
        k = np.where(face.visible[0] & (distances.min(0) < 1 - 1e-6), distances.argmin(0), -1)
        u = (1 / np.where(k < 0, 1, distances.min(0))) ** (2 / (m - 1)) * face.visible[0]
        return k, u / u.sum()

    (k_m, u_m), (k_t, u_t) = classify(probe), classify(entry)
    cosines = (unit(probe) * unit(entry))[0].sum(1)[(probe.visible & entry.visible)[0]]
    return np.sum(((k_m == k_t) & (k_t >= 0)) * u_t * u_m) + 0.001 * cosines.mean()


@pytest.mark.parametrize("m", [1.2, 2, 5])
def test_scores_are_the_papers(rng, m):
    faces, labels = faces_of(rng, people=5, noise=1.6)
    known, probes = faces[::2], faces[1::2]
    matcher = PeculiarityMatcher(fuzziness=m).fit(known, labels[::2])
    scores = matcher.scores(probes, known)
    expected = [[reference(known, labels[::2], p, e, m) for e in known] for p in probes]
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    np.testing.assert_allclose(matcher.paired(probes, known), scores.diagonal(), atol=1e-7)


def test_unfitted_it_scores_as_if_fitted_on_the_entry(rng):
    faces, _ = faces_of(rng, people=3)
    scores = PeculiarityMatcher().scores(faces, faces)
    expected = [[reference(e, np.zeros(1), p, e, 3) for e in faces] for p in faces]
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    paired = PeculiarityMatcher().paired(faces, faces[::-1])
    np.testing.assert_allclose(paired, scores[:, ::-1].diagonal(), atol=1e-7)


def test_weights_minimise_the_weighted_squared_distances(rng):
    distances, others = rng.uniform(0.2, 1, 8), rng.dirichlet(np.full(8, 20), 5000)
    best = fuzzy_weights(distances, 3)
    assert best.sum() == pytest.approx(1)
    assert best**3 @ distances**2 < (others**3 @ distances**2).min()


def test_weights_at_the_limits():
    assert fuzzy_weights([0, 1e-9, 1], 2).tolist() == [1, 0, 0]
    assert fuzzy_weights([1e-3, 1], 1 + 1e-9).tolist() == [1, 0]
    assert fuzzy_weights([np.inf, np.inf], 2).tolist() == [0, 0]


@pytest.mark.parametrize(
    "setting",
    [
        {"fuzziness": 1},
        {"fuzziness": 0.5},
        {"fuzziness": np.nan},
        {"patterns": 0},
        {"tie_break": -1},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        PeculiarityMatcher(**setting)


def test_ties_are_broken_by_the_patch_score(rng):
    faces, labels = faces_of(rng)
    known, probes = faces[::2], faces[1::2]
    bare = PeculiarityMatcher(tie_break=0).fit(known, labels[::2]).scores(probes, known)[0]
    scores = PeculiarityMatcher().fit(known, labels[::2]).scores(probes, known)[0]
    tied, plain = bare == 0, fs.Matcher().scores(probes, known)[0]
    assert tied.sum() > len(known) / 2
    assert scores[tied].argsort().tolist() == plain[tied].argsort().tolist()
    assert scores[~tied].min() > scores[tied].max()


@pytest.mark.parametrize("fitted", [False, True])
def test_nothing_shared_is_minus_infinity(rng, fitted):
    faces = fs.Signatures(rng.normal(size=(3, 2, 4)), visible=[[1, 0], [0, 1], [0, 0]])
    matcher = PeculiarityMatcher().fit(faces, ["a", "b", "c"])
    scores = (matcher if fitted else PeculiarityMatcher()).scores(faces, faces)
    assert np.isneginf(scores).tolist() == [[0, 1, 1], [1, 0, 1], [1, 1, 1]]


def test_a_feature_seen_once_does_not_take_all_the_weight(rng):
    faces, labels = faces_of(rng, hidden=0)
    visible = np.ones((len(faces), 8), bool)
    visible[1:, 6] = False
    faces = fs.Signatures(faces.features, visible=visible)
    weights = PeculiarityMatcher().fit(faces, labels).profile(faces[0]).weights[0]
    assert weights[6] < 0.3


def test_explain_names_the_feature_that_carried_the_match(rng):
    known, labels = faces_of(rng, noise=0.3, hidden=0)
    features = rng.normal(size=(1, 8, 32))
    features[0, 4] = known.features[0, 4]  # a stranger, with this person's nose
    probe, matcher = fs.Signatures(features), PeculiarityMatcher().fit(known, labels)
    why = matcher.explain(probe, known[1])
    assert why.carrier == 4 == why.probe.weights.argmax()
    assert why.probe.patterns[4] == why.entry.patterns[4] == 0
    assert why.patches.sum() == pytest.approx(why.score, abs=1e-6)
    assert why.score == pytest.approx(matcher.scores(probe, known)[0, 1])
    assert matcher.explain(known[0], known[-1]).carrier is None


def test_many_people_share_patterns(rng):
    faces, _ = faces_of(rng, people=3, each=20, noise=0.2)
    matcher = PeculiarityMatcher(patterns=3).fit(faces, np.arange(60))
    assert matcher.patterns.shape == (8, 3, 32)
    found = matcher.profile(faces).patterns
    assert (found == np.where(faces.visible, np.repeat([0, 1, 2], 20)[:, None], -1)).all()


def test_it_saves_pickles_and_keeps_strangers_unknown(rng, tmp_path):
    faces, labels = faces_of(rng, people=60, noise=0.6)
    faces = faces.with_calibration(fit_calibration(faces[80:], labels[80:]))
    gallery = fs.Gallery()
    gallery.add(faces[:12:2], labels=labels[:12:2])
    matcher = find_matcher("peculiarity").fit(faces[:12:2], labels[:12:2])
    matcher.save(tmp_path / "saved")
    for copy in (load_matcher(tmp_path / "saved"), pickle.loads(pickle.dumps(matcher))):
        assert (copy.scores(faces, faces) == matcher.scores(faces, faces)).all()
    assert list(gallery.identify(faces[1:12:2], matcher=matcher)) == [0, 0, 1, 1, 2, 2]
    assert sum(name is not None for name in gallery.identify(faces[12:80], matcher=matcher)) <= 1
