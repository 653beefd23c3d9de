"""`facesig duplicates`, and its page."""

import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image

import facesig as fs
from cli_runner import run
from facesig.gallery import duplicates as finder
from facesig.training.calibrate import fit_calibration
from made_up_people import gallery_of, hiding, photos
from sharding import sharded

HOSTILE = '=<img src=x onerror="alert(1)">'


def names(rows):
    return [(row["first_label"], row["second_label"]) for row in rows]


def listed(folder, *words):
    result = run("duplicates", folder, "--format", "json", *words)
    assert result.code == 0, result.err
    return result.rows


@pytest.mark.parametrize("shards", [None, 3])
def test_two_names_get_one_row(tmp_path, shards):
    folder = tmp_path / "g"
    gallery = sharded(folder, shards) if shards else fs.Gallery.open(folder, create=True)
    gallery_of(*photos(range(10), 3), gallery)
    gallery.add(photos([4], 2, seed=1, noise=0.1)[0], labels="again", sources="a.jpg", ids=[91, 90])
    gallery.add(photos([7, 8], 1, seed=2)[0], labels=["p2", "removed"], ids=[50, 51])
    gallery.remove([51])

    twice, misfiled = listed(folder)
    assert names([twice, misfiled]) == [("p4", "again"), ("p2", "p7")]
    assert (twice["first_matched"], twice["second_matched"]) == ([12, 13, 14], [90, 91])
    assert (twice["first_source"], twice["second_source"]) == (None, "a.jpg")
    assert (misfiled["first_matched"], misfiled["first_photos"]) == ([50], 4)
    pair = gallery.get([twice["first_id"], twice["second_id"]])
    assert twice["score"] == pytest.approx(fs.Matcher().scores(pair, pair)[0, 1], abs=1e-5)

    table = run("duplicates", folder)
    assert "1/4 3/3" in table.out.splitlines()[2]
    assert "2 faces under two names, among 33 entries" in table.err
    cells = list(csv.DictReader(io.StringIO(run("duplicates", folder, "--format", "csv").out)))
    assert list(cells[0]) == list(twice)
    assert names(cells) == names([twice, misfiled])


def test_it_lists_what_the_rule_matches_both_ways(rng, monkeypatch):
    """Strangers of a crowded kind, such as infants, score more than usual people's own photos."""
    monkeypatch.setattr(finder, "_AT_ONCE", 50)
    crowd = 1.5 * rng.normal(size=(2, 64))

    def faces(centres, crowded):
        noisy = centres + rng.uniform(0.3, 1, (len(centres), 1, 1)) * rng.normal(size=centres.shape)
        return fs.Signatures(noisy + crowd * (np.arange(len(centres)) < crowded)[:, None, None])

    calibration = fit_calibration(faces(rng.normal(size=(600, 2, 64)), 100), range(600))
    people = rng.normal(size=(100, 2, 64))
    entries = fs.Signatures.concat([faces(people, 40), hiding(faces(people, 40)[40:60], [0])])
    entries = fs.Signatures.concat([entries, faces(people, 40)[60:]])
    gallery = fs.Gallery()
    ids = gallery.add(entries.with_calibration(calibration), ids=rng.permutation(len(entries)))

    margins = gallery.margins(entries, ids)
    margins = np.minimum(margins, margins.T)
    expected = sorted(np.argwhere(np.triu(margins >= 0, 1)).tolist(), key=lambda at: -margins[*at])
    found = finder.duplicates(gallery)
    assert [[one.first.id, one.second.id] for one in found] == np.sort(ids[expected]).tolist()
    assert len(found) > 40
    assert sum(pair[1] < 40 for pair in expected) < 3
    assert len(finder.duplicates(gallery, min(one.score for one in found))) > 5 * len(found)


def test_without_a_calibration_it_needs_a_threshold(tmp_path):
    folder, page = tmp_path / "g", tmp_path / "page.html"
    gallery = fs.Gallery.open(folder, create=True)
    assert run("duplicates", folder, "--report", page)[:2] == (0, "")
    assert "No face has" in page.read_text()
    gallery.add(fs.Signatures([[1, 0], [1, 0], [0, 1], [3, 4]]), labels=[7, "7", None, None])
    refused = run("duplicates", folder)
    assert refused.code == 1
    assert "--threshold" in refused.err
    assert names(listed(folder, "--threshold", 1)) == [(7, "7")]
    assert names(listed(folder, "--threshold", 0.7)) == [(7, "7"), (None, None)]
    assert run("duplicates", tmp_path / "absent").code == 1


def test_the_page_shows_the_faces_whose_photos_are_still_there(data, tmp_path):
    folder, page = tmp_path / "g", tmp_path / "page.html"
    for person in ("s1", "s2", "s3"):
        for name, photo in {person: "1.pgm", f"{person} {HOSTILE}": "3.pgm"}.items():
            (home := tmp_path / "known" / name).mkdir(parents=True)
            shutil.copy(data / "orl" / person / photo, home)
    assert run("enroll", folder, tmp_path / "known").code == 0
    rows = listed(folder, "--report", page)
    assert [second.removeprefix(first) for first, second in names(rows)] == [f" {HOSTILE}"] * 3
    assert page.read_text().count("<img") == 6

    shutil.move(rows[0]["first_source"], tmp_path)
    shutil.copy(rows[1]["first_source"], rows[2]["second_source"])
    assert listed(folder, "--report", page) == rows
    assert page.read_text().count("<img") == 4
    assert page.read_text().count("is gone or has changed") == 2


@pytest.mark.parametrize("recipe", [None, "somebody's own"])
def test_the_page_of_other_embeddings_shows_whole_photos(tmp_path, recipe):
    folder, page = tmp_path / "g", tmp_path / "page.html"
    Image.new("RGB", (60, 40)).save(photo := tmp_path / "a.png")
    fs.Gallery.open(folder, create=True).add(
        fs.Signatures(np.eye(3).repeat(2, axis=0), recipe=recipe),
        sources=[str(photo), str(photo), __file__, str(tmp_path), "https://x.test/a.png", None],
        digests=[None, "0" * 64, None, None, None, None],
    )
    assert len(listed(folder, "--threshold", 0.9, "--report", page)) == 3
    text = page.read_text()
    assert [text.count(part) for part in ("<img", "is gone", "no photo was recorded")] == [1, 4, 1]


def test_the_page_in_a_browser(tmp_path, view):
    folder, page, long = tmp_path / "g", tmp_path / "page.html", "Wolfeschlegelstein" * 9
    Image.new("RGB", (600, 40)).save(photo := tmp_path / f"{long}.png")
    fs.Gallery.open(folder, create=True).add(
        fs.Signatures(np.ones((2, 4))), labels=[HOSTILE, long], sources=[str(photo), "gone.png"]
    )
    listed(folder, "--threshold", 0.9, "--report", page)
    tab = view(page)
    assert tab.locator("h3").all_inner_texts() == [HOSTILE, long]
    left, right = (tab.locator(part).bounding_box() for part in ("figure img", ".absent"))
    assert left["x"] + left["width"] <= right["x"]
    for edge in ("y", "width", "height"):
        assert left[edge] == pytest.approx(right[edge], abs=1)
