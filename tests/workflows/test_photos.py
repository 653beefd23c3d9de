import itertools
import logging
import os
import sys
from pathlib import Path

import pytest
from PIL import Image

from facesig.datasets import list_people
from facesig.datasets.folders import find_photos, named_photos
from facesig.workflows.photos.kinds import is_video


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_folders_are_searched_in_order_for_photos_alone(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    photos = ["a.JPG", "b/c/d.heic", "b/e.webp", "f.png"]
    make(tmp_path, *photos, "raw.CR2", "._a.JPG", ".trash/x.jpg", "@eaDir/a.jpg", "__MACOSX/a.jpg")
    assert find_photos([tmp_path]) == [tmp_path / name for name in photos]
    assert "1 .cr2" in caplog.text


def test_videos_are_listed_when_asked_for(tmp_path):
    make(tmp_path, "a.MOV", "b.jpg", "c/d.m2ts", "list.m3u8", "song.mp3")
    found = find_photos([tmp_path], videos=True)
    assert [(path.name, is_video(path)) for path in found] == [
        ("a.MOV", True),
        ("b.jpg", False),
        ("d.m2ts", True),
    ]
    assert find_photos([tmp_path]) == [tmp_path / "b.jpg"]


def test_content_tells_an_animation_or_an_unnamed_photo(tmp_path):
    black, white = (Image.new("L", (8, 8), level) for level in (0, 255))
    black.save(tmp_path / "still.gif")
    black.save(tmp_path / "download", "JPEG")
    black.save(tmp_path / "moving.gif", save_all=True, append_images=[white])
    assert [path.name for path in tmp_path.iterdir() if is_video(path)] == ["moving.gif"]


def test_a_named_file_is_taken_whatever_its_name(tmp_path):
    make(tmp_path, ".download")
    assert find_photos([tmp_path / ".download"]) == [tmp_path / ".download"]


def test_links_are_followed_but_not_round_in_circles(tmp_path):
    make(tmp_path, "in/a.jpg", "out/b.jpg")
    root = tmp_path / "in"
    (root / "circle").symlink_to(root)
    (root / "dead.jpg").symlink_to(tmp_path / "gone.jpg")
    (root / "more").symlink_to(tmp_path / "out")
    os.mkfifo(root / "pipe.jpg")
    assert find_photos([root]) == [root / "a.jpg", root / "dead.jpg", root / "more/b.jpg"]


def test_a_mistyped_path_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="phtos"):
        find_photos([tmp_path, tmp_path / "phtos"])


@pytest.mark.parametrize("relative", [False, True])
def test_people_are_named_by_their_top_folder_or_their_file(tmp_path, monkeypatch, relative):
    make(tmp_path, "Ann/1.jpg", "Ann/2019/2.jpg", "J. R. Doe.jpg", "Zoe\u0308/1.jpg", "Zoë.png")
    monkeypatch.chdir(tmp_path)
    labels = [photo.label for photo in named_photos(["." if relative else tmp_path])]
    assert labels == ["Ann", "Ann", "J. R. Doe", "Zoë", "Zoë"]


@pytest.mark.parametrize(
    "bin_", ["#snapshot/monday", "@Recycle", "@Recently-Snapshot", "$Recycle.Bin", "~snapshot"]
)
def test_every_command_reads_a_folder_alike_and_without_its_bins(tmp_path, bin_):
    make(tmp_path, "Ada/1.jpg", "Bo.jpg", f"{bin_}/Cy/1.jpg", f"Ada/{bin_}/2.jpg")
    right = [("Ada", tmp_path / "Ada/1.jpg"), ("Bo", tmp_path / "Bo.jpg")]
    assert [photo[:2] for photo in named_photos([tmp_path])] == right
    assert [(sample.person, sample.source) for sample in list_people(tmp_path)] == right
    assert find_photos(sorted(tmp_path.iterdir())) == [path for _, path in right]  # a shell's *
    assert find_photos([tmp_path / bin_]) == [tmp_path / bin_ / "Cy/1.jpg"]


@pytest.mark.parametrize(
    ("globs", "left"),
    [
        (["old"], "ade"),
        (["old/"], "ade"),
        (["Bo/old"], "abde"),
        (["*.png", "Ada"], "c"),
        (["*/old/*"], "ade"),
        (["Zo\u00eb"], "abcd"),
        (["ld", "o/old", "A"], "abcde"),
    ],
)
def test_globs_leave_out_names_and_ends_of_paths(tmp_path, globs, left):
    make(tmp_path, "Ada/a.jpg", "Ada/old/b.jpg", "Bo/old/c.jpg", "Cy/d.png", "Zoe\u0308/e.png")
    assert "".join(path.stem for path in find_photos([tmp_path], exclude=globs)) == left


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such path")
def test_a_folder_deeper_than_pythons_stack(tmp_path):
    folders = list(itertools.accumulate(["d"] * 1100, Path.joinpath, initial=tmp_path))[1:]
    for folder in folders:
        folder.mkdir()
    (photo := folders[-1] / "1.jpg").touch()
    try:
        assert [one[:2] for one in named_photos([tmp_path])] == [("d", photo)]
    finally:  # pytest's own clearing up is recursive
        photo.unlink()
        for folder in reversed(folders):
            folder.rmdir()
