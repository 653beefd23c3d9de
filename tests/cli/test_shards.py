"""The gallery's commands on a sharded gallery, and its memory of a recipe's folder."""

import shutil
from pathlib import Path

import facesig as fs
from cli_runner import run
from galleries import contents, enrol, name, traces


def rows(*words):
    result = run(*words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


def test_every_command_treats_shards_as_one_gallery(tmp_path):
    plain, split, file = tmp_path / "plain", tmp_path / "split", tmp_path / "all.npz"
    enrol(fs.Gallery.open(plain, create=True), range(7))
    rows("export", plain, file)
    rows("import", split, file, "--shards", 2)
    assert len(list(split.glob("shard-*"))) == 2
    assert rows("reshard", split, 4) == [{"shards": 4}]
    assert len(list(split.glob("shard-*"))) == 4
    for command, *words in (
        ("rename", name(1), name(2), "--merge"),
        ("forget", name(2), "--id", 5),
        ("list", "--photos"),
        ("list",),
        ("check",),
    ):
        assert rows(command, split, *words) == rows(command, plain, *words)
    assert traces(split, range(7)) == {0, 3, 4, 6}
    rows("export", split, file, "--force")
    rows("import", back := tmp_path / "back", file)
    assert contents(fs.Gallery.open(back)) == contents(fs.Gallery.open(plain))

    refused = run("reshard", plain, 2)
    assert (refused.code, "import --shards" in refused.err) == (1, True)


def test_enroll_and_identify_need_no_ray(demo, tmp_path):
    rows("enroll", folder := tmp_path / "split", demo.known, "--shards", 2)
    assert rows("identify", folder, demo.photos) == rows("identify", demo.known, demo.photos)


def test_a_gallery_remembers_where_its_recipe_is(tmp_path, monkeypatch, demo):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(fs.__file__).parent / "recipes/shipped/prfs", "mine")
    with Path("mine/dfd.npz").open("ab") as weights:  # other bytes make it another recipe
        weights.write(b"\0")
    photo = demo.photos / "person-1.png"
    rows("enroll", "people", photo, "--name", "Ada", "--recipe", "mine")
    monkeypatch.chdir(demo.known)
    assert rows("identify", tmp_path / "people", photo, "--threshold", 0.9)[0]["label"] == "Ada"

    (tmp_path / "mine").rename(tmp_path / "moved")
    result = run("identify", tmp_path / "people", photo)
    assert result.code != 0
    assert "give the folder" in " ".join(result.err.replace("│", " ").split())


def test_a_shard_can_be_salvaged_but_not_changed(tmp_path):
    plain, split, file = tmp_path / "plain", tmp_path / "split", tmp_path / "part.npz"
    enrol(fs.Gallery.open(plain, create=True), range(6))
    rows("export", plain, file)
    rows("import", split, file, "--shards", 3)
    lost, *others = sorted(split.glob("shard-*"))
    label = fs.Gallery.open(lost).labels[0]
    refused = run("forget", lost, label)
    assert refused.code == 1 and f"shard of the gallery {split.resolve()}:" in refused.err
    assert contents(fs.Gallery.open(split)) == contents(fs.Gallery.open(plain))

    (tmp_path / "elsewhere").mkdir()
    moved = lost.rename(tmp_path / "elsewhere" / lost.name)
    kept = set(fs.Gallery.open(plain).ids) - set(fs.Gallery.open(moved).ids)
    rows("forget", moved, label)
    for shard in others:
        rows("export", shard, file, "--force")
        rows("import", tmp_path / "saved", file, "--shards", 3)
    assert set(fs.Gallery.open(tmp_path / "saved").ids) == kept
