"""The shipped weights' own commands, run end to end at a tiny size."""

import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from facesig import Extractor
from facesig.errors import FormatError
from facesig.faces.pipeline.locator import locator_for
from facesig.media.decode import decode
from facesig.training.sface import occlusion
from facesig.training.sface.__main__ import app
from facesig.training.sface.covers import SHAPES
from facesig.training.sface.paint import cover


def succeeds(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def copy_people(source, target, people):
    for person in sorted(source.iterdir())[people]:
        (target / person.name).mkdir(parents=True)
        shutil.copy(min(person.iterdir()), target / person.name)
    return target


def test_the_two_commands_make_a_recipe_that_works(data, tmp_path, monkeypatch):
    celeba = tmp_path / "celeba"
    shutil.copytree(data / "celeba", celeba, ignore=shutil.ignore_patterns("img_*"))
    (celeba / "img_align_celeba").symlink_to(data / "celeba/img_align_celeba")
    partition = celeba / "list_eval_partition.txt"
    partition.write_text(partition.read_text().replace(" 1\n", " 2\n"))
    monkeypatch.setattr(occlusion, "_BATCH", 4)
    folders = "--out", tmp_path / "out", "--work", tmp_path / "work"
    succeeds("weights", celeba, *folders, "--photos=20", "--occlusion-steps=2", "--adapter-steps=2")
    trained = Extractor(tmp_path / "out")
    assert trained.recipe.name != Extractor().recipe.name
    assert trained.recipe.calibration is None
    assert len(trained.extract(data / "orl/s1/1.pgm")[0].logits) == 40

    (tmp_path / "out/weights.safetensors").write_bytes(b"rot")
    with pytest.raises(FormatError, match="damaged"):
        Extractor(tmp_path / "out").load()

    # Two steps teach the occlusion head nothing, so the thresholds are for the shipped weights.
    (tmp_path / "out/weights.safetensors").unlink()
    lfw = copy_people(data / "lfw/lfw", tmp_path / "lfw", np.s_[:24])
    kept = copy_people(data / "lfw/lfw", tmp_path / "kept", np.s_[:1])
    camera = copy_people(data / "faces95", tmp_path / "camera", np.s_[:9])
    (ages := tmp_path / "ages").mkdir()
    for number, photo in enumerate(sorted((data / "celeba/img_align_celeba").iterdir())[:24]):
        shutil.copy(photo, ages / f"{30 * (number % 3)}_0_0_{number}.jpg")
    sets = "--utkface", ages, "--exclude", kept, "--one-camera", camera
    succeeds("calibration", lfw, *sets, "--level-on", camera, "--choice", "upper", *folders)
    fitted = Extractor(tmp_path / "out").recipe.calibration
    assert fitted != Extractor().recipe.calibration
    assert (
        0.15 < fitted.lowest("accuracy-weighted", 10) < 0.9
    )  # of two dozen people, so it is rough


@pytest.mark.parametrize("shape", SHAPES)
def test_a_cover_changes_the_pixels_that_it_reports_and_no_others(data, rng, shape):
    (face,) = locator_for().locate(decode(data / "pointing04/Person01/person01146+0+0.jpg"))
    covered, hidden = cover(face.image, face.mesh[:, :2], shape, rng)
    changed = (covered != face.image).any(axis=2)
    assert not changed[hidden == 0].any()
    assert changed[hidden == 255].mean() > 0.95
