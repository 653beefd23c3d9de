"""An archive without labels, from the command line, and the pages in a browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cli_runner import run


def rows_of(*words):
    result = run(*words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


@pytest.fixture
def photos(demo, tmp_path):
    """Two photos of each of three people, a stranger, and a file that is no photo."""
    (folder := tmp_path / "photos").mkdir()
    for number in (1, 2, 5):
        shutil.copy(demo.known / f"Person {number}.png", folder / f"{number}a.png")
        shutil.copy(demo.photos / f"person-{number}.png", folder / f"{number}b.png")
    shutil.copy(demo.photos / "stranger-1.png", folder / "stranger.png")
    (folder / "broken.jpg").write_text("no photo")
    return folder


def test_group_name_and_run_again(photos, tmp_path):
    names, people, gallery = tmp_path / "names.csv", tmp_path / "people", tmp_path / "g"
    pair = [np.pad(Image.open(photos / f"{n}b.png"), ((40,), (20,), (0,))) for n in (1, 2)]
    Image.fromarray(np.hstack(pair)).save(photos / "both.png")
    rows = rows_of("cluster", photos, photos, "--names", names, "--sort-into", people)
    assert list(rows[0])[:4] == ["path", "box", "group", "label"]
    assert [row["group"] for row in rows] == [0, 0, 0, 1, 1, 1, 2, 2, -1]
    group = {Path(row["path"]).stem: row["group"] for row in rows}
    assert all(group[f"{n}a"] == group[f"{n}b"] for n in (1, 2, 5))

    assert "no new name" in run("enroll", gallery, people).err
    assert not gallery.exists()
    (people / f"group-{group['1a']}").rename(people / "Ada")
    names.write_bytes(
        names.read_bytes().replace(b"\n%d,," % group["2a"], b"\n%d,Bo," % group["2a"])
    )
    for named in (people, names):
        assert {row["status"] for row in rows_of("enroll", gallery, named)} == {"added"}
    assert sorted(row["label"] for row in rows_of("list", gallery)) == ["Ada", "Bo"]

    rows = rows_of("cluster", photos, "--gallery", gallery, "--sort-into", people)
    both = sorted((row["box"], row["label"]) for row in rows if "both" in row["path"])
    assert [label for _, label in both] == ["Ada", "Bo"]
    assert sorted(path.name for path in people.glob("[!.]*")) == ["Ada", "Bo", "group-2"]
    assert rows_of("identify", people, photos / "2a.png")[0]["label"] == "Bo"


def test_one_name_for_two_faces_of_a_photo_warns_and_settles(photos, tmp_path):
    names, gallery = tmp_path / "names.csv", tmp_path / "g"
    (both := tmp_path / "both").mkdir()
    for name in ("a.png", "b.png"):
        pair = [np.pad(Image.open(photos / f"{n}{name}"), ((40,), (20,), (0,))) for n in (1, 2)]
        Image.fromarray(np.hstack(pair)).save(both / name)
    rows_of("cluster", both, "--names", names)
    names.write_bytes(names.read_bytes().replace(b",,", b",Ada,"))
    for status in ("added", "unchanged"):
        rows = rows_of("enroll", gallery, names)
        assert sorted(row["status"] for row in rows) == sorted([status, "skipped"] * 2)
        assert all("two of its faces" in r["reason"] for r in rows if r["status"] == "skipped")


def test_identify_sorts_the_people_whom_it_names(demo, photos, tmp_path):
    top = tmp_path / "sorted"
    rows_of("identify", demo.known, photos, "--sort-into", top, "--copy")
    files = sorted(path.relative_to(top).as_posix() for path in top.glob("*/*"))
    assert files == [f"Person {n}/{n}{shot}.png" for n in (1, 2, 5) for shot in "ab"]
    assert (top / files[0]).read_bytes() == (photos / "1a.png").read_bytes()


def test_what_would_be_lost_is_refused_before_the_work(photos, tmp_path):
    (other := tmp_path / "accounts.csv").write_text("year,sum\n2020,3\n")
    for words, code, cause in [
        (["--names", other], 1, "cluster --names"),
        (["--names", photos / "1a.png"], 2, ".csv"),
        (["--sort-into", photos], 1, "a folder of its own"),
        (["--sort-into", other / "x"], 2, "folder"),
        (["--copy"], 2, "--sort-into"),
        (["--gallery", tmp_path / "none"], 1, "none"),
    ]:
        result = run("cluster", photos, *words)
        assert (result.code, result.out) == (code, "")
        assert cause in result.err
    assert other.read_text() == "year,sum\n2020,3\n"


def test_an_archive_without_faces_has_no_rows_and_a_page(photos, tmp_path):
    result = run(
        "cluster", photos / "broken.jpg", "--report", tmp_path / "a.html", "--format", "json"
    )
    assert (result.code, result.out) == (0, "")
    assert "broken.jpg" in result.err
    assert "broken.jpg" in (tmp_path / "a.html").read_text()


def test_identifys_page_goes_by_person_from_the_weakest(demo, photos, tmp_path, monkeypatch, view):
    monkeypatch.setattr("facesig.reports.identify._ALL_OPEN", 3)
    (demo.known / "Person 5.png").unlink()
    rows = rows_of("identify", demo.known, photos, "--report", tmp_path / "a.html")
    named = sorted((r["score"] - r["threshold"], r["label"]) for r in rows if r["label"])
    tab = view(tmp_path / "a.html")
    assert tab.locator(".person > h3 bdi").all_text_contents() == [
        *dict.fromkeys(label for _, label in named),
        "Stranger 1",
        "Seen once, or too poor to tell",
    ]
    weakest = tab.locator(".face .path").filter(visible=True).all_text_contents()
    assert sorted(Path(path).name for path in weakest) == ["1b.png", "2b.png"]
    tab.get_by_role("link", name="Stranger 1").click()
    tab.locator(":target summary img").first.click()
    assert tab.locator(":target .face").filter(visible=True).count() == 1
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert tab.get_by_role("cell", name="broken.jpg").bounding_box()["width"] > 120


def test_the_demos_page_fits_any_screen(demo, view):
    assert view(demo.page).locator(".face").filter(visible=True).count() == 16
