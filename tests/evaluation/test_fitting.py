"""Recipes and matchers that the harness fits."""

import numpy as np
import pytest

from facesig import Gallery, Signatures, datasets
from facesig.datasets import Sample
from facesig.evaluation import Experiment, Untrained, evaluate
from facesig.matchers import SubspaceMatcher
from facesig.media.decode import decode
from facesig.training import vlad
from made_up_sets import crowd, embedded
from textured import QUICK, write_people


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    people = write_people(tmp_path_factory.mktemp("people"), range(6), range(4))
    return datasets.read_folder(people, train_share=0.75, strangers=0.3, seed=5)


def test_a_bare_name_is_fitted_once_on_the_gallery_alone(search, monkeypatch):
    calls, fit = [], vlad.fit_recipe

    def spy(photos, labels, **options):
        calls.append(([photo() for photo in photos], labels, options["seed"]))
        return fit(photos, labels, **options, **QUICK)

    monkeypatch.setattr(vlad, "fit_recipe", spy)
    experiment = Experiment(search, recipe="vlad")
    results = [experiment.evaluate(matcher=name) for name in ("patches", "lightgbm")]
    ((images, labels, seed),) = calls
    enrolled = [search.samples[row] for row in search.gallery]
    np.testing.assert_array_equal(images, [decode(sample.source) for sample in enrolled])
    assert (labels, seed) == ([sample.person for sample in enrolled], 5)
    assert [result.method for result in results] == ["vlad", "vlad lightgbm"]
    record = results[1].to_dict()
    assert record["rank1"] == record["precision"] == record["recall"] == 1
    assert record["fit_seconds"] > 0 and record["seconds_per_probe"] > 0


@pytest.mark.parametrize("threshold", [None, 0.05, 0.99])
def test_named_is_what_identify_says(search, threshold):
    experiment, matcher = Experiment(search, recipe=Untrained("vlad", **QUICK)), SubspaceMatcher()
    metrics = experiment.evaluate(matcher=matcher, threshold=threshold).metrics
    assert not matcher.fitted
    photos = experiment.extractor.extract_many(sample.source for sample in search.samples)
    signatures = Signatures.concat(photo.faces[0].signature for photo in photos)
    people, gallery = np.array([sample.person for sample in search.samples]), Gallery()
    gallery.add(signatures[search.gallery], labels=people[search.gallery])
    matcher.fit(signatures[search.gallery], people[search.gallery])
    said = gallery.identify(signatures[search.probes], threshold=threshold, matcher=matcher)
    said, truth = np.array([name or "" for name in said]), people[search.probes]
    known = np.isin(truth, people[search.gallery])
    assert metrics["named"].value == (said == truth)[known].mean()
    assert metrics["strangers_named"].value == (said != "")[~known].mean()


def test_a_saved_matcher_is_not_fitted_again(tmp_path, caplog):
    samples, vectors = crowd()
    search, embeddings = datasets.split_people(samples, name="x"), embedded(samples, vectors)
    labels = [samples[row].person for row in search.gallery]
    swapped = labels[2:] + labels[:2]
    SubspaceMatcher().fit(embeddings.signatures[search.gallery], swapped).save(tmp_path / "m")
    assert evaluate(search, embeddings=embeddings, matcher="subspace").metrics["rank1"].value > 0.5
    assert evaluate(search, embeddings=embeddings, matcher=tmp_path / "m").metrics["rank1"][0] < 0.2
    assert "never saw these probes" in caplog.text


def test_pairs_refuse_what_needs_a_gallery():
    samples, vectors = crowd()
    pairs, embeddings = datasets.all_pairs(samples, name="x"), embedded(samples, vectors)
    for name in ("xgboost", "lightgbm:paper", "subspace"):
        with pytest.raises(ValueError, match="can't score pairs"):
            evaluate(pairs, embeddings=embeddings, matcher=name)
    with pytest.raises(ValueError, match="only the folder and pose protocols"):
        evaluate(pairs, recipe=Untrained("vlad"))
    assert evaluate(pairs, embeddings=embeddings, matcher="peculiarity").headline == "eer"


def test_a_split_by_time_counts_frames_as_numbers():
    names = sorted(f"{person}/{person}.{frame}.jpg" for person in "ab" for frame in range(1, 13))
    samples = [Sample(name, name[0]) for name in names]
    search = datasets.split_people(samples, name="x", train_share=0.75, by_time=True, seed=3)
    late = {f"{person}/{person}.{frame}.jpg" for person in "ab" for frame in (10, 11, 12)}
    assert {names[row] for row in search.probes} == late
