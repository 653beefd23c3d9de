"""`facesig evaluate` and `facesig compare`."""

import base64
import csv
import re

import pytest

from cli_runner import run
from facesig.datasets import Sample
from made_up_sets import crowd, save_vectors, write, write_lfw


@pytest.fixture
def lfw(tmp_path):
    write_lfw(tmp_path / "lfw")
    return "lfw", tmp_path / "lfw", "--embeddings", save_vectors(tmp_path / "mine.npz", *crowd())


def test_formats_agree(lfw, tmp_path):
    (found,) = run("evaluate", *lfw, "--format", "json", "--scores", tmp_path / "s.csv").rows
    low, high = found["intervals"]["accuracy"]
    assert 0.5 < low < found["accuracy"] < high <= 1
    assert (found["failed"], found["method"], found["seed"]) == (0, "mine", 0)
    assert {"facesig", "numpy"} <= found["versions"].keys()
    assert f"{found['accuracy']:.2%}" in run("evaluate", *lfw).out
    (row,) = csv.DictReader(run("evaluate", *lfw, "--format", "csv").out.splitlines())
    assert (float(row["accuracy"]), float(row["accuracy_low"])) == (found["accuracy"], low)
    (again,) = run("evaluate", "scores", tmp_path / "s.csv", "--format", "json").rows
    assert again["accuracy"] == found["accuracy"]


@pytest.mark.parametrize(
    "words",
    [
        ["--occlude", "eyes"],
        ["--recipe", "sface"],
        ["--train-share", "0.5"],
        ["--both-sides"],
        ["--matcher", "best"],
        ["--seed", "-1"],
    ],
)
def test_wrong_usage(lfw, words):
    assert run("evaluate", *lfw, *words).code == 2


def test_bad_input_is_named_and_never_overwritten(lfw, tmp_path):
    missing = run("evaluate", *lfw[:2])
    assert (missing.code, missing.out) == (1, "")
    assert "pairs.txt, line 2: there is no image" in missing.err
    assert run("evaluate", "cfp-fp", lfw[1]).code == 1
    before = (lfw[1] / "pairs.txt").read_bytes()
    assert run("evaluate", *lfw, "--scores", lfw[1] / "pairs.txt").code != 0
    assert (lfw[1] / "pairs.txt").read_bytes() == before


def pose_run(folder, noise, name, *more):
    samples, vectors = crowd(people=12, photos=5, noise=noise)
    samples = [Sample(f"<i>{s.name}", s.person) for s in samples]
    rows = [f"{s.name},{s.person},{15 * (row % 5)}" for row, s in enumerate(samples)]
    listing = write(folder / "poses.csv", ["path,person,pose", *rows])
    vectors = save_vectors(folder / "v.npz", samples[:-1], vectors[:-1])
    out = folder / f"{noise}.json"
    done = run(
        "evaluate", "pose", listing, "--embeddings", vectors, "--name", name, "--out", out, *more
    )
    assert done.code == 0, done.err
    return done, out


def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path):
    groups = write(tmp_path / "g.csv", ["person,<u>", "p001,<script>"])
    page = tmp_path / "r.html"
    done, _ = pose_run(tmp_path, 1.5, "<script>\x1b", "--report", page, "--groups", groups)
    assert "+60" in done.out
    assert "\x1b" not in done.out + done.err
    html = page.read_text()
    assert not re.search(r"<script|<i>|<u>|(src|href)=\"(?!data:)", html)
    for part in ("ROC", "DET", "CMC", 'class="heat"', "Worst errors", "Without a usable face"):
        assert part in html


def test_compare(tmp_path):
    files = [pose_run(tmp_path, noise, f"$noise_{noise}^$")[1] for noise in (3, 1.2, 0.1)]
    page = tmp_path / "c.html"
    (found,) = run("compare", *files, "--by-condition", "--format", "json", "--report", page).rows
    assert list(found["mean_ranks"].values()) == [3, 2, 1]
    assert found["friedman"]["chi2"] == 8
    assert found["iman_davenport"]["f"] is None  # infinite, as every pose gives one order
    assert found["bonferroni_dunn"]["differing"] == ["$noise_0.1^$"]
    diagram = re.search(r"svg\+xml;base64,([^\"]+)", page.read_text())[1]
    assert b"<svg" in base64.b64decode(diagram)
    assert "$noise_0.1^$ is better" in run("compare", *files, "--by-condition").out
    assert len(run("compare", *files, "--format", "csv").out.splitlines()) == 4
    assert run("compare", files[0], files[0]).code == 1
