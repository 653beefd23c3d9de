import shutil

import pytest
from PIL import Image

from cli_runner import run


def identify(*words):
    result = run("identify", *words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


def labels(rows):
    return [row["label"] for row in rows]


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "subspace"])
def test_a_matcher_is_fitted_on_the_spot_and_names_no_stranger(demo, name):
    rows = identify(demo.known, demo.photos, "--matcher", name)
    assert labels(rows) == labels(identify(demo.known, demo.photos, "--matcher", "patches"))
    assert sum(row["status"] == "match" for row in rows) >= 10
    assert [row["status"] for row in rows if "stranger" in row["path"]] == ["unknown"] * 4
    assert all(0 < row["vote"] <= 1 for row in rows)


def test_a_saved_matcher_works_until_someone_is_forgotten(demo, tmp_path):
    gallery, saved, page = tmp_path / "gallery", tmp_path / "saved", tmp_path / "page.html"
    photo = demo.photos / "person-3.png"
    assert run("enroll", gallery, demo.known).code == 0
    result = run("train", "matcher", demo.known, "--out", saved, "--format", "json")
    assert result.rows[0].items() >= {"matcher": "xgboost", "people": 8, "photos": 8}.items()
    assert labels(identify(demo.known, photo, "--matcher", saved)) == ["Person 3"]
    assert labels(identify(gallery, photo, "--matcher", saved, "--report", page)) == ["Person 3"]
    assert "xgboost" in page.read_text(encoding="utf-8")

    assert run("forget", gallery, "Person 3").code == 0
    refused = run("identify", gallery, photo, "--matcher", saved)
    assert (refused.code, refused.out) == (1, "")
    assert "1 forgotten" in refused.err
    assert "Person 3" not in refused.err
    assert run("train", "matcher", gallery, "--out", saved, "--matcher", "lightgbm").code == 0
    assert labels(identify(gallery, photo, "--matcher", saved)) == [None]
    assert not any(b"Person 3" in path.read_bytes() for path in saved.iterdir())

    other = run("identify", demo.known, photo, "--matcher", saved, "--recipe", "prfs")
    assert other.code == 1
    assert "was fitted on recipe" in other.err


def test_wrong_uses_are_explained(demo, tmp_path):
    photo = demo.photos / "person-3.png"
    (tmp_path / "one").mkdir()
    shutil.copy(photo, tmp_path / "one")
    for words, code, message in (
        (("verify", photo, photo, "--matcher", "xgboost"), 2, "xgboost scores the people"),
        (("identify", tmp_path / "one", photo, "--matcher", "xgboost"), 1, "from 2 to"),
        (("identify", demo.known, photo, "--matcher", demo.known), 1, "has no matcher.json"),
        (("identify", demo.known, photo, "--patches", "ears"), 2, "no patch is called"),
        (("train", "matcher", demo.known, "--out", tmp_path, "--matcher", "patches"), 2, "nothing"),
    ):
        result = run(*words)
        assert (result.code, result.out) == (code, "")
        assert message in result.err


def test_chosen_patches_alone_are_compared(demo):
    known, photo = demo.known / "Person 3.png", demo.photos / "person-3.png"
    (whole,), (upper,) = (identify(demo.known, photo, *x) for x in ((), ("--patches", "upper")))
    assert upper["label"] == whole["label"] == "Person 3"
    assert upper["score"] != whole["score"]
    (verdict,) = run("verify", photo, known, "--components", "upper", "--format", "json").rows
    assert verdict["score"] == pytest.approx(upper["score"], abs=1e-5)


def test_a_saved_matcher_remembers_its_trained_recipe(demo, tmp_path):
    for photo in sorted(demo.known.iterdir()):
        (home := tmp_path / "known" / photo.stem).mkdir(parents=True)
        shutil.copy(photo, home)
    known, recipe, saved = tmp_path / "known", tmp_path / "recipe", tmp_path / "saved"
    assert run("train", "vlad", known, "--out", recipe, "--whole-image").code == 0
    assert run("train", "matcher", known, "--recipe", recipe, "--out", saved).code == 0
    photos = demo.known / "Person 3.png", *demo.photos.glob("stranger-1*")
    assert labels(identify(known, *photos, "--matcher", saved)) == ["Person 3", None]
    Image.new("L", (92, 112), 128).save(tmp_path / "blank.png")
    (blank,) = identify(known, tmp_path / "blank.png", "--matcher", saved)
    assert (blank["status"], blank["reason"]) == ("no-face", "no keypoint")
