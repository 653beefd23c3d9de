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
from facesig.workflows.find.stream import sampled
from films import portrait, scene

ADA, STRANGER = 5, 27
EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "camera.py"


@pytest.fixture(scope="module")
def finder(data):
    return Finder(portrait(data, ADA, 2))


@pytest.fixture(scope="module")
def shots(data):
    return {who: scene((portrait(data, who), 100, 20)) for who in (ADA, STRANGER)} | {None: scene()}


def camera(images, start=0.0, rate=10):
    """As a driver does, write every frame into one buffer."""
    buffer = scene()
    for number, image in enumerate(images):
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
        assert sum(1 for _ in finder.watch(frames())) == 6
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 10 * shots[None].nbytes


def test_five_frames_a_second_are_used_and_a_stall_is_not_filled():
    times = [*np.arange(0, 1, 1 / 30), 60, 62]
    frames = list(sampled(zip(times, repeat(scene())), 0.2, "rgb"))
    assert [frame.start for frame in frames] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 60, 62])
    stalled, _ = sampled([(0, scene()), (60, scene())], 0.2, "rgb")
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
    assert capsys.readouterr().out.endswith(" s: Ada\n")
