"""`evaluate cluster`: its figures against their definitions, and the command."""

import numpy as np
import pytest

from cli_runner import run
from facesig import Extractor
from facesig.evaluation.clustering import grouping_metrics, pairwise


def test_the_figures_are_those_of_their_definitions(rng):
    people = rng.integers(12, size=80)
    groups = np.where(rng.random(80) < 0.7, people, rng.integers(-1, 3, size=80))
    together = (groups[:, None] == groups) & (groups >= 0) | np.eye(80, dtype=bool)
    same = people[:, None] == people
    both, upper = together & same, np.triu_indices(80, 1)
    expected = {
        "pairwise": [both[upper].sum() / all_[upper].sum() for all_ in (together, same)],
        "bcubed": [(both.sum(axis=1) / all_.sum(axis=1)).mean() for all_ in (together, same)],
    }
    figures = grouping_metrics(groups, people)
    for kind, (precision, recall) in expected.items():
        found = [figures[f"{kind}_{name}"] for name in ("precision", "recall", "f")]
        f = 2 / (1 / precision + 1 / recall)
        assert [figure.value for figure in found] == pytest.approx([precision, recall, f])
        assert all(figure.low < figure.value < figure.high for figure in found)
    assert pairwise(groups, people)[:2] == pytest.approx(expected["pairwise"])


def test_with_no_group_nothing_is_wrong_and_nothing_is_found():
    assert pairwise([-1, -1], ["a", "a"]) == (1, 0, 0)


def test_the_command_counts_a_photo_without_a_face_as_alone(tmp_path):
    vectors = {"a/1": [1, 0], "a/2": [9, 1], "a/3": [0, 0], "b/1": [0, 1], "b/2": [1, 9]}
    listing, embeddings = tmp_path / "people.csv", tmp_path / "vectors.npz"
    listing.write_text("path,person\n" + "".join(f"{name}.jpg,{name[0]}\n" for name in vectors))
    np.savez(embeddings, paths=[f"{name}.jpg" for name in vectors], embeddings=[*vectors.values()])
    words = "evaluate", "cluster", listing, "--embeddings", embeddings
    (row,) = run(*words, "--threshold", 0.5, "--format", "json").rows
    assert [row[key] for key in ("pairwise_precision", "pairwise_recall")] == [1, 0.5]
    assert [row[key] for key in ("groups", "alone", "failed")] == [2, 1, 1]
    assert "BCubed F" in run(*words, "--threshold", 0.5).out
    assert "no calibration" in run(*words).err
    assert run(*words, "--sweep").code == 2
    saved = [tmp_path / "loose.json", tmp_path / "strict.json"]
    for path, threshold in zip(saved, (0.5, 0.999), strict=True):
        run(*words, "--threshold", threshold, "--out", path, "--name", path.stem, "--set-name", "x")
    (found,) = run("compare", *saved, "--format", "json").rows
    assert [(cell["set"], cell["method"], cell["value"]) for cell in found["table"]] == [
        ("x", "loose", pytest.approx(2 / 3)),
        ("x", "strict", 0),
    ]


def test_a_recipe_that_could_be_fitted_is_used_as_shipped(data, tmp_path):
    """No photo is enrolled here, so there is nothing to fit it on."""
    rows = "".join(f"{data}/orl/s{who}/{take}.pgm,{who}\n" for who in (1, 2) for take in (1, 2))
    (listing := tmp_path / "people.csv").write_text(f"path,person\n{rows}")
    words = "--recipe", "components", "--format", "json"
    (row,) = run("evaluate", "cluster", listing, *words).rows
    assert (row["method"], row["failed"]) == (Extractor("components").recipe.name, 0)
