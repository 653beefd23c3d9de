"""`facesig calibrate`."""

import shutil

import numpy as np
import pytest

from cli_runner import run
from facesig import Extractor, Gallery, Signatures
from made_up_sets import crowd


@pytest.fixture
def gallery(tmp_path):
    samples, vectors = crowd(people=100, photos=1, noise=0.3, seed=1)
    with Gallery.open(tmp_path / "g", create=True) as made:
        made.add(Signatures(vectors), labels=[sample.person for sample in samples])
    return tmp_path / "g"


def labelled(path, people=200, width=16):
    samples, vectors = crowd(people=people, photos=3, noise=0.3)
    np.savez(path, embeddings=vectors[:, :width], labels=[sample.person for sample in samples])
    return path


@pytest.mark.parametrize("rate", [0.2, 0.02])
def test_a_gallery_then_keeps_to_the_rate(gallery, tmp_path, rate):
    source, page = labelled(tmp_path / "mine.npz"), tmp_path / "c.html"
    words = "--false-match-rate", rate, "--gallery", gallery, "--format", "json", "--report", page
    (found,) = run("calibrate", source, *words).rows
    assert (found["people"], found["faces"]) == (200, 600)
    assert found["check"]["strangers_named"]["low"] <= rate
    assert "Strangers named" in page.read_text()
    strangers = Signatures(crowd(people=3000, photos=1, seed=2)[1])
    with Gallery.open(gallery) as opened:
        named = np.mean([label is not None for label in opened.identify(strangers)])
        assert opened.identify(opened.get([7])) == ["p007"]
    assert rate / 50 < named <= rate


def test_a_gallery_can_be_its_own_source(gallery):
    assert "Nothing was changed" in run("calibrate", gallery).err
    assert Gallery.open(gallery).calibration is None
    assert run("calibrate", gallery, "--gallery", gallery).code == 0
    assert Gallery.open(gallery).calibration is not None


def test_refusals_change_nothing(gallery, tmp_path):
    for source, words, code, message in [
        (labelled(tmp_path / "few.npz", people=3), [], 1, "people"),
        (labelled(tmp_path / "other.npz", width=8), [], 1, "8 numbers a patch"),
        (labelled(tmp_path / "mine.npz"), ["--out", tmp_path / "r"], 1, "--out needs the --recipe"),
        (tmp_path / "mine.npz", ["--false-match-rate", 1], 2, "between 0 and 1"),
    ]:
        done = run("calibrate", source, "--gallery", gallery, *words)
        assert (done.code, message in done.err) == (code, True), done.err
    assert Gallery.open(gallery).calibration is None


def test_a_recipe_from_photos(data, tmp_path):
    photos, out = tmp_path / "people", tmp_path / "strict"
    photos.mkdir()
    for person in range(1, 13):
        shutil.copy(data / f"orl/s{person}/1.pgm", photos / f"s{person}.pgm")
    done = run("calibrate", photos, "--out", out, "--false-match-rate", 0.001, "--format", "json")
    shipped, own = Extractor().recipe, Extractor(out).recipe
    assert own.name == shipped.name
    assert own.calibration != shipped.calibration
    pair = photos / "s1.pgm", photos / "s2.pgm"
    (verdict,) = run("verify", *pair, "--recipe", out, "--format", "json").rows
    assert verdict["threshold"] >= min(row["1"] for row in done.rows[0]["thresholds"].values())
    assert "is not empty" in run("calibrate", photos, "--out", photos).err
