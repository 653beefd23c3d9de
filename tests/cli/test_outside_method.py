"""The commands, on a recipe and a matcher that were added from outside the package."""

import numpy as np
import pytest
from PIL import Image

import facesig as fs
from cli_runner import run
from facesig import matchers, recipes
from toy_method import Centred

COLOURS = {"Red": (200, 20, 20), "Green": (20, 200, 20), "Blue": (20, 20, 200)}
BY_TOY = "--threshold", 0.95, "--format", "json"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(recipes.registry, "_FAMILIES", dict(recipes.registry._FAMILIES))
    monkeypatch.setattr(matchers.registry, "_CLASSES", dict(matchers.registry._CLASSES))
    recipes.register_recipe("toy", "toy_method:recipe", trainer="toy_method:fit_recipe")
    matchers.register_matcher(Centred)


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 64), tuple(map(int, colour))).save(path)
    return path


@pytest.fixture
def known(tmp_path):
    for name, colour in COLOURS.items():
        for shade in range(4):
            paint(tmp_path / "known" / name / f"{shade}.png", np.add(colour, 18 * shade))
    return tmp_path / "known"


def test_enroll_identify_and_report(known, tmp_path):
    gallery, page = tmp_path / "gallery", tmp_path / "page.html"
    assert run("enroll", gallery, known, "--recipe", "toy").code == 0
    with fs.Gallery.open(gallery) as opened:
        assert (len(opened), opened.recipe) == (12, "toy-1")
    colours = (25, 190, 30), (200, 200, 20), (0, 0, 0)
    probes = [paint(tmp_path / f"{at}.png", colour) for at, colour in enumerate(colours)]
    # With no --recipe, it is found again by the name that the gallery holds.
    result = run("identify", gallery, *probes, "--matcher", "centred", "--report", page, *BY_TOY)
    assert result.code == 0, result.err
    green, stranger, blank = result.rows
    assert (green["label"], stranger["status"]) == ("Green", "unknown")
    assert stranger["vote"] < green["vote"] < 0  # the toy matcher's own scores
    assert (blank["status"], blank["reason"]) == ("no-face", "no colour")
    assert all(word in page.read_text() for word in ("toy-1", "centred", "top half", "Green"))


def test_evaluate_fits_both_on_the_gallery(known, tmp_path):
    page, method = tmp_path / "page.html", ("--recipe", "toy", "--matcher", "centred")
    result = run("evaluate", "folder", known, "--enrol", 2, *method, "--report", page, *BY_TOY)
    assert result.code == 0, result.err
    (row,) = result.rows
    assert (row["method"], row["rank1"]) == ("toy centred", 1)
    assert row["settings"]["recipe"] == "toy-6-photos-of-3"
    assert "toy centred" in page.read_text()


def test_a_saved_matcher_is_found_again(known, tmp_path):
    saved, probe = tmp_path / "saved", paint(tmp_path / "probe.png", (30, 25, 190))
    method = "--recipe", "toy", "--matcher", "centred"
    assert run("train", "matcher", known, "--out", saved, *method).code == 0
    assert run("identify", known, probe, "--matcher", saved, *BY_TOY).rows[0]["label"] == "Blue"


def test_a_name_is_never_taken_over():
    for name in ("toy", "sface", "my-toy"):
        with pytest.raises(ValueError, match="one word that is not taken"):
            recipes.register_recipe(name, "toy_method:recipe")
    with pytest.raises(ValueError, match="already"):
        matchers.register_matcher(Centred)


def test_a_newer_note_of_a_gallerys_recipe_is_not_passed_over(known, tmp_path):
    gallery = tmp_path / "gallery"
    assert run("enroll", gallery, known, "--recipe", "toy").code == 0
    (gallery / "recipe-source.json").write_text('{"format": 2, "recipe": "elsewhere"}')
    result = run("identify", gallery, known, *BY_TOY)
    assert result.code == 1
    assert "recipe-source.json has format version 2" in result.err
