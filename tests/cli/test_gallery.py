import csv
import io

import numpy as np
import pytest
from PIL import Image

import facesig as fs
from cli_runner import run
from facesig.workflows.cache import SignatureCache
from galleries import all_bytes, contents, enrol, name, quick_folder, signature, traces


@pytest.fixture
def folder():
    with quick_folder() as parent:
        yield parent / "people.gallery"


@pytest.fixture
def made_up(folder):
    gallery = fs.Gallery.open(folder, create=True)
    enrol(gallery, range(5))
    gallery.relabel([2, 3, 4], ["=Bo\x1b", "=Bo\x1b", 7])
    return gallery


def rows(*words):
    result = run(*words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


def fails(code, text, *words):
    result = run(*words)
    assert result.code == code, result.err
    assert text in " ".join(result.err.replace("│", " ").split())


def test_enroll_identify_and_forget(demo, folder):
    photo = demo.photos / "person-1.png"
    people = len(list(demo.known.iterdir()))
    assert [row["status"] for row in rows("enroll", folder, demo.known)] == ["added"] * people
    assert [row["status"] for row in rows("enroll", folder, demo.known)] == ["unchanged"] * people
    assert rows("identify", folder, demo.photos) == rows("identify", demo.known, demo.photos)
    assert rows("identify", folder, photo)[0]["label"] == "Person 1"

    result = run("enroll", folder, photo, "--name", "Twin")
    assert "two names: Twin" in result.err
    assert "looks like Person 1" in result.err
    assert "also matches Person 1" in run("forget", folder, "Twin").err
    rows("identify", folder, demo.photos)

    cached = len(SignatureCache())
    (done,) = rows("forget", folder, "Person 1")
    assert done["removed"] == 1
    assert done["purged"] == cached - len(SignatureCache()) >= 2
    assert len(SignatureCache()) > cached / 2
    assert b"Person 1" not in all_bytes(folder)
    assert rows("identify", folder, photo)[0]["status"] == "unknown"


def test_one_face_of_a_group_photo(demo, folder, tmp_path):
    photos = [demo.photos / f"person-{number}.png" for number in (1, 2)]
    group = tmp_path / "group.png"
    Image.fromarray(np.hstack([np.pad(Image.open(p), ((40,), (20,), (0,))) for p in photos])).save(
        group
    )
    fails(1, "choose with --name and --face: 1 at", "enroll", folder, group)
    fails(1, "no face 3", "enroll", folder, group, "--face", 3)
    fails(2, "one photo", "enroll", folder, *photos, "--face", 1)
    choices = [("A", 2), ("A", 2), ("A", 1), ("B", 2)]
    done = [rows("enroll", folder, group, "--name", who, "--face", n)[0] for who, n in choices]
    assert [row["status"] for row in done] == ["added", "unchanged", "replaced", "added"]
    order = [row["label"] for row in rows("identify", demo.known, group)]
    found = rows("identify", folder, *photos)
    assert [row["label"] for row in found] == ["AB"[order.index(f"Person {n}")] for n in (1, 2)]


def test_enroll_follows_the_gallery(demo, folder):
    first, second = sorted(demo.known.iterdir())[:2]
    rows("enroll", folder, first, "--no-attributes")
    rows("enroll", folder, second)
    assert fs.Gallery.open(folder).space.attributes == 0


def test_enroll_refuses_another_recipe_and_makes_no_folder_on_an_error(demo, made_up, folder):
    fails(1, "recipe 'test'", "enroll", folder, demo.known, "--recipe", "sface")
    new = folder.with_name("new")
    fails(1, "no such file", "enroll", new, folder / "nothing")
    fails(2, "no recipe", "enroll", new, demo.known, "--recipe", "nonsense")
    fails(2, "can't be empty", "enroll", new, demo.known, "--name", "")
    assert not new.exists()


def test_list(made_up, folder):
    counts = [(row["label"], row["photos"]) for row in rows("list", folder)]
    assert counts == [(7, 1), ("=Bo\x1b", 2), (name(0), 1), (name(1), 1)]
    assert [row["id"] for row in rows("list", folder, "--photos")] == [0, 1, 2, 3, 4]
    assert [row["source"] for row in rows("list", folder, "7")] == ["/photos/<4>.jpg"]
    assert "\x1b" not in run("list", folder).out
    sheet = list(csv.reader(io.StringIO(run("list", folder, "--format", "csv").out)))
    assert sheet[2] == ["'=Bo\\x1b", "2"]


def test_forget_and_rename(made_up, folder):
    fails(2, "give a NAME", "forget", folder)
    fails(1, "nobody in the gallery is called 'Cy'", "forget", folder, "Cy")
    assert (
        rows("forget", folder, "7", name(0).replace("ë", "e\u0308"), "--id", 2)[0]["removed"] == 3
    )
    assert traces(folder, range(5)) == {1, 3}
    assert rows("rename", folder, "=Bo\x1b", "Bo") == [{"renamed": 1}]
    assert made_up.labels.tolist() == [name(1), "Bo"]


@pytest.mark.parametrize(
    "words", [["list"], ["check"], ["forget", "Bo"], ["rename", "A", "B"], ["export", "x.npz"]]
)
def test_a_mistyped_gallery_is_not_created(folder, words):
    fails(1, "there is no gallery", words[0], folder, *words[1:])
    assert not folder.exists()


@pytest.mark.parametrize("how", [["--id", 1], ["--damaged"]])
def test_check_names_the_damage_and_forget_removes_it(made_up, folder, how):
    assert run("check", folder).out == "ok: 5 entries verified\n"
    text = folder / "text.1.bin"
    text.write_bytes(text.read_bytes().replace(b"<1>", b"<9>"))
    result = run("check", folder, "--format", "json")
    assert (result.code, result.rows[0]["ok"]) == (1, False)
    assert {problem["id"] for problem in result.rows[0]["problems"]} == {1}
    assert f"facesig forget {folder} --damaged" in result.err
    listed = run("list", folder, "--photos", "--format", "json")
    assert [row["id"] for row in listed.rows] == [0, 2, 3, 4]
    assert "1 damaged entry is left out" in listed.err
    fails(1, "may be theirs", "forget", folder, name(1))
    rows("forget", folder, *how)
    assert rows("check", folder) == [{"ok": True, "entries": 4, "problems": []}]


def test_a_damaged_id_never_erases_somebody_else(made_up, folder):
    np.memmap(folder / "ids.1.bin", np.int64, "r+")[0] = 1
    fails(1, "may be theirs", "forget", folder, name(0))
    fails(1, "id 1 fails its checksum", "forget", folder, "--id", 1)
    assert rows("forget", folder, name(0), "--damaged")[0]["removed"] == 1
    assert traces(folder, range(5)) == {1, 2, 3, 4}


@pytest.mark.parametrize("words", [["export", ".", "\x1b[2J/x.npz"], ["list", ".", "--\x1b[2J"]])
def test_a_usage_error_spells_out_terminal_controls(made_up, folder, monkeypatch, words):
    monkeypatch.chdir(folder)
    result = run(*words)
    assert (result.code, "\x1b[2J" in result.err, r"\x1b[2J" in result.err) == (2, False, True)


@pytest.mark.parametrize("target", ["backup.npz", "backup"])
def test_export_and_import(made_up, folder, target):
    backup, copy = folder.with_name(target), folder.with_name("copy")
    sheet = rows("export", folder, backup)[0]["csv"]
    fails(2, "--force", "export", folder, backup)
    rows("export", folder, backup, "--force")
    assert rows("import", copy, backup, "--labels", sheet) == [{"imported": 5, "people": 4}]
    assert contents(fs.Gallery.open(copy)) == contents(made_up)
    fails(1, "--new-ids", "import", copy, backup)
    rows("import", copy, backup, "--new-ids")
    assert len(fs.Gallery.open(copy)) == 10


def test_import_takes_names_from_a_sheet(folder, tmp_path):
    file, sheet = tmp_path / "faces.npz", tmp_path / "names.csv"
    extra = {"paths": np.array(["a.jpg", "a.jpg", "b.jpg"]), "labels": np.array(["x", "x", "Cy"])}
    fs.Signatures.concat(map(signature, range(3))).save(file, extra=extra)
    fails(1, "several faces in a.jpg", "import", folder, file)
    for text, error in [
        ("row,name\n3,Ada", "line 2"),
        ("row,name\n0,Ada\n0,Bo", "another label"),
        ("row,who\n0,Ada", "column called label"),
    ]:
        sheet.write_text(text)
        fails(1, error, "import", folder, file, "--labels", sheet)
    assert not folder.exists()
    sheet.write_text("Name;Row\r\nZoë;1\r\nAda;0\r\n", encoding="utf-8-sig")
    rows("import", folder, file, "--labels", sheet)
    assert fs.Gallery.open(folder).labels.tolist() == ["Ada", "Zoë", "Cy"]


def test_the_sheet_of_another_export_gives_nobody_a_wrong_name(made_up, folder):
    older, newer, copy = (folder.with_name(each) for each in ("older.npz", "newer.npz", "copy"))
    made_up.export(older)
    made_up.remove(0)
    enrol(made_up, [5])
    made_up.export(newer)
    fails(1, "has id 1, not 0", "import", copy, newer, "--labels", older.with_suffix(".csv"))
    assert not copy.exists()
