import logging
import os

import pytest
from PIL import Image

from facesig.workflows.known import labelled_photos
from facesig.workflows.photos import find_photos, is_video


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
    labels = [label for label, _ in labelled_photos("." if relative else tmp_path)]
    assert labels == ["Ann", "Ann", "J. R. Doe", "Zoë", "Zoë"]


@pytest.mark.parametrize(
    ("names", "warned"),
    [
        (["lfw/Ada/1.jpg", "lfw/Alan/1.jpg"], True),
        (["Ada/1.jpg", "Ada/2.jpg"], False),
        (["Ada/2019/1.jpg", "Ada/2020/1.jpg", "Alan.jpg"], False),
    ],
)
def test_a_folder_of_people_one_level_down_gets_a_warning(tmp_path, caplog, names, warned):
    make(tmp_path, *names)
    labelled_photos(tmp_path)
    assert (f"give {tmp_path / 'lfw'} instead" in caplog.text) == warned
    assert bool(caplog.records) == warned
