"""`facesig train asm`, from photos or landmark files to a model that fits other people."""

import shutil

import numpy as np
import pytest

from cli_runner import run
from facesig.faces import landmarks
from facesig.faces.asm import ActiveShapeModel
from facesig.training.asm import examples_from_files, gather_examples, train_asm

OWN = [54, 48, 45, 42, 39, 36, 30, 19, 24, 8]  # a user's scheme: a few points, in another order


@pytest.fixture(scope="module")
def shipped():
    return ActiveShapeModel.load()


@pytest.fixture
def people(data, tmp_path):
    for person in range(1, 11):
        (folder := tmp_path / f"people/s{person}").mkdir(parents=True)
        for shot in (1, 2, 3):
            shutil.copy(data / f"orl/s{person}/{shot}.pgm", folder)
    return tmp_path / "people"


def median_error(model, shipped, data):
    """In pixels, on people that neither model saw; their eyes are about 35 pixels apart."""
    photos = [data / f"orl/s{person}/1.pgm" for person in range(21, 31)]
    away = [model.search(photo).points - shipped.search(photo).points for photo in photos]
    return np.median(np.linalg.norm(away, axis=2)[:, landmarks.INNER].mean(axis=1))


def test_a_model_of_a_users_points_still_says_where_the_parts_are(people, shipped, data, tmp_path):
    for photo in people.glob("*/*.pgm"):
        np.savetxt(photo.with_suffix(".txt"), shipped.search(photo).points[OWN], delimiter=",")
    result = run("train", "asm", people, "--out", tmp_path / "asm", "--format", "json")
    (row,) = result.rows
    assert (row["labels"], row["faces"], row["points"]) == ("files", 30, len(OWN))
    model = ActiveShapeModel.load(tmp_path / "asm")
    assert model.version == row["version"]
    assert median_error(model, shipped, data) < 2.5
    assert model.find(data / "orl/s21/1.pgm").shape.shape == (len(OWN), 2)
    assert model.find(np.full((112, 92), 128, np.uint8)) is None


def test_the_mesh_labels_photos_without_files(people, shipped, data, tmp_path, caplog):
    (people / "s2/0.jpg").write_bytes(b"not a photo")
    shutil.copytree(people / "s1", tmp_path / "held/s1")
    examples, source = gather_examples(people, most=2, exclude=tmp_path / "held")
    assert (source, len(examples)) == ("mesh", 17)
    assert "0.jpg" in caplog.text
    assert median_error(train_asm(examples, samples=200), shipped, data) < 2.5


def test_ibugs_points_are_taken_as_they_are(data):
    examples = examples_from_files(data / "group_photos/training_with_face_landmarks.xml")
    assert len(examples) == 18
    assert all(np.array_equal(example.shape, example.points) for example in examples)


def test_what_cannot_be_trained_on_is_refused_with_its_cause(people, tmp_path):
    def error(*words):
        result = run("train", "asm", *words, "--out", tmp_path / "asm")
        assert result.code != 0 and not (tmp_path / "asm/asm.npz").exists()
        return " ".join(result.err.split())

    assert "at least 10 faces, not 3" in error(people / "s1")
    assert "has no landmarks" in error(people, "--labels", "files")
    (people / "s1/1.txt").write_text("a caption of the photo")
    assert "--labels mesh" in error(people)
    (people / "s1/1.txt").write_text("900,900\n950,900\n920,930\n920,960\n")
    assert "not those of a face" in error(people)


@pytest.mark.parametrize("name", ["asm.npz", "recipe.json"])
def test_a_finished_folder_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_bytes(b"kept")
    result = run("train", "asm", tmp_path, "--out", tmp_path)
    assert result.code == 1 and f"already holds a trained {name}" in result.err
    assert (tmp_path / name).read_bytes() == b"kept"
