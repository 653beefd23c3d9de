"""Naming single faces, bystanders and clips from the command line, with the real recipe."""

import shutil

import numpy as np
import pytest
from PIL import Image

import films
from cli_runner import run


def rows_of(*words):
    result = run(*words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


def labels(gallery, *photos):
    return [row["label"] for row in rows_of("identify", gallery, *photos)]


@pytest.fixture
def shots(demo):
    """Two photos of each of two people."""
    return [(demo.known / f"Person {n}.png", demo.photos / f"person-{n}.png") for n in (1, 2)]


def test_every_command_reaches_a_face_that_is_tagged_as_nobody(shots, tmp_path):
    (first, second), (bo, _) = shots
    gallery, copy, people = tmp_path / "g", tmp_path / "copy", tmp_path / "people"
    rows_of("enroll", gallery, first, "--name", "Ada")
    rows_of("identify", gallery, second, "--sort-into", people)
    assert [row["status"] for row in rows_of("enroll", gallery, second, bo, "--nobody")] == [
        "added"
    ] * 2
    assert labels(gallery, first, second) == ["Ada", None]
    rows_of("identify", gallery, second, bo, "--sort-into", people)
    assert [file.parent.name for file in people.glob("*/*")] == ["nobody"]
    assert len(rows_of("list", gallery, "nobody")) == 2
    assert "1 person" in run("list", gallery).err
    assert rows_of("duplicates", gallery) == []

    rows_of("export", gallery, tmp_path / "g.npz")
    rows_of("enroll", copy, shots[1][1].with_name("stranger-1.png"), "--nobody")
    assert rows_of("import", copy, tmp_path / "g.npz", "--new-ids") == [
        {"imported": 3, "people": 1}
    ]
    assert labels(copy, second) == [None]
    assert rows_of("forget", copy, "nobody")[0]["removed"] == 3
    assert labels(copy, second) == ["Ada"]

    assert rows_of("enroll", gallery, second, "--name", "Ada")[0]["status"] == "moved"
    assert labels(gallery, second) == ["Ada"]


def test_a_subfolder_never_gives_its_name_to_the_person_in_front(shots, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number, (ada, bo) in enumerate(zip(*shots, strict=True)):
        front, both = Image.open(bo).convert("RGB"), Image.new("RGB", (900, 600), "grey")
        both.paste(front.resize((410, 500)), (250, 50))
        both.paste(Image.open(ada).resize((164, 200)), (20, 300))
        both.save(photos / f"both{number}.png")
    shutil.copy(shots[0][1].with_name("person-1-mask.png"), photos / "alone.png")
    rows_of("cluster", photos, "--sort-into", tmp_path / "people")
    (hers,) = (file.parent for file in tmp_path.glob("people/*/alone.png"))
    for number, file in enumerate(sorted(hers.iterdir())):
        file.rename(hers / f"{number}.png")
    rows_of("enroll", tmp_path / "g", hers, "--name", "Ada")
    assert labels(tmp_path / "g", shots[0][0], shots[1][0]) == ["Ada", None]


def test_a_clip_is_enrolled_by_name(shots, tmp_path):
    frame = np.asarray(Image.open(shots[0][0]).convert("RGB").resize((184, 224)))
    clip, gallery = films.write(tmp_path / "clip.mp4", [frame] * 3), tmp_path / "g"
    assert "give it with --name" in run("enroll", gallery, clip).err
    assert not gallery.exists()
    rows_of("enroll", gallery, clip, "--name", "Ada")
    assert labels(gallery, shots[0][1]) == ["Ada"]


def test_a_report_replaces_an_earlier_one_but_not_the_users_page(demo, shots, tmp_path):
    (own := tmp_path / "index.html").write_text("<!doctype html><title>My wedding</title>")
    result = run("cluster", shots[0][0], "--report", own)
    assert (result.code, result.out, "wedding" in own.read_text()) == (2, "", True)
    earlier = shutil.copy(demo.page, tmp_path)
    for _ in range(2):
        rows_of("cluster", shots[0][0], "--report", earlier)
