import gc
import runpy
import sys
import tracemalloc
from itertools import chain, count, islice, repeat
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from facesig import Finder
from facesig.media.decode import decode
from facesig.media.video import Video
from facesig.workflows.find.stream import Stream
from films import portrait, scene

ADA, STRANGER = 5, 27
EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "camera.py"


@pytest.fixture(scope="module")
def finder(data, tmp_path_factory):
    photo = tmp_path_factory.mktemp("watch") / "Ada.png"
    Image.fromarray(portrait(data, ADA, 2)).save(photo)
    return Finder(photo)


@pytest.fixture(scope="module")
def shots(data):
    return {who: scene((portrait(data, who), 100, 20)) for who in (ADA, STRANGER)} | {None: scene()}


def camera(images, start=0.0, rate=10):
    """As a driver does, write every frame into one buffer."""
    buffer = None
    for number, image in enumerate(images):
        buffer = np.empty_like(image) if buffer is None else buffer
        buffer[:] = image
        yield start + number / rate, buffer


@pytest.mark.parametrize("start", [0, 1.8e9])
def test_an_appearance_comes_soon_after_it_ends_by_any_clock(finder, shots, start):
    cast = chain([STRANGER] * 10, [ADA] * 20, repeat(None))
    frames = camera(map(shots.get, cast), start)
    seen = next(finder.watch(frames, name="door"))
    assert (seen.start - start, seen.end - start) == pytest.approx((1, 3), abs=0.21)
    assert next(frames)[0] - start < 5.5
    (alone,) = finder.watch(camera([shots[ADA]] * 5))
    assert (seen.path, seen.threshold) == (Path("door"), pytest.approx(alone.threshold))


def test_someone_who_stays_is_reported_at_the_end_or_every_so_often(finder, shots):
    (whole,) = finder.watch(camera([shots[ADA]] * 40))
    assert (whole.start, whole.end) == pytest.approx((0, 4), abs=0.21)
    first, second = islice(finder.watch(camera(repeat(shots[ADA])), longest=1), 2)
    assert 1 <= first.end - first.start < 3
    assert second.start == pytest.approx(first.end, abs=0.21)


def heard(finder, frames, **options):
    """Give each appearance as (label, match, whether it is an arrival), and when it came."""
    now, events, times = None, [], []

    def timed():
        nonlocal now
        for frame in frames:
            now = frame[0]
            yield frame

    for seen in finder.watch(timed(), **options):
        events.append((seen.label, seen.match, seen.end is None))
        times.append(now)
    return events, times


ADA_COMES, ADA_WENT = ("Ada", True, True), ("Ada", True, False)
STRANGER_COMES, STRANGER_WENT = (None, False, True), (None, False, False)


@pytest.mark.parametrize("rate", [2, 5, 30])
def test_a_known_face_arrives_within_a_second_and_a_stranger_within_three(finder, shots, rate):
    cast = [None] + [ADA] * 2 * rate + [None] * 2 * rate + [STRANGER] * 3 * rate
    frames = camera(map(shots.get, cast), rate=rate)
    events, times = heard(finder, frames, arrivals=True, strangers=True)
    assert events == [ADA_COMES, ADA_WENT, STRANGER_COMES, STRANGER_WENT]
    assert times[0] - 1 / rate <= 1
    assert times[2] - (4 + 1 / rate) <= 3


@pytest.mark.parametrize(
    ("options", "events"),
    [
        ({}, [ADA_WENT]),
        ({"arrivals": True}, [ADA_COMES, ADA_WENT]),
        ({"strangers": True}, [STRANGER_WENT, ADA_WENT]),
    ],
)
def test_each_option_adds_only_its_own_appearances(finder, shots, options, events):
    frames = camera(map(shots.get, [STRANGER] * 4 + [ADA] * 4))
    assert heard(finder, frames, **options)[0] == events


@pytest.mark.parametrize(
    ("who", "comes", "went"),
    [(ADA, ADA_COMES, ADA_WENT), (STRANGER, STRANGER_COMES, STRANGER_WENT)],
)
def test_a_visit_has_one_arrival_however_long_or_brief(finder, shots, who, comes, went):
    frames = camera(map(shots.get, [who] * 30 + [None] * 20 + [who] * 2))
    events, _ = heard(finder, frames, arrivals=True, strangers=True, longest=1)
    assert events == [comes, *[went] * (len(events) - 3), comes, went]
    assert len(events) >= 5


def test_an_early_name_needs_a_higher_score(finder, shots):
    early, late = finder.watch(camera([shots[ADA]] * 10), arrivals=True)
    assert early.threshold > late.threshold
    assert early.to_row()["end"] is None


def test_a_hand_is_no_stranger(data):
    with Video(data / "videos/eat.mkv") as video:
        frames = [(frame.start, frame.pixels) for frame in video.frames(1 / 15)]
    assert [seen.match for seen in Finder(frames[0][1]).watch(frames, strangers=True)] == [True]


def test_a_known_person_who_turns_away_is_no_stranger(data):
    def pose(pan):
        (path,) = (data / "pointing04").glob(f"*01/*+0{pan:+}.jpg")
        return decode(path)

    pans = [-90] * 6 + [-60, -30] + [0] * 5 + [30, 60] + [90] * 14
    finder = Finder(pose(0))
    frames = camera(map(pose, pans), rate=5)
    events, _ = heard(finder, frames, arrivals=True, strangers=True)
    assert [event[1:] for event in events] == [ADA_COMES[1:], ADA_WENT[1:]]


@pytest.mark.parametrize(
    ("last", "error"),
    [(None, ZeroDivisionError), ((-5, scene()), ValueError), ((2, "no frame"), Exception)],
)
def test_whoever_is_in_view_is_given_before_the_source_s_error(finder, shots, last, error):
    def frames():
        yield from camera([shots[ADA]] * 10)
        yield last or 1 / 0

    watching = finder.watch(frames())
    assert next(watching).end == pytest.approx(1, abs=0.21)
    with pytest.raises(error):
        next(watching)


def test_a_clock_may_step_back_a_little(finder, shots):
    frames = chain(camera([shots[ADA]] * 10), camera([shots[ADA]] * 10, start=0.5))
    (seen,) = finder.watch(frames)
    assert (seen.start, seen.end) == pytest.approx((0, 1.5), abs=0.21)


def test_memory_stays_flat(finder, shots):
    def frames():
        for number in range(150):
            if number in (49, 149):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
            yield number / 5, shots[[ADA, None, None, STRANGER, None][number // 5 % 5]]

    held = []
    finder.extractor.load()
    tracemalloc.start()
    try:
        assert sum(1 for _ in finder.watch(frames(), arrivals=True, strangers=True)) == 24
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 10 * shots[None].nbytes


def test_five_frames_a_second_are_used_and_a_stall_is_not_filled():
    times = [*np.arange(0, 1, 1 / 30), 60, 62]
    frames = list(Stream(zip(times, repeat(scene())), "rgb"))
    assert [frame.start for frame in frames] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 60, 62])
    stalled, _ = Stream([(0, scene()), (60, scene())], "rgb")
    assert stalled.end == 0.2


def test_bad_streams_are_named(finder):
    assert list(finder.watch([])) == []
    with pytest.raises(ValueError, match="must rise"):
        list(finder.watch([(1, scene()), (0, scene())]))
    with pytest.raises(ValueError, match="channels must"):
        finder.watch([], channels="yuv")
    with pytest.raises(ValueError, match="longest must"):
        finder.watch([], longest=0)


def test_the_camera_example(data, shots, tmp_path, monkeypatch, capsys):
    class Camera:
        def __init__(self, number):
            self.images, self.release = iter([shots[ADA]] * 10), lambda: None

        def isOpened(self):
            return True

        def read(self):
            image = next(self.images, None)
            return image is not None, image

    Image.fromarray(portrait(data, ADA, 2)).save(tmp_path / "Ada.png")
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    monkeypatch.setattr("time.monotonic", count(0, 0.2).__next__)
    monkeypatch.setattr(sys, "argv", ["camera.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLE))
    assert capsys.readouterr().out.splitlines()[0].endswith(" s: Ada arrives")
