"""The page of `cluster` in Chromium: from naming people there, through `enroll`, to a new page."""

import csv
import shutil
from pathlib import Path

import pytest

import facesig as fs
from cli_runner import run
from facesig.reports import cluster as report
from facesig.reports.thumbnails import thumbnails
from facesig.workflows.cluster import cluster_photos
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.tags import FaceKey
from portraits import Portraits, draw


def succeed(*words):
    result = run(*words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


def two_each(demo, folder, count):
    """Copy photos of people whose two shots are too unlike to pass for copies of one."""
    folder.mkdir()
    for number, person in enumerate((1, 6, 5, 8)[:count], 1):
        shutil.copy(demo.known / f"Person {person}.png", folder / f"{number}a.png")
        shutil.copy(demo.photos / f"person-{person}.png", folder / f"{number}b.png")
    return folder


def card_of(tab, file):
    return tab.locator(".group").filter(has=tab.locator(f".faces img[alt='{file}']"))


def save(tab, folder):
    with tab.expect_download() as started:
        tab.get_by_role("button", name="Save").click()
    started.value.save_as(file := folder / started.value.suggested_filename)
    assert file.name in tab.get_by_role("status").inner_text()
    return file


def saved_rows(tab, folder):
    rows = csv.DictReader(save(tab, folder).read_text("utf-8-sig").splitlines())
    return [(r["name"], {FaceKey.parse(w).path.stem for w in r["enrol"].split()}) for r in rows]


def test_the_whole_round(demo, tmp_path, view):
    photos = two_each(demo, tmp_path / "photos", 4)
    shutil.copy(demo.photos / "stranger-1.png", photos / "single.png")
    page, gallery, odd = tmp_path / "faces.html", tmp_path / "g", '=Zoë "Z", <b>李</b>'

    def enrol_and_reopen(tab):
        succeed("enroll", gallery, save(tab, tmp_path))
        rows = succeed("cluster", photos, "--gallery", gallery, "--report", page, "--xmp")
        return view(page), {Path(row["path"]).stem: row["label"] for row in rows if row["label"]}

    succeed("cluster", photos, "--report", page)
    tab = view(page)
    assert tab.get_by_role("button", name="Save").is_disabled()
    card_of(tab, "1a.png").get_by_role("combobox").fill("Ada")
    card_of(tab, "2a.png").get_by_role("combobox").fill(odd)
    card_of(tab, "3a.png").get_by_role("button", name="Ignore").click()
    tab.get_by_label("Name of the face in single.png").fill("Cy")
    tab.reload()
    (photos / "1a.png").rename(photos / "moved.png")
    tab, labels = enrol_and_reopen(tab)
    assert labels == {"moved": "Ada", "1b": "Ada", "2a": odd, "2b": odd, "single": "Cy"}
    sections = tab.locator(".group").evaluate_all("all => all.map(g => g.closest('section').id)")
    assert sections == ["unnamed", "named", "named", "named", "ignored"]
    assert card_of(tab, "2a.png").get_by_role("combobox").input_value() == odd
    assert tab.get_by_role("button", name="Save").is_disabled()
    assert "Ada" in (photos / "1b.png.xmp").read_text("utf-8")

    card_of(tab, "4a.png").get_by_role("combobox").fill("a")
    assert tab.locator("#names option").evaluate_all("all => all.map(o => o.value)") == ["Ada"]
    card_of(tab, "4a.png").get_by_role("combobox").fill("")
    card_of(tab, "1b.png").get_by_role("combobox").fill("Ida")
    card_of(tab, "3a.png").get_by_role("combobox").fill("Di")
    tab.get_by_role("button", name="2b.png").click()
    tab, labels = enrol_and_reopen(tab)
    assert labels == {
        "moved": "Ida",
        "1b": "Ida",
        "2a": odd,
        "3a": "Di",
        "3b": "Di",
        "single": "Cy",
    }
    assert "Ida" in (photos / "1b.png.xmp").read_text("utf-8")
    assert not (photos / "2b.png.xmp").exists()


@pytest.fixture
def write(tmp_path):
    """Writes the page of made-up people, with so many photos of each."""

    def written(counts, change=lambda found: None):
        paths = [
            draw(tmp_path / "photos" / f"{person}-{shot}.png", person, shot)
            for person, count in enumerate(counts)
            for shot in range(count)
        ]
        found = cluster_photos(
            extract_cached(Portraits().extractor(), paths, cache=None), fs.Gallery()
        )
        change(found)
        report.write_clustering(tmp_path / "page.html", found, recipe="pixels", gallery="g")
        return tmp_path / "page.html"

    return written


def test_the_keyboard_reaches_every_group_and_face(write, view, tmp_path):
    tab = view(write([120, *[3] * 41]))
    assert tab.locator(".group").count() == 40
    tab.locator(".name").first.focus()
    tab.keyboard.type("Ada")
    for key in ("Tab", "Tab", "Tab", "Enter", "End", "Space", "Tab", "Tab"):  # the last of all
        tab.keyboard.press(key)
    assert tab.locator("#group-0 .faces button").count() == 120
    rejected = Path(tab.locator(".rejected a").inner_text()).stem
    tab.locator("#group-39 .name").press("Enter")
    tab.keyboard.type("Bo")
    assert tab.locator("#group-40 h3").inner_text() == "Bo 3 faces"
    first, rest, bo, nobody = saved_rows(tab, tmp_path)
    assert (first[0], rest[0], bo[0], nobody) == ("Ada", "Ada", "Bo", ("nobody", {rejected}))
    assert first[1] | rest[1] == {f"0-{shot}" for shot in range(120)} - {rejected}
    tab.get_by_role("searchbox").fill("41-1.png")
    assert tab.locator(".group").count() == card_of(tab, "41-0.png").count() == 1
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_new_page_keeps_unsaved_names_and_old_pictures(write, view, tmp_path, monkeypatch):
    name, drawn = "</script><img src=x onerror=alert(1)>" + "W" * 80, []
    tab = view(write([3, 2]))
    card_of(tab, "1-0.png").get_by_role("combobox").fill(name)
    monkeypatch.setattr(
        report, "thumbnails", lambda some, _: drawn.extend(some) or thumbnails(some)
    )
    tab = view(write([3, 2, 5]))
    assert {path.name[0] for path, *_ in drawn} == {"2"}
    assert tab.locator(".group h3 bdi").all_text_contents() == ["Group 0", "Group 1", name]
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert saved_rows(tab, tmp_path) == [(name, {"1-0", "1-1"})]


def test_a_tie_offers_its_two_names(write, view, tmp_path):
    def tie(found):
        members = found.groups[0].members
        members[:] = [member._replace(tie=("</script>", "Ada")) for member in members]

    tab = view(write([2], tie))
    assert tab.locator(".offers button").all_text_contents() == ["</script>", "Ada"]
    tab.get_by_role("button", name="Ada").click()
    assert saved_rows(tab, tmp_path) == [("Ada", {"0-0", "0-1"})]


def test_sidecars_from_identify_and_people_from_regions(demo, tmp_path):
    photos = shutil.copytree(demo.photos, tmp_path / "photos")
    assert "--gallery" in run("cluster", photos, "--xmp").err
    rows = succeed("identify", demo.known, photos, "--xmp")
    sidecars = {Path(f"{row['path']}.xmp") for row in rows if row["label"]}
    assert sidecars == set(photos.glob("*.xmp"))
    assert "own guesses" in run("enroll", tmp_path / "g", photos, "--xmp").err

    edited = photos / "person-1.png.xmp"
    edited.write_bytes(edited.read_bytes().replace(b"Person 1", b"Ada"))
    assert [row["label"] for row in succeed("enroll", tmp_path / "g", photos, "--xmp")] == ["Ada"]


def test_two_groups_with_one_name_are_parted_by_one_correction(demo, tmp_path, view):
    photos = two_each(demo, tmp_path / "photos", 2)
    page, gallery = tmp_path / "faces.html", tmp_path / "g"
    succeed("cluster", photos, "--report", page)
    for names in ({"1a.png": "Ada", "2a.png": "Ada"}, {"2a.png": "Bo"}):
        tab = view(page)
        for file, name in names.items():
            card_of(tab, file).get_by_role("combobox").fill(name)
        succeed("enroll", gallery, save(tab, tmp_path))
        rows = succeed("cluster", photos, "--gallery", gallery, "--report", page)
    assert sorted((Path(row["path"]).stem[0], row["label"]) for row in rows) == sorted(
        [("1", "Ada"), ("2", "Bo")] * 2
    )


def test_identify_shows_a_tie_and_writes_no_region_for_it(demo, tmp_path, view):
    photo = shutil.copy(demo.photos / "person-1.png", tmp_path)
    gallery, page = tmp_path / "g", tmp_path / "page.html"
    succeed("enroll", gallery, demo.known)
    with fs.Gallery.open(gallery) as opened:
        opened.add(opened.get(opened.entries(labels=["Person 1"]).ids), labels=["Twin"])
    result = run("identify", gallery, photo, "--xmp", "--report", page)
    assert "either" in result.out and "Twin" in result.out
    assert not list(tmp_path.glob("*.xmp"))
    card = view(page).locator(".face h3")
    assert card.inner_text().split("\n") == ["Person 1 or Twin", "tie"]
