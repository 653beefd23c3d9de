"""Answers by group, UTKFace, and photos that stand under two names."""

import hashlib
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cli_runner import run
from facesig import Gallery, Signatures, datasets
from facesig.datasets import Embeddings
from facesig.errors import FormatError
from facesig.evaluation import Estimate, compare, evaluate
from facesig.evaluation.metrics.breakdown import Gap, Part, gaps
from facesig.training.calibrate import fit_calibration
from made_up_sets import crowd, embedded, save_vectors


def calibrated(names, vectors):
    """Give embeddings with thresholds that were fitted on other people."""
    rng = np.random.default_rng(9)
    others = rng.normal(size=(100, 16)).repeat(2, axis=0) + 0.5 * rng.normal(size=(200, 16))
    fitted = fit_calibration(Signatures(others), np.arange(200) // 2, false_match_rate=0.2)
    # With no local offset, a crowded group shows the false matches that these tests count.
    return Embeddings("x", names, Signatures(vectors, calibration=replace(fitted, usual={})))


def passes_verify(a, b):
    gallery = Gallery()
    gallery.add(b)
    return gallery.decide(a)[0].match


@pytest.mark.parametrize("split", [datasets.all_pairs, datasets.split_people])
def test_each_group_gets_the_answers_of_verify(split):
    samples, vectors = crowd(people=10, noise=0.7)
    vectors[20:] += 1.2  # the second half look alike
    embeddings, dataset = calibrated([s.name for s in samples], vectors), split(samples, name="x")
    found = evaluate(dataset, embeddings=embeddings, groups={"g": ["a"] * 20 + ["b"] * 20})
    if split is datasets.all_pairs:
        pairs = list(zip(dataset.probe, dataset.reference, strict=True))
    else:
        pairs = [(a, b) for a in dataset.probes for b in dataset.gallery]
    faces = embeddings.signatures
    for number, name in enumerate("ab"):
        own = [(a, b) for a, b in pairs if a // 20 == b // 20 == number]
        said = np.array([passes_verify(faces[a], faces[b]) for a, b in own])
        same = np.array([a // 4 == b // 4 for a, b in own])
        rates = found.groups["g"][name].metrics
        assert rates["verify_fmr"].value == pytest.approx(said[~same].mean())
        assert rates["verify_fnmr"].value == pytest.approx(1 - said[same].mean())
    assert found.gaps["g"]["verify_fmr"][:2] == ("b", "a")
    assert found.groups["g"]["b"].metrics["verify_fmr"].value > 0


def test_without_a_threshold_it_says_that_the_answers_are_unknown(caplog):
    samples, vectors = crowd(people=4)
    pairs = datasets.all_pairs(samples, name="x")
    found = evaluate(pairs, embeddings=embedded(samples, vectors), groups={"g": "ab" * 8})
    assert "verify_fmr" not in found.groups["g"]["a"].metrics
    assert "no calibration" in caplog.text


def test_the_gap_is_of_errors_and_leaves_out_what_is_no_group():
    def part(fmr, named):
        figures = {"fmr": Estimate(fmr, fmr / 2, fmr + 0.01), "named": Estimate(named, 0, 1)}
        return Part(9, figures)

    parts = {"a": part(0.01, 0.7), "b": part(0.1, 0.9), "(mixed)": part(0, 1)}
    assert gaps(parts) == {
        "fmr": Gap("b", "a", pytest.approx(10), pytest.approx(2.5)),
        "named": Gap("a", "b", pytest.approx(3), 1),
    }
    assert gaps({"a": part(0, 1), "b": part(0.1, 1)})["fmr"] == Gap("b", "a", None, 5)


@pytest.fixture
def utkface(tmp_path):
    (folder := tmp_path / "archive/UTKFace").mkdir(parents=True)
    for number in range(120):
        name = f"{(1, 30, 80)[number % 3]}_{number % 2}_1_{number}.jpg.chip.jpg"
        (folder / name).write_text(str(number))
    (folder / "39_1_20170116174525125.jpg.chip.jpg").write_text("no race")
    shutil.copytree(folder, tmp_path / "archive/crop_part1")
    return tmp_path / "archive"


def test_utkface_is_read_as_downloaded(utkface):
    read = datasets.read_utkface(utkface)
    unseen = [n for n in range(120) if hashlib.sha256(b"%d" % n).hexdigest()[0] not in "0123"]
    numbers = [int(sample.source.read_text()) for sample in read.samples]
    assert sorted(numbers) == unseen
    assert read.groups["age"] == [("0 to 2", "13 to 69", "70 and over")[n % 3] for n in numbers]
    adults = [f"Black {'wo' * (n % 2)}men" if n % 3 else "(not listed)" for n in numbers]
    assert read.groups["adults' origin and sex"] == adults
    with pytest.raises(ValueError, match="too few to enrol 500"):
        datasets.read_utkface(utkface, enrol=500)
    with pytest.raises(FormatError, match="age_sex_race"):
        datasets.read_utkface(next(utkface.glob("*/39_*")))


def test_strangers_are_named_as_identify_names_them(utkface, rng):
    read = datasets.read_utkface(utkface, enrol=20)
    infant = np.equal(read.groups["age"], "0 to 2")
    vectors = rng.normal(size=(len(infant), 16)) + 1.5 * infant[:, None]
    embeddings = calibrated([sample.name for sample in read.samples], vectors)
    found, named = evaluate(read, embeddings=embeddings, name="a"), []
    for rows in read.galleries:
        gallery = Gallery()
        gallery.add(embeddings.signatures[rows], labels=rows)
        strangers = np.setdiff1d(np.flatnonzero(infant), rows)
        named += [label is not None for label in gallery.identify(embeddings.signatures[strangers])]
    assert found.groups["age"]["0 to 2"].metrics["strangers_named"].value == np.mean(named) > 0.3
    assert found.gaps["age"]["strangers_named"].worst == "0 to 2"
    (test,) = compare([found, evaluate(read, embeddings=embeddings, threshold=2)]).paired
    assert (test.difference, test.better) == (-found.metrics["strangers_named"].value, True)


def test_one_command_prints_strangers_by_group(utkface, tmp_path, rng):
    samples = datasets.read_utkface(utkface).samples
    vectors = save_vectors(tmp_path / "v.npz", samples, rng.normal(size=(len(samples), 16)))
    words = "evaluate", "utkface", utkface, "--embeddings", vectors
    done = run(*words, "--threshold", "0.6", "--report", tmp_path / "r.html")
    assert done.out.index("0 to 2") < done.out.index("13 to 69") < done.out.index("ratio of errors")
    assert "Black women" in (tmp_path / "r.html").read_text()
    assert "no calibration" in run(*words).err


def test_one_vector_under_two_names_is_reported(caplog):
    samples, vectors = crowd()
    pairs = datasets.all_pairs(samples, name="x")
    vectors[1] = vectors[0]  # one person's, which is no conflict
    assert not evaluate(pairs, embeddings=embedded(samples, vectors + 9)).conflicts
    vectors[9] = vectors[5] + 0.01
    (copies,) = evaluate(pairs, embeddings=embedded(samples, vectors)).to_dict()["conflicts"]
    assert copies == [{"image": s.name, "person": s.person} for s in (samples[5], samples[9])]
    assert f"several names: {samples[5].name}, {samples[9].name}" in caplog.text


def test_people_whom_a_weak_model_confuses_are_not_taken_for_copies():
    samples, vectors = crowd()
    vectors[:, :2] *= 30  # such as the light, which swamps who it is
    pairs = datasets.all_pairs(samples, name="x")
    assert not evaluate(pairs, embeddings=embedded(samples, vectors)).conflicts


def test_a_copied_and_a_resaved_photo_are_reported(data, tmp_path):
    root = tmp_path / "people"
    for person, folder in zip("abc", sorted((data / "cfp/Data/Images").iterdir()), strict=False):
        (root / person).mkdir(parents=True)
        for photo in ("01.jpg", "02.jpg"):
            shutil.copy(folder / "frontal" / photo, root / person)
    Image.open(root / "a/01.jpg").save(root / "b/again.jpg", quality=80)
    for person in "ac":
        Image.new("L", (64, 64)).save(root / person / "blank.png")
    page = tmp_path / "r.html"
    done = run("evaluate", "folder", root, "--margin", "0.25", "--report", page)
    assert "more than one name: 2\n  a/01.jpg, b/again.jpg\n  a/blank.png, c/blank.png" in done.out
    assert "b/again.jpg" in page.read_text().partition("more than one name")[2]
