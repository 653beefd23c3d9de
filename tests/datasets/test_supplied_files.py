"""Pickled pairs, score files, embeddings and groups."""

import itertools
import pickle

import numpy as np
import pytest

from facesig import Signatures, datasets
from facesig.datasets import Sample
from facesig.errors import FormatError
from made_up_sets import write

IMAGES = [b"\xffann1", b"\xffann2", b"\xffann2", b"\xffbob1", b"\xffann1", b"\xffann3"]
SAME = [True, False, True]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    ("image", "flags"),
    [
        (bytes, list),
        (bytearray, lambda flags: list(np.array(flags))),
        (lambda data: np.frombuffer(data, np.uint8).reshape(-1, 1).copy(), np.array),
    ],
)
def test_bin(tmp_path, protocol, image, flags):
    path = tmp_path / "lfw.bin"
    path.write_bytes(pickle.dumps(([image(data) for data in IMAGES], flags(SAME)), protocol))
    found = datasets.read_bin(path)
    assert [found.samples[row].source for row in found.probe] == IMAGES[1::2]
    assert found.same.tolist() == SAME
    assert [sample.person for sample in found.samples] == ["0", "0", "1", "0"]


def test_a_bin_can_run_nothing(tmp_path):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path = tmp_path / "pairs.bin"
    for content, message in [
        (pickle.dumps(([Opens()], [True])), "asks to run"),
        (pickle.dumps((np.array([b"a", b"b"], object), [True])), "array of type 'O8'"),
        (pickle.dumps((IMAGES, SAME))[:-9], "not an InsightFace"),
        (pickle.dumps((IMAGES[1:], SAME)), "5 images for 3 pairs"),
    ]:
        path.write_bytes(content)
        with pytest.raises(FormatError, match=message):
            datasets.read_bin(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "lines",
    [
        ["1 0.5", "-1 -2.5e-1", "-1 nan"],
        ["1;0,5", "-1;-0,25", "-1;NaN"],
        ["1 0.5", "-1 −0.25", "-1 nan"],
        ["1,0.5", "-1,-0.25", "-1,nan"],
        ["# a comment", "a a x 0.5", "b a x -0.25", "", "a b y nan"],
        ["a m1 a x 0.5", "b m2 a x -0.25", "a m1 b y nan"],
        [
            "probe_template_id,probe_subject_id,bio_ref_subject_id,score",
            *("x,a,a,0.5", "x,a,b,-0.25", "y,b,a,nan"),
        ],
    ],
)
def test_score_formats(tmp_path, lines):
    found = datasets.read_scores(write(tmp_path / "scores-dev", lines, end="\r\n"))
    np.testing.assert_array_equal(found.scores, [0.5, -0.25, np.nan])
    assert found.same.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a a x 0.5", "a b 0.1"], "line 2: expected the claimed person"),
        (["1 0.5", "", "-1 high"], "line 3: the score must be a number"),
        (["2 0.5"], "line 1: the label must be 1"),
        ([], "holds no scores"),
    ],
)
def test_a_malformed_score_is_named(tmp_path, lines, message):
    with pytest.raises(FormatError, match=message):
        datasets.read_scores(write(tmp_path / "scores.txt", lines))


def bob_csv(path, columns):
    """Each of two people has two probes, of which the second is nearer the other person."""
    lines = [f"{','.join(columns)},probe_subject_id,bio_ref_subject_id,score"]
    for person, shot, claimed in itertools.product("ab", (1, 2), "ab"):
        names = [form.format(person=person, shot=shot) for form in columns.values()]
        score = int((person == claimed) == (shot == 1)) / shot
        lines.append(f"{','.join(names)},{person},{claimed},{score}")
    return write(path, lines)


@pytest.mark.parametrize(
    "columns",
    [
        {"probe_reference_id": "{person}{shot}"},
        {"probe_key": "{person}{shot}"},
        {"probe_reference_id": "{person}", "probe_key": "{person}{shot}"},
        {"probe_key": "{person}", "probe_template_id": "{person}{shot}"},
    ],
)
def test_bobs_probes_are_told_apart_by_any_of_their_columns(tmp_path, caplog, columns):
    found = datasets.read_scores(bob_csv(tmp_path / "scores.csv", columns))
    assert [found.samples[row].name for row in found.probe[::2]] == ["a1", "a2", "b1", "b2"]
    assert not caplog.records


@pytest.mark.parametrize("columns", [{"probe_reference_id": "{person}"}, {"camera": "{shot}"}])
def test_probes_without_names_are_not_merged(tmp_path, caplog, columns):
    found = datasets.read_scores(bob_csv(tmp_path / "scores.csv", columns))
    assert len(set(zip(found.reference, found.probe, strict=True))) == 8
    assert found.same.sum() == 4
    assert "gives no rank-1" in caplog.text


SAMPLES = [Sample("Ann/1.jpg", "Ann"), Sample("Bob/1.jpg", "Bob"), Sample("Cy/2.jpg", "Cy")]


@pytest.mark.parametrize(
    "form", ["{}/1.jpg", "/data/faces/{}/1.jpg", "C:\\crops\\{}\\1.png", "{}/1"]
)
def test_embeddings_are_found_by_any_form_of_path(tmp_path, form):
    paths, vectors = [form.format(name) for name in ("Bob", "Ann")], np.eye(2)
    np.savez(tmp_path / "a.npz", paths=paths, embeddings=vectors)
    np.savez(tmp_path / "b.npz", **dict(zip(paths, vectors, strict=True)))
    Signatures(vectors).save(tmp_path / "c.npz", extra={"paths": np.array(paths)})
    for file in ("a.npz", "b.npz", "c.npz"):
        assert datasets.read_embeddings(tmp_path / file).rows_of(SAMPLES) == [1, 0, None]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["1.jpg", "2.jpg"], "1.jpg could be Ann/1.jpg or Bob/1.jpg"),
        (["x/Ann/1.jpg", "y/Ann/1.jpg"], "both x/Ann/1.jpg and y/Ann/1.jpg"),
        (["Dee/3.jpg", "Dee/4.jpg"], "none of the images"),
        (["Ann/1.jpg"], "1 paths, but 2 vectors"),
        (np.array(["Ann/1.jpg", "Bob/1.jpg"], object), "Save the paths as strings"),
    ],
)
def test_embeddings_are_never_matched_by_guess(tmp_path, paths, message):
    np.savez(tmp_path / "e.npz", paths=paths, embeddings=np.eye(2))
    with pytest.raises(FormatError, match=message):
        datasets.read_embeddings(tmp_path / "e.npz").rows_of(SAMPLES)


def test_groups_by_person_or_by_path(tmp_path):
    expected = {"sex": ["f", "m", "(not listed)"]}
    for lines in (["Person,Sex", "Ann,f", "Bob,m"], ["path;sex", "x/Ann/1.jpg;f", "x/Bob/1.jpg;m"]):
        assert datasets.read_groups(write(tmp_path / "g.csv", lines), SAMPLES) == expected
    with pytest.raises(FormatError, match=r"line 3: Ann/1\.jpg gets a second sex"):
        datasets.read_groups(write(tmp_path / "g.csv", ["person,sex", "Ann,f", "Ann,m"]), SAMPLES)
