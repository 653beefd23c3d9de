"""A first day's use. `.ci/versions` also runs this on the oldest and on the newest packages."""

import shutil

import numpy as np
import pytest

import films
from cli_runner import run
from facesig.media.decode import decode


def rows(*words):
    result = run(*words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


@pytest.fixture
def people(demo, tmp_path):
    """A folder for each of eight people, with two photos."""
    for number in range(1, 9):
        (folder := tmp_path / "people" / f"Person {number}").mkdir(parents=True)
        shutil.copy(demo.known / f"Person {number}.png", folder / "1.png")
        shutil.copy(demo.photos / f"person-{number}.png", folder / "2.png")
    return folder.parent


@pytest.mark.parametrize("suffix", [".jpg", ".heic", ".avif"])
def test_enroll_and_identify(demo, tmp_path, suffix):
    from PIL import Image
    from pillow_heif import from_pillow

    gallery, photo, page = tmp_path / "gallery", tmp_path / f"photo{suffix}", tmp_path / "out.html"
    image = Image.open(demo.photos / "person-2.png")
    (from_pillow(image) if suffix == ".heic" else image).save(photo, quality=90)
    rows("enroll", gallery, demo.known)
    found = rows("identify", gallery, photo, demo.photos / "stranger-1.png", "--report", page)
    assert [row["label"] for row in found] == ["Person 2", None]
    assert "Person 2" in page.read_text(encoding="utf-8")


def test_find(demo, tmp_path):
    other, wanted = (decode(demo.photos / f"{name}.png") for name in ("stranger-1", "person-2"))
    scenes = [films.scene((face, 68, 8), size=(320, 240)) for face in (other, wanted)]
    film = films.write(tmp_path / "film.mp4", np.repeat(scenes, films.RATE, axis=0))
    (found,) = rows("find", demo.known / "Person 2.png", film, "--report", tmp_path / "out.html")
    assert (found["start"], found["end"]) == pytest.approx((1, 2), abs=0.11)


@pytest.mark.parametrize("recipe", ["sface", "opencv"])
def test_evaluate(people, tmp_path, recipe):
    page = tmp_path / "out.html"
    (result,) = rows("evaluate", "folder", people, "--recipe", recipe, "--report", page)
    assert (result["rank1"], result["probes"], result["failed"]) == (1, 8, 0)
    assert "svg" in page.read_text(encoding="utf-8")
