import json
import shutil

import numpy as np
import pytest
import torch

from cli_runner import run
from facesig.errors import FormatError
from facesig.faces.asm import ActiveShapeModel
from facesig.recipes import components


def copy_people(data, folder, people, numbers):
    for person in people:
        (folder / f"s{person}").mkdir(parents=True)
        for number in numbers:
            shutil.copy(data / f"orl/s{person}/{number}.pgm", folder / f"s{person}")
    return folder


@pytest.fixture(scope="module")
def known(data, tmp_path_factory):
    return copy_people(data, tmp_path_factory.mktemp("known"), (1, 2, 3, 4), (1, 2, 3, 4))


@pytest.fixture(scope="module")
def trained(known, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "mine"
    result = run("train", "components", known, "--out", out, "--epochs", 6, "--format", "json")
    assert result.code == 0, result.err
    return out


def test_training_changes_the_networks_and_leaves_no_face(trained):
    assert {path.name for path in trained.iterdir()} == {
        "recipe.json",
        "calibration.json",
        "components.safetensors",
    }
    record = json.loads((trained / "recipe.json").read_bytes())
    assert (record["training_people"], record["training_photos"]) == (4, 16)
    before, after = map(components.networks_in, (components.SHIPPED, trained))
    for old, new in list(zip(before, after, strict=True))[:6]:
        assert not torch.equal(old.full.weight, new.full.weight)
    assert components.recipe(trained).name != components.recipe().name


def test_training_never_lowers_the_thresholds(trained):
    shipped, own = (components.recipe(source).calibration for source in (None, trained))
    assert own.lowest("patches", 16) >= shipped.lowest("patches", 16)


def test_a_trained_recipe_names_its_people_and_shows_why(trained, known, data, tmp_path):
    photos = [data / "orl/s2/6.pgm", data / "orl/s30/1.pgm"]
    how = "--recipe", trained, "--matcher", "peculiarity", "--format", "json"
    result = run("identify", known, *photos, *how, "--report", tmp_path / "page.html")
    assert [(row["status"], row["label"]) for row in result.rows] == [
        ("match", "s2"),
        ("unknown", None),
    ]
    assert "carried most by" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_search_by_chosen_components(known, data):
    how = "identify", known, data / "orl/s2/6.pgm", "--recipe", "components", "--format", "json"
    (whole,), (eyes,) = run(*how).rows, run(*how, "--components", "eyes,brows").rows
    assert eyes["nearest"] == "s2" and eyes["score"] != whole["score"]
    refused = run(*how, "--components", "ears")
    assert refused.code == 2 and "whiskers" in refused.err


def test_the_harness_tunes_on_the_gallery_alone(known):
    how = "--recipe", "components", "--matcher", "peculiarity", "--format", "json"
    (tuned,), (kept,) = (
        run("evaluate", "folder", known, *how, *x).rows for x in ([], ["--no-fit"])
    )
    assert kept["recipe"] == components.recipe().name != tuned["recipe"]
    assert tuned["rank1"] >= 7 / 8


def test_what_cannot_be_trained_is_named(trained, known, data, tmp_path):
    alone = copy_people(data, tmp_path / "alone", [1], (1, 2))
    few = copy_people(data, tmp_path / "few", [5, 6], (1, 2))
    for words, cause in [
        ((alone, "--out", tmp_path / "a"), "at least 2 people"),
        ((known, "--out", trained), "already holds"),
        ((known, "--out", tmp_path / "b", "--landmarks", "dlib"), "asm, mesh or a folder"),
        ((known, "--out", tmp_path / "c", "--calibrate-on", known), "other people"),
        ((known, "--out", tmp_path / "d", "--calibrate-on", few), "at least 8 people, not 2"),
    ]:
        result = run("train", "components", *words)
        assert result.code and cause in " ".join(result.err.split())
    assert not (tmp_path / "d").exists()


def test_a_recipe_is_tied_to_its_own_shape_model(data, tmp_path):
    people = copy_people(data, tmp_path / "people", (1, 2), (1, 2))
    ActiveShapeModel.load().save(shape := tmp_path / "shape")
    with np.load(shape / "asm.npz") as file:
        arrays = dict(file)
    np.savez(shape / "asm.npz", **arrays | {"mean": arrays["mean"] * 1.02})
    for out, landmarks in (("own", shape), ("usual", "asm")):
        how = "--out", tmp_path / out, "--landmarks", landmarks, "--epochs", 1
        assert run("train", "components", people, *how).code == 0
    assert components.recipe(tmp_path / "own").name != components.recipe(tmp_path / "usual").name
    ActiveShapeModel.load().save(tmp_path / "own")
    with pytest.raises(FormatError, match="is not the shape model"):
        components.recipe(tmp_path / "own")
