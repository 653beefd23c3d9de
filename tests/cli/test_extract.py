import shutil

import numpy as np
from PIL import Image

import facesig as fs
from cli_runner import run


def test_the_file_holds_the_signatures_and_where_each_came_from(demo, tmp_path):
    (demo.known / "Nobody.jpg").touch()
    result = run("extract", demo.known, "--out", tmp_path / "faces.npz", "--format", "json")
    assert [row["row"] for row in result.rows] == [None, *range(8)]
    saved = fs.Signatures.load(tmp_path / "faces.npz")
    with np.load(tmp_path / "faces.npz") as arrays:
        assert arrays["paths"].tolist() == [row["path"] for row in result.rows[1:]]
        assert arrays["labels"].tolist() == ["known"] * 8
        assert arrays["landmarks"].shape == (8, 5, 2)
        assert arrays["attribute_names"].tolist() == list(result.rows[1]["attributes"])
    gallery = fs.Gallery()
    gallery.add(saved, labels=list("abcdefgh"))
    (face,) = fs.Extractor().extract(demo.photos / "person-3.png")
    assert gallery.identify(face.signature) == ["c"]


def test_crops_mirror_the_photos_and_overwrite_nothing(demo, tmp_path):
    (tmp_path / "set/Ann").mkdir(parents=True)
    one, two = (Image.open(demo.photos / f"person-{number}.png") for number in (1, 2))
    one.save(tmp_path / "set/Ann/a.jpg")
    two.save(tmp_path / "set/Ann/a.png")
    Image.fromarray(np.hstack([one, two])).save(tmp_path / "set/both.png")

    def crops(*words):
        shutil.rmtree(folder := tmp_path / "crops", ignore_errors=True)
        assert run("extract", tmp_path / "set", "--crops", folder, *words).code == 0
        return {p.relative_to(folder).as_posix(): Image.open(p).size for p in folder.rglob("*.png")}

    main = ["Ann/a.png", "Ann/a.png.png", "both.png"]
    assert crops("--main-only", "--crop-size", "64") == dict.fromkeys(main, (64, 64))
    assert crops() == dict.fromkeys([*main, "both.face2.png"], (112, 112))
    assert run("verify", tmp_path / "crops/Ann/a.png", demo.known / "Person 1.png").code == 0

    refused = run("extract", tmp_path / "set", "--crops", tmp_path / "set")
    assert (refused.code, "not empty" in refused.err) == (1, True)
    assert run("extract", tmp_path / "set", "--out", tmp_path / "set/both.png").code == 2


def test_without_a_face_an_earlier_file_is_kept(tmp_path):
    (tmp_path / "empty.jpg").touch()
    fs.Signatures([[1, 2]]).save(out := tmp_path / "faces.npz")
    earlier = out.read_bytes()
    result = run("extract", tmp_path / "empty.jpg", "--out", out)
    assert (result.code, out.read_bytes()) == (1, earlier)
    assert "no face was found" in result.err
