import csv
import io
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter

from cli_runner import run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def count(self, name):
        return sum(name in attrs.get("class", "").split() for _, attrs in self.tags)


def identify(*words):
    result = run("identify", *words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


def about(row):
    return row | {"score": pytest.approx(row["score"], abs=1e-5)}


def side_by_side(*paths):
    return Image.fromarray(np.hstack([np.pad(Image.open(p), ((40,), (20,), (0,))) for p in paths]))


def shown(path):
    """The person whom a demo photo shows, by its name."""
    person = re.match(r"person-(\d)", Path(path).name)
    return person and f"Person {person[1]}"


def test_the_demo_names_its_people_and_no_stranger(demo):
    rows = demo.result.rows
    assert len(rows) == 16
    for row in rows:
        assert list(row)[:6] == ["path", "status", "box", "label", "nearest", "score"]
        assert row["status"] == ("match" if row["label"] else "unknown")
        covered = re.search("mask|sunglasses", Path(row["path"]).name)
        assert row["label"] == shown(row["path"]) or (covered and row["label"] is None)
    assert sum(row["status"] == "match" for row in rows) >= 11


def test_the_demos_page_is_whole_and_self_contained(demo):
    page = Page(demo.page)
    assert page.count("face") == page.count("lifted") == 16
    assert page.count("patch") == 16 * 8
    assert page.count("absent") == 0
    assert "of 40 agree" in page.text
    assert "AT&T Laboratories" in page.text
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert len(links) == 16 * 4
    assert all(link.startswith("data:image/") for link in links)
    assert demo.page.stat().st_mode & 0o077 == 0


def test_only_the_demo_falls_back_when_the_hub_is_out_of_reach(demo, tmp_path, monkeypatch):
    from facesig.networks import models

    def refuse(*_):
        raise OSError("403 Forbidden")

    folder = tmp_path / "models"
    folder.mkdir()
    for model in (models.MESH, models.BLAZEFACE):
        shutil.copy(model.path(), folder)
    monkeypatch.setenv("FACESIG_MODELS", str(folder))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "no-hub"))
    monkeypatch.setattr(models.Web, "fetch", refuse)
    shutil.rmtree(demo.cache / "models", ignore_errors=True)

    result = run("demo", "--report", tmp_path / "out.html", "--format", "json")
    assert result.code == 0
    assert "uses the prfs recipe" in result.err
    assert "uses the prfs recipe" in Page(tmp_path / "out.html").text
    named = [row for row in result.rows if row["label"]]
    assert len(named) >= 5
    assert all(row["label"] == shown(row["path"]) for row in named)

    refused = run("identify", demo.known, demo.photos, "--no-cache")
    assert (refused.code, refused.out) == (1, "")
    assert re.search(rf"\.onnx .* put it in {re.escape(str(folder))}", refused.err)


def test_every_face_gets_a_row(demo, tmp_path):
    names = ("person-1.png", "stranger-1.png", "person-2.png")
    side_by_side(*(demo.photos / name for name in names)).save(tmp_path / "group.jpg")
    rows = identify(demo.known, tmp_path / "group.jpg")
    from_the_left = [row["label"] for row in sorted(rows, key=lambda row: row["box"])]
    assert from_the_left == ["Person 1", None, "Person 2"]
    assert rows[0]["label"] is None  # the one in the middle is the main one


def test_bad_files_get_their_rows_and_the_run_goes_on(demo, tmp_path):
    folder = tmp_path / "mixed"
    folder.mkdir()
    good = (demo.photos / "person-1.png").read_bytes()
    (folder / "1.jpg").touch()
    (folder / "2.png").write_bytes(good[: len(good) // 2])
    Image.new("RGB", (300, 200), "teal").save(folder / "3.jpg")
    Image.new("RGB", (1, 1)).save(folder / "4.png")
    (folder / "5.png").write_bytes(good)
    rows = identify(demo.known, folder, "--report", tmp_path / "out.html")
    assert [row["status"] for row in rows] == [*["unreadable"] * 2, *["no-face"] * 2, "match"]
    assert all(row[key] is None for row in rows[:4] for key in ("box", "label", "nearest", "score"))
    assert "the file is empty" in Page(tmp_path / "out.html").text


def test_a_photo_as_people_save_it_gives_the_clean_result(demo, tmp_path):
    folder = tmp_path / "saved"
    folder.mkdir()
    photo = Image.open(demo.photos / "person-3.png")
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    photo.rotate(90, expand=True).save(folder / "Zoë 李.JPG", exif=sideways, quality=95)
    pytest.importorskip("pillow_heif").register_heif_opener()
    for suffix in ("webp", "avif", "heic"):
        photo.save(folder / f"photo.{suffix}", quality=90)
    for mode, suffix in (("CMYK", "jpg"), ("RGBA", "png"), ("P", "gif")):
        photo.convert(mode, palette=Image.Palette.ADAPTIVE).save(folder / f"{mode}.{suffix}")
    Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 257).save(folder / "deep.png")
    clean, *rows = identify(demo.known, demo.photos / "person-3.png", folder)
    assert len(rows) == 8
    for row in rows:
        assert row["label"] == "Person 3"
        assert row["box"] == pytest.approx(clean["box"], abs=10)
        assert row["score"] == pytest.approx(clean["score"], abs=0.06)


def test_fifty_megapixels_and_a_tight_crop(demo, tmp_path):
    photo = Image.open(demo.photos / "person-3.png")
    (clean,) = identify(demo.known, demo.photos / "person-3.png")
    photo.crop(clean["box"]).save(tmp_path / "tight.png")
    large = Image.new("RGB", (8160, 6144), "grey")
    large.paste(photo.resize((photo.width * 10, photo.height * 10)), (3000, 2000))
    large.save(tmp_path / "large.jpg")
    tight, found = identify(demo.known, tmp_path / "tight.png", tmp_path / "large.jpg")
    assert tight["label"] == found["label"] == "Person 3"
    expected = np.array(clean["box"]) * 10 + (3000, 2000) * 2
    assert found["box"] == pytest.approx(expected, abs=200)


def test_a_face_too_small_or_blurred_gets_no_name_at_any_threshold(demo, tmp_path):
    photo = Image.open(demo.photos / "person-3.png")
    small = Image.new("RGB", (160, 160), "grey")
    small.paste(photo.reduce(11), (70, 70))
    small.save(tmp_path / "small.png")
    photo.filter(ImageFilter.GaussianBlur(5)).save(tmp_path / "blurred.png")
    rows = identify(demo.known, tmp_path / "small.png", tmp_path / "blurred.png", "--threshold=-1")
    assert [(row["status"], row["label"]) for row in rows] == [("unknown", None)] * 2
    assert [row["reason"] for row in rows] == ["too small", "too blurred"]


def test_a_bystander_is_never_enrolled(demo, tmp_path):
    first, second, third = (demo.photos / f"stranger-{number}.png" for number in (1, 2, 3))
    side_by_side(first, second).save(demo.known / "Unclear.png")
    clear = Image.new("RGB", (500, 300))
    clear.paste(Image.open(third), (158, 38))
    clear.paste(Image.open(first).reduce(2), (5, 20))
    clear.save(demo.known / "Clear.png")
    result = run("identify", demo.known, first, second, third, "--format", "json")
    assert [row["label"] for row in result.rows] == [None, None, "Clear"]
    assert re.search(r"skipped .*Unclear.png: it shows 2 faces", result.err)


def test_the_middle_of_a_group_is_not_its_subject(data):
    group = data / "group_photos/2008_004176.jpg"
    result = run("verify", group, group, "--format", "json")
    assert result.code == 2
    assert "none is clearly the main one" in result.rows[0]["reason"]


def test_a_file_of_signatures_is_not_taken_for_a_photo(tmp_path):
    (known := tmp_path / "faces.npz").touch()
    result = run("identify", known, known)
    assert result.code == 1
    assert "facesig import" in result.err


def test_one_photo_under_two_names_gets_a_warning(demo):
    shutil.copy(demo.known / "Person 1.png", demo.known / "Misfiled.png")
    result = run("identify", demo.known, demo.photos / "person-2.png")
    assert re.search(r"Misfiled.png: one photo is under two names.*Person 1.png", result.err)


def test_the_threshold_matcher_and_attributes_can_be_chosen(demo):
    def row(*words):
        return identify(demo.known, demo.photos / "person-1.png", *words)[0]

    strict = row("--threshold", "1.05")
    assert (strict["status"], strict["label"], strict["nearest"]) == ("unknown", None, "Person 1")
    patches = row("--matcher", "patches")
    assert 0.03 < strict["score"] - patches["score"] <= 0.1
    assert row("--no-attributes") == about(patches)


def test_names_stay_text_everywhere(demo, tmp_path):
    name = '=HYPERLINK("x")<script>alert(1)<b>[red]{{7*7}}\x1b[2J'
    (demo.known / "Person 1.png").rename(demo.known / f"{name}.png")
    photo = shutil.copy(
        demo.photos / "person-1.png", tmp_path / '"><img src=x onerror=1>\udcff.png'
    )
    assert identify(demo.known, photo, "--report", tmp_path / "out.html")[0]["label"] == name

    page = Page(tmp_path / "out.html")
    assert name in page.text
    assert not any(tag == "script" or "onerror" in attrs for tag, attrs in page.tags)
    spelled = name.replace("\x1b", "\\x1b")
    (row,) = csv.DictReader(io.StringIO(run("identify", demo.known, photo, "--format", "csv").out))
    assert row["label"] == f"'{spelled}"
    assert spelled in run("identify", demo.known, photo).out


def test_a_long_run_lists_what_it_cannot_picture(demo, tmp_path, monkeypatch):
    monkeypatch.setattr("facesig.reports.identify.MOST_CARDS", 2)
    rows = identify(demo.known, demo.photos, "--report", tmp_path / "out.html")
    page = Page(tmp_path / "out.html")
    assert page.count("face") == 4
    assert all(row["path"] in page.text for row in rows)


def test_a_job_that_cannot_run_exits_with_1_and_says_why(demo, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    (faceless := tmp_path / "faceless").mkdir()
    Image.new("RGB", (100, 100)).save(faceless / "Ann.jpg")
    for known, photos, cause in [
        (tmp_path / "knwon", demo.photos, "knwon: no such file"),
        (demo.known, tmp_path / "phtos", "phtos: no such file"),
        (empty, demo.photos, "has no photos"),
        (demo.known, empty, "no photos in"),
        (faceless, demo.photos, "nobody could be enrolled"),
    ]:
        result = run("identify", known, photos)
        assert (result.code, result.out) == (1, "")
        assert cause in result.err


@pytest.mark.parametrize(
    ("enrolled", "asked"), [((), ()), (("--no-attributes",), ()), ((), ("--no-attributes",))]
)
def test_a_gallery_answers_as_its_folder_does(demo, tmp_path, enrolled, asked):
    gallery, photos = tmp_path / "people.gallery", sorted(demo.photos.glob("*-1.png"))
    for number in range(3, 9):
        (demo.known / f"Person {number}.png").unlink()
    assert run("enroll", gallery, demo.known, *enrolled).code == 0
    expected = identify(demo.known, *photos, *(enrolled or asked))
    assert identify(gallery, *photos, *asked) == [about(row) for row in expected]


def test_a_gallery_brings_its_recipe_and_outlives_its_photos(demo, tmp_path):
    gallery, photo = tmp_path / "people.gallery", demo.photos / "person-3.png"
    assert run("enroll", gallery, demo.known, "--recipe", "prfs").code == 0
    assert identify(gallery, photo, "--report", tmp_path / "out.html")[0]["label"] == "Person 3"
    assert Page(tmp_path / "out.html").count("absent") == 0

    shutil.copy(demo.photos / "stranger-1.png", demo.known / "Person 3.png")
    assert identify(gallery, photo, "--report", tmp_path / "out.html")[0]["label"] == "Person 3"
    assert Page(tmp_path / "out.html").count("absent") == 1  # and not the stranger's face

    refused = run("identify", gallery, photo, "--recipe", "sface")
    assert (refused.code, "prfs" in refused.err) == (1, True)


def test_real_photos_of_groups_and_of_dogs(demo, data):
    rows = identify(demo.known, data / "group_photos")
    assert sum(row["status"] == "unknown" for row in rows) >= 30
    assert not any(row["label"] for row in rows)


class TestVerify:
    @pytest.mark.parametrize(
        ("other", "code", "same"), [("person-1.png", 0, True), ("person-2.png", 1, False)]
    )
    def test_it_follows_cmp(self, demo, tmp_path, other, code, same):
        pair = (demo.known / "Person 1.png", demo.photos / other)
        result = run("verify", *pair, "--format", "json", "--report", tmp_path / "out.html")
        (row,) = result.rows
        assert (result.code, row["same"], row["score"] >= row["threshold"]) == (code, same, same)
        assert Page(tmp_path / "out.html").count("patch") == 8

    def test_it_says_why_it_cannot_tell(self, demo, tmp_path):
        photo = demo.photos / "person-1.png"
        Image.new("RGB", (100, 100)).save(tmp_path / "blank.png")
        side_by_side(photo, demo.photos / "person-2.png").save(tmp_path / "two.png")
        for name, cause in [("blank", "no face"), ("two", "2 faces"), ("gone", "No such file")]:
            words = (photo, tmp_path / f"{name}.png", "--report", tmp_path / "out.html")
            result = run("verify", *words, "--format", "json")
            (row,) = result.rows
            assert (result.code, row["same"], row["score"]) == (2, None, None)
            assert cause in row["reason"]
            assert cause in Page(tmp_path / "out.html").text
