"""`evaluate` on made-up vectors."""

import json
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest

from facesig import Matcher, Signatures, datasets
from facesig.datasets import Attributes, Template
from facesig.evaluation import Condition, evaluate, write_scores
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.resampling import Resampler
from facesig.evaluation.protocols.templates import pool
from made_up_sets import cosines, crowd, embedded, write, write_lfw


class Learner:
    def fit(self, signatures, labels):
        self.seen = signatures.features[:, 0], labels

    def scores(self, probes, signatures):
        return cosines(probes.features[:, 0], signatures.features[:, 0])


def test_a_matcher_is_fitted_on_the_gallery_alone():
    samples, vectors = crowd()
    search, learner = datasets.split_people(samples, name="x", strangers=0.2), Learner()
    found = evaluate(search, embeddings=embedded(samples, vectors), matcher=learner)
    np.testing.assert_array_equal(learner.seen[0], vectors[search.gallery].astype(np.float32))
    assert learner.seen[1] == [samples[row].person for row in search.gallery]
    nearest = search.gallery[
        cosines(vectors[search.probes], vectors[search.gallery]).argmax(axis=1)
    ]
    assert found.metrics["rank1"].value == (nearest // 4 == search.probes // 4).sum() / 32
    with pytest.raises(ValueError, match="can't score pairs"):
        evaluate(
            datasets.all_pairs(samples, name="x"),
            embeddings=embedded(samples, vectors),
            matcher=learner,
        )


@pytest.mark.parametrize("few", [True, False])
def test_pairs_score_as_the_matcher_does(rng, few):
    samples, vectors = crowd(people=150)
    signatures = embedded(samples, vectors, attributes=rng.normal(size=(600, 5)))
    pairs = datasets.all_pairs(samples, name="x")
    kept = np.flatnonzero(pairs.same | (rng.random(len(pairs.same)) < (0.001 if few else 0.1)))
    some = {side: getattr(pairs, side)[kept] for side in ("probe", "reference", "same")}
    pairs = datasets.Pairs(protocol="x", name="x", samples=samples, **some)
    found = evaluate(pairs, embeddings=signatures, matcher="probe-weighted")
    expected = Matcher(per_attribute="probe").scores(signatures.signatures, signatures.signatures)
    np.testing.assert_allclose(
        found.trials[0].scores, expected[pairs.probe, pairs.reference], atol=1e-6
    )


def test_every_pair_of_a_failed_image_is_an_error(tmp_path):
    samples, vectors = crowd(noise=0.01)
    pairs = datasets.read_lfw(write_lfw(tmp_path))
    assert evaluate(pairs, embeddings=embedded(samples, vectors)).metrics["accuracy"].value == 1
    found = evaluate(pairs, embeddings=embedded(samples[1:], vectors[1:])).to_dict()
    assert found["accuracy"] == 1 - 4 / 80  # one genuine pair and three impostor pairs
    assert found["failed"] == 1
    assert found["failures"][0]["image"] == "p000/p000_0001.jpg"
    assert "pairs.txt, line 2" in found["failures"][0]["reason"]


def test_a_failed_probe_or_entry_is_missed_at_every_rank():
    samples, vectors = crowd(noise=0.01)
    search = datasets.split_people(samples, name="x", enrol=1)
    visible = np.ones((80, 1), bool)
    visible[[search.gallery[0], search.probes[-1]]] = False
    found = evaluate(search, embeddings=embedded(samples, vectors, visible=visible))
    assert found.metrics["rank1"].value == found.curves["cmc"][1][-1] == 1 - 4 / 60
    nobody = evaluate(search, embeddings=embedded(samples, vectors, visible=visible & False))
    assert (nobody.to_dict()["rank1"], json.loads(nobody.to_json())["failed"]) == (0, 80)


def test_groups_split_the_errors():
    samples, vectors = crowd(noise=0.01)
    vectors[40:] = crowd(noise=3)[1][40:]
    groups = {"camera": ["good"] * 40 + ["poor"] * 40}
    pairs = datasets.all_pairs(samples, name="x")
    found = evaluate(pairs, embeddings=embedded(samples, vectors), groups=groups, threshold=0.9)
    parts = found.groups["camera"]
    assert [part.trials for part in parts.values()] == [780, 780, 1600]
    assert (parts["good"].metrics["fnmr"].value, parts["poor"].metrics["fnmr"].value) == (0, 1)
    assert "fnmr" not in parts["(mixed)"].metrics


def test_the_weight_is_chosen_on_other_people():
    """Attributes tell one person apart and mislead for the other, so each choice is wrong."""
    samples, _ = crowd(people=2, photos=2)
    search = datasets.Search(
        protocol="folder",
        name="x",
        samples=samples,
        gallery=np.array([0, 2]),
        probes=np.array([1, 3]),
    )
    vectors, logits = [[1, 0], [1, 1.2], [0, 1], [1, 1.2]], [[1.0], [1], [-1], [1]]
    sweep = evaluate(
        search, embeddings=embedded(samples, vectors, attributes=logits), sweep=True
    ).sweep
    assert sweep.weights[::5] == (0, 0.5, 1)
    assert set(sweep.values) == {0.5}
    assert (sorted(sweep.chosen), sweep.held_out.value) == ([0, 0.1], 0)


def test_attributes():
    samples, vectors = crowd(people=2, photos=2)
    labels = np.array([[1, 0], [1, 0], [1, 1], [0, 1]], bool)
    celeba = Attributes(
        protocol="celeba", name="x", samples=samples, names=("a", "b"), labels=labels
    )
    logits = [[2, -1], [2, 0], [2, 1]]  # a zero is no answer, and the last image has no face
    found = evaluate(celeba, embeddings=embedded(samples[:3], vectors[:3], attributes=logits))
    assert found.metrics["accuracy"].value == 5 / 8
    assert [part.metrics["accuracy"].value for part in found.by["attribute"].values()] == [
        0.75,
        0.5,
    ]


def test_a_video_counts_as_one_photo_in_a_template():
    features = np.array([[[9, 0], [1, 0]]] * 3 + [[[0, 1], [np.nan, 0]]])
    signatures = Signatures(features, visible=np.isfinite(features).all(axis=2))
    rows = np.array([0, 1, 2, 3, -1])
    templates = [Template("t", "a", ((0, 1, 2, 4), (3,))), Template("no face", "b", ((4,),))]
    pooled = pool(templates, ItemSignatures(signatures, rows, rows))
    np.testing.assert_allclose(pooled.signatures.features[0], [[0.5**0.5] * 2, [1, 0]])
    assert pooled.as_probe.tolist() == [0, -1]


def write_ijbc(root, samples, photos):
    """Enrol each person's first two photos in G1 or G2, and make a probe of each other one."""
    header = "TEMPLATE_ID,SUBJECT_ID,FILENAME,SIGHTING_ID,FACE_X,FACE_Y,FACE_WIDTH,FACE_HEIGHT"
    lists = {name: [header] for name in ("gallery_G1", "gallery_G2", "probe_mixed")}
    for row, sample in enumerate(samples):
        person, enrolled = row // photos, row % photos < 2
        name = f"gallery_G{1 + person % 2}" if enrolled else "probe_mixed"
        lists[name].append(
            f"{person if enrolled else 10_000 + row},{person},{sample.name},{row},1,1,9,9"
        )
    for name, lines in lists.items():
        write(root / f"protocols/ijbc_1N_{name}.csv", lines)
    probes = [10_000 + row for row in range(len(samples)) if row % photos >= 2]
    matches = (f"{g},{p}" for g in range(len(samples) // photos) for p in probes)
    write(root / "protocols/ijbc_11_G1_G2_matches.csv", matches)


def test_ijbc(tmp_path):
    samples, vectors = crowd(people=40)
    write_ijbc(tmp_path, samples, 4)
    found = evaluate(datasets.read_ijbc(tmp_path), embeddings=embedded(samples, vectors))
    unit = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).reshape(40, 4, 16)
    table = cosines(unit[:, 2:].reshape(80, 16), unit[:, :2].mean(axis=1))
    np.testing.assert_allclose(found.trials[0].scores, table.T.ravel(), atol=1e-6)
    owner = np.arange(80) // 2
    first = np.where(owner[:, None] % 2 == np.arange(40) % 2, table, -9).argmax(axis=1)
    assert found.metrics["rank1"].value == pytest.approx((first == owner).mean())
    assert {"accuracy", "tar_at_far_0.001", "dir_at_far_0.1"} <= found.metrics.keys()
    assert list(found.by["1:N split"]) == ["G1", "G2"]
    names = [path.name for path in write_scores(found, tmp_path / "s.csv")]
    assert names == ["s-11.csv", "s-1N-G1.csv", "s-1N-G2.csv"]


def test_memory_a_pair_fits_fifteen_million_in_two_gigabytes(tmp_path, monkeypatch):
    # Its memory is fixed, and doesn't grow with the pairs.
    monkeypatch.setattr("facesig.evaluation.metrics.resampling.HALVINGS", 8)
    monkeypatch.setattr("facesig.evaluation.run.Resampler", partial(Resampler, resamples=20))
    samples, vectors = crowd(people=500)
    write_ijbc(tmp_path, samples, 4)
    dataset, embeddings = datasets.read_ijbc(tmp_path), embedded(samples, vectors)
    tracemalloc.start()
    try:
        evaluate(dataset, embeddings=embeddings).to_json()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / 500_000 < 1.5e9 / 15e6


@pytest.mark.parametrize("name", ["scores.csv", "scores.txt"])
@pytest.mark.parametrize("search", [True, False])
def test_a_score_file_gives_the_same_figures(tmp_path, name, search):
    samples, vectors = crowd(people=12)
    samples = [datasets.Sample(f"a b, {s.name}", f"=c; {s.person}") for s in samples]
    read = datasets.split_people if search else datasets.all_pairs
    found = evaluate(read(samples, name="x"), embeddings=embedded(samples[:-1], vectors[:-1]))
    (path,) = write_scores(found, tmp_path / name)
    again = evaluate(datasets.read_scores(path))
    for metric in (found.headline, "auc", "eer", "tar_at_far_0.1"):
        assert again.metrics[metric].value == found.metrics[metric].value
    assert name.endswith("txt") or "\n=" not in path.read_text()


def test_a_result_repeats_and_pickles():
    samples, vectors = crowd()
    search = datasets.split_people(samples, name="x", seed=3)
    first, second = (evaluate(search, embeddings=embedded(samples, vectors), seed=3) for _ in "12")
    assert first.to_json() == pickle.loads(pickle.dumps(second)).to_json()
    assert first.to_dict()["settings"]["train_share"] == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "sface"}, "only one of"),
        ({"condition": Condition(occlude="eyes")}, "needs a recipe"),
        ({"sweep": True}, "needs signatures with attributes"),
        ({"matcher": "best"}, "there is no matcher"),
        ({"groups": {"sex": ["f"]}}, "1 groups for 80 samples"),
    ],
)
def test_what_would_be_ignored_is_refused(options, message):
    samples, vectors = crowd()
    with pytest.raises(ValueError, match=message):
        evaluate(
            datasets.split_people(samples, name="x"),
            embeddings=embedded(samples, vectors),
            **options,
        )
