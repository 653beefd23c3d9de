import csv
import io
import os
import pickle
import re
import shutil
import threading
from dataclasses import replace
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

import facesig as fs
import films
from cli_runner import run
from facesig.recipes import Extractor
from facesig.recipes.own import own_recipe
from facesig.workflows.find import Appearance, Finder, find, wanted
from facesig.workflows.find.matching import TrackMatcher
from facesig.workflows.tags import NOBODY
from films import portrait, scene

ADA, BO, STRANGER = 5, 12, 27


@pytest.fixture(scope="module")
def extractor():
    return Extractor()


@pytest.fixture(scope="module")
def home(data, tmp_path_factory):
    """Known photos, and a film that cuts from Ada to a stranger in her place, to Bo, and back."""
    folder = tmp_path_factory.mktemp("find")
    (folder / "known").mkdir()
    for name, person in (("Ada", ADA), ("Bo", BO)):
        Image.fromarray(portrait(data, person, 2)).save(folder / "known" / f"{name}.png")
    shots = [(ADA, 10), (STRANGER, 10), (BO, 10), (ADA, 10)]
    frames = [scene((portrait(data, who), 100, 20)) for who, count in shots for _ in range(count)]
    films.write(folder / "cuts.mkv", frames)
    return folder


def times(found):
    return [(one.label, round(one.start, 1), round(one.end, 1)) for one in found]


def test_cuts_part_people_even_if_everybody_passes(home, extractor):
    found = find(home / "known/Ada.png", home / "cuts.mkv", extractor=extractor, threshold=-1)
    assert [span[1:] for span in times(found)] == [(0, 0.9), (1, 1.9), (2, 2.9), (3, 4)]


def test_several_people_cross(home, data, extractor, tmp_path):
    ada, bo = portrait(data, ADA), portrait(data, BO)
    frames = [scene((ada, x, 20), (bo, 220 - x, 30)) for x in range(0, 221, 11)]
    film = films.write(tmp_path / "a.mp4", frames)
    found = list(find(home / "known", film, extractor=extractor))
    assert sorted(times(found)) == [("Ada", 0, 2.1), ("Bo", 0, 2.1)]


def test_a_small_face_in_a_sideways_hd_video(home, data, extractor, tmp_path):
    small = portrait(data, ADA, height=56)
    frames = [scene(*[(small, 900, 1500)] * (n >= 4), size=(1080, 1920)) for n in range(9)]

    def flag(stream):
        stream.set_display_rotation(-90)

    film = films.write(tmp_path / "a.mov", map(np.rot90, frames), set_up=flag)
    (found,) = find(portrait(data, ADA, 2), film, extractor=extractor)
    assert times([found]) == [(None, 0.4, 0.9)]
    assert np.mean(np.reshape(found.box, (2, 2)), axis=0) == pytest.approx([923, 1530], abs=8)


@pytest.mark.parametrize("turns", [1, 3])
def test_a_video_on_its_side_with_no_tag_is_searched_upright(
    home, data, extractor, tmp_path, turns
):
    frames = [scene()] * 12 + [scene((portrait(data, ADA), 20, 20))] * 18
    found = []
    for some in (frames, [np.rot90(frame, turns) for frame in frames]):
        found += find(home / "known", films.write(tmp_path / "a.mp4", some), extractor=extractor)
    upright, sideways = found
    assert times([sideways]) == times([upright]) == [("Ada", 1.2, 3)]
    x, y = np.reshape(upright.box, (2, 2)).mean(axis=0)
    centre = (y, 320 - x) if turns == 1 else (160 - y, x)
    assert np.reshape(sideways.box, (2, 2)).mean(axis=0) == pytest.approx(centre, abs=4)
    stills = [cv2.resize(one.stills[0].picture, (16, 16)).ravel() for one in found]
    assert np.corrcoef(stills)[0, 1] > 0.8


def test_someone_lying_down_hides_nobody_who_comes_later(home, data, extractor, tmp_path):
    lying, upright = np.rot90(portrait(data, ADA)), portrait(data, BO)
    frames = [scene((lying, 20, 20))] * 40 + [scene((upright, 200, 20))] * 10
    found = find(home / "known", films.write(tmp_path / "a.mp4", frames), extractor=extractor)
    assert [one.label for one in found] == ["Ada", "Bo"]


def test_results_stream_and_stopping_leaves_no_thread(home, data, extractor, tmp_path):
    frames = [scene((portrait(data, ADA), 100, 20))] * 4 + [scene()] * 100
    seconds_read = []

    def progress(runs, description, total):
        for one in runs:
            seconds_read.append(one[-1].end)
            yield one

    finder = pickle.loads(pickle.dumps(Finder(home / "known/Ada.png", extractor=extractor)))
    finder.extractor = extractor  # its models are loaded already
    threads = threading.active_count()
    results = finder.search(films.write(tmp_path / "a.mp4", frames), progress=progress)
    assert isinstance(next(results), Appearance)
    assert seconds_read[-1] < 4
    with pytest.raises(KeyboardInterrupt):
        results.throw(KeyboardInterrupt)
    assert threading.active_count() <= threads


def test_clips_searched_side_by_side_give_what_each_gives_alone(home, data, extractor, tmp_path):
    for name, person, count in (("a", ADA, 8), ("b", STRANGER, 1), ("d", BO, 1)):
        films.write(tmp_path / f"{name}.mp4", [scene((portrait(data, person), 100, 20))] * count)
    (tmp_path / "c.mp4").write_text("no video")
    films.write(tmp_path / "e.mp4", [scene((portrait(data, ADA), 9, 9))] * 2, times=[0, 20])
    finder, threads = Finder(home / "known", extractor=extractor), threading.active_count()
    alone = [result for path in sorted(tmp_path.iterdir()) for result in finder.search(path)]
    assert [one.label for one in alone if isinstance(one, Appearance)] == ["Ada", "Bo", "Ada"]
    with threadpool_limits(3):
        assert list(finder.search(tmp_path)) == alone
        results = finder.search(tmp_path)
        next(results)
        results.close()
    assert threading.active_count() <= threads


def test_a_whole_image_recipe_needs_a_threshold_even_if_calibrated(tmp_path):
    recipe = own_recipe(lambda crops: crops.mean(axis=(1, 2)))
    recipe = replace(
        recipe, detector=None, calibration=fs.Calibration((1,), {"patches": ((0.9,),)})
    )
    red, blue = (np.full((64, 64, 3), colour, np.uint8) for colour in ([200, 0, 0], [0, 0, 200]))
    film = films.write(tmp_path / "a.mp4", [blue] * 10 + [red] * 20 + [blue] * 10)
    with pytest.raises(ValueError, match=r"whole pictures.*train vlad"):
        find(red, film, extractor=Extractor(recipe))
    plain = Extractor(replace(recipe, calibration=None))
    assert times(find(red, film, extractor=plain, threshold=0.9)) == [(None, 1, 2.9)]


def test_thresholds_rise_with_one_camera_the_length_the_crowd_and_the_gallery(rng):
    calibration = Extractor().recipe.calibration
    faces = fs.Signatures(rng.normal(size=(4000, 8, 128)), calibration=calibration)

    def needed(seconds, strangers=0, entries=1):
        gallery = fs.Gallery()
        gallery.add(faces[:entries])
        matcher = TrackMatcher(gallery, None, fs.Matcher(), None, None)
        made = matcher.track(faces[0], seconds, strangers)
        assert made.match
        return made.threshold

    bare = np.ones(8, bool)
    among_50 = replace(calibration, smallest=1).thresholds("patches", bare, bare, 50)
    assert needed(2) == needed(60) > among_50 + 0.1
    assert needed(3600) == needed(2, strangers=359) > needed(2) + 0.05
    assert needed(2, entries=4000) > needed(2) + 0.02


def test_a_tie_is_mentioned_and_a_nobody_is_never_found(home, data, extractor):
    ada, bo = (extractor.extract(portrait(data, who, 2))[0].signature for who in (ADA, BO))
    twin = extractor.extract(portrait(data, ADA, 2)[:, ::-1])[0].signature
    gallery = fs.Gallery()
    gallery.add(fs.Signatures.concat([ada, twin, bo]), labels=["Ada", "Twin", NOBODY])
    (searched,) = Finder(gallery, extractor=extractor).search(home / "cuts.mkv")
    assert any("Ada" in flaw and "Twin" in flaw for flaw in searched.flaws)
    assert searched.closest.margin < 0


def test_a_face_that_cannot_be_recognised_is_mentioned(home, data, tmp_path):
    soft = scene((cv2.GaussianBlur(portrait(data, ADA), (0, 0), 4), 100, 20))
    Image.fromarray(soft).save(tmp_path / "a.png")
    films.write(tmp_path / "a.mp4", [soft] * 5)
    done = run("find", home / "known/Ada.png", tmp_path, "--report", tmp_path / "page.html")
    assert "in 2 files, a face could not always be recognised: too blurred" in done.err
    assert (tmp_path / "page.html").read_text().count("too blurred") == 2


def test_one_frame_of_each_person_finds_their_clips_and_no_others(data, extractor):
    with (data / "videos/people.csv").open() as file:
        people = {row["clip"]: row["person"] for row in csv.DictReader(file)}
    gallery = fs.Gallery()
    for person, clip in {person: clip for clip, person in people.items()}.items():
        with av.open(str(data / "videos" / clip)) as video:
            frame = next(video.decode(video=0)).to_ndarray(format="rgb24")
        gallery.add(extractor.extract(frame)[0].signature, labels=person)
    found = list(find(gallery, data / "videos", extractor=extractor))
    assert sorted((one.path.name, one.label) for one in found) == sorted(people.items())
    # Each person is looked for alone too, as a stranger to the rest.
    for one in found:
        others = gallery.get(gallery.ids[gallery.labels != one.label])
        assert fs.Matcher().scores(one.signature, others).max() < one.threshold


def test_a_hand_is_not_taken_for_the_person_to_find(data, extractor):
    with av.open(str(data / "videos/eat.mkv")) as video:
        first, with_hand = (
            frame.to_ndarray(format="rgb24") for frame in islice(video.decode(video=0), 0, 37, 36)
        )
    a, b = (wanted(frame, extractor).get([0]) for frame in (first, with_hand))
    assert fs.Matcher().paired(a, b) > 0.7


def test_the_command_lists_appearances_and_damaged_files(home, tmp_path):
    shutil.copy(home / "cuts.mkv", tmp_path / "<b>cut short.MKV")
    os.truncate(tmp_path / "<b>cut short.MKV", (home / "cuts.mkv").stat().st_size * 2 // 5)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").touch()
    shutil.copytree(home / "known", tmp_path / "photos")
    page = tmp_path / "page.html"
    words = home / "known/Ada.png", tmp_path, home / "cuts.mkv"
    result = run("find", *words, "--format", "json", "--report", page)
    assert result.code == 0, result.err
    rows = [
        (Path(row["path"]).name, row["status"], row["start"], row["end"]) for row in result.rows
    ]
    assert rows == [
        ("<b>cut short.MKV", "match", 0, pytest.approx(0.95, abs=0.06)),
        ("<b>cut short.MKV", "unreadable", None, None),
        ("empty.mp4", "unreadable", None, None),
        ("Ada.png", "match", None, None),
        ("cuts.mkv", "match", 0, 0.9),
        ("cuts.mkv", "match", 3, 4),
    ]
    for row in result.rows:
        assert (row["score"] is None) == bool(row["reason"]) == (row["status"] == "unreadable")
    text = page.read_text()
    assert "&lt;b&gt;cut short" in text
    assert "<b>cut short" not in text
    assert "left: 75.000%; width: 25.000%" in text
    sources = re.findall(r'src="([^"]*)"', text)
    assert len(sources) > 5
    assert all(source.startswith("data:image/webp") for source in sources)


def test_the_command_takes_a_sharded_gallery_and_prints_a_table(home, tmp_path):
    assert run("enroll", tmp_path / "g", home / "known", "--shards", 2).code == 0
    result = run("find", tmp_path / "g", home / "cuts.mkv")
    rows = [line.split()[2:] for line in result.out.splitlines()[1:]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        ("0:00.0", "0:00.9", "Ada"),
        ("0:02.0", "0:02.9", "Bo"),
        ("0:03.0", "0:04.0", "Ada"),
    ]
    assert "3 appearances in 1 file" in result.err


def test_chosen_patches_are_scored_alone(home, extractor):
    words = home / "known/Ada.png", home / "known/Bo.png", "--threshold=-1", "--format", "csv"
    name = extractor.recipe.patches[1].name
    (row,) = csv.DictReader(io.StringIO(run("find", *words, "--patches", name).out))
    (whole,) = csv.DictReader(io.StringIO(run("find", *words).out))
    assert row["score"] != whole["score"]
    assert row["start"] == row["end"] == ""


def test_a_search_that_cannot_run_says_why(home, tmp_path):
    Image.new("RGB", (99, 99)).save(tmp_path / "blank.png")
    (tmp_path / "nothing").mkdir()
    photo, film = home / "known/Ada.png", home / "cuts.mkv"
    for words, code, reason in [
        ((tmp_path / "blank.png", film), 1, "no face"),
        ((film, photo), 1, "is a video"),
        ((tmp_path / "gone.png", film), 1, "no such file"),
        ((photo, tmp_path / "gone.mp4"), 1, "no such file"),
        ((photo, tmp_path / "nothing"), 1, "no videos or photos"),
        ((photo, film, "--matcher", "subspace"), 2, "subspace"),
    ]:
        result = run("find", *words)
        assert (result.code, result.out) == (code, "")
        assert reason in result.err
