"""`import` takes other systems' embeddings, and names them only as the user's list says."""

import faiss
import numpy as np
import pytest

import facesig as fs
from cli_runner import run
from portraits import CALIBRATION, features, pixels

VECTORS = np.random.default_rng(0).normal(size=(4, 16)).astype(np.float32)
NAMES = ["Ada", "Zoë", "Doe, Jo", "Ada"]
LISTS = {
    "rows.csv": 'label,row\nAda,3\nAda,0e+00\nZoë,1.0\n"Doe,\xa0Jo",2\n',
    "column.csv": 'Name\r\nAda\r\nZoë\r\n"Doe, Jo"\r\nAda\r\n',
    "trailing.csv": 'name,\nAda,\nZoë,\n"Doe, Jo",\nAda,\n',
    "lines.txt": 'Ada\nZoë\n"Doe, Jo"\nAda\n\n',
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", VECTORS)


def imported(*words):
    result = run("import", "gallery", *words)
    assert result.code == 0, result.err
    gallery = fs.Gallery.open("gallery")
    hits = gallery.search(fs.Signatures(VECTORS), k=1)
    np.testing.assert_allclose(hits.scores, 1, atol=1e-3)
    return hits.ids.ravel().tolist(), hits.labels.ravel().tolist()


def write_index(description, ids=None):
    index = faiss.index_factory(16, description)
    index.add(VECTORS) if ids is None else index.add_with_ids(VECTORS, np.array(ids))
    faiss.write_index(index, "x.index")


@pytest.mark.parametrize("file", ["x.npy", "half.npy", "x.index"])
@pytest.mark.parametrize("names", [*LISTS, "y.npy"])
def test_a_matrix_and_its_names(tmp_path, file, names):
    np.save("half.npy", np.asfortranarray(VECTORS, np.float16))
    np.save("y.npy", NAMES)
    write_index("Flat")
    for name, text in LISTS.items():
        (tmp_path / name).write_bytes(text.encode())
    assert imported(file, "--labels", names) == ([0, 1, 2, 3], NAMES)


@pytest.mark.parametrize(
    ("ids", "kept"), [([70, 5, 9, 8], [70, 5, 9, 8]), ([70, 5, 9, 70], [0, 1, 2, 3])]
)
def test_an_id_map_is_named_by_its_ids(tmp_path, ids, kept):
    write_index("IDMap,Flat", ids)
    lines = [f'{id_},"{name}"' for id_, name in dict(zip(ids, NAMES, strict=True)).items()]
    (tmp_path / "names.csv").write_text("\n".join(["id,name", *lines]), encoding="utf-8")
    assert imported("x.index", "--labels", "names.csv") == (kept, NAMES)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("name\nAda\nBo\nCy\n", "3 names, but x.npy has 4 rows"),
        ("0,Ada\n1,Bo\n2,Cy\n3,Di\n", "expected a CSV header"),
        ("row,name\n1,Ada\n2,Bo\n3,Cy\n4,Di\n", "count from 0"),
        ("id,name\n1,Ada\n", "use a column called row"),
    ],
)
def test_a_list_that_could_shift_the_names_is_refused(tmp_path, text, error):
    (tmp_path / "names.csv").write_text(text)
    result = run("import", "gallery", "x.npy", "--labels", "names.csv")
    assert (result.code, error in result.err) == (1, True), result.err
    assert not (tmp_path / "gallery").exists()


def test_a_file_that_is_no_matrix_is_refused_with_its_cause(tmp_path):
    np.save("objects.npy", np.array([{}]))
    np.save("nan.npy", [[1, 2], [np.nan, 0]])
    np.savez_compressed("bomb.npz", features=np.zeros((32, 1 << 20), np.int8))
    write_index("HNSW8")
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    for file, error in {
        "objects.npy": "objects",
        "nan.npy": "row 1 has NaN",
        "bomb.npz": "the limit is 100 times",
        "x.index": "not a flat index",
        "short.npy": "no usable embeddings",
    }.items():
        result = run("import", "gallery", file)
        assert (result.code, error in result.err) == (1, True), result.err
    assert not (tmp_path / "gallery").exists()


def two_galleries(theirs, calibrations=(CALIBRATION, CALIBRATION)):
    """Make a gallery of Ann and Bo, and an export of other photos, each a name and a person."""
    ours = [("Ann", 0), ("Bo", 1)]
    for shot, (folder, named) in enumerate({"gallery": ours, "other": theirs}.items()):
        faces = np.array([features(pixels(person, shot)) for _, person in named])
        with fs.Gallery.open(folder, create=True) as gallery:
            signatures = fs.Signatures(faces, recipe="pixels", calibration=calibrations[shot])
            gallery.add(signatures, labels=[name for name, _ in named])
    assert run("export", "other", "other.npz").code == 0


def join(*words):
    return run("import", "gallery", "other.npz", "--new-ids", *words)


@pytest.mark.parametrize("calibrations", [(CALIBRATION, None), (None, CALIBRATION)])
def test_two_people_of_one_name_are_joined_only_on_purpose(tmp_path, calibrations):
    two_galleries([("Bo", 1), ("Ann", 5)], calibrations)
    result = join()
    assert (result.code, len(fs.Gallery.open("gallery"))) == (1, 2)
    assert "both have 'Ann', but" in result.err
    assert f"facesig rename {tmp_path.resolve() / 'gallery'} Ann NEW" in result.err
    assert run("rename", "gallery", "Ann", "Ann B.").code == join().code == 0
    assert run("rename", "gallery", "Ann B.", "Ann", "--merge").code == 0
    assert sorted(fs.Gallery.open("gallery").labels) == ["Ann", "Ann", "Bo", "Bo"]


def test_a_list_keeps_two_people_of_one_name_apart(tmp_path):
    two_galleries([("Ann", 5)])
    assert join("--labels", "other.csv").code == 1
    (tmp_path / "names.txt").write_text("Ann B.\n")
    assert join("--labels", "names.txt").code == 0


def test_one_matching_face_shows_that_a_name_is_one_persons():
    two_galleries([("Ann", 5), ("Ann", 0), ("Cy", 6)])
    assert join().code == 0


def test_without_a_calibration_names_are_joined_with_a_warning():
    two_galleries([("Ann", 5)], (None, None))
    result = join()
    assert (result.code, "joined unchecked" in result.err) == (0, True)
