"""Batches form from whatever waits, within bounds, and no photo can spoil another."""

import os
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest

from facesig import Extractor
from facesig._threads import raise_if_stopped
from facesig.errors import PhotoError
from facesig.recipes import Encoded, Recipe
from facesig.recipes.extraction import scheduler as module
from facesig.recipes.extraction.scheduler import Job, Limits, Scheduler

PIXEL = np.zeros((1, 1, 3), np.uint8)


def sizes(pictures, given):
    return [(number, len(pictures)) for number in given]


def test_results_keep_their_order_and_batches_their_limit():
    with Scheduler() as scheduler:
        results = list(scheduler.in_order(Job(sizes, PIXEL, n) for n in range(600)))
    numbers, batches = zip(*results, strict=True)
    assert numbers == tuple(range(600))
    assert 1 < max(batches) <= module.ON_CPU.photos


def test_a_device_gets_all_that_was_submitted_together_as_one_batch():
    with Scheduler(lambda: Limits(50, 10**9, 2)) as scheduler:
        futures = scheduler.submit([Job(sizes, PIXEL, n) for n in range(70)])
        assert sorted({future.result()[1] for future in futures}) == [20, 50]


def test_stages_do_not_share_a_batch():
    def negated(pictures, given):
        return [(-number, 0) for number in given]

    with Scheduler() as scheduler:
        jobs = (Job(negated if n % 3 else sizes, PIXEL, n) for n in range(90))
        assert [n for n, _ in scheduler.in_order(jobs)] == [-n if n % 3 else n for n in range(90)]


def test_a_photo_that_fails_in_a_stage_costs_only_itself():
    def stage(pictures, given):
        if 7 in given:
            raise PhotoError("damaged")
        return given

    with Scheduler(lambda: Limits(20, 10**9, 1)) as scheduler:
        jobs = (Job(stage, PIXEL, n, refused=lambda n, error: str(error)) for n in range(10))
        assert list(scheduler.in_order(jobs)) == [*range(7), "damaged", 8, 9]


@pytest.mark.parametrize("at_once", [None, 3])
def test_decoded_pixels_stay_within_the_bound(monkeypatch, at_once):
    monkeypatch.setattr(module, "_MOST_PIXELS", 250)
    held, decode = [0], module.picture_of

    def counted(source):
        held.append(held[-1] + 100)
        return decode(source)

    def stage(pictures, given):
        held.append(held[-1] - 100 * len(pictures))
        return given

    monkeypatch.setattr(module, "picture_of", counted)
    photo = np.zeros((10, 10, 3), np.uint8)
    with Scheduler(lambda: Limits(50, 10**9, at_once)) as scheduler:
        assert list(scheduler.in_order(Job(stage, photo, n) for n in range(40))) == [*range(40)]
    assert max(held) <= 200


def test_few_of_a_callers_large_arrays_are_drawn_ahead():
    huge, drawn = np.broadcast_to(np.uint8(0), (20_000, 10_000, 3)), []

    def jobs():
        for number in range(500):
            drawn.append(job := Job(sizes, huge))
            if number:  # so that none need be decoded, while the first holds the rest back
                job.future.set_result(None)
            else:
                threading.Timer(0.2, job.future.set_result, [0]).start()
            yield job

    with Scheduler(lambda: Limits(256, 10**9, 3)) as scheduler:
        scheduler.submit = lambda jobs: None
        next(scheduler.in_order(jobs()))
    assert len(drawn) == scheduler.workers + 1


def test_closing_stops_a_running_batch_and_fails_the_rest():
    started = threading.Event()

    def endless(pictures, given):
        started.set()
        while True:
            raise_if_stopped()
            time.sleep(0.001)

    with Scheduler() as scheduler:
        futures = scheduler.submit([Job(endless, PIXEL) for _ in range(2000)])
        assert started.wait(30)
    assert all(isinstance(future.exception(), CancelledError) for future in futures)


def test_a_recipe_that_is_not_concurrent_runs_on_the_callers_thread_in_fixed_batches():
    calls = []

    def encode(faces):
        calls.append((threading.current_thread(), type(faces), len(faces)))
        return Encoded(np.ones((len(faces), 2)))

    extractor = Extractor(Recipe("ones", lambda device: encode, detector=None))
    assert len(list(extractor.extract_many([PIXEL] * 40))) == 40
    assert calls == [(threading.current_thread(), list, count) for count in (32, 8)]


@pytest.fixture(scope="module")
def varied(data):
    return [
        *sorted(data.glob("lfw/**/*.jpg"))[:5],
        *sorted(data.glob("mfr2/**/*.png"))[:3],
        *sorted(data.glob("cfp/**/profile/*.jpg"))[:3],
        data / "group_photos/2008_001009.jpg",
        data / "group_photos/dogs.jpg",
        data / "group_photos/LICENSE.txt",
    ]


def exactly(faces):
    return [(face.to_record(), face.signature.features.tobytes(), face.logits) for face in faces]


@pytest.mark.parametrize("limit", [None, 1])
def test_on_a_cpu_no_bit_depends_on_the_batch(varied, limit):
    extractor = Extractor(device="cpu")
    with extractor.scheduler() as scheduler:
        scheduler._limits = lambda: Limits(99, 10**9, 1)
        extractor.scheduler = lambda: scheduler
        *together, unreadable = extractor.extract_many(varied, limit=limit)
    assert unreadable.error
    for photo in together:
        assert exactly(photo.faces) == exactly(extractor.extract(photo.path, limit=limit))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_submit_serves_any_thread_and_a_forked_child(varied):
    extractor = Extractor(device="cpu")
    good, bad = extractor.submit(varied[0].read_bytes(), limit=1), extractor.submit(b"no photo")
    assert len(good.result().faces) == 1 and "not a photo" in bad.result().error
    if not (child := os.fork()):
        try:
            os._exit(len(extractor.submit(varied[0], limit=1).result(60).faces) - 1)
        finally:
            os._exit(9)
    assert os.waitpid(child, 0)[1] == 0
