"""`facesig train prfs`, `dprfs` and `shape`, from a folder of people to a working recipe."""

import json
import math
import shutil
from itertools import islice

import numpy as np
import pytest
import torch

import facesig as fs
from cli_runner import run
from facesig.recipes.ur2d import prfs
from facesig.recipes.ur2d.patch_networks import PatchNetworks
from facesig.training.loop import Schedule
from facesig.training.samples import choose_photos, hold_out
from facesig.training.ur2d import textures
from facesig.training.ur2d.dprfs import _describe, _with_batch_statistics, train_dprfs

SMALL = ("--size", 32, "--width", 4, "--epochs", 12, "--batch-size", 16, "--device", "cpu")


@pytest.fixture(scope="module")
def people(data, tmp_path_factory):
    """Twenty people with four photos each; and a broken file, and someone with a single photo."""
    root = tmp_path_factory.mktemp("people")
    for person in range(1, 22):
        (root / f"s{person}").mkdir()
        for shot in range(1, 5 if person < 21 else 2):
            shutil.copy(data / f"orl/s{person}/{shot}.pgm", root / f"s{person}")
    (root / "s1/broken.jpg").write_bytes(b"not a photo")
    return root


def test_held_out_people_are_never_trained_on(people, tmp_path):
    shutil.copytree(people / "s2", tmp_path / "s2")
    training, unseen = hold_out(choose_photos(people, 3, exclude=tmp_path))
    first, second = ({sample.person for sample in part} for part in (training, unseen))
    assert not first & second
    assert first | second == {f"s{person}" for person in range(1, 21)} - {"s2"}
    assert (len(training), len(unseen)) == (11 * 3, 8 * 3)


def test_dprfs_resumes_and_gives_a_calibrated_recipe(people, tmp_path, monkeypatch):
    def stop(items, stage, total=None):
        yield from islice(items, 7 if stage == "Training" else None)
        if stage == "Training":
            raise KeyboardInterrupt

    out, photos = tmp_path / "out", choose_photos(people)
    with pytest.raises(KeyboardInterrupt):
        train_dprfs(photos, out, Schedule(12, 16, 0.003), size=32, width=4, progress=stop)
    assert [path.stat().st_mode & 0o777 for path in out.iterdir()] == [0o700]
    with monkeypatch.context() as patch:
        patch.delattr(textures, "main_faces")  # no face may be lifted twice
        result = run("train", "dprfs", people, "--out", out, *SMALL, "--format", "json")
    assert result.code == 0, result.err
    assert "after step 6" in result.err
    (record,) = result.rows
    assert (record["training_people"], record["unseen_people"]) == (12, 8)
    assert record["losses"][-1] < math.log(12) < record["losses"][0]  # what guessing loses
    assert record["trained"].keys() == record["untrained"].keys() == {"rank1", "true_match_rate"}
    files = {path.name: path.read_bytes() for path in out.iterdir()}
    assert files.keys() == {"recipe.json", "dprfs.safetensors", "calibration.json"}

    (face,) = fs.Extractor(out, device="cpu").extract(people / "s3/1.pgm")
    assert face.signature.features.shape == (1, 8, 512)
    assert face.signature.recipe.startswith("dprfs-")
    assert face.signature.calibration.to_json().encode() == files["calibration.json"].strip()

    again = run("train", "dprfs", people, "--out", out, *SMALL)
    assert again.code == 1
    assert "already holds" in again.err
    assert files == {path.name: path.read_bytes() for path in out.iterdir()}


def test_thresholds_can_come_from_other_people(people, tmp_path):
    for person in ("s2", "s3", "s4"):
        shutil.copytree(people / person, tmp_path / "three" / person)
    words = (*SMALL, "--epochs", 1, "--photos", 2, "--calibrate-on", tmp_path / "three")
    result = run("train", "dprfs", people, "--out", tmp_path / "out", *words)
    assert "at least 8 people, not 3" in result.err
    assert fs.Extractor(tmp_path / "out").recipe.calibration is None


def test_prfs_trains_into_a_recipe_of_its_own(people, tmp_path):
    result = run("train", "prfs", people, "--out", tmp_path, "--no-lifting")
    assert result.code == 0, result.err
    assert "s1/broken.jpg is left out: the file is not a photo" in result.err
    assert "Whitening: 32 of 32" in result.err
    record = json.loads((tmp_path / "recipe.json").read_text())
    assert record["trained"]["rank1"] > 0.7
    signature = fs.Extractor(tmp_path).extract(people / "s3/1.pgm")[0].signature
    assert signature.recipe != prfs.recipe().name
    assert signature.recipe.endswith("-unlifted")
    assert signature.calibration not in (None, prfs.recipe().calibration)


def test_shape_writes_a_mean_shape(people, tmp_path):
    result = run("train", "shape", people, "--out", tmp_path, "--photos", 2, "--format", "json")
    assert result.rows[0]["vertices"] == 468, result.err
    assert (tmp_path / "mean_shape.npz").is_file()


def test_too_few_people_are_refused_before_anything_is_written(people, tmp_path):
    shutil.copytree(people / "s2", tmp_path / "few/s2")
    result = run("train", "prfs", tmp_path / "few", "--out", tmp_path / "out")
    assert result.code == 1
    assert "at least 16 people" in result.err
    assert not (tmp_path / "out").exists()


def test_dprfs_without_a_trained_folder_says_how_to_make_one():
    with pytest.raises(ValueError, match="facesig train dprfs"):
        fs.Extractor("dprfs")


def test_people_with_one_photo_get_one_warning(people, caplog):
    choose_photos(people)
    assert caplog.messages == [f"1 of 21 people in {people} have only one photo: left out"]


def test_nothing_is_trained_into_a_gallery(people, tmp_path):
    fs.Gallery.open(tmp_path, create=True).close()
    before = set(tmp_path.iterdir())
    result = run("train", "vlad", people, "--out", tmp_path)
    assert result.code == 1 and "is a gallery" in result.err
    assert set(tmp_path.iterdir()) == before


def test_a_csv_list_of_known_people_is_named_as_such(people, tmp_path):
    (known := tmp_path / "known.csv").write_text(f"path,person\n{people}/s1/1.pgm,Ada\n")
    assert "is a CSV list" in run("train", "matcher", known, "--out", tmp_path / "out").err
    assert "is a CSV list" in run("identify", known, people / "s1/2.pgm").err


def test_dprfs_measures_and_describes_in_batches_that_fit(rng):
    def cramped(module, inputs):
        if len(inputs[0]) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory")

    pixels = rng.integers(256, size=(13, 32, 32, 3), dtype=np.uint8)
    faces = textures.Textures(pixels, np.ones((13, 32, 32), bool), np.arange(13))
    networks = PatchNetworks([(0, 0)] * 8, size=32, width=1)
    with networks.register_forward_pre_hook(cramped):
        halved = _describe(_with_batch_statistics(networks, faces), faces)
    np.testing.assert_allclose(halved.features, _describe(networks, faces).features, atol=1e-3)
